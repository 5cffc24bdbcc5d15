description: "Microbenchmark: the bandwidths of the L1, the L2 and DRAM"
sources: [main.cu]
flags: [-O3]
regions: ["kernel:*"]
trace_on_host: true
