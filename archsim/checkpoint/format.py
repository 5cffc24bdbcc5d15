"""What a checkpoint holds: JSON that is checked against these types. docs/checkpoints.md explains."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from archsim.checkpoint.store import NAME
from archsim.config.ranks import MAX_RANKS
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES
from archsim.report.records import LineCounts, Projection
from archsim.runtime.collectives import Operation
from archsim.runtime.commands import Advice, Direction
from archsim.runtime.faults import FaultKind
from archsim.runtime.library import UNITS
from archsim.runtime.memory import Kind
from archsim.runtime.redundancy import Reason
from archsim.runtime.stand_in import CLASSES
from archsim.system.job import RANK_ORDER

FORMAT = 5
MANIFEST = "manifest.json"

Chunk = Annotated[str, Field(pattern=NAME)]
Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Address = Annotated[int, Field(ge=ARENA_BASE, lt=ARENA_BASE + ARENA_BYTES)]
Size = Annotated[int, Field(ge=0, lt=ARENA_BYTES)]
Range = tuple[Address, Size]
Extent = tuple[Address, Size, Chunk]
_Grid = Annotated[int, Field(ge=1, lt=1 << 31)]
_Block = Annotated[int, Field(ge=1, le=1024)]
_Place = tuple[Address, Size, Size]
_Touch = tuple[tuple[Range, ...], tuple[Range, ...], bool]
SavedPlaces = tuple[Literal["first uses"], Chunk]
_Past = tuple[_Touch | Chunk | SavedPlaces, ...]
_Box = tuple[Size, Size, Size]
_Serial = Annotated[int, Field(ge=0, lt=RANK_ORDER // 4)]
"""Of a rank's commands. Each takes two places in its order, and half of those are left for what follows."""
_Mask = Annotated[int, Field(ge=0, lt=1 << 32)]
_Rank = Annotated[int, Field(ge=0, lt=MAX_RANKS)]
_Ranks = Annotated[int, Field(ge=1, le=MAX_RANKS)]
_Gpu = Annotated[int, Field(ge=0, lt=1024)]
PageTrace = Annotated[str, Field(pattern="^([0-9a-f]{40})*$")]
"""A launch's `PageTouch`es."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class SavedModule(Record):
    name: str
    sources: tuple[Chunk, ...] = Field(min_length=1)
    """PTX."""
    variables: dict[str, Address]
    """By the number of the PTX text and the name, as in `0:table`."""
    segments: dict[str, Chunk] = {}
    """For each kernel, what the counts in its launches' outcomes count. counts.py reads them."""


class SavedRegion(Record):
    first_launch: _Serial
    launches: Count
    kernels: tuple[str, ...]
    first_ticket: _Serial
    start: Count
    """In picoseconds of the saving run, for the kernels' own clocks."""
    state: Chunk
    """A `State`."""
    calls: tuple[Chunk, ...]
    """Lines of `Call`."""
    may_sample: tuple[Count, ...] = ()
    """The launches that archsim chose itself, and so may project from some of their blocks."""
    rank: _Rank = 0


class SavedSampling(Record):
    """How the regions stand for the whole run. The columns have four bytes a launch, little-endian."""

    plan: dict[str, Any]
    warm_up: Count
    members: tuple[Chunk, ...] | None
    kernels: tuple[Chunk, ...]
    estimates: tuple[Chunk, ...]
    beyond: dict[Count, Annotated[float, Field(ge=0, le=1e18)]]


class SavedThread(Record):
    process: Count
    slot: Annotated[int, Field(ge=0, lt=256)]
    trace: tuple[Chunk, ...]
    """engine/cpu/packing.cpp reads them."""


class SavedHost(Record):
    """The program's own code, as far as it was traced."""

    operations: tuple[str, ...]
    """The classes that the blocks' micro-operations name by number."""
    blocks: tuple[Chunk, ...]
    """Lines of `HostBlock`."""
    stacks: tuple[Chunk, ...] = ()
    """Lines of `HostStack`."""
    processes: Annotated[int, Field(ge=0, lt=1 << 16)]
    threads: tuple[SavedThread, ...]
    results: dict[str, Count | Annotated[float, Field(ge=0, le=1e18)]]
    """Of the cores that it was saved under."""


