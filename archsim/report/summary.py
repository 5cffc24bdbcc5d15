"""The one screen that ends a run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archsim.engine.counters import METRICS
from archsim.report import text
from archsim.report.accelerator import accelerator_block
from archsim.report.bottleneck.terminal import headline, verdict_cell
from archsim.report.energy.terminal import energy_rows
from archsim.report.model_summary import model_blocks
from archsim.report.redundant import redundant_rows
from archsim.report.stats import used_gpu
from archsim.report.system_summary import exchange_rows, symmetric_mark, system_blocks
from archsim.report.time_summary import efficiency_block

if TYPE_CHECKING:
    from archsim.config import Config
    from archsim.report.stats import Stats

MAX_KERNELS = 6
MAX_STALLS = 4
MAX_REASONS = 3
NAME_WIDTH = 28
_UNTRACED = "  Caches were warmed from arguments alone. fast_forward.trace_on_host gives the host's times."
_COPIES = {
    "host_to_device": "to the GPU",
    "device_to_host": "from it",
    "device_to_device": "within it",
    "peer": "between GPUs",
    "fill": "filled",
}
_WAITS = {"kernel": "in kernels", "host": "on the host", "prefetch": "prefetching", "copy": "before copies"}
_MOVES = {
    "to_gpu_bytes": "to the GPU",
    "to_host_bytes": "from it",
    "evicted_bytes": "evicted",
    "remote_bytes": "used over the link",
    "between_gpus_bytes": "between GPUs",
    "peer_bytes": "used on a peer",
}
_KERNEL_METRICS = {
    "occupancy": "occup.",
    "l1_hit_rate": "L1 hit",
    "l2_hit_rate": "L2 hit",
    "dram_utilization": "DRAM",
}


def summarise(stats: Stats, config: Config) -> str:
    blocks = [
        overview(stats),
        *model_blocks(stats),
        kernel_table(stats) + headline(stats),
        efficiency_block(stats),
        *system_blocks(stats),
        _detail(stats),
        accelerator_block(stats),
        _host(stats),
        _footer(stats),
    ]
    return text.page(title(stats, config), blocks)


def machine(config: Config) -> str:
    gpu, count = config.gpu, f"{config.gpus:,} x " * (config.gpus > 1)
    return f"{count}{gpu.name} ({gpu.sm.count} SMs, {gpu.clock / 1e6:g} MHz)"


def title(stats: Stats, config: Config) -> str:
    ending = "" if stats["status"] == "complete" else f", {stats['status']}: the results so far"
    return f"archsim: {stats['workload']['name']} on {machine(config)}{ending}"


def overview(stats: Stats) -> list[str]:
    launches, estimated = stats["launches"], stats["estimated"]
    modes = [
        f"{launches[key]:,} {label}"
        for key, label in (
            ("detailed", "detailed"),
            ("sampled", "timed in part"),
            ("fast_forward", "estimated"),
        )
        if launches[key]
    ]
    how = f"{text.plural(launches['total'], 'launch')}{': ' if modes else ''}{', '.join(modes)}"
    how += "".join(f"; {launches[key]:,} {key}" for key in ("faulted", "unfinished") if launches[key])
    rows = [
        ("Whole run", text.duration(stats["seconds"], estimated or bool(_host_error(stats))), ""),
        ("Kernels", text.duration(stats["kernel_seconds"], estimated), how),
        *(
            [("95% interval", text.error(error), _sampling(stats))]
            if (error := _relative_error(stats))
            else []
        ),
    ]
    if cpu := stats.get("cpu"):
        how = (
            "measured on this machine" if cpu["model"] == "native" else f"on {cpu['model']} cores, in regions"
        )
        if error := _host_error(stats):
            timed = 1 - cpu["estimated"]["instructions"] / cpu["instructions"]
            how += f"; {text.error(error)} (95%), from timing {timed:.0%} of it"
        rows.append(("Host code", text.duration(cpu["seconds"], bool(error)), how))
    kinds = stats["copies"]
    copies = {label: kinds[key] for key, label in _COPIES.items() if key in kinds and kinds[key]["count"]}
    if copies:
        moved = ", ".join(f"{text.size(copy['bytes'])} {label}" for label, copy in copies.items())
        rows.append(("Copies", text.seconds(sum(copy["seconds"] for copy in copies.values())), moved))
    rows += redundant_rows(stats)
    if managed := stats.get("managed"):
        rows += _paging(managed)
    rows += exchange_rows(stats)
    rows += energy_rows(stats)
    return text.table(rows, "<><")


def _paging(managed: Stats) -> list[tuple[str, str, str]]:
    waits = {label: managed[f"{key}_seconds"] for key, label in _WAITS.items()}
    moved = [f"{text.size(managed[key])} {label}" for key, label in _MOVES.items() if managed.get(key)]
    where = [f"{text.seconds(seconds)} {label}" for label, seconds in waits.items() if seconds]
    return [
        ("Paging", text.seconds(sum(waits.values())), ", ".join(where)),
        *([("", "", ", ".join(moved))] if moved else []),
    ]


def _relative_error(stats: Stats) -> float:
    return float((stats["kernel_seconds_error"] or 0) / (stats["kernel_seconds"] or 1))


def _host_error(stats: Stats) -> float:
    cpu = stats.get("cpu", {})
    return float(cpu.get("seconds_error", 0) / (cpu.get("seconds") or 1))


def _sampling(stats: Stats) -> str:
    if "sampling" not in stats:
        return "from projecting launches from some of their blocks"
    plan = stats["sampling"]["plan"]
    samples = sum(len(cluster["samples"]) for cluster in plan["clusters"])
    chooser = "your rules" if plan["method"] == "rules" else f"{plan['method']}, seed {plan['seed']}"
    return (
        f"{text.plural(samples, 'sample')} in {text.plural(len(plan['clusters']), 'cluster')}, by {chooser}"
    )


def kernel_table(stats: Stats, top: int = MAX_KERNELS) -> list[str]:
    kernels = stats["kernels"]
    if not kernels:
        return []
    # What was timed is what the user asked about, so it is shown however short it is.
    shown = sorted(kernels, key=lambda kernel: "metrics" not in kernel)[:top]
    timed = "metrics" in shown[0]
    header = ["kernel", "launches", "time", "share"]
    rows = [[*header, *(["timed", "IPC", *_KERNEL_METRICS.values()] if timed else []), "bottleneck"]]
    for kernel in (kernel for kernel in kernels if kernel in shown):
        launches = kernel["launches"]
        row = [
            text.shorten(_short_name(kernel["name"]), NAME_WIDTH if timed else 2 * NAME_WIDTH),
            f"{launches['total']:,}",
            text.duration(kernel["kernel_seconds"], kernel["estimated"]),
            text.percent(kernel["kernel_seconds"] / (stats["kernel_seconds"] or 1)),
        ]
        if metrics := kernel.get("metrics"):
            row += [f"{launches['detailed'] + launches['sampled']:,}", text.ratio(metrics.get("ipc", 0))]
            row += [text.percent(metrics[key]) if key in metrics else "-" for key in _KERNEL_METRICS]
        rows.append(row + [""] * (len(rows[0]) - len(row) - 1) + [verdict_cell(kernel)])
    lines = text.table(rows, "<" + ">" * (len(rows[0]) - 2) + "<")
    return lines + text.more(len(kernels) - len(shown), "kernel")


def _short_name(name: str) -> str:
    """Without namespaces where it is long, as libraries' kernels are."""
    head, bracket, arguments = name.partition("<")
    return name if len(name) <= NAME_WIDTH else head.rpartition("::")[2] + bracket + arguments


