"""Has the helper compute operators on the real GPU. A storage's bytes move only when the other side is stale.

A result is a CPU tensor that is never touched until the host needs its values. The first call of an operator
with given shapes waits to hear its results' layouts, and later ones do not.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import client
from ..helper import Helper
from .describe import changed_by, scan
from .memory import is_on_device, storage_of

_MOST_LAYOUTS = 1 << 14
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_SIMPLE = (
    bool,
    int,
    float,
    complex,
    str,
    type(None),
    torch.dtype,
    torch.memory_format,
    torch.layout,
    torch.device,
)
_ON_CPU = object()
_freed: list[int] = []


class Copy:
    """A storage's copy in the helper, and which of the two hold its latest bytes."""

    __slots__ = ("is_here", "is_there", "number", "size")

    def __init__(self, number: int, size: int, is_here: bool, is_there: bool) -> None:
        """If neither does, it has never been written."""
        self.number, self.size, self.is_here, self.is_there = number, size, is_here, is_there

    def __del__(self, freed: list[int] = _freed) -> None:
        freed.append(self.number)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class _Unsuited(Exception):
    pass


class Traits:
    """Of an operator."""

    def __init__(self, operator: Any) -> None:
        schema, tags = operator._schema, set(operator.tags)
        space, _, self.name = schema.name.partition("::")
        self.operator, self.overload = operator, schema.overload_name
        # A seeded script prints what it does on the host, so the CPU's generator draws all numbers.
        draws = torch.Tag.nondeterministic_seeded in tags and not any(
            word in self.name for word in ("attention", "native_dropout")
        )
        self.can_go = space == "aten" and not draws and "mkldnn" not in self.name
        self._only_checks = not schema.returns and not schema.is_mutable
        self._uses_values = bool(tags & {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output})
        self.outs = [each.name for each in schema.arguments if each.is_out]
        self._is_mutable = schema.is_mutable
        names = [each.name for each in schema.arguments] if "backward" not in self.name else []
        self._statistics = [at for at, name in enumerate(names) if name in ("running_mean", "running_var")]

    def waits(self, tensors: list[Any]) -> bool:
        """Whether its operands' values decide its results' shapes, or an error that a script may catch."""
        if self.name == "index":
            return any(each.dtype in (torch.bool, torch.uint8) for each in tensors[1:])
        return self._only_checks or self._uses_values

    def changed(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        """Batch norms change their running statistics, although their schemas do not say so."""
        found: list[torch.Tensor] = []
        scan([args[at] for at in self._statistics if at < len(args)], [], found)
        if self._is_mutable:
            scan(changed_by(self.operator, args, kwargs), [], found)
        return found


_traits_of = functools.cache(Traits)


class Offload:
    def __init__(self, helper: Helper | None) -> None:
        self._helper, self._lock = helper, threading.RLock()
        self._is_open = self._is_unusable = False
        self._numbers = itertools.count(0, 1 << 20)
        self._layouts: dict[tuple[Any, ...], Any] = {}
        self._counts = dict.fromkeys(("gpu", "host", "bytes_to_gpu", "bytes_from_gpu"), 0)
        atexit.register(self._finish)
        os.register_at_fork(after_in_child=self._disown)

    def compute(
        self,
        operator: Any,
        on_cpu: Callable[[], Any],
        args: Any,
        kwargs: Any,
        key: list[Any],
        tensors: list[Any],
    ) -> Any:
        """`key` and `tensors` are what `scan` found."""
        traits = _traits_of(operator)
        changed = traits.changed(args, kwargs)
        with self._lock:
            if traits.can_go and self._open():
                try:
                    return self._call(traits, args, kwargs, key, tensors, changed)
                except _Unsuited:
                    pass
            self._counts["host"] += 1
            self.fetch(tensors)
            self.invalidate(changed)
        return on_cpu()

    def leave_unwritten(self, tensor: torch.Tensor) -> None:
        storage = storage_of(tensor)
        storage.remote = Copy(next(self._numbers), -1, False, False)

    def fetch(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            self.fetch_storage(storage_of(tensor))

    def fetch_storage(self, storage: Any) -> None:
        if (copy := storage.remote) and not copy.is_here:
            with self._lock:
                if copy.is_there and not copy.is_here and self._helper:
                    self._send("get", True, copy.number, min(copy.size, storage.nbytes()))
                    self._helper.receive(_bytes_of(storage, copy.size))
                    self._counts["bytes_from_gpu"] += copy.size
                copy.is_here = True

    def invalidate(self, tensors: Iterable[torch.Tensor]) -> None:
        """They have been fetched, and the host may change them."""
        for tensor in tensors:
            if copy := storage_of(tensor).remote:
                copy.is_there = False

    def _call(
        self, traits: Traits, args: Any, kwargs: Any, key: list[Any], tensors: list[Any], changed: list[Any]
    ) -> Any:
        assert self._helper is not None
        places = tuple(map(is_on_device, tensors))
        reals = [each for each in args if type(each) is float] if "range" in traits.name else ()
        options = torch.get_default_dtype(), kwargs.get("memory_format"), kwargs.get("layout")
        whole = *key, places, *reals, *map(type, args), *options
        known = self._layouts.get(whole)
        is_resized = any(
            not kwargs[name].numel() for name in traits.outs if isinstance(kwargs[name], torch.Tensor)
        )
        if known is _ON_CPU or is_resized or not all(map(is_on_device, changed)):
            raise _Unsuited
        _check(args)
        _check(kwargs.values())
        if traits.name == "native_dropout":
            if args[2] is False:
                raise _Unsuited
            args = *args[:2], torch.empty_like(args[0]).bernoulli_(1 - args[1]).bool()
            self._counts["bytes_to_gpu"] += args[2].numel()
        given = self._encoded(args), [(name, self._encoded(each)) for name, each in kwargs.items()]
        first = next(self._numbers)
        self._send(
            "call",
            known is None,
            traits.name,
            traits.overload,
            given,
            torch.get_default_dtype(),
            first,
            known,
        )
        if known is None:
            known = self._helper.receive()
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            if known is None:
                if not traits.waits(tensors):
                    self._layouts[whole] = _ON_CPU
                raise _Unsuited
            if not traits.waits(tensors) and not _has_values(known):
                self._layouts[whole] = known
        for tensor in changed:
            storage = storage_of(tensor)
            storage.remote.is_here = False
            if storage.block.is_shared:  # other kernels use it without asking
                self.fetch_storage(storage)
        self._counts["gpu"] += 1
        return _made(known, tensors, itertools.count(first))

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._encoded(each) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        if not is_on_device(value) and value.untyped_storage().nbytes() > value.nbytes:
            value = value.clone()
        storage, layout = (
            value.untyped_storage(),
            (value.storage_offset(), tuple(value.shape), value.stride()),
        )
        size, copy = storage.nbytes(), storage.remote
        if storage.block is None:
            return bytes(_bytes_of(storage, size)), value.dtype, *layout
        if copy is None or not copy.is_there or copy.size != size:
            has_data = copy is None or copy.is_here or copy.is_there
            if has_data:
                self.fetch_storage(storage)
            copy = storage.remote = Copy(next(self._numbers), size, has_data, True)
            self._send(
                "put", False, copy.number, size, has_data, data=_bytes_of(storage, size) if has_data else None
            )
            self._counts["bytes_to_gpu"] += size * has_data
        return copy.number, value.dtype, *layout

    def _send(self, kind: str, waits: bool, *words: Any, data: Any = None) -> None:
        """Storages are freed at the next message, since the collector can run at any moment."""
        assert self._helper is not None
        freed = _freed[:]
        del _freed[: len(freed)]
        self._helper.send((kind, freed, waits, *words), waits, data)

    def _open(self) -> bool:
        if not self._is_open and not self._is_unusable:
            self._helper = self._helper or Helper()
            self._send("open", True)
            if why := self._helper.receive():
                client.note(
                    f"torch's operators are computed on the host, since its CUDA does not work: {why}"
                )
            self._is_open, self._is_unusable = not why, bool(why)
        return self._is_open

    def _disown(self) -> None:
        if self._helper:
            self._helper.disown()
        self._helper, self._lock, self._is_open, self._is_unusable = None, threading.RLock(), False, True
        atexit.unregister(self._finish)

    def _finish(self) -> None:
        if not self._helper:
            return
        try:
            if self._is_open and self._helper.is_in_step:
                self._send("finish", True)
                if self._helper.receive():
                    client.note("torch's tensors did not fit the real GPU, so they took turns there")
        except RuntimeError:  # it has been noted
            pass
        finally:
            client.tell("operators", self._counts)
            if not self._is_open:
                self._helper.stop()


def _bytes_of(storage: Any, size: int) -> Any:
    return (ctypes.c_ubyte * min(size, storage.nbytes())).from_address(storage.data_ptr())


def _check(values: Iterable[Any]) -> None:
    """Raises `_Unsuited` for what the helper cannot be given."""
    for value in values:
        if type(value) in _PLAIN:
            if value.layout is not torch.strided or value.is_quantized or value.is_nested or value.is_meta:
                raise _Unsuited
            if value.is_conj() or value.is_neg() or value._is_zerotensor():
                raise _Unsuited
        elif isinstance(value, (list, tuple)):
            _check(value)
        elif not isinstance(value, _SIMPLE):
            raise _Unsuited


def _has_values(layout: Any) -> bool:
    kind, what = layout[:2]
    return any(map(_has_values, what)) if isinstance(kind, bool) else kind == "value" and what is not None


def _made(layout: Any, operands: list[Any], numbers: Any) -> Any:
    kind, what = layout[:2]
    if isinstance(kind, bool):
        parts = [_made(each, operands, numbers) for each in what]
        return parts if kind else tuple(parts)
    if kind != "new":
        return operands[what] if kind == "operand" else what
    _, dtype, shape, strides, size = layout
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    storage = tensor.untyped_storage()
    if storage.nbytes() != size:
        storage.resize_(size)
    storage.remote = Copy(next(numbers), size, False, True)
    return tensor
