"""Device addresses for storages, from an allocator that keeps freed blocks for the next of their size."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import torch

from .. import client

_ALIGNMENT, _SIZES_IN_OCTAVE_BITS = 512, 4


class _Allocator:
    def __init__(self) -> None:
        self.allocated = self.most_allocated = self.reserved = 0
        self._spare: dict[int, list[int]] = {}
        self._next: int = client.SETTINGS["first_address"]

    @functools.cached_property
    def capacity(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        client.call("cudaMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return total.value

    def take(self, size: int) -> int:
        if self.allocated + size > self.capacity:
            raise torch.OutOfMemoryError(
                f"CUDA out of memory. Tried to allocate {size / 2**20:,.2f} MiB, with "
                f"{self.allocated / 2**30:.2f} GiB of the simulated GPU's {self.capacity / 2**30:.2f} GiB "
                "in use (gpu.dram.size)."
            )
        self.allocated += size
        if self.allocated > self.most_allocated:
            self.most_allocated = self.allocated
            self.reserved = max(self.reserved, self.allocated)
        room = _room_for(size)
        if spare := self._spare.get(room):
            return spare.pop()
        # Addresses only steer the caches, so a run that uses them all up can start again.
        if self._next + room > client.SETTINGS["end_address"]:
            self._next = client.SETTINGS["first_address"]
        self._next += room
        return self._next - room

    def give_back(self, address: int, size: int) -> None:
        self.allocated -= size
        self._spare.setdefault(_room_for(size), []).append(address)


@functools.lru_cache(maxsize=4096)
def _room_for(size: int) -> int:
    step = max(_ALIGNMENT, 1 << max(0, size.bit_length() - _SIZES_IN_OCTAVE_BITS))
    return max(1, -(-size // step)) * step


allocator = _Allocator()


class Block:
    """A storage's place on the device. It has none until an operator that archsim hears of uses it."""

    __slots__ = ("address", "size")
    is_shared = False

    def __init__(self) -> None:
        self.address = self.size = 0

    def place(self, size: int) -> int:
        size = -(-size // _ALIGNMENT) * _ALIGNMENT
        address = allocator.take(size)
        self.__del__()
        self.address, self.size = address, size
        return address

    def __del__(self, give_back: Any = allocator.give_back) -> None:
        if self.address:
            give_back(self.address, self.size)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Block, ()


def dense_part(tensor: torch.Tensor) -> torch.Tensor | None:
    """What holds the data of a tensor that has no storage of its own."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return torch._C._functorch.get_unwrapped(tensor)
    if tensor.layout is torch.sparse_coo:
        return tensor._values()
    return tensor.values() if tensor.layout in (torch.sparse_csr, torch.sparse_csc) else None


def storage_of(tensor: torch.Tensor) -> Any:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        inner = dense_part(tensor)
        return torch.UntypedStorage() if inner is None else storage_of(inner)


def is_on_device(tensor: torch.Tensor) -> bool:
    return storage_of(tensor).block is not None


def adopt(tensor: torch.Tensor) -> None:
    """Makes it a device tensor, with all that share its storage."""
    storage = storage_of(tensor)
    if storage.block is None:
        storage.block = Block()


def address_of(tensor: torch.Tensor) -> int:
    """A host tensor gets one that is free again at once, as a GPU would stage it."""
    storage = storage_of(tensor)
    block, size = storage.block or Block(), storage.nbytes()
    address = block.address if block.address and size <= block.size else block.place(size)
    return int(address + tensor.storage_offset() * tensor.element_size())


torch.UntypedStorage.block = torch.UntypedStorage.remote = None
torch.UntypedStorage.is_page_locked = False
torch.UntypedStorage.is_hollow = False
