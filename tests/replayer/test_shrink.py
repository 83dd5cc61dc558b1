"""Shrinks failures, and runs the scenarios that come of it."""

from program import TRAINER, flags, run, verdict


def shrink(tape, folder, *faults):
    result = run("shrink", tape, "-o", folder, *flags(*faults))
    assert result.returncode == 0, result
    assert "ran on     the simulator" in result.stdout
    tested = run("test", folder, "--on", "sim")
    assert tested.returncode == 0, tested
    (small,) = folder.glob("*.tape")
    return small


def test_a_grid_shrinks_to_three_ranks_of_one_group(tmp_path):
    ranks, width = 128, 8
    text = f"ranks {ranks}\n"
    for first in range(0, ranks, width):
        text += f"group node{first} {first}-{first + width - 1}\n"
    for rank in range(ranks):
        node = f"group=node{rank - rank % width}"
        text += f"rank {rank}:\n"
        for step in range(4):
            size = 31 if (rank, step) == (77, 2) else 32
            text += f"  all_gather f32[{size}] {node} site=a.py:1\n  barrier site=a.py:2\n  step\n"
    (tmp_path / "grid.tape").write_text(text)
    small = shrink(tmp_path / "grid.tape", tmp_path / "new/folder")
    found = verdict("explain", small)
    assert (found["cause"], found["site"], found["ranks"]) == ("mismatch", "a.py:1", 3)
    assert len(small.read_text().splitlines()) <= 8


def test_a_recorded_job_shrinks_with_its_fault_and_nothing_is_overwritten(tmp_path):
    tape, folder = tmp_path / "tape", tmp_path / "small"
    command = [TRAINER, tmp_path / "out", "--ranks", 3]
    assert run("record", "-o", tape, "--sim-gpus", 3, "--", *command).returncode == 0
    healthy = run("shrink", tape, "-o", folder)
    assert (healthy.returncode, folder.exists()) == (3, False)

    small = shrink(tape, folder, "kill rank=2 call=7")
    text = small.read_text()
    assert "\nranks 2\n" in text
    again = run("shrink", tape, "-o", folder, *flags("kill rank=1"))
    assert (again.returncode, small.read_text()) == (2, text)
