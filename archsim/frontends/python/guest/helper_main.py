"""Computes operators on real CUDA for `torch/offload.py`. It has a copy of each storage in use."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends with the script, which may go on
    sys.path[:] = sys.argv[3:]

import torch
import torch.nn.functional as F

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"


def _attend(query: Any, key: Any, value: Any, is_causal: bool, attn_mask: Any, scale: Any) -> Any:
    if is_causal and attn_mask is not None:
        is_later = torch.ones(query.size(2), key.size(2), dtype=torch.bool, device=query.device).triu(1)
        attn_mask, is_causal = torch.where(is_later, -torch.inf, attn_mask), False
    attn_mask = attn_mask if attn_mask is None else attn_mask.to(query.dtype)
    is_grouped = query.size(1) != key.size(1)
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=is_grouped
    )


def _attention(
    query: Any,
    key: Any,
    value: Any,
    _: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    """Results have the CPU kernel's strides, which decide what copies follow. The statistics are unused."""
    out = torch.empty_like(query).copy_(_attend(query, key, value, is_causal, attn_mask, scale))
    batch, heads, length, _ = query.shape
    wide = torch.promote_types(query.dtype, torch.float32)
    return out, query.new_full((batch, length, heads), torch.nan, dtype=wide).transpose(1, 2)


