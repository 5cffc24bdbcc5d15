"""The stand-in shares archsim's assumptions about the driver, so they are checked against NVIDIA's header."""

import subprocess

from archsim.execute.gpu import driver
from archsim.toolchain import host_compiler, toolkit_root

NUMBERS = {
    "CUDA_ERROR_OUT_OF_MEMORY": driver.OUT_OF_MEMORY,
    "CUDA_ERROR_STUB_LIBRARY": driver._STUB_LIBRARY,
    "CUDA_ERROR_NO_DEVICE": driver._NO_DEVICE,
    "cudaErrorMemoryAllocation": driver.OUT_OF_MEMORY,
    "cudaErrorNotReady": driver.NOT_READY,
    "cudaErrorLaunchTimeout": driver.TIMEOUT,
    "cudaLimitStackSize": driver._STACK_LIMIT,
    "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": driver._SM_COUNT,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": driver._MAJOR,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": driver._MINOR,
    "CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH": driver._COOPERATIVE,
    "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": driver._MOST_SHARED,
    "CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED": driver._VIRTUAL_MEMORY,
    "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": driver._MOST_THREADS,
    "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": driver._STATIC_SHARED,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": driver._MOST_DYNAMIC_SHARED,
    "CU_MEM_ALLOCATION_TYPE_PINNED": driver._PINNED,
    "CU_MEM_LOCATION_TYPE_DEVICE": driver._ON_DEVICE,
    "CU_MEM_ACCESS_FLAGS_PROT_READWRITE": driver._READ_WRITE,
    "CU_MEM_ALLOC_GRANULARITY_MINIMUM": 0,
    "CU_MEM_HANDLE_TYPE_NONE": 0,
    "sizeof(CUmemAllocationProp)": driver._PROPERTIES.size,
    "offsetof(CUmemAllocationProp, location.type)": 8,
    "offsetof(CUmemAllocationProp, location.id)": 12,
    "sizeof(CUmemAccessDesc)": driver._ACCESS.size,
    "offsetof(CUmemAccessDesc, flags)": 8,
}
WORD = "unsigned long long"
CALLS = {
    "cuDeviceGetName": "char*, int, int",
    "cuDeviceGetAttribute": "int*, CUdevice_attribute, int",
    "cuMemAddressReserve": f"{WORD}*, size_t, size_t, {WORD}, {WORD}",
    "cuMemAddressFree": f"{WORD}, size_t",
    "cuMemCreate": f"{WORD}*, size_t, const CUmemAllocationProp*, {WORD}",
    "cuMemMap": f"{WORD}, size_t, size_t, {WORD}, {WORD}",
    "cuMemSetAccess": f"{WORD}, size_t, const CUmemAccessDesc*, size_t",
    "cuMemRelease": WORD,
    "cuMemUnmap": f"{WORD}, size_t",
}


def test_numbers_layouts_and_calls_are_those_of_cuda_h():
    lines = [f"#include <{name}>" for name in ("cuda.h", "driver_types.h", "cstddef", "type_traits")]
    lines += [f"static_assert({name} == {value});" for name, value in NUMBERS.items()]
    for name, parameters in CALLS.items():
        lines.append(f"static_assert(std::is_same_v<decltype({name}), CUresult({parameters})>);")
        lines.append(f"#ifdef {name}\n#error {name} is exported under a later version's name\n#endif")
    command = [
        host_compiler(),
        "-std=c++17",
        "-fsyntax-only",
        f"-I{toolkit_root() / 'include'}",
        "-xc++",
        "-",
    ]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_errors_that_lose_the_gpu_are_those_that_cuda_h_says_end_the_process():
    header = (toolkit_root() / "include" / "cuda.h").read_text()
    errors = header.partition("typedef enum cudaError_enum")[2].partition("} CUresult")[0]
    fatal = set()
    for entry in errors.split("/**")[1:]:
        comment, _, declaration = entry.partition("*/")
        if "relaunched" in comment or "must be destroyed" in " ".join(comment.replace("*", "").split()):
            fatal.add(int(declaration.partition("=")[2].partition(",")[0]))
    assert fatal == driver._STICKY
