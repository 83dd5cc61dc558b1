"""Replays of a window of steps, a subset of ranks, and smaller sizes. And `diff`."""

import json
import resource

import pytest
from program import TRAINER, brief, flags, run, show, verdict

OK = ("ok", "none", [])
LARGE = """ranks 4
memory 80GiB
group pair 2-3
rank 0-3:
  alloc weights 60GiB site=train.py:20
  repeat 6:
    alloc activations 16GiB site=train.py:41
    all_reduce bf16[2147483648] site=train.py:45
    free activations
    step
rank 0:
  write out/latest.pt 30GiB site=train.py:54
rank 0-3:
  barrier site=train.py:60
"""
SMALL = """ranks 4
rank 0-3:
  alloc weights 1MiB
rank 0:
  repeat 6:
    alloc activations 8MiB site=train.py:41
    broadcast f32[8] root=1 site=train.py:43
    send f32[8] peer=1
    free activations
    step
rank 1:
  repeat 6:
    alloc activations 8MiB site=train.py:41
    broadcast f32[8] root=1 site=train.py:43
    recv f32[8] peer=0
    free activations
    step
rank 2-3:
  repeat 6:
    alloc activations 8MiB site=train.py:41
    broadcast f32[8] root=1 site=train.py:43
    free activations
    step
rank 0-3:
  free weights
  barrier site=train.py:60
"""
ODD_SIZE = "rank 0-2:\n  all_gather f32[100000000]\nrank 3:\n  all_gather f32[100000001]\n"


def written(folder, text, name="job.tape"):
    (folder / name).write_text(text)
    return folder / name


def failure(found):
    return found["outcome"], found["signature"], found["step"]


@pytest.mark.parametrize(
    ("more", "faults", "cause"),
    [
        ("", [], "none"),
        ("", ["oom rank=2 step=3 min=10GiB then=skip-step"], "oom"),
        ("", ["read-during-write path=*.pt"], "torn-read"),
        ("rank 1:\n  alloc logits 21GiB site=train.py:70\nrank 0,2-3:\n  barrier\n", [], "oom"),
        (ODD_SIZE, [], "mismatch"),
    ],
)
def test_a_tape_of_80_gib_cards_keeps_its_verdict_in_2_gib(tmp_path, more, faults, cause):
    tape = written(tmp_path, LARGE + more)
    whole = verdict("replay", tape, "--on", "model", *flags(*faults))
    small = verdict("replay", tape, "--on", "sim", "--scale", "1/4096", *flags(*faults))
    assert (whole["cause"], failure(small)) == (cause, failure(whole))
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10 < (2 << 30) / 5


def test_a_scale_that_would_change_the_verdict_is_refused(tmp_path):
    tape = written(tmp_path, "ranks 1\nmemory 1000\nrank 0:\n  alloc a 505\n  alloc b 505\n")
    result = run("replay", tape, "--scale", "0.1")
    assert (result.returncode, "would change the verdict" in result.stderr) == (3, True)


def test_a_window_keeps_the_numbers_of_steps_and_calls(tmp_path):
    tape, own = written(tmp_path, SMALL), tmp_path / "own"
    found = verdict("replay", tape, "--steps", "2-3", "-o", own)
    assert brief(found) == OK
    assert {row["steps"] for row in found["progress"]} == {4}
    assert found["fidelity"]["counts"]["steps"]["matched"] == 8
    assert "alloc m1 1MiB" in show(own)
    fault = flags("kill rank=1 call=6")
    whole = verdict("replay", tape, "--on", "model", *fault)
    window = verdict("replay", tape, "--steps", "2-", *fault)
    assert failure(window) == failure(whole)
    assert window["reproduce"].endswith("--steps 2-")
    late = verdict("replay", tape, "--steps", "0-1", "--on", "model", *fault, code=3)
    assert not late["faults"][0]["fired"]


def test_a_window_of_a_recorded_job_and_its_files(tmp_path):
    tape = tmp_path / "tape"
    run("record", "-o", tape, "--sim-gpus", 2, "--", TRAINER, tmp_path, "--ranks", 2, "--fixed")
    found = verdict("replay", tape, "--steps", "3-8", "--pace", "recorded")
    assert (brief(found), found["fidelity"]["same"]) == (OK, True)
    assert found["fidelity"]["counts"]["calls"]["matched"] == 12