class SavedRank(Record):
    """As in the manifest, which has rank 0's."""

    calls: tuple[Chunk, ...] | None = None
    outcomes: tuple[Chunk, ...] = ()
    redundant: tuple[Chunk, ...] | None = None
    sampling: SavedSampling | None = None


class Manifest(Record):
    format: int
    archsim: str
    workload: str
    arguments: tuple[str, ...]
    specs: tuple[str, ...]
    everything: bool
    """Whether the whole run is one region."""
    simulated: bool
    config: Chunk
    config_steps: Count
    """How many of the steps in settings.py the config needs no more."""
    executable: str | None
    properties: dict[str, str] = {}
    """The device's properties that the program read, as it saw them."""
    modules: tuple[SavedModule, ...] = ()
    regions: tuple[SavedRegion, ...] = ()
    calls: tuple[Chunk, ...] | None = None
    """Lines of `Call`, for the whole run. None if saving was cut short."""
    outcomes: tuple[Chunk, ...] = ()
    """Lines of `Outcome`."""
    redundant: tuple[Chunk, ...] | None = None
    """Lines of `Finding`. None if redundant copies were not looked for."""
    sampling: SavedSampling | None = None
    host: SavedHost | None = None
    gpus: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many a node must have."""
    ranks: _Ranks = 1
    """Of the job, whether they ran or rank 0 stood for them."""
    other_ranks: tuple[SavedRank, ...] = Field((), max_length=1024)

    @property
    def is_whole(self) -> bool:
        """Whether saving got to the run's end."""
        return all(log.calls is not None for log in self.logs)

    @property
    def logs(self) -> list[SavedRank]:
        """Of each rank that ran."""
        return [
            SavedRank(
                calls=self.calls, outcomes=self.outcomes, redundant=self.redundant, sampling=self.sampling
            ),
            *self.other_ranks,
        ]


class SavedAllocation(Record):
    address: Address
    size: Size
    kind: Kind
    extents: tuple[Extent, ...]
    """What is not in any of them is zero."""


class Patch(Record):
    """What the host did to memory between two calls."""

    freed: tuple[Address, ...] = ()
    allocated: tuple[SavedAllocation, ...] = ()
    written: tuple[Extent, ...] = ()


class DeviceRuntime(Record):
    """The memory behind device `malloc` and `grid.sync()`."""

    heap: Address | None = None
    blocks: dict[Address, Size] = {}
    """What is allocated in the heap."""
    workspaces: tuple[Address, ...] = ()
    later: tuple[tuple[Address, Size, Count], ...] = ()
    """What it allocated inside the region, each after how many of the region's patches."""


class Warming(Record):
    recent: tuple[_Touch, ...]
    past: _Past | None


class State(Record):
    allocations: tuple[SavedAllocation, ...]
    runtime: DeviceRuntime
    recent: tuple[_Touch, ...]
    """Earlier commands, oldest first: what each touched, what it wrote, and whether it was a copy."""
    past: _Past | None = None
    """The same, with chunks of `LineRun`s in place of the launches that were traced, and of `FirstUse`s."""
    other_gpus: dict[_Gpu, Warming] = {}
    """The same two, which are GPU 0's, for the others."""
    pages: tuple[Annotated[tuple[_Mask, ...], Field(min_length=7, max_length=9)], ...] = ()
    """The rows of managed memory's `PageTable`."""
    usage: Annotated[tuple[Size, ...], Field(min_length=2)] = (0, 0)
    limits: tuple[Size | None, Size | None]
    callbacks: dict[Count, Patch]
    """By ticket, what each wrote. Exchanges with other ranks are here too."""
    exchanges: dict[Count, Count] = {}
    """When each of those ended."""
    held: dict[Count, Count] = {}
    """When each command started that waited for one from before the region."""
    outputs: dict[Address, Chunk]
    """For each allocation that the kernels wrote, the SHA-256 of its extents' addresses and SHA-256s."""
    race_free: bool


