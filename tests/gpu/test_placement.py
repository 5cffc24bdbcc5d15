"""Which back end a run gets, and which launches stay on the host."""

import subprocess
import sys
from pathlib import Path

import pytest

import archsim
from archsim import ArchsimError
from archsim.execute.gpu import HARDWARE_STATUS


def test_auto_takes_the_gpu_and_the_summary_says_so(gpu):
    result = gpu.run("hotspot", 41, 4, roi="launch:1", fast_forward="auto")
    assert f"ran on a real GPU, {result.told['name']}: 3 launches there and 0 on the host." in result.summary
    assert "Caches were warmed from arguments alone" in result.summary
    assert result.stats["repeatable"] is False


def test_host_leaves_the_gpu_alone(gpu):
    result = gpu.run("hotspot", 41, 4, fast_forward="host", overrides={"fast_forward.threads": 3})
    assert "Fast-forward ran on the host, with 3 threads." in result.summary
    assert result.stats["repeatable"] is True


def test_without_a_gpu_auto_takes_the_host_and_gpu_is_refused(tmp_path):
    result = archsim.run("vector-add", [100], roi="none", capture_output=True, out=tmp_path)
    assert result.stats["simulator"]["fast_forward"]["back_end"] == "host"
    assert result.stats["notes"] == []
    with pytest.raises(ArchsimError, match=r"--fast-forward gpu: .*(no NVIDIA driver|finds no GPU)"):
        archsim.run("vector-add", [100], roi="none", fast_forward="gpu", out=tmp_path)
    assert (tmp_path / "stats.json").exists()


def test_doctor_and_the_readme_agree_on_whether_hardware_has_run_it():
    printed = subprocess.run(
        [sys.executable, "-m", "archsim", "doctor"], capture_output=True, text=True
    ).stdout
    assert "skip  real GPU" in printed
    assert HARDWARE_STATUS in printed
    assert HARDWARE_STATUS in " ".join(
        (Path(__file__).parents[2] / "README.md").read_text().replace("`", "").split()
    )


def test_a_device_that_is_not_there_is_refused_or_passed_over(gpu):
    missing = {"overrides": {"fast_forward.device": 99}}
    with pytest.raises(ArchsimError, match=r"fast_forward\.device is 99"):
        gpu.run("vector-add", 100, **missing)
    result = gpu.run("vector-add", 100, fast_forward="auto", **missing)
    assert "on the host, not the real GPU: fast_forward.device is 99" in result.stats["notes"][0]


def test_a_driver_that_gives_other_addresses_leaves_the_run_to_the_host(gpu):
    result = gpu.run("vector-add", 100, ignore_hints=True)
    assert result.stdout.endswith("PASS\n")
    assert result.told["back_end"] == "host"
    assert "its driver gave the address 0x" in result.stats["notes"][0]


def test_what_the_real_gpu_would_do_otherwise_runs_on_the_host(gpu):
    result = gpu.case("obstacles", overrides={"gpu.sm.count": 7})
    assert result.stdout == "1\npassed\n"
    assert result.reasons == {
        "read_clock": "reads the clock",
        "count_sms": "reads the number of SMs",
        "say": "prints",
        "wait_for": "may wait for another stream",
        "release": "runs beside a launch on the host",
    }
    assert result.told["launches"] == {"gpu": 1, "host": 5}
    assert "read_clock reads the clock: 1 launch" in result.summary


def test_what_a_smaller_gpu_cannot_run_runs_on_the_host(small_gpu):
    result = small_gpu.case("demands")
    assert result.reasons.pop("sum_warp").startswith("is refused by the real GPU's driver (Feature 'redux'")
    assert result.reasons == {
        "reverse": "needs more shared memory than the real GPU has",
        "pass_on": "has more blocks that may wait for each other than the real GPU holds",
    }
    assert result.told["launches"] == {"gpu": 1, "host": 3}


def test_a_gpu_that_is_large_enough_runs_them(gpu):
    result = gpu.case("demands")
    assert result.told["launches"]["gpu"] >= (1 if gpu.is_real else 4)


def test_a_kernel_is_given_fewer_registers_where_its_block_would_not_fit(gpu):
    result = gpu.case("crowded", overrides={"gpu.sm.registers": 1 << 18})
    assert result.told["launches"] == {"gpu": 1, "host": 0}


def test_everything_runs_on_the_host_while_the_data_does_not_fit(small_gpu):
    result = small_gpu.case("outgrowing")
    assert result.reasons == {"add": "has data that does not fit the real GPU"}
    assert result.told["launches"] == {"gpu": 2, "host": 2}


def test_torch_goes_on_when_its_tensors_do_not_fit(small_gpu, tmp_path):
    script = "import torch\nparts = [torch.full((6 << 20,), n, device='cuda').float() for n in (1, 2)]\n"
    script += "parts += [torch.ones(size << 20, device='cuda') for size in (6, 6, 25)]\n"
    (tmp_path / "large.py").write_text(script + "print([each.add_(1).max().item() for each in parts])")
    result = small_gpu.run(tmp_path / "large.py")
    assert result.stdout == "[2.0, 3.0, 2.0, 2.0, 2.0]\n", result.stderr
    assert "did not fit the real GPU" in result.stats["notes"][0]
    assert min(result.told["operators"][side] for side in ("gpu", "host")) >= 3


@pytest.mark.parametrize("hint", ["rot*, nothing", ["rotate", " nothing "]])
def test_a_hint_keeps_a_kernel_on_the_host(gpu, on_host, programs, hint):
    overrides = {"fast_forward.on_host": hint, "fast_forward.on_gpu": "*"}
    result = gpu.run(programs / "linked.cu", overrides=overrides)
    assert result.stdout == on_host(programs / "linked.cu").stdout
    assert result.reasons == {"rotate": "is named in fast_forward.on_host"}
    assert result.stats["notes"] == ["fast_forward.on_host: `nothing` matched no kernel"]


def test_a_fault_is_the_kernels_error_and_earlier_results_are_kept(gpu, tmp_path):
    result = gpu.case("fault", roi="launch:1,5", checkpoint=tmp_path / "saved")
    statuses = {row["index"]: row["status"] for row in result.kernels}
    assert statuses == {0: "ok", 1: "ok", 2: "ok", 3: "fault", 7: "ok"}
    assert any(note.startswith("kernel write_wildly, on the real GPU: ") for note in result.stats["notes"])
    assert result.reasons == {"increment": "comes after a fault on the real GPU"}
    assert archsim.restore(tmp_path / "saved").kernels[1]["cycles"] == result.kernels[1]["cycles"]
    later = gpu.run("vector-add", 100, fast_forward="auto")
    assert later.stdout.endswith("PASS\n")
    assert "a kernel faulted on it earlier" in later.told["why"]


def test_a_wait_does_not_succeed_if_a_later_fault_has_taken_its_results(gpu):
    assert gpu.case("later_fault").stats["launches"]["faulted"] == 1


def test_a_kernel_that_waits_for_ever_is_named(gpu):
    with pytest.raises(ArchsimError, match=r"wait_for.* polling memory.*fast_forward\.on_host"):
        gpu.case("deadlock", overrides={"limits.deadlock_timeout": "300 ms"})
