"""The pieces of work in a validation. Each takes and returns what JSON can hold."""

from __future__ import annotations

import contextlib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archsim import session
from archsim.checkpoint.reader import Checkpoint
from archsim.checkpoint.region import time_region
from archsim.config import Config
from archsim.engine.counters import counter_definitions
from archsim.errors import ArchsimError
from archsim.experiments.validation.capture import capture
from archsim.experiments.validation.finder import Wanted
from archsim.experiments.validation.roofline import roofline_seconds
from archsim.frontends.workload import resolve_workload
from archsim.report.records import PICOSECONDS

if TYPE_CHECKING:
    from collections.abc import Callable

    Timing = dict[str, Any]
    """`seconds`, `roofline_seconds` and `counters`, or an `error`."""

_NOT_WHOLLY_TIMED = "it was not timed to its end; unset limits.warp_instructions"


def save_launches(
    source: str,
    arguments: list[str],
    directory: str,
    config: str,
    wanted: list[list[Any]],
    apart: bool,
    timeout: float | None,
    checkpoint: str,
    log: str,
) -> list[list[int] | str | None]:
    """For each wanted launch: its region and number, or why it was missed, or None if it was passed over."""
    launches = [
        Wanted._make(tuple(part) if isinstance(part, list) else part for part in each) for each in wanted
    ]
    workload, settings = resolve_workload(source, arguments), Config.model_validate_json(config)
    with open(log, "wb") as output, contextlib.chdir(directory):
        found, missed = capture(workload, settings, launches, Path(checkpoint), output, apart, timeout)
    return [list(found[each]) if each in found else missed.get(each) for each in launches]


def time_launches(checkpoint: str, region: int, config: str) -> dict[int, Timing]:
    settings = Config.model_validate_json(config)
    timings: dict[int, Timing] = {}
    for number, launch in time_region(Checkpoint(checkpoint), region, settings).launches.items():
        timings[number] = {
            "seconds": launch.duration / PICOSECONDS,
            "roofline_seconds": roofline_seconds(launch.counters, settings.gpu),
            "counters": launch.counters,
        }
        if launch.fault or launch.cut or launch.skipped:
            timings[number] = {"error": launch.fault[1] if launch.fault else _NOT_WHOLLY_TIMED}
    return timings


def time_run(source: str, arguments: list[str], directory: str, config: str, log: str) -> Timing:
    settings = Config.model_validate_json(config)
    with contextlib.chdir(directory):
        result = session.run(source, arguments, config=settings, fast_forward="host", capture_output=True)
    Path(log).write_text(f"{result.stdout}{result.stderr}", encoding="utf-8")
    notes = result.stats["notes"]
    if result.exit_status:
        raise ArchsimError("; ".join([f"the program exited with status {result.exit_status}", *notes]))
    if not result.kernels or any(row["status"] != "ok" for row in result.kernels):
        raise ArchsimError("; ".join(notes) or "the run launched no kernel")
    if any(row["mode"] != "detailed" for row in result.kernels):
        raise ArchsimError(_NOT_WHOLLY_TIMED)
    counters: Counter[str] = Counter()
    for row in result.kernels:
        counters.update({name: row[name] for name in counter_definitions()})
    return {
        "seconds": result.stats["kernel_seconds"],
        "roofline_seconds": sum(roofline_seconds(row, settings.gpu) for row in result.kernels),
        "counters": counters,
    }


TASKS: tuple[Callable[..., Any], ...] = (save_launches, time_launches, time_run)
