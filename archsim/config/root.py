"""The whole config: the machine around the GPU, and how it is simulated."""

from functools import lru_cache
from typing import Annotated, Literal

from archsim.config.accelerator import Accelerator
from archsim.config.cluster import Cluster
from archsim.config.collectives import Mpi, Nccl
from archsim.config.cpu import Cpu
from archsim.config.energy import EnergyModel
from archsim.config.fabric import Node
from archsim.config.fields import (
    Bandwidth,
    Contradiction,
    Duration,
    Named,
    Patterns,
    Underscored,
    section,
    setting,
)
from archsim.config.gpu import Gpu
from archsim.config.managed import Managed
from archsim.config.model import Settings
from archsim.config.plugin_lists import plugin_list
from archsim.config.plugins import PluginSettings, uses_in
from archsim.config.ranks import Ranks
from archsim.config.sharing import Sharing
from archsim.config.wiring import Wiring
from archsim.config.wiring.check import check_wiring


class Link(Settings):
    kind: Literal["pcie", "coherent", "shared"] = setting(
        "pcie",
        "With `coherent`, kernels reach pinned memory through the host's L3. With `shared`, they reach all "
        "memory so, and `gpu.dram` is the only DRAM. [More](host.md#coherent-gpus).",
    )
    l3_latency: Duration = setting(
        "120 ns",
        "With `shared`, what a miss in the GPU's L2 adds to a load that hits in the host's L3. It is a part "
        "of `gpu.dram.latency`. An assumption.",
        ge=1e-8,
        le=1e-2,
    )
    bandwidth: Bandwidth = setting(
        "25 GB/s",
        "Rate of a copy from or to pinned memory, each way. The default assumes 80% of PCIe 4.0 x16.",
        gt=0,
    )
    pageable_bandwidth: Bandwidth = setting(
        "12 GB/s",
        "Rate at which the driver stages pageable memory, which also caps such a copy. An assumption.",
        gt=0,
    )
    latency: Duration = setting("2 us", "Time that a copy takes beyond its bytes. An assumption.", le=1000)
    wake_latency: Duration = setting(
        "0 us", "From the end of a command until a host that had to wait for it goes on.", le=1000
    )
    copy_engines: int = setting(
        2, "With 1, both directions share an engine. With 2, each direction has its own.", ge=1, le=2
    )


class Regions(Settings):
    warming: Literal["traced", "recent", "cold"] = setting(
        "traced",
        "What the L2 holds on entering a region. `recent` replays the ranges that the latest copies, fills "
        "and kernel arguments touched. `traced` replays the very sectors instead, where the region was known "
        "ahead. `cold` leaves it empty.",
    )
    in_kernel: Literal["chosen", "always", "never"] = setting(
        "chosen",
        "Which long, regular launches are projected from a few of their blocks, and marked `sampled`: those "
        "`chosen` by archsim itself, any that would be timed, or none.",
    )
    in_kernel_instructions: int = setting(
        4_000_000, "A launch of fewer warp instructions than this is always timed in full.", ge=1
    )
    library_work: int = setting(
        200_000,
        "A launch of the [kernel library](pytorch.md#the-kernel-library) with more warp instructions and "
        "sectors than this is projected from a part of it, unless `in_kernel` is `never`.",
        ge=1,
    )


class FastForward(Settings):
    threads: int | None = setting(
        None, "Host threads that execute kernels. By default, as many as the cores allowed.", ge=1, le=1024
    )
    device: int = setting(0, "The [real GPU](real-gpu.md) to use, as CUDA numbers them.", ge=0, le=1023)
    on_host: Patterns = setting((), "Kernels to keep from the real GPU: names or patterns, such as `scan*`.")
    on_gpu: Patterns = setting(
        (), "Kernels to give the real GPU although they poll, signal the host or use managed memory."
    )
    trace_on_host: bool = setting(
        False,
        "With `true`, launches that warm a region or use managed memory run on the host, which sees their "
        "addresses. Regions then take the same time as without a real GPU.",
    )
    counted_blocks: int = setting(
        1024,
        "On the real GPU, a larger grid's instructions are counted in a sample of about so many blocks.",
        ge=64,
        le=1 << 31,
    )
    deterministic: bool = setting(
        True, "With `false`, blocks run in parallel even where the order of their atomics can change results."
    )
    specialise_after: int | None = setting(
        25_000_000,
        "The basic blocks that a kernel's warps run, on each host thread, before it is "
        "[compiled for its grid and arguments](performance.md#specialised-kernels). `null` means never.",
        ge=0,
        le=1 << 62,
    )
    calibrate: bool = setting(
        True, "Scale a kernel's estimates by what its detailed launches, earlier in the run, really took."
    )
    dram_efficiency: float = setting(
        0.88,
        "The share of `gpu.dram.bandwidth` that estimated launches, fills and copies within the GPU reach.",
        ge=1e-6,
        le=1,
    )