def test_a_window_whose_ends_do_not_line_up_is_refused(tmp_path):
    text = "ranks 2\nrank 0:\n  barrier\n  step\n  step\nrank 1:\n  step\n  barrier\n  step\n"
    result = run("replay", written(tmp_path, text), "--steps", "0")
    assert (result.returncode, "does not have" in result.stderr) == (3, True)


def test_a_subset_keeps_the_numbers_of_ranks_and_can_be_saved(tmp_path):
    tape, fault = written(tmp_path, SMALL), flags("oom rank=3 step=2 then=skip-step")
    whole = verdict("replay", tape, "--on", "model", *fault)
    part = verdict("replay", tape, "--ranks", "0,2-3", *fault, "--save", tmp_path / "saved")
    assert (part["engine"], failure(part)) == ("sim", failure(whole))
    assert {rank for row in part["progress"] for rank in row["ranks"]} == {0, 2, 3}
    assert run("test", tmp_path / "saved").returncode == 0


def test_a_few_of_thousands_of_ranks_run_on_the_simulator(tmp_path):
    tape = written(tmp_path, "ranks 4096\nrank 0-4095:\n  barrier\n  step\n  barrier\n")
    found = verdict("replay", tape, "--ranks", "7,4000", *flags("kill rank=4000 step=1"))
    assert (found["engine"], *brief(found)) == ("sim", "hang", "rank-death", [4000])
    assert brief(verdict("replay", tape, "--ranks", "7,4000")) == OK


def test_a_subset_without_the_culprit_says_what_it_misses(tmp_path):
    tape = written(tmp_path, LARGE + ODD_SIZE)
    found = verdict("replay", tape, "--ranks", "0-1", "--on", "model", code=0)
    assert any("whole tape has another verdict" in note for note in found["fidelity"]["notes"])


@pytest.mark.parametrize(
    "words",
    [
        ["--steps", "3-1"],
        ["--steps", "x"],
        ["--steps", "7"],
        ["--steps", "3-4", *flags("kill rank=1 step=1")],
        ["--ranks", "1-3", *flags("kill rank=1 call=3")],
        ["--ranks", "4"],
        ["--ranks", "0-1", *flags("kill rank=3")],
        ["--scale", "64"],
        ["--scale", "0"],
        ["--scale", "1/0"],
        ["--gpus", "1", "--on", "model"],
    ],
    ids=" ".join,
)
def test_a_fit_that_makes_no_sense_is_bad_usage(tmp_path, words):
    result = run("replay", written(tmp_path, SMALL), *words)
    assert (result.returncode, words[0] in result.stderr) == (2, True)


def diff(first, second):
    result = run("diff", first, second, "--json")
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["same"] else 1)
    return found


def test_diff_finds_where_a_bad_run_leaves_a_good_one(tmp_path):
    def record(name, *words):
        job = [TRAINER, tmp_path / "out", "--ranks", 2]
        run("record", "-o", tmp_path / name, "--sim-gpus", 2, *words, "--", *job)
        return tmp_path / name

    good, bad = record("good"), record("bad", *flags("oom rank=1 step=3 min=4MiB"))
    assert diff(good, written(tmp_path, show(good)))["same"]
    first = diff(good, bad)["differences"][0]
    assert (first["ranks"], first["step"], "fails" in first["b"]) == ([1], 3, True)
    text = run("diff", good, bad).stdout
    assert text.startswith("DIFFERENT: first on rank 1, after 3 steps")
    assert "B is hang" in text


def test_diff_lines_up_again_and_ignores_names(tmp_path):
    def tape(name, middle, stream, line):
        calls = "".join(f"  all_reduce f32[{n}] stream={stream} site=a:{line}\n" for n in middle)
        return written(tmp_path, f"ranks 2\nrank 0-1:\n{calls}", name)

    base = tape("base", range(1, 21), "s1", 1)
    assert diff(base, tape("renamed", range(1, 21), "side", 2))["moved"] == 40
    edited = [*range(1, 4), *range(5, 10), 99, *range(11, 16), 77, *range(16, 21)]
    found = diff(base, tape("edited", edited, "s1", 1))
    assert found["counts"]["calls"] == {"matched": 36, "changed": 2, "missing": 2, "added": 2}
    (first,) = found["differences"]
    assert (first["ranks"], first["call"], first["b"]) == ([0, 1], 3, None)
    assert first["a"].startswith("all_reduce f32[4]")
    assert run("diff", base, tmp_path / "none").returncode == 2
