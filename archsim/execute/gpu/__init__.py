"""The back end that executes kernels on a real GPU. docs/real-gpu.md says how."""

HARDWARE_STATUS = "Its authors have never run the gpu back end on real hardware, only on a second archsim."
"""What `archsim doctor` says. A test holds the README to the same words."""
