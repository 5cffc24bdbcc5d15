"""What is saved on a machine with a GPU is used on one without."""

import csv

import pytest

import archsim
from archsim import ArchsimError


def test_a_checkpoint_holds_the_gpus_state_and_restores_without_it(gpu, on_host, programs, tmp_path):
    program, roi = programs / "linked.cu", "launch:4-5,10"
    direct = gpu.run(program, roi=roi, checkpoint=tmp_path / "gpu")
    on_host(program, roi=roi, checkpoint=tmp_path / "host")
    restored, expected = (archsim.restore(tmp_path / name) for name in ("gpu", "host"))
    assert [row["cycles"] for row in restored.kernels] == [row["cycles"] for row in direct.kernels]
    assert restored.stats["checkpoint"]["outputs"] == expected.stats["checkpoint"]["outputs"]
    assert saved_memory(tmp_path / "gpu") == saved_memory(tmp_path / "host")


def saved_memory(path):
    from archsim.checkpoint.reader import Checkpoint

    checkpoint = Checkpoint(path)
    return [checkpoint.state(number).allocations for number in range(len(checkpoint.manifest.regions))]


def test_a_run_that_was_saved_on_the_gpu_resumes_on_either(gpu, on_host, tmp_path):
    saved = gpu.run("kmeans", 1001, 4, roi="launch:5", checkpoint=tmp_path / "saved", resumable=True)
    assert saved.told["launches"]["host"] == 0
    for run in (on_host, gpu.run):
        assert run("kmeans", 1001, 4, roi=None, resume=tmp_path / "saved").stdout == saved.stdout


def test_measured_times_choose_the_samples_and_can_be_validated(gpu, tmp_path):
    times = tmp_path / "times.csv"
    ranking = gpu.ask("profile", "hotspot", [200, 6], times=times)
    assert ranking.measured
    assert "as measured" in ranking.summary
    rows = list(csv.DictReader(times.read_text().splitlines()))
    assert [(row["program"], row["arguments"], row["launch"]) for row in rows] == [
        ("hotspot", "200 6", str(number)) for number in range(1, 7)
    ]
    validation = archsim.validate(times, out=tmp_path / "validation", jobs=1)
    assert len(validation.compared) == 6
    assert all(0.1 < point.seconds / point.measured_seconds < 10 for point in validation.compared)
    assert archsim.profile(times).measured
    with pytest.raises(ArchsimError, match="it exists; --overwrite"):
        gpu.ask("profile", "hotspot", [200, 6], times=times)


def test_times_need_a_gpu(tmp_path):
    with pytest.raises(ArchsimError, match="--times"):
        archsim.profile("hotspot", times=tmp_path / "times.csv")
    assert not list(tmp_path.iterdir())


def test_a_sampled_run_profiles_and_fast_forwards_on_the_gpu(gpu, on_host):
    result, expected = gpu.run("rnn", 12, 6, roi="auto"), on_host("rnn", 12, 6, roi=None)
    assert result.stdout == expected.stdout
    assert result.stats["sampling"]["plan"]["measured"]
    assert result.told["launches"]["gpu"] > result.stats["launches"]["total"] / 2
    assert result.stats["kernel_seconds"] == pytest.approx(expected.stats["kernel_seconds"], rel=0.15)