class Torch(Settings):
    operators: Annotated[tuple[str, ...], *plugin_list("Operator")] = setting(
        (),
        "[Kernels of your own](plugin-instructions.md#replacing-an-operator), each as `FILE.py:Class`.",
    )
    operator_time: Duration = setting(
        "8 us",
        "Host time for an operator or a copy, Python's included, beside `cpu.api_call` for each launch. "
        "An assumption.",
        ge=0,
        le=1,
    )
    view_time: Duration = setting(
        "1 us", "The same for one that only makes a view. An assumption.", ge=0, le=1
    )
    shape_only: bool = setting(
        False, "Compute no weights, nor what follows from them, as `--shape-only` does."
    )


class Copies(Settings):
    find_redundant: bool = setting(
        True, "Look for [copies that were not needed](hotspots.md#redundant-copies)."
    )


class Limits(Settings):
    warp_instructions: int | None = setting(
        None, "After timing this many warp instructions in detail, fast-forward the rest of the run.", ge=1
    )
    device_events: int = setting(
        2_000_000,
        "SimPy events that a [device](plugins.md#devices) may take without any launch beginning or ending.",
        ge=100,
    )
    deadlock_timeout: Duration = setting(
        "10 s",
        "Real time for which every kernel may poll in vain, while the host waits for them, before the run "
        "stops as a deadlock. Another host thread could still release them.",
        gt=0,
    )
    starved_cycles: int = setting(
        1_000_000,
        "Cycles for which a [plug-in](plugin-policies.md) may hold back warps or blocks while the rest only "
        "wait or spin, before the run stops.",
        ge=10_000,
        le=1 << 40,
    )


class Simulator(Settings):
    threads: int | None = setting(
        None,
        "The most host threads that time a GPU. By default, the cores allowed, up to 8, which a sweep "
        "divides among its jobs. No result depends on it, so neither results nor checkpoints record it.",
        ge=1,
        le=64,
    )


class Counters(Settings):
    interval: Duration | None = setting(
        None,
        "Simulated time for each row of [`counters.csv`](results.md#counterscsv). By default, it follows "
        "each launch's length.",
        ge=1e-9,
        le=1,
    )


class Build(Settings):
    lineinfo: bool = setting(
        False, "Build CUDA sources with `-lineinfo`, for [stalls by line](hotspots.md#lines-of-source)."
    )


class WarpTrace(Settings):
    launch: int | None = setting(
        None, "Write `warp_trace.csv`, the cycles of one warp of this launch (from 0), under `--out`.", ge=0
    )
    block: int = setting(0, "The traced warp's block, by linear index.", ge=0)
    warp: int = setting(0, "The traced warp, within its block.", ge=0, le=31)


