"""Real CuPy, Numba and Triton. The scripts check their own results."""

import pytest

import archsim
from archsim import ArchsimError
from tests.thorough import mostly_thorough


def names(result, mode):
    return " ".join(row["name"] for row in result.kernels if row["mode"] == mode)


def test_cupy_runs_its_own_kernels_and_ours_for_cublas(run):
    result = run("with_cupy.py", roi="kernel:[sg][qe][um]*")
    assert result.stdout == "checked\n"
    assert all(name in names(result, "detailed") for name in ("square", "gemm_fp32"))
    assert "cupy_exp" in names(result, "fast-forward")


def test_any_other_call_of_a_closed_library_stops_with_its_name(run):
    with pytest.raises(ArchsimError, match="called cusolverDnCreate"):
        run("with_cupy.py", "cholesky")


@pytest.mark.parametrize("per_thread", [0, 1])
def test_cuda_pythons_runtime_reaches_archsim(run, monkeypatch, per_thread):
    monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", str(per_thread))
    assert run("with_bindings.py").stdout == f"108 {not per_thread}\n"


def test_a_newer_call_of_cuda_python_stops_with_its_name(run):
    with pytest.raises(ArchsimError, match="called cudaDeviceGetExecutionCtx, which is newer"):
        run("with_bindings.py", "newer")


def test_numba_runs_its_kernels_in_detail(run):
    result = run("with_numba.py", roi=None)
    assert (result.stdout, len(names(result, "detailed").split())) == ("checked\n", 2)


def test_triton_and_cupy_share_tensors_with_torch(run):
    assert run("with_triton.py").stdout == "checked\n"


def test_the_bundled_stencil_is_verified(run):
    result = run("cupy-stencil", "--size", "70", "--steps", "3", roi=True)
    assert result.stdout.endswith("PASS\n")
    assert "diffuse" in names(result, "detailed")


@pytest.mark.parametrize("config", mostly_thorough(["a100", "h100"], "h100"))
def test_a_triton_product_issues_each_matrix_instruction_once(run, config):
    result = run("triton-matmul", "--size", "256", roi=True, config=config)
    assert result.stdout.endswith("PASS\n")
    rate = {"a100": 256, "h100": 512}[config]  # multiply-adds of one sub-core in a cycle
    assert result.stats["gpu"]["sm"]["busy"]["tensor"] == 256**3 // rate


@pytest.mark.parametrize(
    ("before", "model", "during", "after"),
    [("", "ideal", False, True), ("gc.disable()", "ideal", False, False), ("", "native", True, True)],
)
def test_garbage_waits_during_a_large_import_unless_the_host_is_timed(tmp_path, before, model, during, after):
    (tmp_path / "numba.py").write_text("import gc\nprint(gc.isenabled())")
    (tmp_path / "main.py").write_text(f"import gc\n{before}\nimport numba\nprint(gc.isenabled())")
    result = archsim.run(tmp_path / "main.py", overrides={"cpu.model": model}, capture_output=True)
    assert result.stdout.split() == [str(during), str(after)]
