"""The back end that executes kernels on a real GPU. docs/real-gpu.md says how."""

HARDWARE_STATUS = "it has never run on real hardware, only on a second archsim that stands in for a GPU"
"""What `archsim doctor` says of it. The README must agree."""
