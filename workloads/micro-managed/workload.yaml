description: "Microbenchmark: the rates at which managed memory moves"
sources: [main.cu]
flags: [-O3]
regions: ["launch:1"]
trace_on_host: true
