"""A program prints the same whichever back end fast-forwards it, and wherever its regions are."""

import json
import re
from pathlib import Path

import pytest

import archsim
from tests.frontends.test_api import CASES, IMPATIENT
from tests.ptx.semantics.test_programs import BUILDS
from tests.thorough import mostly_thorough
from tests.workloads.test_bundled import MANY_LAUNCHES, SMALL, WITH_MODES

TESTS = Path(__file__).parents[1]
CUDA = (
    SMALL
    | MANY_LAUNCHES
    | WITH_MODES
    | {
        "halo-exchange": "70 4",
        "nccl-collectives": "1 1",
        "wave": "2 4 100 5",
        TESTS / "gpu" / "programs" / "linked.cu": "",
    }
)
PYTHON = {
    "cupy-stencil": "--size 70 --steps 3",
    "triton-matmul": "--size 256",
    "mlp": "--steps 2 --batch 32 --width 64",
    "resnet": "--steps 1 --batch 2 --side 32 --width 8 --stages 2",
    "transformer": "--steps 2 --batch 2 --width 64 --layers 1 --longest 32",
    "ddp": "--steps 2 --batch 2 --width 64 --layers 1 --words 64 --length 8",
    "gpt-decode": "--size tiny --prompt 8 --tokens 3",
}
MICRO = {
    "micro-bandwidth": "",
    "micro-banks": "",
    "micro-bottlenecks": "",
    "micro-chase": "16 32",
    "micro-copy": "4",
    "micro-flops": "2",
    "micro-latency": "",
    "micro-link": "1",
    "micro-managed": "2",
    "micro-reuse": "stream 64 2",
}


