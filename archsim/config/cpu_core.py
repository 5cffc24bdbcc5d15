"""The settings of a CPU core. The defaults are those of `configs/zen3.yaml`, which gives their sources."""

from typing import Annotated, Any, Literal

from archsim.config.fields import Bytes, Contradiction, require_power_of_two, section, setting
from archsim.config.model import Settings, settings_class
from archsim.config.plugins import pluggable

MAX_PORTS = 32


class Operation(Settings):
    latency: int
    interval: int
    ports: str


def _operation(what: str, latency: int, ports: str, interval: int = 1) -> Any:
    fields: dict[str, Any] = {
        "latency": (int, setting(latency, "Cycles until its result can be used.", ge=0, le=500)),
        "interval": (int, setting(interval, "Cycles for which it holds its port.", ge=1, le=500)),
        "ports": (str, setting(ports, "The ports that can take it.", max_length=1000)),
    }
    return settings_class("Operation", Operation, fields), section(what)


_ALU, _VECTOR = "alu0 alu1 alu2 alu3", "fp0 fp1 fp2 fp3"
# The engine numbers them in this order.
_OPERATIONS = {
    "move": _operation("Copies between whole registers, zeroing and no-ops. Renaming needs no port.", 0, ""),
    "alu": _operation("Addition, logic, comparison and `lea`.", 1, _ALU),
    "shift": _operation("Shifts, rotations and bit tests.", 1, "alu1 alu2"),
    "select": _operation("`cmov`, `set` and addition with carry.", 1, "alu0 alu3"),
    "bit_count": _operation("Counts and searches of bits.", 1, _ALU),
    "multiply": _operation("Integer multiplication, `crc32`, `pdep` and `pext`.", 3, "alu1"),
    "divide": _operation("Integer division, of up to 32 bits.", 13, "divider", 13),
    "long_divide": _operation("Integer division of 64 bits.", 17, "divider", 17),
    "branch": _operation("Jumps, with a comparison that comes just before.", 1, "alu0 branch"),
    "load": _operation("A load. Its latency adds to the cache's.", 0, "load0 load1 load2"),
    "vector_load": _operation("The same, into a vector register.", 3, "load0 load1"),
    "store": _operation("A store.", 1, "store0 store1"),
    "vector_store": _operation("The same, from a vector register.", 1, "store0"),
    "atomic": _operation("The load of a locked instruction, and a fence.", 2, "load0"),
    "vector_alu": _operation("Vector integer addition, logic and blends.", 1, _VECTOR),
    "vector_shift": _operation("Vector shifts.", 1, "fp1 fp2"),
    "vector_multiply": _operation("Vector integer multiplication, and cryptography.", 3, "fp0 fp3"),
    "shuffle": _operation("Shuffles within 128 bits.", 1, "fp1 fp2"),
    "permute": _operation("Shuffles across them.", 4, "fp1"),
    "transfer": _operation("Moves between vector and general registers.", 3, "transfer"),
    "float_compare": _operation("Floating-point comparison, minimum and maximum.", 1, "fp0 fp1"),
    "float_add": _operation("Floating-point addition.", 3, "fp2 fp3"),
    "float_multiply": _operation("Floating-point multiplication.", 3, "fp0 fp1"),
    "multiply_add": _operation("Fused multiply-add.", 4, "fp0 fp1"),
    "convert": _operation("Conversion and rounding.", 3, "fp2 fp3"),
    "float_divide": _operation("Single-precision division.", 11, "fp_divider", 3),
    "double_divide": _operation("Double-precision division.", 13, "fp_divider", 5),
    "float_root": _operation("Single-precision square roots.", 15, "fp_divider", 5),
    "double_root": _operation("Double-precision square roots.", 21, "fp_divider", 9),
    "microcode": _operation("All else, such as `pause`, `rdtsc`, `cpuid` and `xsave`.", 60, "microcode", 60),
}
OPERATIONS = tuple(_OPERATIONS)
Operations: Any = settings_class("Operations", Settings, _OPERATIONS)


class Core(Settings):
    fetch_width: Bytes = setting("64 B", "Code that the front end takes in a cycle.", ge=1, le=4096)
    decode_width: int = setting(
        8, "Instructions that it delivers in a cycle, from its cache of decoded ones.", ge=1, le=32
    )
    rename_width: int = setting(6, "Fused micro-operations that are dispatched in a cycle.", ge=1, le=16)
    retire_width: int = setting(8, "Those that retire in a cycle.", ge=1, le=64)
    commit_width: int = setting(2, "Retired stores that reach the L1 in a cycle.", ge=1, le=16)
    reorder_buffer: int = setting(256, "Fused micro-operations in flight.", ge=1, le=8192)
    scheduler: int = setting(160, "Micro-operations that may wait to issue.", ge=1, le=2048)
    load_queue: int = setting(72, "Loads in flight.", ge=1, le=4096)
    store_queue: int = setting(64, "Stores that have not reached the L1.", ge=1, le=4096)
    partial_forwarding: int = setting(
        14, "Cycles that a load loses if a queued store has only some of its bytes.", ge=0, le=500
    )
    predictor: Annotated[Literal["bimodal", "gshare", "tage"], *pluggable("Predictor")] = setting(
        "tage", "For conditional branches."
    )
    predictor_entries: int = setting(
        4096, "Entries in each of its tables, and in those of indirect targets.", ge=2, le=1 << 22
    )
    return_stack: int = setting(32, "Return addresses that are remembered.", ge=1, le=4096)
    mispredict_penalty: int = setting(
        13,
        "Cycles from a mispredicted branch's dispatch to the next, if its operands are ready.",
        ge=2,
        le=1000,
    )
    operations: Operations = section("Each class of micro-operations, with its ports, which are any words.")

    @property
    def timings(self) -> list[Operation]:
        return [getattr(self.operations, name) for name in OPERATIONS]

    def _check(self) -> None:
        require_power_of_two(self.predictor_entries, "a table's entries", "predictor_entries")
        if len({port for timing in self.timings for port in ports_of(timing)}) > MAX_PORTS:
            raise Contradiction(f"a core has at most {MAX_PORTS} ports", "operations")
        for name in ("load", "vector_load", "store", "vector_store", "atomic"):
            if not ports_of(getattr(self.operations, name)):
                raise Contradiction("an access needs a port", f"operations.{name}.ports")
        for name, timing in zip(OPERATIONS, self.timings, strict=True):
            if not timing.latency and ports_of(timing) and "load" not in name:
                keys = (f"operations.{name}.{key}" for key in ("ports", "latency"))
                raise Contradiction("what uses a port takes at least a cycle", *keys)


def ports_of(operation: Operation) -> list[str]:
    return operation.ports.lower().replace(",", " ").split()
