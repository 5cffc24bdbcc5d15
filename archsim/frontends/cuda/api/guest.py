"""The messages of a Python workload's guest. frontends/python/guest/client.py writes them."""

import json
import struct
from typing import Any

from archsim.errors import ArchsimError
from archsim.frontends.cuda.api import guest_collectives
from archsim.frontends.cuda.binaries import calls_closed_library
from archsim.frontends.cuda.call import Call
from archsim.frontends.cuda.closed import closed_stand_ins
from archsim.frontends.cuda.context import Context
from archsim.frontends.cuda.library_work import LibraryWork, TensorCopy
from archsim.frontends.cuda.operations import Join
from archsim.frontends.cuda.streams import Stream
from archsim.frontends.cuda.table import Route, entry
from archsim.ptx.addresses import GRANULE_BYTES
from archsim.runtime.library import TENSORS_BASE, TENSORS_END
from archsim.runtime.origin import BACKWARD, MODULE, STEP

_CALL = struct.Struct("<5Q")
_CONTENTS = struct.Struct("<2Q")


@entry("cuArchsimPost", route=Route.POST, despite_faults=True)
def post(call: Call, address: int, size: int) -> None:
    """A message that could not go through the ring."""
    hear(call, call.read(address, size))
    call.context.submissions += 1  # so that the message itself costs nothing


@entry("cuArchsimStandInFor", despite_faults=True)
def stand_in_for(call: Call, out: int, binary: int) -> None:
    """Gives the paths of what to load before the binary, a line each."""
    paths = closed_stand_ins(call.path_at(binary))
    call.put(out, "Q", call.keep_text("\n".join(map(str, paths))))
    call.context.submissions += 1


@entry("cuArchsimUse", despite_faults=True)
def use(call: Call, address: int, size: int) -> None:
    """The process is about to read and write device memory through its own mapping."""
    memory = call.context.memory
    if whole := memory.find(address):
        memory.view(address, min(size, whole.end - address))
        call.context.exempt(address)
    call.context.submissions += 1


@entry("cuArchsimCountGpus", despite_faults=True)
def count_gpus(call: Call, out: int) -> None:
    context = _started(call)
    call.put(out, "Q", len(context.visible))
    context.submissions += 1


@entry("cuArchsimPlace", despite_faults=True)
def place(call: Call, out: int, ordinal: int) -> None:
    """Gives a GPU's default stream, and the first address for the process's tensors there.

    Ranks that share a GPU must not alias in its caches. One that has the GPU at its own place starts at the
    base, so ranks that do the same take the same time.
    """
    context = _started(call)
    gateway, gpu = context.gateway, call.gpu_at(ordinal)
    neighbours = gateway.config.ranks_in_node(gateway.ranks)
    room = (TENSORS_END - TENSORS_BASE) // neighbours // GRANULE_BYTES * GRANULE_BYTES
    first = TENSORS_BASE + (gateway.rank - gpu) % neighbours * room
    call.put(out, "2Q", context.on(gpu).primary.legacy.handle, first)
    context.submissions += 1


def _started(call: Call) -> Context:
    if not call.context.is_started:
        call.context.start(call)
    return call.context


def hear(call: Call, message: bytes) -> None:
    if message[0]:
        kind, *words = json.loads(message[8:])
        _TOLD[kind](call, *words)
        return
    context = call.context
    _, number, stream, views, count = _CALL.unpack_from(message)
    addresses, at = struct.unpack_from(f"<{count}Q", message, _CALL.size), _CALL.size + 8 * count
    contents = {}
    while at < len(message):
        tensor, size = _CONTENTS.unpack_from(message, at)
        at += _CONTENTS.size + size
        contents[tensor] = message[at - size : at]
    context.device.spend_on_operators(1, views)
    if steps := context.plans[number].steps:
        context.enqueue(Stream.from_handle(call, stream), LibraryWork(steps, addresses, contents))


def _describe(call: Call, number: int, description: dict[str, Any]) -> None:
    from archsim.library import plan, tensors

    gateway, described = call.context.gateway, tensors.Call.from_json(description)
    call.context.plans[number] = (
        gateway.replacements.plan(described)
        if gateway.config.torch.operators
        else plan.Plan(described, gateway.gpu)
    )


def _origin(call: Call, step: int | None, modules: list[str], is_backward: bool) -> None:
    steps = [] if step is None else [f"{STEP}{step}"]
    call.thread.set_origin((*steps, *[BACKWARD] * is_backward, *(MODULE + path for path in modules)))


def _copy(
    call: Call, stream: int, to_device: bool, is_pinned: bool, address: int, size: int, reason: int | None
) -> None:
    call.context.device.spend_on_operators(1, 0)
    work = TensorCopy(address, size, to_device, is_pinned, redundancy=reason)
    call.context.enqueue(Stream.from_handle(call, stream), work)


def _peer_copy(call: Call, source: int, destination: int, address: int, size: int) -> None:
    """As in torch, it runs on the source's stream, and takes its turn on the destination's too."""
    context, here, there = (
        call.context,
        Stream.from_handle(call, source),
        Stream.from_handle(call, destination),
    )
    context.device.spend_on_operators(1, 0)
    context.enqueue(here, TensorCopy(address, size, False, True, there.gpu), context.pending(there))
    context.enqueue(there, Join(context.pending(here)))


def _free(call: Call, address: int) -> None:
    if address in call.context.blocks:
        call.context.free(address, call.context.all_pending())


def _refuse(call: Call, reason: str) -> None:
    raise ArchsimError(reason)


def _refuse_closed(call: Call, function: str) -> None:
    raise calls_closed_library(function)


_TOLD: dict[str, Any] = {
    "describe": _describe,
    "origin": _origin,
    "copy": _copy,
    "peer copy": _peer_copy,
    "follow": guest_collectives.follow,
    "drop": guest_collectives.drop,
    "free": _free,
    "shared": lambda call, address: call.context.exempt(address),
    "note": lambda call, line: call.context.gateway.tell_once(line),
    "operators": lambda call, counts: call.context.gateway.operators.update(counts),
    "refuse": _refuse,
    "closed": _refuse_closed,
}