class Config(Settings):
    gpu: Gpu = section("The GPU.")
    accelerator: Accelerator = section(
        "[A device for matrix products](accelerators.md) beside each GPU's SMs."
    )
    cpu: Cpu = section("The host processor.")
    link: Link = section("The link between the host and the GPU, and its copy engines.")
    node: Node = section("The [links and switches](topology.md) inside each node.")
    cluster: Cluster = section("The nodes, and the [network](topology.md) between them.")
    nccl: Nccl = section("The [time of NCCL's calls](topology.md#collectives).")
    mpi: Mpi = section("The time of MPI's calls.")
    ranks: Ranks = section("Programs that run as several processes.")
    sharing: Sharing = section("How ranks or streams [share one GPU](multi-gpu.md#sharing-a-gpu).")
    managed: Managed = section("Memory from `cudaMallocManaged`, which moves over the link on demand.")
    energy: EnergyModel = section("[Energy and power](energy.md), which has the sources of these figures.")
    regions: Regions = section("How regions of interest are entered.")
    fast_forward: FastForward = section("How launches outside the regions are executed and estimated.")
    torch: Torch = section("[PyTorch scripts](pytorch.md).")
    copies: Copies = section("What is told of the program's copies.")
    limits: Limits = section("When to stop timing, and when to give up.")
    simulator: Simulator = section("How the real machine is used.")
    counters: Counters = section("Counters over time.")
    build: Build = section("How archsim builds a workload's sources.")
    trace: WarpTrace = section("The cycle-by-cycle trace of one warp.")
    probes: Annotated[tuple[str, ...], *plugin_list("Probe")] = setting(
        (), "[Plug-ins that watch](plugins.md#probes) accesses or instructions, each as `FILE.py:Class`."
    )
    devices: Annotated[tuple[str, ...], *plugin_list("Device")] = setting(
        (), "[SimPy processes that take launches](plugins.md#devices) from the SMs, each as `FILE.py:Class`."
    )
    plugins: Annotated[dict[str, PluginSettings], Named, Underscored] = setting(
        {}, "The [settings that plug-ins declare](plugins.md#settings-and-counters), as `plugins.NAME.KEY`."
    )

    @property
    def gpus(self) -> int:
        """In all nodes."""
        return self.cluster.nodes * self.gpu.count

    def joins(self, a: int, b: int) -> bool:
        """Whether two GPUs of a node reach each other over NVLink or die-to-die links, and not only PCIe."""
        islands = _islands(self)
        return islands[a] == islands[b]

    @property
    def host_copy_bandwidth(self) -> float:
        """Of a copy to or from pinned memory. In shared memory, the same DRAM is read and written."""
        dram = self.gpu.dram.bandwidth * self.fast_forward.dram_efficiency
        return min(self.host_bandwidth, dram / 2) if self.shares_memory else self.host_bandwidth

    @property
    def host_bandwidth(self) -> float:
        """Of the GPU's way to the host's memory. Over a coherent link, that memory can be the slower."""
        if self.link.kind == "pcie":
            return self.link.bandwidth
        dram = self.gpu.dram if self.shares_memory else self.cpu.dram
        return min(self.link.bandwidth, dram.bandwidth * self.fast_forward.dram_efficiency)

    def ranks_in_node(self, ranks: int) -> int:
        """Ranks fill the nodes in order, and share GPUs only if there are too few."""
        return max(self.gpu.count, -(-ranks // self.cluster.nodes))

    @property
    def shares_memory(self) -> bool:
        return self.link.kind == "shared"

    @property
    def last_level_bytes(self) -> int:
        """Of the cache that keeps a kernel's data for the next."""
        return self.cpu.l3.size if self.shares_memory else self.gpu.l2.size

    def _check(self) -> None:
        if self.shares_memory and self.link.l3_latency > self.gpu.dram.latency:
            raise Contradiction("the way to DRAM leads through the L3", "link.l3_latency", "gpu.dram.latency")
        if self.shares_memory and self.gpu.chiplets.count > 1:
            raise Contradiction("each chiplet needs DRAM of its own", "gpu.chiplets.count", "link.kind")
        if self.shares_memory:
            for use in uses_in(self.gpu, "gpu."):
                if use.kind in ("DramScheduler", "AddressMapping"):
                    raise Contradiction("the host's memory system takes no plug-ins", use.key, "link.kind")
        if self.managed.mode == "in-place" and self.link.kind == "pcie":
            raise Contradiction("the host cannot use the GPU's pages over PCIe", "managed.mode", "link.kind")
        if sum(self.sharing.sms) > self.gpu.sm.count:
            raise Contradiction("the partitions need more SMs than there are", "sharing.sms", "gpu.sm.count")
        self._check_components()
        check_wiring(self)

    def _check_components(self) -> None:
        lacking = {
            "dram_channel": (self.shares_memory, "link.kind"),
            "peer_link": (self.shares_memory, "link.kind"),
            "host_link": (self.link.kind != "pcie", "link.kind"),
            "system_link": (self.link.kind == "pcie", "link.kind"),
            "router": (self.gpu.chiplets.count == 1, "gpu.chiplets.count"),
            "accelerator": (not self.accelerator.device, "accelerator.device"),
        }
        for name in self.gpu.components.replaced:
            if name in lacking and lacking[name][0]:
                raise Contradiction(
                    "the GPU has no such component", f"gpu.components.{name}", lacking[name][1]
                )


@lru_cache(4)
def _islands(config: Config) -> list[int]:
    return Wiring(config).islands()