def _detail(stats: Stats) -> list[str]:
    gpu, instructions = stats["gpu"], stats["warp_instructions"]
    if not instructions["detailed"] or not gpu:
        return []
    share = text.percent(instructions["detailed"] / instructions["total"])
    heading = (
        f"In detail: {text.count(gpu['cycles'])} cycles, {text.count(instructions['detailed'])} "
        f"warp instructions ({share} of the run's), in {text.plural(stats['regions']['count'], 'region')}"
    )
    if "projected_gpu" in stats and stats["estimated"]:
        heading, gpu = f"{heading}\n  Projected to the whole run:", stats["projected_gpu"]
    stalls = sorted(gpu["sm"]["stall"].items(), key=lambda stall: -stall[1])
    stalled = sum(cycles for _, cycles in stalls)
    top = [(reason, cycles / stalled) for reason, cycles in stalls[:MAX_STALLS] if 100 * cycles > stalled]
    rows = [
        (
            "SMs",
            _phrases(
                gpu,
                ipc="IPC {}",
                issue_utilization="{} of issue slots used",
                occupancy="occupancy {}",
                lane_utilization="{} of lanes active",
            ),
        ),
        ("Stalls", ", ".join(f"{reason.replace('_', ' ')} {text.percent(share)}" for reason, share in top)),
        (
            "L1",
            _phrases(
                gpu,
                l1_hit_rate="{} hits",
                sectors_per_request="{} sectors a request",
                bank_conflicts_per_access="{} bank conflicts a shared access",
            ),
        ),
        ("L2", _phrases(gpu, l2_hit_rate="{} hits", l2_bandwidth="{}")),
        (
            "Chiplets",
            _phrases(
                gpu,
                remote_share="{} of bytes remote",
                remote_cache_hit_rate="{} remote cache hits",
                die_link_bandwidth="links {}",
                die_link_wait="{} cycles queued",
            ),
        ),
        ("Other GPUs", _phrases(gpu, peer_bandwidth="{}")),
        ("Host's L3", _phrases(gpu, l3_hit_rate="{} hits")),
        (
            "DRAM",
            _phrases(
                gpu, dram_bandwidth="{}", dram_utilization="{} of peak", dram_row_hit_rate="{} row hits"
            ),
        ),
    ]
    return [heading, *(f"  {line}" for line in text.table([row for row in rows if row[1]], "<<"))]


