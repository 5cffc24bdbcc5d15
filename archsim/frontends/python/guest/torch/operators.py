"""Sees each ATen operator of a call on device tensors: lets torch compute it, and reports it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import client
from . import origin, reports, residence, sharing
from .describe import allows_tf32, changed_by, describe, precision_of, scan
from .memory import address_of, adopt, is_on_device
from .results import computed_by, in_wider_types
from .state import state

_FREE = {
    "detach",
    "detach_",
    "alias",
    "lift_fresh",
    "is_same_size",
    "_reshape_alias",
    "sym_size",
    "is_pinned",
}
_ALLOCATING = re.compile(r"(new_)?empty(_like|_strided|_permuted)?|_efficientzerotensor")
_NO_WORK = {
    "_unsafe_view",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "set_",
    "resize_",
    "resize_as_",
    "record_stream",
}
_INDEXING = re.compile("embedding|index|gather|scatter|nll_loss")
_SIZED_BY_VALUES = re.compile(r"nonzero|masked_select|_?unique.*|equal|bincount|allclose|repeat_interleave")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_without_functions = torch._C.DisableTorchFunction
_push, _pop = torch._C._push_on_torch_dispatch_stack, torch._C._pop_torch_dispatch_stack


class _Operator:
    def __init__(self, operator: Any) -> None:
        schema, self.operator = operator._schema, operator
        space, _, name = schema.name.partition("::")
        self.compute = computed_by(name, schema.overload_name, operator._op)
        self.is_view = bool(operator.is_view) or name in _NO_WORK or torch.Tag.inplace_view in operator.tags
        self.is_free = name in _FREE or space in ("profiler", "prim")
        self.allocates = bool(_ALLOCATING.fullmatch(name))
        self.resizes = name.startswith("resize_")
        self.reads_value = name == "_local_scalar_dense"
        self.waits = bool(_SIZED_BY_VALUES.fullmatch(name))
        self.has_indices, self.precision = bool(_INDEXING.search(name)), precision_of(name)
        self.returns = bool(schema.returns)
        has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
        self.is_composite = (
            not self.is_free and has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU)
        )
        """If so, it arrives only in inference mode, since autograd would have taken it apart."""

    def can_widen(self, args: tuple[Any, ...]) -> bool:
        is_functional = args and isinstance(args[0], torch.Tensor) and not self.operator._schema.is_mutable
        return bool(is_functional and (args[0].is_floating_point() or "histc" in self.operator.name()))

    def in_parts(self, mode: TorchDispatchMode, args: Any, kwargs: Any) -> Any:
        _push(mode)
        try:
            return self.operator._op_dk(_COMPOSITE, *args, **(kwargs or {}))
        finally:
            _pop(None)

    def _on_cpu(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return self.compute(*args, **kwargs)
        except NotImplementedError as error:
            if "not implemented for '" not in str(error) or not self.can_widen(args):
                raise
            return in_wider_types(self.compute, args, kwargs)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key: list[Any] = [self, *kwargs]
        tensors: list[torch.Tensor] = []
        scan(args, key, tensors)
        scan(kwargs.values(), key, tensors)
        if tensors and not any(map(is_on_device, tensors)):
            return self.compute(*args, **kwargs)
        sharing.catch_up(tensors)
        if residence.offload is None:
            returned = self._on_cpu(args, kwargs)
        elif self.allocates:
            residence.offload.leave_unwritten(returned := self.compute(*args, **kwargs))
        else:
            on_cpu = functools.partial(self._on_cpu, args, kwargs)
            returned = residence.offload.compute(self.operator, on_cpu, args, kwargs, key, tensors)
        operands = len(tensors)
        scan((returned if self.returns else changed_by(self.operator, args, kwargs),), key, tensors)
        for result in tensors[operands:]:
            adopt(result)
        if state.silent or (state.in_backward and origin.is_fused()):
            return returned
        if self.allocates:
            address_of(returned)
        elif self.reads_value:
            reports.copy(tensors[0], to_device=False)
        else:
            key.append(allows_tf32(self.precision))
            reports.operator(
                key, tensors, lambda: describe(self.operator, args, kwargs, returned), self.has_indices
            )
            if self.waits:
                client.call("cudaStreamSynchronize", state.stream_handle)
        return returned


operator_of = functools.cache(_Operator)


class _Operators(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping would import it, which takes seconds."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        known = operator_of(operator)
        with _without_functions():
            if known.is_composite:
                return known.in_parts(self, args, kwargs)
            if known.is_view or known.is_free or not state.on_device:
                state.views += not known.is_free
                if known.resizes:
                    residence.will_write(args[:1])
                return operator._op(*args, **(kwargs or {}))
            return known(args, kwargs or {})


_mode = _Operators()


def on_device(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls it so that what it makes is on the device."""
    if state.on_device:
        return function(*args, **kwargs)
    state.on_device = True
    _push(_mode)
    try:
        return function(*args, **kwargs)
    finally:
        _pop(None)
        state.on_device = False


def on_host(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls it unseen, even from inside a call on the device."""
    if not state.on_device:
        return function(*args, **kwargs)
    state.on_device = False
    above = [_pop(None)]
    while above[-1] is not _mode:
        above.append(_pop(None))
    try:
        return function(*args, **kwargs)
    finally:
        for mode in reversed(above):
            _push(mode)
        state.on_device = True
