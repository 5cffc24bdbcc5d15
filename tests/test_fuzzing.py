"""A few seeded cases for each reader, and the fuzzer's own verdicts. The benchmark runs many more."""

import dataclasses
import mmap
import os
import signal
from unittest import mock

import pytest

from archsim import ArchsimError
from archsim.checkpoint.replay import Commands
from archsim.system.detailed import DetailedGpu
from benchmarks.fuzzing import reader_named, worker
from benchmarks.fuzzing.campaign import fuzz
from benchmarks.fuzzing.reader import accepts, case, write


@pytest.mark.parametrize(
    ("name", "cases"), [("ptx", 100), ("fatbin", 200), ("trace", 30), ("config", 30), ("checkpoint", 6)]
)
def test_damaged_files_are_read_or_refused_with_their_place(name, cases, tmp_path):
    reader, accepted = reader_named(name, use_nvcc=False), 0
    for number in range(cases):
        write(case(reader, 1, number), folder := tmp_path / str(number) / "case")
        accepted += accepts(reader, folder)
    assert 0 < accepted < cases


def refuse(message):
    raise ArchsimError(message)


def spin():
    while True:
        pass


class Flawed:
    """Its first cases each go another way."""

    place, holds_programs = "file", True

    def __init__(self, *ways):
        self._ways = ways

    def samples(self):
        return []

    def mutant(self, rng):
        return {"file": str(rng.random()).encode()}

    def read(self, folder):
        cases = [case(self, 1, number)["file"] for number in range(len(self._ways))]
        self._ways[cases.index((folder / "file").read_bytes())]()


def test_the_fuzzer_tells_each_kind_of_failure_and_goes_on_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "HANG_SECONDS", 2)
    monkeypatch.setattr(worker, "MOST_GROWTH_BYTES", 64 << 20)
    ways = {
        "": lambda: None,
        " ": lambda: refuse("the file is wrong"),
        "names no place": lambda: refuse("it is wrong"),
        "ZeroDivisionError": lambda: 1 / 0,
        "SIGSEGV": lambda: os.kill(os.getpid(), signal.SIGSEGV),
        "more than 64 MiB": lambda: mmap.mmap(-1, 96 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE),
        "had taken 2 s": spin,
    }
    tally = fuzz(Flawed(*ways.values()), 1, tmp_path / "flawed", seconds=60, cases=len(ways))
    assert (tally.cases, len(tally.crashes), len(tally.hangs)) == (7, 4, 1)
    for kept, message in zip([*tally.crashes, *tally.hangs], list(ways)[2:], strict=True):
        assert (kept / "file").exists()
        assert message in kept.with_suffix(".txt").read_text()


def test_a_long_kernel_is_cut_short_but_a_simulator_that_stands_still_has_hung(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "PROGRAM_SECONDS", 0.05)
    monkeypatch.setattr(worker, "HANG_SECONDS", 1)
    reader, launch = reader_named("checkpoint"), Commands.launch
    write(reader.samples()[0], tmp_path / "saved")
    reader.read(tmp_path / "saved")

    def restore_with(*patch):
        with mock.patch.object(*patch):
            reader.read(tmp_path / "saved")

    def lengthen(commands, call):
        return dataclasses.replace(launch(commands, call), grid=((1 << 31) - 1, 1, 1))

    ways = Flawed(
        lambda: restore_with(Commands, "launch", lengthen),
        lambda: restore_with(DetailedGpu, "_advance", lambda *_: spin()),
    )
    tally = fuzz(ways, 1, tmp_path / "flawed", seconds=60, cases=2)
    assert (tally.cut_short, tally.crashes, [each.name for each in tally.hangs]) == (1, [], ["flawed-1-1"])
