"""One thread that answers the faults of kernels. execute/native/pager.cpp is the other end."""

import functools
import os
import socket
import threading
from collections.abc import Callable

from archsim.execute import _host
from archsim.ptx.addresses import ARENA_BASE, ARENA_BYTES

_suppliers: dict[int, Callable[[int], bool]] = {}
_starting = threading.Lock()


def serve(host_base: int, supply: Callable[[int], bool]) -> None:
    """`supply` is given a device address, and says whether it is accessible now. It must not raise."""
    with _starting:
        _start(os.getpid())
    _suppliers[host_base] = supply


def withdraw(host_base: int) -> None:
    _suppliers.pop(host_base, None)


@functools.cache
def _start(process: int) -> None:
    """Once in each process, because a thread does not survive a fork."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    threading.Thread(target=_answer, args=(ours,), name="archsim-pager", daemon=True).start()
    _host.set_pager(theirs.detach())


def _answer(faults: socket.socket) -> None:
    faults.settimeout(None)
    while question := faults.recv(8):
        address = int.from_bytes(question, "little")
        supplied = any(
            0 <= address - base < ARENA_BYTES and supply(ARENA_BASE + address - base)
            for base, supply in list(_suppliers.items())
        )
        faults.send(bytes([supplied]))


os.register_at_fork(after_in_child=lambda: _host.set_pager(-1))
