"""Whole programs that use a part of CUDA each, and check their results on the host."""

import re
from pathlib import Path

import pytest

from archsim import ArchsimError

PROGRAMS = Path(__file__).with_name("programs")
BUILDS = ("atomics", "memory", "synchronization", "calls -lineinfo", "calls -G", "wmma", "libraries")
"""Those that tests/gpu runs too."""
MODES = ("fast-forward", "detailed")
ILLEGAL = {"cudaErrorIllegalAddress"}
MISALIGNED = {"cudaErrorMisalignedAddress"}
FAULTS = {
    "none": {"cudaSuccess"},
    **dict.fromkeys(("null", "host", "unallocated", "scattered", "atomic", "shared", "local"), ILLEGAL),
    **dict.fromkeys(("misaligned", "misaligned-vector", "misaligned-shared"), MISALIGNED),
    "function": {"cudaErrorInvalidPc"},
    "recursion": {"cudaErrorHardwareStackError", *ILLEGAL},
    "trap": {"cudaErrorLaunchFailure"},
    "assert": {"cudaErrorAssert"},
}


@pytest.mark.parametrize("build", [*BUILDS, "mathematics"])
def test_a_conformance_program_passes_all_its_checks(build, run_built_with):
    name, *flags = build.split()
    for mode in MODES:
        result = run_built_with(PROGRAMS / f"{name}.cu", ["--extended-lambda", "-O0", *flags], mode)
        assert re.fullmatch(r"([1-9]\d*) of \1 checks passed\n", result.stdout), f"{mode}: {result.stdout}"
        assert {row["mode"] for row in result.kernels} == {mode}


@pytest.mark.parametrize("mode", MODES)
def test_device_printf_prints_what_the_hosts_does(mode, run_built_with):
    device, host, threads = run_built_with(PROGRAMS / "printing.cu", [], mode).stdout.split("--\n")
    assert device == host != ""
    assert sorted(threads.splitlines()) == sorted(f"thread {i}" for i in range(120))


@pytest.mark.parametrize("mode", MODES)
def test_a_fault_becomes_cudas_sticky_error(mode, run_built_with):
    for fault, errors in FAULTS.items():
        result = run_built_with(PROGRAMS / "faults.cu", [], mode, fault)
        first, later = result.stdout.split()[-2:]
        assert first in errors, fault
        assert later == first, fault


def test_a_failed_assertion_names_its_thread_and_condition(run_built_with):
    result = run_built_with(PROGRAMS / "faults.cu", [], "fast-forward", "assert")
    assert "block: [0,0,0], thread: [31,0,0] Assertion `threadIdx.x < limit` failed." in result.stderr


@pytest.mark.parametrize("mode", MODES)
def test_the_newer_forms_that_thrust_uses_run(mode, run_built_with):
    result = run_built_with(PROGRAMS / "newer_forms.cu", ["-gencode=arch=compute_120,code=compute_120"], mode)
    assert result.stdout == "7 of 7 checks passed\n"


@pytest.mark.parametrize("mode", MODES)
def test_a_newer_instruction_is_refused_by_name_only_when_its_kernel_is_launched(mode, run_built_with):
    arguments = (PROGRAMS / "newer_target.cu", ["-gencode=arch=compute_90a,code=compute_90a"], mode)
    assert run_built_with(*arguments, config="h100").stdout == "1 of 1 checks passed\n"
    with pytest.raises(ArchsimError, match=r"wgmma\.fence"):
        run_built_with(*arguments, "launch", config="h100")
