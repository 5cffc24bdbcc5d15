import pytest

from archsim.ptx import dependence
from archsim.ptx.linker import Image
from archsim.ptx.program import Program
from archsim.toolchain import compile_ptx

KERNELS = {
    "spins": "while (!*(volatile int*)p) {}",
    "locks": "while (atomicCAS(p, 0, 1)) {}",
    "counts_arrivals": "while (atomicAdd(p, 0) < n) {}",
    "acquires": "while (atomicSub(p, 1) <= 0) atomicAdd(p, 1);",
    "fences": "while (!*p) __threadfence();",
    "takes_work": "for (int i; (i = atomicAdd(p, 1)) < n;) p[i + 1] = m;",
    "updates": "int old = *p, seen; do seen = old, old = atomicCAS(p, seen, seen * n); while (old != seen);",
    "claims": "for (int i = 0; i < n; ++i) if (!atomicCAS(p + i, 0, 1)) p[n + i] = m;",
    "sweeps": "for (int i = threadIdx.x; i < n; i += 32) p[i] = m;",
    "follows": "for (int i = 0; p[i] != n;) i = p[i]; *p = m;",
    "scatters": "p[p[m]] = n;",
    "indirect": "**(int**)p = n;",
}
PARAMETERS = b"pointer!nnnnmmmm"


@pytest.fixture(scope="module")
def programs(cuda_file):
    text = "".join(
        f'extern "C" __global__ void {name}(int* p, int n, int m) {{ {body} }}\n'
        for name, body in KERNELS.items()
    )
    image = Image([compile_ptx(cuda_file(text))], "test")
    return {name: Program(image, image.units[0].functions[name]) for name in KERNELS}


def test_only_loops_that_need_another_thread_to_act_wait(programs):
    waiting = [name for name, program in programs.items() if dependence.waits_for_memory(program)]
    assert waiting == ["spins", "locks", "counts_arrivals", "acquires", "fences"]


def test_paths_depend_on_the_arguments_that_reach_a_branch_and_on_data(programs):
    found = {name: dependence.inputs_of_paths(programs[name]) for name in ("sweeps", "follows", "scatters")}
    assert [each.has_data for each in found.values()] == [False, True, False]
    assert (found["sweeps"].of(PARAMETERS), found["scatters"].of(PARAMETERS)) == (b"nnnn", b"")


def test_accesses_depend_on_addresses_and_not_on_what_is_stored(programs):
    assert dependence.inputs_of_accesses(programs["scatters"]).of(PARAMETERS) == b"pointer!mmmm"


def test_only_a_kernel_that_loads_whole_words_can_find_a_pointer(programs):
    assert [name for name, program in programs.items() if dependence.loads_pointers(program)] == ["indirect"]