LaunchCall = tuple[
    Literal["launch"],
    Count,  # stream
    tuple[Count, ...],  # after
    Count,  # module
    str,  # kernel
    tuple[_Grid, _Grid, _Grid],
    tuple[_Block, _Block, _Block],
    Annotated[str, Field(pattern="^([0-9a-f]{2})*$", max_length=1 << 16)],  # parameters
    Annotated[int, Field(ge=0, le=1 << 30)],  # dynamic shared bytes
    bool,  # cooperative
    Annotated[int, Field(ge=-1000, le=1000)],  # priority
    bool,  # in a region
    tuple[Range, ...],  # footprint
]
CopyCall = tuple[
    Literal["copy", "pinned copy"], Count, tuple[Count, ...], Direction, _Place | None, _Place | None, _Box
]
FillCall = tuple[
    Literal["fill"],
    Count,
    tuple[Count, ...],
    _Place,
    _Box,
    Annotated[str, Field(pattern="^([0-9a-f]{2}|[0-9a-f]{4}|[0-9a-f]{8})$")],
]
MarkersCall = tuple[
    Literal["markers"],  # of the launches that follow
    tuple[tuple[str, Count], ...],  # each open range and its instance
    bool,  # marked
    Annotated[float, Field(gt=0, allow_inf_nan=False)] | None,  # weight
]
TraceCall = tuple[
    Literal["trace"],  # of the launch that follows
    Annotated[int, Field(ge=0, le=255)],  # registers
    Annotated[tuple[Count, ...], Field(min_length=len(CLASSES), max_length=len(CLASSES))],
    tuple[Chunk, ...],  # its text, if it is in a region
]
_Unit = Annotated[str, Field(pattern=f"^({'|'.join(UNITS)})$")]
_Type = Annotated[str, Field(pattern="^(u?int(8|16|32|64)|b?float16|float(32|64)|complex(64|128))$")]
_Effect = tuple[
    str,  # routine
    dict[str, tuple[_Type, tuple[Count, ...], tuple[int, ...], Count, bool, bool]],  # arrays
    dict[str, tuple[_Type, tuple[Chunk, ...]]],  # constants
]
_Side = Annotated[int, Field(ge=1, lt=1 << 48)]
_Operand = tuple[Annotated[int, Field(ge=0, le=16)], Size, Size]
ProductCall = tuple[
    Literal["product"],  # of the library's launch that follows
    tuple[str, str, _Side, _Side, _Side, _Side],  # name, type, batch, rows, columns and depth
    tuple[_Operand, _Operand, _Operand, _Operand],
    tuple[_Side, _Side],  # density
    tuple[Count, Count, Count, Count] | None,  # the operands' addresses, unless it only helps
]
LibraryCall = tuple[
    Literal["library"],  # of the launch that follows
    str,  # operator
    tuple[Count, Count, Count, Count, _Unit, Count, Count],  # work
    tuple[Annotated[int, Field(ge=0, le=1 << 15)], Annotated[int, Field(ge=0, lt=1 << 31)]] | None,  # loop
    Chunk | bool,  # its PTX if it is in a region, and otherwise whether it has any
    tuple[Range, ...],  # written
    tuple[tuple[Address, Chunk], ...],  # contents, in a region
    _Effect | None,  # in a region
]
_Group = tuple[Annotated[str, Field(max_length=1024)], _Ranks, tuple[_Rank, ...]]  # name, size, ranks
_Part = tuple[
    Operation,
    _Group,
    _Rank,  # member
    Annotated[int, Field(ge=0, lt=1 << 56)],  # size
    _Rank,  # peer
    int,  # tag
    Annotated[str, Field(pattern="^[a-z0-9_]{0,32}$")],  # dtype
    Literal["", "sum", "prod", "min", "max", "avg", "band", "bor", "bxor"],
    Address | Literal[0],  # source
    Address | Literal[0],  # destination
    bool,  # buffered
    Address | Literal[0],  # scale
]
ExchangeCall = tuple[
    Literal["exchange"],
    Count,
    tuple[Count, ...],
    Annotated[tuple[_Part, ...], Field(min_length=1)],
    bool,  # by the host
    bool,  # in its memory
    tuple[Range, ...],  # delivered
]
PlaceCall = tuple[
    Literal["place"],  # of the commands that follow
    _Gpu,
    _Gpu | None,  # a copy's peer
    tuple[tuple[Address, Size, _Gpu], ...],  # a launch's peer memory
    tuple[Annotated[int, Field(ge=0, lt=4096)], Annotated[int, Field(ge=1, le=4096)]] | None,  # its SMs
]
Call = Annotated[
    LaunchCall
    | TraceCall
    | LibraryCall
    | ProductCall
    | CopyCall
    | FillCall
    | tuple[Literal["event", "callback"], Count, tuple[Count, ...]]
    | tuple[Literal["wait", "poll", "probe"], tuple[Count, ...]]
    | tuple[Literal["spend", "compute"], Count]  # calls, or picoseconds of the host's own code
    | tuple[Literal["compute"], Count, tuple[tuple[Count, Count], ...]]  # with each stack's number and weight
    | tuple[Literal["stack"], tuple[str, ...]]  # the functions of the next number, from 0
    | tuple[
        Literal["host"], Literal["arrive", "answer", "edge", "process", "end"], Count
    ]  # thread, or threads
    | tuple[Literal["operators"], Count, Count]  # of torch, and its views
    | MarkersCall
    | tuple[Literal["prefetch"], Count, tuple[Count, ...], Address, Size, bool]  # whether to the GPU
    | tuple[Literal["advise"], Advice, tuple[Range, ...], Count | None]  # by which callback
    | tuple[Literal["advise"], Advice, tuple[Range, ...], Count | None, _Gpu]
    | tuple[Literal["usage"], Size, Size]  # managed bytes, and the device's own
    | tuple[Literal["usage"], Size, Size, _Gpu]
    | tuple[Literal["limits"], Size | None, Size | None]
    | ExchangeCall
    | PlaceCall
    | tuple[Literal["job"], Count, _Ranks, bool]  # its number and size, and whether it is symmetric
    | tuple[Literal["join", "until"], Count]  # a ticket; the host's time, in a region
    | tuple[Literal["offer", "peek"], _Group, _Rank, _Rank | None, int | None]  # member, peer and tag
    | tuple[Literal["reset", "messages"]]  # the second is a call of MPI
    | tuple[Literal["ranges"], Count, tuple[tuple[str, Count], ...] | None]  # of a thread, until it ends
    | tuple[Literal["meter"], Annotated[str, Field(max_length=128)]]
    | tuple[Literal["patch"], Patch],
    Field(union_mode="left_to_right"),
]
_Byte = Annotated[int, Field(ge=0, lt=256)]
_Function = Annotated[int, Field(ge=0, lt=1 << 32)]
_Operations = Annotated[str, Field(pattern="^([0-9a-f]{28})+$")]
HostBlock = (
    tuple[Count, Count, Count, _Byte, _Byte, _Byte, _Byte, _Operations, _Function, bool]
    | tuple[Count, Count, Count, _Byte, _Byte, _Byte, _Byte, _Operations]
)
"""Its process, the fields of `Lowered`, its function, and whether it is past that function's entry."""
HostStack = str | tuple[Count, Count, tuple[tuple[Count, _Function], ...]]
"""The next function's name, from 1; or a thread, a place in its trace, and the calls that are open there."""
Finding = tuple[Annotated[int, Field(ge=0, lt=1 << 56)], Reason]
"""The ticket of a copy or fill that was not needed."""
Fault = tuple[FaultKind, str]
Outcome = (
    tuple[Count, tuple[Count, ...], Count, Fault | None]
    | tuple[Count, tuple[Count, ...], Count, Fault | None, PageTrace]
)
"""Of a launch: its number, its segments' counts, the cycles that it saw pass, its fault, and any pages."""


class TimedLaunch(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    duration: int
    warp_instructions: int
    registers: int
    counters: dict[str, int]
    segment_counts: tuple[int, ...]
    alone: bool
    cut: bool
    """Whether timing stopped inside it."""
    skipped: bool
    fault: Fault | None
    projection: Projection | None = None
    warming_error: int = 0
    peer_bytes: tuple[tuple[_Gpu, int, int], ...] = ()
    intervals: bytes | None = None
    lines: tuple[LineCounts, ...] = ()


class RegionResult(Record):
    """One region, timed alone. It is not part of a checkpoint."""

    number: int
    launches: dict[int, TimedLaunch]
    counters: dict[str, int]
    components: dict[str, dict[str, int]]
    output: Literal["matches", "differs", "not checked"]
    limit_reached: bool
    traced: bool
    wall_seconds: float
    rank: int = 0
    instructions_left: dict[int, int] = {}
    """Of `limits.warp_instructions`, by GPU."""
    unfinished: tuple[int, ...] = ()
    """The launches that still waited for something when its calls had all been made."""
