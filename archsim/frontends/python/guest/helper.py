"""The process that computes a torch script's operators on the real GPU, and the connection to it.

The script's own process cannot, since archsim stands in for its CUDA. `helper_main.py` is the other end.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
from typing import Any

from . import client


class Helper:
    def __init__(self) -> None:
        gpu = client.SETTINGS["real_gpu"]
        environment = {
            name: value for name, value in (os.environ | gpu["environment"]).items() if value is not None
        }
        self._socket, theirs = socket.socketpair()
        main = os.path.join(os.path.dirname(__file__), "helper_main.py")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, main, str(theirs.fileno()), str(gpu["device"]), *sys.path],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._answers = self._socket.makefile("rb")
        self.is_in_step = True
        """False from the start of a message until its end, or its answer's."""

    def send(self, message: object, waits: bool, data: Any = None) -> None:
        if not self.is_in_step:
            client.refuse(
                "a signal's handler broke into a transfer to the real GPU, so its tensors are in doubt"
            )
        pickled, self.is_in_step = pickle.dumps(message), False
        try:
            self._socket.sendall(pickled, socket.MSG_NOSIGNAL)
            if data is not None:
                self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            self._lost()
        self.is_in_step = not waits

    def receive(self, data: Any = None) -> Any:
        """Fills `data` too. As on a GPU, an operator's error can come with a later answer."""
        try:
            error, answer = pickle.load(self._answers)
            if not error and data is not None and self._answers.readinto(data) < len(data):
                raise EOFError
        except (EOFError, ConnectionError):
            self._lost()
        self.is_in_step = True
        if error:
            client.note(error)
            raise RuntimeError(error)
        return answer

    def disown(self) -> None:
        """For a forked child."""
        self._answers.detach()
        os.close(self._socket.detach())

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _lost(self) -> None:
        client.refuse(
            f"the process that computes torch's operators on the real GPU ended with status "
            f"{self._process.wait()}. --fast-forward host does without it"
        )


def can_have_cuda(torch_folder: str) -> bool:
    """Under another archsim, any build has."""
    is_nested = client.SETTINGS["real_gpu"]["environment"]["ARCHSIM_GUEST"] is not None
    return is_nested or os.path.exists(os.path.join(torch_folder, "lib", "libtorch_cuda.so"))
