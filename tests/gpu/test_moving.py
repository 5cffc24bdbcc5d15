"""What moves between the host and the GPU. The cases' arrays have 4 MiB each."""

import pytest

ARRAY, PIECE, SMALL = 4 << 20, 64 << 10, 4096
"""Whole pieces move. `SMALL` covers a table of pointers, and the module's variables."""


def moved(result):
    return result.told["bytes_to_gpu"], result.told["bytes_from_gpu"]


@pytest.mark.parametrize(
    ("roi", "uploads", "downloads"),
    [
        ("none", 3, 1),
        ("launch:0", 3, 1),
        ("launch:3", 3, 1),
        ("launch:1-2", 4, 2),
        ("launch:0,2", 4, 2),
        ("launch:1,3", 4, 2),
    ],
)
def test_only_the_array_that_changes_moves_again(gpu, roi, uploads, downloads):
    to_gpu, from_gpu = moved(gpu.case("sums", roi=roi))
    assert 0 <= to_gpu - uploads * ARRAY < SMALL
    assert from_gpu == downloads * ARRAY


def test_only_the_piece_of_an_array_that_changes_moves_again(gpu):
    to_gpu, from_gpu = moved(gpu.case("corner", roi="launch:1"))
    assert 0 <= to_gpu - (ARRAY + PIECE) < SMALL
    assert from_gpu == 2 * PIECE


def test_a_run_of_launches_makes_no_copy_and_no_synchronisation(gpu):
    told = gpu.case("long_run").told
    assert told["launches"] == {"gpu": 1400, "host": 0}
    # The first launch is given the input and the module's variables, and the program reads one result.
    assert told["copies"] <= 4
    assert told["synchronisations"] <= 2


def test_managed_memory_moves_only_where_a_side_has_changed_it(gpu):
    result = gpu.case("managed")
    assert result.told["launches"] == {"gpu": 6, "host": 2}
    assert all(reason.startswith("must show its managed pages") for reason in result.reasons.values())
    to_gpu, from_gpu = moved(result)
    # Three launches change a quarter of the array. The host changes one word between them.
    assert ARRAY <= to_gpu <= ARRAY + 3 * PIECE + SMALL
    assert 3 * ARRAY // 4 <= from_gpu <= 3 * (ARRAY // 4 + PIECE)


def test_managed_pages_migrate_as_on_the_host(gpu, on_host, programs):
    expected = on_host(programs / "managed.cu", "managed").stats["managed"]
    assert gpu.case("managed").stats["managed"] == expected
    hinted = gpu.case("managed", overrides={"fast_forward.on_gpu": "*"})
    assert hinted.told["launches"]["host"] == 0
    assert hinted.stats["managed"]["to_gpu_bytes"] >= ARRAY


@pytest.mark.parametrize(
    "name", ["boxes", "reuse", "threads", "constants", "pinned", "pinned_table", "pinned_again"]
)
@pytest.mark.parametrize("roi", ["none", "launch:1"])
def test_both_copies_of_memory_stay_right(gpu, name, roi):
    result = gpu.case(name, roi=roi)
    assert result.told["launches"]["gpu"]
    assert not result.reasons
