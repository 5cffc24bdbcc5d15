description: "Microbenchmark: the DRAM bandwidth that a copy reaches"
sources: [main.cu]
flags: [-O3]
regions: ["kernel:*"]
trace_on_host: true
