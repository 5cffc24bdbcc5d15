"""Each test runs twice: on a second archsim that stands in for a GPU, and on hardware if there is any."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import archsim

INNER = Path(__file__).with_name("inner.py")
PROGRAMS = Path(__file__).with_name("programs")
UNHIDDEN_ENVIRONMENT = os.environ | {"CUDA_VISIBLE_DEVICES": os.environ["ARCHSIM_TESTS_GPUS"]}


class Machine:
    """A process of archsim that has a GPU. `options` describe the stand-in."""

    def __init__(self, kind, *options):
        self.is_real = kind == "hardware"
        outer = ["-m", "archsim", "run", INNER, "-q", "--roi", "none", *options, "--", "stand-in"]
        self._command = [sys.executable, *([INNER] if self.is_real else outer)]

    def start(self):
        environment, pipe = UNHIDDEN_ENVIRONMENT if self.is_real else None, subprocess.PIPE
        self._process = subprocess.Popen(self._command, env=environment, stdin=pipe, stdout=pipe, text=True)
        self.is_spoilt = False

    def stop(self):
        self._process.terminate()
        self._process.communicate()

    def ask(self, function, *arguments, ignore_hints=False, **options):
        request = {"function": function, "arguments": arguments, "options": options}
        print(
            json.dumps(request | {"ignore_hints": ignore_hints}, default=str),
            file=self._process.stdin,
            flush=True,
        )
        told = json.loads(self._process.stdout.readline() or pytest.fail("archsim's process has ended"))
        self.is_spoilt |= "crash" in told or "on the real GPU" in str(
            told.get("refusal") or told.get("stats", {}).get("notes")
        )
        if "crash" in told:
            pytest.fail(told["crash"])
        if "refusal" in told:
            raise archsim.ArchsimError(told["refusal"])
        return SimpleNamespace(**told)

    def run(self, workload, *arguments, roi="none", fast_forward="gpu", **options):
        result = self.ask("run", workload, arguments, roi=roi, fast_forward=fast_forward, **options)
        result.told = result.stats["simulator"]["fast_forward"]
        result.reasons = {each["kernel"]: each["reason"] for each in result.told.get("on_host", ())}
        return result

    def case(self, name, *arguments, **options):
        """One of programs/, which checks its own results."""
        result = self.run(
            PROGRAMS / ("managed.cu" if name == "managed" else "cases.cu"), name, *arguments, **options
        )
        assert (result.stdout.splitlines()[-1:], result.exit_status) == (["passed"], 0), result.stdout
        return result

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@functools.cache
def why_no_hardware():
    probe = "from archsim.execute.gpu.driver import Driver; Driver(0).close()"
    done = subprocess.run(
        [sys.executable, "-c", probe], env=UNHIDDEN_ENVIRONMENT, capture_output=True, text=True
    )
    return done.returncode and done.stderr.splitlines()[-1].partition(": ")[2]


@pytest.fixture(scope="session", params=["stand-in", pytest.param("hardware", marks=pytest.mark.gpu)])
def kind(request):
    if request.param == "hardware" and (why := why_no_hardware()):
        pytest.skip(why)
    return request.param


@pytest.fixture(scope="session")
def machine(kind):
    with Machine(kind) as started:
        yield started


@pytest.fixture
def gpu(machine):
    """After a fault or a hang, a process can use its GPU no more."""
    yield machine
    if machine.is_spoilt:
        machine.stop()
        machine.start()


@pytest.fixture(scope="session")
def small_gpu():
    """A stand-in that is older and smaller than the simulated GPU."""
    settings = ("gpu.compute_capability=7.5", "gpu.sm.count=4", "gpu.dram.size=64MiB")
    with Machine("stand-in", "--config=v100", *(f"--set={each}" for each in settings)) as machine:
        yield machine


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS


@pytest.fixture(scope="session")
def on_host():
    def run(workload, *arguments, roi="none", **options):
        return archsim.run(workload, arguments, roi=roi, fast_forward="host", capture_output=True, **options)

    return run