def _attention_backward(gradient: Any, *given: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    """It computes the forward pass again, so it needs no statistics from that."""
    with torch.enable_grad():
        inputs = [each.detach().requires_grad_() for each in given[:3]]
        gradients = torch.autograd.grad(_attend(*inputs, given[-1], attn_mask, scale), inputs, gradient)  # type: ignore[call-arg]
    return tuple(each.transpose(1, 2).contiguous().transpose(1, 2) for each in gradients)


def _dropout(values: Any, share: float, mask: Any) -> Any:
    """The script has drawn the mask."""
    mask = mask.to(values.device)
    kept = mask.to(values.dtype)
    return (kept.div_(1 - share) if share < 1 else kept).mul_(values), mask


_OWN: dict[str, Callable[..., Any]] = {
    _ATTENTION: _attention,
    f"{_ATTENTION}_backward": _attention_backward,
    "native_dropout": _dropout,
}


@functools.cache
def _operator(name: str, overload: str) -> tuple[Callable[..., Any], bool]:
    """Also whether it is told its device."""
    found = getattr(getattr(torch.ops.aten, name), overload or "default")
    return _OWN.get(name, found), any(
        each.name == "device" and each.kwarg_only for each in found._schema.arguments
    )


def _bytes_of(tensor: Any) -> Any:
    return (ctypes.c_ubyte * tensor.numel()).from_address(tensor.data_ptr())


class Worker:
    def __init__(self, connection: socket.socket, device: int) -> None:
        self._connection, self._requests = connection, connection.makefile("rb")
        self._device = torch.device("cuda", device)
        self._storages: dict[int, Any] = {}
        self._outside: dict[int, Any] = {}
        """The storages that are not on the GPU: their bytes, or for one that was never written, its size."""
        self._in_use: set[int] = set()
        self._error, self._was_full = "", False

    def serve(self) -> None:
        while True:
            kind, freed, waits, *words = pickle.load(self._requests)
            for number in freed:
                self._storages.pop(number, None)
                self._outside.pop(number, None)
            answer = data = None
            try:
                if kind == "put" or not self._error:
                    answer, data = getattr(self, kind)(*words)
            except Exception as error:
                doing = f"in {words[0]}" if kind == "call" else "in an earlier operator"
                self._error = (
                    self._error or f"torch failed on the real GPU, {doing}: {str(error).splitlines()[0]}"
                )
            if waits:
                self._connection.sendall(pickle.dumps((self._error, answer)))
                if data is not None:
                    self._connection.sendall(_bytes_of(data))

    def open(self) -> tuple[str, None]:
        """Answers why the GPU cannot be used, if so. As on the host, TF32 is only timed."""
        try:
            torch.cuda.set_device(self._device)
            torch.ones(1, device=self._device).add_(1).item()
        except (AssertionError, RuntimeError) as error:
            return str(error).splitlines()[0], None
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        torch.set_grad_enabled(False)
        return "", None

    def finish(self) -> tuple[bool, None]:
        """Answers whether the GPU has ever run out of memory."""
        torch.cuda.synchronize()
        return self._was_full, None

    def put(self, number: int, size: int, has_data: bool) -> tuple[None, None]:
        self._outside[number] = torch.empty(size, dtype=torch.uint8) if has_data else size
        if has_data:
            self._requests.readinto(_bytes_of(self._outside[number]))
        return None, None

    def get(self, number: int, size: int) -> tuple[None, Any]:
        data = self._outside[number] if number in self._outside else self._whole(self._storages[number]).cpu()
        return None, torch.empty(size, dtype=torch.uint8) if isinstance(data, int) else data[:size]

    def call(
        self, name: str, overload: str, given: Any, default_type: Any, first_number: int, expected: Any
    ) -> tuple[Any, None]:
        """Answers the results' layouts, or None if the script must compute them."""
        if default_type is not torch.get_default_dtype():
            torch.set_default_dtype(default_type)
        try:
            self._in_use.clear()
            found = self._compute(name, overload, given, first_number)
        except (RuntimeError, IndexError, TypeError, ValueError, AttributeError):
            if expected is not None:
                raise
            torch.cuda.synchronize()  # a fault is no reason to try elsewhere
            return None, None
        if expected is not None and found != expected:
            raise RuntimeError(f"its results were {found}, where they had been {expected}")
        return found, None

    def _compute(self, name: str, overload: str, given: Any, first_number: int) -> Any:
        operands: list[Any] = []
        args, kwargs = (
            self._decoded(given[0], operands),
            {key: self._decoded(each, operands) for key, each in given[1]},
        )
        function, takes_device = _operator(name, overload)
        shapes = [each.shape for each in operands]
        work = functools.partial(
            function, *args, **kwargs | ({"device": self._device} if takes_device else {})
        )
        if name.startswith("_foreach") and name.endswith("_"):
            try:
                returned = work()
            except torch.OutOfMemoryError as error:
                # It may have changed some tensors, so it cannot be retried.
                raise MemoryError(str(error)) from None
        else:
            returned = self._with_room(work)
        if shapes != [each.shape for each in operands]:
            raise RuntimeError("it resized an operand")
        results: list[Any] = []
        layouts = self._encoded(returned, operands, results)
        self._storages.update(enumerate((each.untyped_storage() for each in results), first_number))
        return layouts

    def _decoded(self, value: Any, operands: list[Any]) -> Any:
        """A tuple stands for a tensor: a view of a numbered storage, or a host tensor with its bytes."""
        if type(value) is list:
            return [self._decoded(each, operands) for each in value]
        if type(value) is not tuple:
            return value
        source, dtype, *layout = value
        if type(source) is int:
            tensor = torch.empty(0, dtype=dtype, device=self._device).set_(self._on_gpu(source), *layout)
        else:
            storage = torch.frombuffer(bytearray(source) or bytearray(1), dtype=torch.uint8).untyped_storage()
            tensor = torch.empty(0, dtype=dtype).set_(storage, *layout)
        operands.append(tensor)
        return tensor

    def _encoded(self, value: Any, operands: list[Any], results: list[Any]) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value) is list, [self._encoded(each, operands, results) for each in value]
        if not isinstance(value, torch.Tensor):
            return "value", value
        for at, operand in enumerate(operands):
            if value is operand:
                return "operand", at
        if value.device.type != self._device.type or value.layout is not torch.strided or value.is_quantized:
            raise RuntimeError("it gives what is no plain tensor on the GPU")
        storage = value.untyped_storage()
        is_shared = any(storage is each.untyped_storage() for each in (*operands, *results))
        if is_shared or value.storage_offset() or value.is_conj() or value.is_neg():
            value = value.clone()
        results.append(value)
        return "new", value.dtype, tuple(value.shape), value.stride(), value.untyped_storage().nbytes()

    def _whole(self, storage: Any) -> Any:
        return torch.empty(0, dtype=torch.uint8, device=self._device).set_(storage)

    def _on_gpu(self, number: int) -> Any:
        self._in_use.add(number)
        if (data := self._outside.get(number)) is not None:
            size = data if isinstance(data, int) else data.numel()
            inside = self._with_room(lambda: torch.empty(size, dtype=torch.uint8, device=self._device))
            if not isinstance(data, int):
                inside.copy_(data)
            self._storages[number] = inside.untyped_storage()
            del self._outside[number]
        return self._storages[number]

    def _with_room(self, work: Callable[[], Any]) -> Any:
        """If the GPU is full, all that the operator does not use makes way."""
        try:
            return work()
        except torch.OutOfMemoryError:
            self._was_full = True
        for number in self._storages.keys() - self._in_use:
            self._outside[number] = self._whole(self._storages.pop(number)).cpu()
        torch.cuda.empty_cache()
        return work()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):  # the script has ended
        Worker(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])).serve()
    os._exit(0)