def _phrases(gpu: Stats, **templates: str) -> str:
    formats = {"": text.ratio, "fraction": text.percent, "B/s": text.bandwidth}
    return ", ".join(
        template.format(formats[METRICS[name].unit](gpu[name]))
        for name, template in templates.items()
        if name in gpu
    )


def _host(stats: Stats) -> list[str]:
    cpu = stats.get("cpu", {})
    if not (instructions := cpu.get("instructions")):
        return []
    misses = {
        "branches": cpu["mispredictions"],
        **{name.upper(): cpu[name]["misses"] for name in ("l1d", "l2", "l3", "tlb")},
    }
    stalls = sorted(cpu["stall"].items(), key=lambda each: -each[1])
    rows = [
        ("Ran", f"{text.count(instructions)} instructions, {instructions / cpu['cycles']:.2f} a cycle"),
        (
            "Misses per 1,000",
            ", ".join(f"{name} {1000 * n / instructions:.1f}" for name, n in misses.items()),
        ),
        ("No dispatch", ", ".join(f"{name.replace('_', ' ')} {n / cpu['cycles']:.0%}" for name, n in stalls)),
    ]
    return ["The host's cores", *(f"  {line}" for line in text.table(rows, "<<"))]


def _footer(stats: Stats) -> list[str]:
    real, timed = stats["simulator"], stats["warp_instructions"]["detailed"]
    took = f"This took {real['wall_seconds']:.1f} s of real time"
    if (detailed := real["detailed_wall_seconds"]) >= 0.1:
        took += f", {detailed:.1f} s of it in detail"
        took += f" ({text.count(timed / detailed)} warp instructions a second)" * bool(timed)
    if stats["kernel_seconds_error"] is None and stats["estimated"]:
        estimates = ["~ includes estimates for fast-forwarded launches, with no error bound."]
    else:
        estimates = [
            "~ is projected from samples. The interval is against timing everything, not against hardware."
        ]
    launches = stats["launches"]
    is_exact = "symmetric" in stats and launches["detailed"] == launches["total"]
    marks = estimates if (stats["estimated"] and not is_exact) or _host_error(stats) else []
    return [*marks, *symmetric_mark(stats), *_back_end(stats), f"{took}."]


def _back_end(stats: Stats) -> list[str]:
    told = stats["simulator"].get("fast_forward")
    if not told or not stats["estimated"]:
        return []
    heading = f"Fast-forward ran on the host, with {text.plural(stats['simulator']['threads'], 'thread')}"
    if told["back_end"] == "host":
        return [f"{heading}."]
    places = [
        f"{text.plural(counts['gpu'], noun)} there and {counts['host']:,} on the host"
        for noun, counts in (("launch", told["launches"]), ("operator", told.get("operators")))
        if counts and counts["gpu"] + counts["host"]
    ]
    if used_gpu(told):
        heading = f"Fast-forward ran on a real GPU, {told['name']}: {'; '.join(places)}"
    else:
        heading += f". Nothing could use the real GPU, {told['name']}"
    reasons = [
        f"  {text.shorten(_short_name(each['kernel']), NAME_WIDTH)} {each['reason']}: "
        f"{text.plural(each['launches'], 'launch')}"
        for each in told["on_host"][:MAX_REASONS]
    ]
    return [
        f"{heading}.",
        *reasons,
        *(f"  {line}" for line in text.more(len(told["on_host"]) - len(reasons), "reason")),
        *([_UNTRACED] if told.get("untraced") else []),
    ]
