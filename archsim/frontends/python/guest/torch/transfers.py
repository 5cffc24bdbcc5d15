"""Functions that move data between the host and the device. Each takes the function that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import reports, residence, sharing
from .memory import Block, adopt, is_on_device, storage_of
from .operators import on_device, on_host

GPU = torch.device("cuda", 0)
Function = Callable[..., Any]
_Tensor = torch.Tensor


def names_gpu(device: Any) -> bool:
    if not isinstance(device, (int, str, torch.device)):
        return False
    place = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if place.type == "cuda" and place.index:
        raise RuntimeError(f"CUDA error: invalid device ordinal {place.index}; archsim simulates one GPU")
    return bool(place.type == "cuda")


class _Move(torch.autograd.Function):
    has_left_device = False

    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, to_device: bool, options: dict[str, Any]) -> torch.Tensor:
        _Move.has_left_device |= not to_device
        context.to_device, context.dtype = to_device, tensor.dtype
        return _moved(tensor, to_device, **options)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        with torch._C.DisableTorchFunction():
            return _moved(gradient, not context.to_device, dtype=context.dtype), None, None


def gradients_may_reach_device() -> bool:
    return _Move.has_left_device


def _moved(tensor: torch.Tensor, to_device: bool, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    if torch.is_grad_enabled() and tensor.requires_grad:
        return _Move.apply(tensor, to_device, {"non_blocking": non_blocking, **options})
    sharing.catch_up([tensor])
    residence.will_read([tensor])
    moved = on_host(
        tensor.to, (), {"copy": True, **{name: each for name, each in options.items() if each is not None}}
    )
    if to_device:
        adopt(moved)
    else:
        storage_of(moved).is_page_locked = non_blocking
    inside, outside = (moved, tensor) if to_device else (tensor, moved)
    if moved.layout is torch.strided:
        reports.copy(inside, to_device, outside, waits=not non_blocking)
    return moved


def _to(
    function: Function, tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any
) -> torch.Tensor:
    like = args[0] if args and isinstance(args[0], _Tensor) else None
    args = tuple(torch.device("cuda", each) if type(each) is int else each for each in args)
    if type(kwargs.get("device")) is int:
        kwargs["device"] = torch.device("cuda", kwargs["device"])
    device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    was_on_device = is_on_device(tensor)
    wanted = (
        is_on_device(like) if like is not None else was_on_device if device is None else names_gpu(device)
    )
    if tensor.is_meta or (device is not None and device.type not in ("cpu", "cuda")):
        return on_host(function, (tensor, "cpu" if wanted else device, dtype), {})
    if wanted != was_on_device:
        return _moved(tensor, wanted, non_blocking, dtype=dtype, memory_format=memory_format)
    options = {"dtype": dtype, "copy": copy, "memory_format": memory_format}
    return (on_device if wanted else on_host)(function, (tensor,), options)


def _cuda(
    function: Function, tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **more: Any
) -> torch.Tensor:
    return _to(_Tensor.to, tensor, GPU if device is None else device, non_blocking=non_blocking, **more)


def _type(function: Function, tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return function(tensor).replace("torch.", "torch.cuda." if is_on_device(tensor) else "torch.")
    if isinstance(dtype, torch.dtype):
        return _to(_Tensor.to, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _to(
        _Tensor.to, tensor, GPU if ".cuda." in name else "cpu", getattr(torch, name.rpartition(".")[2]).dtype
    )


def _copy(function: Function, tensor: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    to_device, from_device = is_on_device(tensor), isinstance(source, _Tensor) and is_on_device(source)
    if to_device == from_device or not isinstance(source, _Tensor):
        return (on_device if to_device else on_host)(function, (tensor, source), {})
    sharing.catch_up([tensor, source])
    residence.will_read([source])
    residence.will_overwrite(tensor)
    on_host(function, (tensor, source), {})
    inside, outside = (tensor, source) if to_device else (source, tensor)
    reports.copy(inside, to_device, outside, waits=not non_blocking)
    return tensor


def _read(function: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Gives the host a tensor's values."""
    if is_on_device(tensor) and tensor.layout is torch.strided:
        reports.copy(tensor, to_device=False)
        sharing.catch_up([tensor])
    residence.will_read([tensor])
    return on_host(function, (tensor, *args), kwargs)


def _from_data(function: Function, *args: Any, device: Any = None, **kwargs: Any) -> torch.Tensor:
    """`torch.tensor` and its kin, whose result may share the memory of their data."""
    data = (
        args[-1 if function is _Tensor.new_tensor else 0] if args else kwargs.get("data", kwargs.get("obj"))
    )
    if not isinstance(data, _Tensor) and hasattr(data, "__cuda_array_interface__"):
        args = (data := sharing.imported(data), *args[1:])
    wanted = (
        names_gpu(device)
        if device is not None
        else isinstance(args and args[0], _Tensor) and is_on_device(args[0])
    )
    if isinstance(data, _Tensor) and is_on_device(data) and wanted:
        return on_device(function, args, kwargs)
    residence.will_read([data])
    wants_gradient, pins = kwargs.pop("requires_grad", False), kwargs.pop("pin_memory", False)
    made = on_host(function, args, {**kwargs, "device": "cpu" if wanted else device})
    storage_of(made).is_page_locked |= pins
    made = _moved(made, wanted) if wanted != is_on_device(made) else made
    return made.requires_grad_() if wants_gradient else made


def pinned(tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    with torch._C.DisableTorchFunction():
        if not storage_of(tensor).is_page_locked:
            tensor = on_host(tensor.clone, (), {})
            storage_of(tensor).is_page_locked = True
    return tensor


def _location(storage: Any) -> str | None:
    """torch asks this of each storage that it is about to save."""
    if residence.offload:
        residence.offload.fetch_storage(storage)
    return "cuda:0" if storage.block else None


def _load(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    storage.block = Block()
    with torch._C.DisableTorchFunction():
        reports.copy(on_host(torch.empty(0, dtype=torch.uint8).set_, (storage,), {}), to_device=True)
    return storage


TRANSFERS: dict[Any, Function] = {
    _Tensor.to: _to,
    _Tensor.cuda: _cuda,
    _Tensor.cpu: lambda function, tensor, **more: _to(_Tensor.to, tensor, "cpu", **more),
    _Tensor.type_as: lambda function, tensor, other: _to(_Tensor.to, tensor, other),
    _Tensor.type: _type,
    _Tensor.copy_: _copy,
    **dict.fromkeys((_Tensor.tolist, _Tensor.numpy, _Tensor.__array__, _Tensor.__repr__), _read),
    **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray, _Tensor.new_tensor), _from_data),
}


def install() -> None:
    _Tensor.pin_memory = pinned
    _Tensor.is_pinned = lambda tensor, device=None: storage_of(tensor).is_page_locked
    torch.serialization.register_package(0, _location, _load)