def regions_of(launches):
    if not launches:
        return []
    last = launches - 1
    alternating = ",".join(map(str, range(0, min(launches, 40), 2)))
    return list(dict.fromkeys(f"launch:{numbers}" for numbers in (0, last // 2, last, alternating)))


def test_every_bundled_workload_is_compared():
    assert {each.name for each in archsim.bundled_workloads() if each.has_process} <= {*CUDA, *PYTHON, *MICRO}


@pytest.mark.parametrize("workload", CUDA, ids=lambda each: Path(each).stem)
def test_a_workload_prints_the_same_with_regions_anywhere(gpu, on_host, workload):
    arguments = CUDA[workload].split()
    expected = on_host(workload, *arguments)
    assert expected.stdout.endswith("PASS\n") or expected.stdout.startswith("cudaSuccess")
    launches = len(expected.kernels)
    for roi in ("none", *regions_of(launches)):
        result = gpu.run(workload, *arguments, roi=roi)
        assert result.stdout == expected.stdout, roi
        assert sum(result.told["launches"].values()) == result.stats["launches"]["fast_forward"]
        assert not result.reasons or workload == "wave"


@pytest.mark.parametrize("workload", mostly_thorough(PYTHON, "mlp", "ddp"))
def test_a_script_prints_the_same_with_regions_anywhere(gpu, on_host, workload):
    """Starting one takes seconds, so a single run has all the regions."""
    arguments = PYTHON[workload].split()
    expected = on_host(workload, *arguments)
    last = len(expected.kernels) - 1
    numbers = {0, *range(last // 2, min(last, last // 2 + 6), 2), last}
    roi = f"launch:{','.join(map(str, sorted(numbers)))}"
    result = gpu.run(workload, *arguments, roi=roi, overrides={"gpu.sm.count": 4})
    assert result.exit_status == 0, result.stderr
    assert_alike(result.stdout, expected.stdout, gpu)
    assert result.told["launches"]["gpu"] or computed_operators(result, gpu)


def assert_alike(found, expected, gpu):
    """Real CUDA adds in another order than a CPU."""
    number = re.compile(r"\d+\.\d+(?:e[-+]\d+)?" if gpu.is_real else "(?!)")
    assert number.sub("", found) == number.sub("", expected)
    wanted = pytest.approx(list(map(float, number.findall(expected))), rel=0.01, abs=0.01)
    assert list(map(float, number.findall(found))) == wanted


def computed_operators(result, gpu):
    if gpu.is_real and any("no CUDA" in note for note in result.stats["notes"]):
        pytest.skip("this build of torch has no CUDA")
    return result.told["operators"]


@pytest.mark.parametrize(
    "script", ["gpu/programs/reading.py", *mostly_thorough(["python/scripts/models.py"])]
)
def test_torch_computes_on_the_gpu_and_the_host_sees_every_value(gpu, on_host, script):
    result = gpu.run(TESTS / script)
    assert result.exit_status == 0, result.stderr
    assert_alike(result.stdout, on_host(TESTS / script).stdout, gpu)
    operators = computed_operators(result, gpu)
    assert operators["gpu"] > 10 * operators["host"]


def test_torchs_weights_move_once(gpu):
    operators = computed_operators(gpu.run("mlp", "--steps", 20, "--batch", 2, "--width", 256), gpu)
    weights, step = (
        4 * (2 * 257 * 256 + 257 * 10),
        2 * (4 * 256 + 8 + 256),
    )  # inputs, labels and dropout's mask
    assert (operators["bytes_to_gpu"], operators["bytes_from_gpu"]) == (weights + 20 * step, 0)


def test_an_operators_error_on_the_gpu_is_the_scripts(gpu):
    result = gpu.run(TESTS / "gpu/programs/reading.py", "fail")
    assert computed_operators(result, gpu)["gpu"]
    assert result.exit_status == 1
    assert "RuntimeError: torch failed on the real GPU" in result.stderr


@pytest.mark.parametrize("script", ["with_triton.py", "with_cupy.py", "with_numba.py"])
def test_pythons_own_kernels_run_on_the_gpu(gpu, script):
    result = gpu.run(TESTS / "python" / "scripts" / script)
    assert result.stdout == "checked\n", result.stderr
    assert result.told["launches"]["gpu"] > result.told["launches"]["host"]


@pytest.mark.parametrize("workload", mostly_thorough(MICRO, "micro-chase", "micro-link", "micro-managed"))
def test_a_microbenchmark_prints_the_same_simulated_times(gpu, on_host, workload):
    arguments, exact = MICRO[workload].split(), {"overrides": {"gpu.sm.count": 4}}
    for roi in ("none", "launch:1") if workload != "micro-link" else ("none",):
        result, expected = (run(workload, *arguments, roi=roi, **exact) for run in (gpu.run, on_host))
        assert result.stdout == expected.stdout != ""


@pytest.mark.parametrize("workload", SMALL | MANY_LAUNCHES)
def test_estimates_are_those_of_the_host(gpu, on_host, workload):
    arguments = CUDA[workload].split()
    result, expected = gpu.run(workload, *arguments), on_host(workload, *arguments)
    # A real warp need not reconverge where archsim's does.
    tolerance = 0.25 if gpu.is_real else 0
    for column in ("warp_instructions", "seconds", "start_seconds"):
        wanted = pytest.approx([row[column] for row in expected.kernels], rel=tolerance, abs=0)
        assert [row[column] for row in result.kernels] == wanted


def test_a_large_grids_instructions_are_scaled_up_from_a_sample(gpu, on_host):
    sampled = gpu.run("spmv", 20001, 1, overrides={"fast_forward.counted_blocks": 256})
    counts = [run.stats["warp_instructions"]["total"] for run in (sampled, on_host("spmv", 20001, 1))]
    assert counts[0] == pytest.approx(counts[1], rel=0.25 if gpu.is_real else 0.05)
    assert counts[0] != counts[1]


def test_regions_take_the_hosts_times_if_what_warms_them_is_traced_there(gpu, on_host):
    options = {"roi": "launch:30", "overrides": {"fast_forward.trace_on_host": True}}
    result, expected = (run("hotspot", 100, 40, **options) for run in (gpu.run, on_host))
    assert result.kernels[30]["cycles"] == expected.kernels[30]["cycles"]
    assert result.reasons == {"hotspot": "is traced for a region"}
    assert result.told["launches"]["gpu"] == 9


@pytest.mark.parametrize(("source", "case"), CASES)
def test_the_api_behaves_as_documented(gpu, source, case):
    described = source.with_suffix(".yaml")
    result = gpu.run(described if described.exists() else source, case, overrides=IMPATIENT)
    assert (result.stdout, result.exit_status, result.told["back_end"]) == ("passed\n", 0, "gpu"), (
        result.stderr
    )


@pytest.mark.parametrize("build", mostly_thorough(BUILDS, "memory", "calls -lineinfo"))
def test_a_conformance_program_passes_all_its_checks(gpu, on_host, build, cuda_file):
    name, *flags = build.split()
    source, flags = (
        TESTS / "ptx" / "semantics" / "programs" / f"{name}.cu",
        ["-w", "--extended-lambda", "-O0", *flags],
    )
    described = cuda_file(
        f"sources: [{json.dumps(str(source))}]\nflags: {json.dumps(flags)}\n", "workload.yaml"
    )
    result = gpu.run(described, overrides={"managed.mode": "ideal"})
    assert re.fullmatch(r"([1-9]\d*) of \1 checks passed\n", result.stdout), result.stdout
    assert result.told["launches"]["gpu"]
    assert not [reason for reason in result.reasons.values() if "refused" in reason or "define" in reason]
    if name in ("calls", "memory") and not gpu.is_real:
        assert instructions(result) == instructions(on_host(described))


def instructions(result):
    return [row["warp_instructions"] for row in result.kernels]


LINKED_PART = """
static __device__ int own = NUMBER;
static __shared__ int staged[32];
static __device__ __noinline__ int scaled(int x) { return staged[x] = own * x; }
__device__ int partNUMBER(int x) { return scaled(x) + staged[x]; }
"""
LINKED_MAIN = """
#include <cstdio>
__device__ int part2(int), part5(int), total;
__global__ void both() {
  asm volatile("{ .reg .pred p; setp.ge.u32 p, %0, 24; @p exit; }" ::"r"(threadIdx.x));
  atomicAdd(&total, part2(threadIdx.x) + part5(threadIdx.x));
}
int main() {
  int found;
  both<<<3, 64>>>();
  cudaMemcpyFromSymbol(&found, total, sizeof found);
  printf("%d\\n", found);
}
"""


def test_linked_files_keep_their_own_names_and_a_guarded_exit_is_counted(gpu, on_host, cuda_file):
    files = [cuda_file(LINKED_PART.replace("NUMBER", number), f"part{number}.cu") for number in "25"]
    sources = json.dumps([*map(str, files), str(cuda_file(LINKED_MAIN))])
    described = cuda_file(f"sources: {sources}\nflags: [-rdc=true]\n", "workload.yaml")
    result = gpu.run(described)
    assert (result.stdout, result.reasons) == (f"{3 * 2 * (2 + 5) * sum(range(24))}\n", {})
    assert instructions(result) == instructions(on_host(described))
