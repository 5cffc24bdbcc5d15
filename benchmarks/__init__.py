"""Measurements of archsim's speed and memory. Run `python -m benchmarks --help`."""

import os

# Only `real_gpu` measures a real GPU. For the others, `--fast-forward auto` must mean the host.
VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
