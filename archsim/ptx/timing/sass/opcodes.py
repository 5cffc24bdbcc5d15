"""What each SASS opcode of sm_70 to sm_90 needs of an SM.

The opcodes are those of NVIDIA's CUDA Binary Utilities, and the units follow the pipelines that the Nsight
Compute manual describes. Which operations take two passes shows in the stalls that ptxas encodes.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Sequence

    from archsim.ptx.timing.operations import Operation


class Use(NamedTuple):
    unit: str
    kind: str = "compute"
    passes: int = 1
    """Over its unit."""
    space: str = "global"
    width: int = 4
    """Of an access: the bytes of a lane."""
    element: str = ""
    products: int = 0
    """Of a tensor operation: its multiply-adds, of `element` factors."""

    @property
    def is_access(self) -> bool:
        return self.kind in ("load", "store", "atomic", "reduction", "async-copy")


_GROUPS = {
    "BMSK CS2R F2FP F2IP FMNMX FSEL FSET FSETP I2FP I2I I2IP IABS IADD IADD3 IADD32I IMNMX ISCADD ISCADD32I "
    "ISETP LEA LEPC LOP LOP3 LOP32I MOV MOV32I P2R PLOP3 PRMT PSETP R2P SEL SGXT SHF SHL SHR VABSDIFF "
    "VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE": Use("int32"),
    "FADD FADD32I FFMA FFMA32I FMUL FMUL32I FSWZADD": Use("fp32"),
    "IDP IDP4A IMAD IMUL IMUL32I": Use("multiply"),
    "HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2": Use("fp16"),
    "DADD DFMA DMUL DSETP": Use("fp64"),
    "B2R BREV F2F F2I FCHK FLO FRND I2F MUFU POPC QSPC S2R S2UR": Use("special"),
    "LDCU R2UR UBMSK UBREV UCLEA UF2FP UFLO UIADD3 UIMAD UISETP ULDC ULEA ULEPC ULOP ULOP3 ULOP32I UMOV "
    "UP2UR UPLOP3 UPOPC UPRMT UPSETP UR2UP USEL USGXT USHF USHL USHR VOTEU": Use("uniform"),
    "MATCH MOVM REDUX SHFL": Use("shared", "shuffle"),
    "LDS LDSM": Use("shared", "load", space="shared"),
    "STS STSM": Use("shared", "store", space="shared"),
    "ATOMS SYNCS": Use("shared", "atomic", space="shared"),
    "LDG SULD": Use("global", "load"),
    "STG SUST": Use("global", "store"),
    "ATOMG SUATOM": Use("global", "atomic"),
    "RED REDG SURED": Use("global", "reduction"),
    "LD": Use("global", "load", space="generic"),
    "ST": Use("global", "store", space="generic"),
    "ATOM": Use("global", "atomic", space="generic"),
    "LDL": Use("global", "load", space="local"),
    "STL": Use("global", "store", space="local"),
    "LDC": Use("global", "load", space="constant"),
    "LDGSTS": Use("global", "async-copy"),
    "TEX TLD TLD4 TXD": Use("texture", "load"),
    "ACQBULK PREEXIT": Use("control"),
    "LDGDEPBAR": Use("control", "async-commit"),
    "MEMBAR": Use("control", "fence"),
    "ARRIVES BAR BMOV BPT BRA BREAK BRX BRXU BSSY BSYNC CALL CCTL CCTLL CCTLT CGAERRBAR DEPBAR ELECT "
    "ENDCOLLECTIVE ERRBAR EXIT FENCE JMP JMX JMXU KILL NANOSLEEP NOP PMTRIG RET RPCMOV WARPSYNC YIELD": Use(
        "control"
    ),
}
_USES = {opcode: use for opcodes, use in _GROUPS.items() for opcode in opcodes.split()}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "U64": 8, "S64": 8, "F64": 8, "128": 16}
_ELEMENTS = {"BF16": "bf16", "TF32": "tf32", "S4": "int4", "U4": "int4"}
_TENSORS = {"HMMA": "fp16", "IMMA": "int8", "BMMA": "int1", "DMMA": "fp64", "QMMA": "fp8"}
_SHAPE = re.compile(r"(16|8)x?(8)x?(\d+)")
LONG_TYPES = frozenset({"F64", "S64", "U64"})


@functools.cache
def use_of(name: str) -> Use | None:
    """Of an opcode with its modifiers, such as `LDG.E.64`. None if it is unknown."""
    opcode, *modifiers = name.split(".")
    if opcode in _TENSORS:
        shape = _SHAPE.fullmatch(next((each for each in modifiers if each != "SP"), ""))
        if shape is None:
            return None
        element = next((_ELEMENTS[m] for m in modifiers if m in _ELEMENTS), _TENSORS[opcode])
        products = int(shape[1]) * int(shape[2]) * int(shape[3])
        return Use("tensor", element=element, products=products // 2 if "SP" in modifiers else products)
    use = _USES.get(opcode)
    if use is None:
        return None
    if use.is_access:
        width = 16 if opcode in ("LDSM", "STSM") else next((_WIDTHS[m] for m in modifiers if m in _WIDTHS), 4)
        return use._replace(width=width)
    if use.unit == "multiply" and ("WIDE" in modifiers or "HI" in modifiers):
        return use._replace(passes=2)
    if opcode in ("F2F", "F2I", "I2F", "FRND") and not LONG_TYPES.isdisjoint(modifiers):
        return Use("long-conversion")
    return use


def describe(operation: Operation, name: str, operands: Sequence[str] = ()) -> None:
    """Gives an operation all that follows from a known opcode."""
    use, (opcode, *modifiers) = use_of(name), name.split(".")
    assert use is not None
    operation.name, operation.unit, operation.kind, operation.passes = name, use.unit, use.kind, use.passes
    operation.space, operation.width = use.space, use.width
    operation.element, operation.products = use.element, use.products
    if opcode in ("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL", "RET") and "DIV" not in modifiers:
        operation.pause = "branch"
    elif opcode == "BAR" and "ARV" not in modifiers:
        operation.pause = "barrier"
    elif opcode == "MEMBAR":
        operation.argument = ("CTA" not in modifiers) + ("SYS" in modifiers)
        operation.pause = "fence" if operation.argument else "block-fence"
    elif opcode == "DEPBAR" and operands[:1] == ("SB0",):
        # ptxas counts groups of asynchronous copies on the first counter.
        operation.kind, operation.argument = (
            "async-wait",
            min(int(operands[1], 0), 255) if operands[1:] else 0,
        )
