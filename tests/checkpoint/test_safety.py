"""Saves that are cut short, and checkpoints that are damaged or made up. Nothing wrong is ever restored."""

import contextlib
import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import archsim
from archsim.checkpoint.reader import Checkpoint
from archsim.checkpoint.store import Store
from archsim.checkpoint.writer import Writer, seal

SMALL = {"gpu.sm.count": 4, "gpu.l2.size": "1 MiB", "gpu.dram.channels": 4}
REGIONS = "launch:" + ",".join(map(str, range(0, 40, 2)))
MANAGED = (1 << 45) + (1 << 41)


def save(folder, roi=REGIONS, steps=40):
    return archsim.run(
        "hotspot", [32, steps], roi=roi, overrides=SMALL, checkpoint=folder, capture_output=True
    )


def saving_command(folder):
    settings = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]
    options = ["--roi", REGIONS, *settings, "--checkpoint", folder]
    return [sys.executable, "-m", "archsim", "run", "hotspot", *options, "--", "32", "40"]


def timed_rows(result):
    return [{**row, "start_seconds": None} for row in result.kernels if row["mode"] == "detailed"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return timed_rows(save(tmp_path_factory.mktemp("unbroken")))


@pytest.fixture
def saved(tmp_path):
    save(tmp_path / "saved", "launch:1", 3)
    return tmp_path / "saved"


def rewrite(folder, change):
    content = json.loads((folder / "manifest.json").read_text())
    del content["digest"]
    change(content)
    (folder / "manifest.json").write_text(json.dumps({**content, "digest": seal(content)}))


@pytest.mark.parametrize("seed", range(3))
def test_a_save_that_is_killed_leaves_its_earlier_regions_whole(unbroken, tmp_path, seed):
    choose = random.Random(seed)
    wanted = choose.randrange(1, 10)
    with subprocess.Popen(saving_command(tmp_path), stdout=subprocess.DEVNULL) as process:
        manifest = tmp_path / "manifest.json"
        while process.poll() is None and not (
            manifest.exists() and manifest.read_text().count("first_launch") >= wanted
        ):
            time.sleep(0.001)
        time.sleep(choose.random() / 100)
        process.kill()
    rows = timed_rows(archsim.restore(tmp_path))
    assert len(rows) >= wanted
    assert rows == unbroken[: len(rows)]


@pytest.mark.parametrize("writes", [12, 25, 41])
def test_a_full_disk_leaves_earlier_regions_whole(unbroken, tmp_path, monkeypatch, writes):
    write_bytes, left = Path.write_bytes, iter(range(writes))

    def filling(path, data):
        if tmp_path in path.parents and next(left, None) is None:
            write_bytes(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(archsim.ArchsimError, match="No space left"):
        save(tmp_path)
    restored = archsim.restore(tmp_path)
    rows = timed_rows(restored)
    assert rows and rows == unbroken[: len(rows)]
    assert "cut short" in restored.stats["notes"][0]


@pytest.mark.parametrize("kibibytes", [80, 140])
def test_a_file_system_that_really_fills_leaves_earlier_regions_whole(unbroken, tmp_path, kibibytes):
    """The small file system is mounted in a namespace that ends with the save."""
    private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={kibibytes}k tmpfs small"
    (tmp_path / "small").mkdir()
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path, check=False).returncode:
        pytest.skip("this host does not let users mount a file system")
    script = f'{mount} && "$@"; status=$?; cp -r small kept; exit $status'
    process = subprocess.run(
        [*private, script, "sh", *saving_command("small")],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 2
    assert "No space left" in process.stderr
    assert not list(tmp_path.rglob("*.draft"))
    rows = timed_rows(archsim.restore(tmp_path / "kept"))
    assert 0 < len(rows) < len(unbroken)
    assert rows == unbroken[: len(rows)]


def test_two_runs_cannot_save_in_one_folder(tmp_path):
    facts = {"archsim": "0", "workload": "w", "arguments": (), "specs": (), "executable": None}
    first, second, third = (Writer(tmp_path, overwrite) for overwrite in (False, True, False))
    with contextlib.closing(first), contextlib.closing(second):
        first.begin("", everything=True, simulated=True, **facts)
        with pytest.raises(archsim.ArchsimError, match="another run is saving there"):
            second.begin("", everything=True, simulated=True, **facts)
    with contextlib.closing(third), pytest.raises(archsim.ArchsimError, match="a checkpoint is there"):
        third.begin("", everything=True, simulated=True, **facts)


def test_any_file_that_is_damaged_is_named(saved):
    files = [file for file in saved.rglob("*") if file.is_file()]
    assert len(files) > 6
    for file in files:
        whole = file.read_bytes()
        middle = whole.index(b"hotspot") if file.name == "manifest.json" else len(whole) // 2
        for damaged in (
            whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
            whole[:middle],
            b"",
        ):
            file.write_bytes(damaged)
            with pytest.raises(archsim.ArchsimError, match=f"damaged: .*{file.name}"):
                archsim.restore(saved)
        file.unlink()
        with pytest.raises(archsim.ArchsimError, match=file.name):
            archsim.restore(saved)
        file.write_bytes(whole)


def test_other_output_than_was_saved_is_refused(saved):
    state = Checkpoint(saved).state(0)
    forged = state.model_copy(update={"outputs": dict.fromkeys(state.outputs, "0" * 64)})
    name = Store(saved).put(forged.model_dump_json().encode())
    rewrite(saved, lambda content: content["regions"][0].update(state=name))
    with pytest.raises(archsim.ArchsimError, match="region 0 wrote other data"):
        archsim.restore(saved)
    assert "wrote other data" in archsim.restore(saved, overrides={"gpu.sm.count": 2}).stats["notes"][-1]


def test_a_newer_format_says_which_archsim_it_needs(saved):
    rewrite(saved, lambda content: content.update(format=99, archsim="9.1", novelty=True))
    with pytest.raises(archsim.ArchsimError, match=r"format 99, and needs archsim 9\.1"):
        archsim.restore(saved)


def test_a_checkpoint_cannot_reach_outside_its_folder(saved, tmp_path):
    config = saved / Store.file_of(Checkpoint(saved).manifest.config)
    outside = Path(shutil.move(config, tmp_path / "outside"))
    config.symlink_to(outside)
    with pytest.raises(archsim.ArchsimError, match="it is a link"):
        archsim.restore(saved)
    rewrite(saved, lambda content: content.update(config="../../outside"))
    with pytest.raises(archsim.ArchsimError, match="not a manifest"):
        archsim.restore(saved)


def test_a_region_after_more_commands_than_any_run_has_is_refused(saved):
    rewrite(saved, lambda content: content["regions"][0].update(first_ticket=(1 << 62) - 1))
    with pytest.raises(archsim.ArchsimError, match=r"damaged: .*first_ticket"):
        archsim.restore(saved)


def test_allocations_that_overlap_are_refused(saved):
    state = Checkpoint(saved).state(0)
    forged = state.model_copy(update={"allocations": state.allocations * 2})
    name = Store(saved).put(forged.model_dump_json().encode())
    rewrite(saved, lambda content: content["regions"][0].update(state=name))
    with pytest.raises(archsim.ArchsimError, match="cannot lie there"):
        archsim.restore(saved)


@pytest.mark.parametrize(
    ("in_region", "calls", "message"),
    [
        (False, [["prefetch", 0, [], MANAGED, 1 << 40, True]], "far more than are managed"),
        (False, [["advise", "read-mostly", [[MANAGED, 1 << 31]] * 3, None]], "far more than are managed"),
        (False, [["fill", 0, [], [MANAGED, 0, 0], [1 << 40, 1, 1], "00"]], "far more than are managed"),
        (
            True,
            [["copy", 0, [], "host-to-device", None, [1 << 45, 1 << 41, 0], [4, 1 << 40, 1]]],
            "beyond the end of device memory",
        ),
        (False, [["spend", 1 << 60], ["event", 0, []]], "Simulated time ends after 106 days"),
        (
            True,
            [["fill", 0, [], [(1 << 45) + (1 << 30), 4, 4], [4, 1, 1], "00"]],
            "damaged: .* not in one alloc",
        ),
        (True, [["fill", 0, [], [(1 << 45) + (4 << 20), 0, 0], [16, 1 << 31, 1], "02"]], "rows .* overlap"),
    ],
)
def test_calls_that_no_run_could_have_made_are_refused(saved, in_region, calls, message):
    name = Store(saved).put("\n".join(map(json.dumps, calls)).encode())
    rewrite(saved, lambda content: (content["regions"][0] if in_region else content)["calls"].append(name))
    with pytest.raises(archsim.ArchsimError, match=message):
        archsim.restore(saved)


def test_the_host_may_be_said_to_touch_managed_memory_after_it_is_freed(saved):
    calls = [["usage", 1 << 33, 0], ["usage", 0, 0], ["advise", "touched", [[MANAGED, 1 << 33]], None]]
    before, name = archsim.restore(saved), Store(saved).put("\n".join(map(json.dumps, calls)).encode())
    rewrite(saved, lambda content: content["calls"].append(name))
    assert archsim.restore(saved).stats["kernel_seconds"] == before.stats["kernel_seconds"]


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_region_may_prefetch_what_was_allocated_before_it(saved, is_whole):
    state = Checkpoint(saved).state(0).model_copy(update={"usage": (1 << 33, 0)})
    call = ["prefetch", 0, [], MANAGED, 1 << 33, True]
    names = [Store(saved).put(each.encode()) for each in (state.model_dump_json(), json.dumps(call))]

    def change(content):
        content["regions"][0]["state"] = names[0]
        content["regions"][0]["calls"].append(names[1])
        content["calls"] = content["calls"] if is_whole else None

    rewrite(saved, change)
    assert archsim.restore(saved).stats["launches"]["detailed"]


def test_a_module_that_cannot_be_loaded_names_its_checkpoint(saved):
    text = Store(saved).get(Checkpoint(saved).manifest.modules[0].sources[0])
    name = Store(saved).put(text + b"\n.global .u32 table[2] = {1, 0x};")
    rewrite(saved, lambda content: content["modules"][0].update(sources=[name]))
    with pytest.raises(archsim.ArchsimError, match=rf"a module of {saved} cannot be loaded: .*`table`"):
        archsim.restore(saved)


def test_a_region_whose_state_is_empty_is_refused(saved):
    rewrite(saved, lambda content: content["regions"][0].update(state=Store(saved).put(b"")))
    with pytest.raises(archsim.ArchsimError, match="it holds no state"):
        archsim.restore(saved)


def test_a_launch_beyond_the_engines_clock_is_refused(saved):
    name = Store(saved).put(json.dumps(["spend", 1 << 56]).encode())
    rewrite(saved, lambda content: content["regions"][0]["calls"].insert(0, name))
    with pytest.raises(archsim.ArchsimError, match="Simulated time ends after 106 days"):
        archsim.restore(saved)


def example(version, tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / f"checkpoints/format-{version}", tmp_path / "saved")


def rewrite_lines(folder, names_in, change):
    """Of the chunks of JSON lines that `names_in` finds in the manifest."""

    def changed(name):
        lines = [change(json.loads(line)) for line in Store(folder).get(name).splitlines()]
        return Store(folder).put("\n".join(map(json.dumps, lines)).encode())

    def rename(content):
        names_in(content)[:] = map(changed, names_in(content))

    rewrite(folder, rename)


@pytest.mark.parametrize(
    ("element_bytes", "message"), [(0, "impossible block"), (8, "longer than any memory")]
)
def test_a_string_instruction_that_would_never_end_is_refused(tmp_path, element_bytes, message):
    def from_return(block):
        """Its count of elements is then the address that it returned to."""
        return [*block[:3], 7, block[4], element_bytes, *block[6:]] if block[3] == 6 else block

    rewrite_lines(folder := example(3, tmp_path), lambda content: content["host"]["blocks"], from_return)
    with pytest.raises(archsim.ArchsimError, match=f"its host code cannot be played: .*{message}"):
        archsim.restore(folder, overrides={"cpu.clock": "1 GHz"})


def test_a_collective_that_is_said_to_be_buffered_is_refused(tmp_path):
    def buffered(call):
        for part in call[3] if call[0] == "exchange" else ():
            part[10] = True
        return call

    rewrite_lines(folder := example(4, tmp_path), lambda content: content["calls"], buffered)
    with pytest.raises(archsim.ArchsimError, match=r"damaged: .* is buffered, as only a message can be"):
        archsim.restore(folder)


@pytest.mark.parametrize("count", [float("nan"), -1, 1e300])
def test_a_saved_counter_that_is_no_count_is_refused(tmp_path, count):
    rewrite(folder := example(3, tmp_path), lambda content: content["host"]["results"].update(loads=count))
    with pytest.raises(archsim.ArchsimError, match=r"host\.results\.loads"):
        archsim.restore(folder)


def test_a_collective_of_a_terabyte_takes_no_memory_by_its_size(tmp_path):
    def enlarged(call):
        for part in call[3] if call[0] == "exchange" else ():
            part[3] = 1 << 40
        return call

    folder = example(4, tmp_path)
    before = archsim.restore(folder)
    rewrite_lines(folder, lambda content: content["regions"][0]["calls"], enlarged)
    after = archsim.restore(folder, overrides={"gpu.l2.size": "1 MiB"})
    assert after.stats["launches"] == before.stats["launches"]


def test_a_fill_that_runs_on_through_managed_memory_is_refused_in_the_first_format(tmp_path):
    fill = ["fill", 0, [], [1 << 45, 0, 0], [1 << 41 | 1 << 40, 1, 1], "00"]
    name = Store(folder := example(1, tmp_path)).put(json.dumps(fill).encode())
    rewrite(folder, lambda content: content["calls"].append(name))
    with pytest.raises(archsim.ArchsimError, match="far more than are managed"):
        archsim.restore(folder)


def test_a_saved_config_that_contradicts_a_default_names_the_checkpoint_and_both_settings(tmp_path):
    name = Store(folder := example(2, tmp_path)).put(b"cpu.core.operations.move.ports: p0")
    rewrite(folder, lambda content: content.update(config=name))
    with pytest.raises(archsim.ArchsimError, match=r"(?s)saved cannot be used: .*move\.ports.*move\.latency"):
        archsim.restore(folder)


def test_a_library_launch_from_a_module_that_is_missing_is_refused(tmp_path):
    def moved(call):
        is_library = kinds[-1] == "library"
        kinds.append(call[0])
        return [*call[:3], 1000, *call[4:]] if is_library else call

    kinds = [""]
    rewrite_lines(folder := example(3, tmp_path), lambda content: content["calls"], moved)
    with pytest.raises(archsim.ArchsimError, match="it does not describe the segments"):
        archsim.restore(folder)


def test_saved_cores_that_ran_instructions_in_no_cycle_are_refused(tmp_path):
    rewrite(folder := example(3, tmp_path), lambda content: content["host"]["results"].update(cycles=0))
    with pytest.raises(archsim.ArchsimError, match="instructions in no cycle"):
        archsim.restore(folder)


def test_a_range_counts_in_the_second_half_of_the_106_days(tmp_path):
    folder = example(5, tmp_path)
    calls = [["until", 3 << 61], ["ranges", 0, [["late", 0]]], ["spend", 1000], ["ranges", 0, []]]
    name = Store(folder).put("\n".join(map(json.dumps, calls)).encode())
    rewrite(folder, lambda content: content["calls"].append(name))
    assert "late" in str(archsim.restore(folder).stats["hotspots"]["ranges"])


def test_the_host_is_played_again_if_its_saved_counters_are_not_todays(tmp_path):
    folder = example(3, tmp_path)
    rewrite(folder, lambda content: content["host"]["results"].pop("l2.misses"))
    assert archsim.restore(folder).stats["cpu"]["l2"]["misses"] > 0


def test_a_folder_that_is_no_checkpoint_is_never_overwritten(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(archsim.ArchsimError, match="no checkpoint"):
        archsim.run("hotspot", checkpoint=tmp_path, overwrite=True)
