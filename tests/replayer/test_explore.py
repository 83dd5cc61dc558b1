"""Searches tapes and a live job for the faults that hurt."""

import json
import sys
from pathlib import Path

import pytest
from program import ROOT, TRAINER, brief, line_named, run

FILES_JOB = ROOT / "tests/e2e/jobs/files_job.py"
LOOP = """\
  repeat 4:
    alloc activations 8MiB site=train.py:41
    all_reduce f32[64] site=train.py:45
    free activations
    sync
    step
"""


def explore(*arguments, command=()):
    result = run("explore", "--json", *arguments, *(["--", *command] if command else []))
    assert result.stdout, result
    found = json.loads(result.stdout)
    assert result.returncode == (1 if found["findings"] else 0), result
    return found


def kinds(found):
    return [(each["outcome"], each["cause"], each["site"]) for each in found["findings"]]


def explore_text(folder, text, *arguments):
    (folder / "job.tape").write_text(text)
    return explore(folder / "job.tape", *arguments)


def test_findings_are_ranked_confirmed_and_saved(tmp_path):
    found = explore_text(tmp_path, f"ranks 3\nrank 0-2:\n{LOOP}", "--save", tmp_path / "found")
    # Only if every rank skips once, and not all at one step, does nobody notice.
    assert kinds(found) == [("corruption", "oom", "train.py:41"), ("hang", "oom", "train.py:41")]
    assert [len(each["faults"]) for each in found["findings"]] == [2, 1]
    for each in found["findings"]:
        assert (each["confirmed"], each["engine"]) == (True, "sim")
        assert "skips the step" in each["assumes"][0]
    (deaths,) = (line for line in found["expected"] if "killed" in line["what"])
    assert deaths["placements"] > 1
    assert run("test", tmp_path / "found", "--on", "sim").returncode == 0
    assert run("explore", tmp_path / "job.tape", "--save", tmp_path / "found").returncode == 2


def test_equivalent_ranks_and_steps_cost_nothing_and_a_large_tape_is_shrunk(tmp_path):
    small = explore_text(tmp_path, f"ranks 3\nrank 0-2:\n{LOOP}", "--budget", 0, "--on", "model")
    assert [each["confirmed"] for each in small["findings"]] == [False]
    text = "ranks 96\nrank 0-95:\n" + LOOP.replace("repeat 4", "repeat 9")
    large = explore_text(tmp_path, text, "--budget", 0)
    assert (large["placements"], kinds(large)) == (small["placements"], kinds(small))
    assert large["findings"][0]["confirmed"]


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        (
            "rank 0:\n  send f32[4] peer=1 site=a.py:1\n  recv f32[4] peer=1\n"
            "rank 1:\n  send f32[4] peer=0 site=a.py:1\n  recv f32[4] peer=0\n",
            ["deadlock"],
        ),
        (
            "rank 0-1:\n  all_reduce f32[4] site=a.py:1\n"
            "  broadcast f32[9] root=0 thread=t site=a.py:2\n",
            ["mismatch"],
        ),
        (
            "rank 0:\n  write a.pt 1KiB site=a.py:1\nrank 1:\n  read a.pt 1KiB site=a.py:2\n",
            ["torn-read"],
        ),
        (
            "rank 0:\n  remove a.pt site=a.py:1\nrank 1:\n  read a.pt 1KiB site=a.py:2\n",
            ["file-race"],
        ),
        ("rank 0:\n  write a.pt 1KiB\n  barrier\nrank 1:\n  barrier\n  read a.pt 1KiB\n", []),
        ("rank 0:\n  write a.pt 1KiB\nrank 0-1:\n  barrier\n", []),
    ],
)
def test_only_interleavings_that_the_tape_allows_are_tried(tmp_path, programs, expected):
    # A first exchange connects the two, so that a later send need not wait.
    start = "rank 0:\n  send f32[1] peer=1\n  recv f32[1] peer=1\n"
    start += "rank 1:\n  recv f32[1] peer=0\n  send f32[1] peer=0\n"
    found = explore_text(tmp_path, f"ranks 2\n{start}{programs}")
    assert [(each["cause"], each["confirmed"]) for each in found["findings"]] == [
        (cause, True) for cause in expected
    ]
    assert found["hazards"] == []


@pytest.mark.parametrize(("mode", "count"), [("in_place", 1), ("renamed", 0)])
def test_a_recorded_reader_is_made_to_meet_its_writer(tmp_path, mode, count):
    command = [sys.executable, FILES_JOB, mode, tmp_path]
    assert run("record", "-o", tmp_path / "tape", "--", *command).returncode == 0
    found = explore(tmp_path / "tape")
    assert [kind[1:] for kind in kinds(found)] == [
        ("torn-read", line_named(FILES_JOB, "saves"))
    ] * count


def test_live_the_programs_own_handlers_decide(tmp_path):
    command = [TRAINER, tmp_path / "out", "--ranks", 3]
    found = explore("--sim-gpus", 3, "--save", tmp_path / "found", command=command)
    assert [(brief(each), each["assumes"]) for each in found["findings"]] == [
        (("hang", "oom", [1]), []),
        (("crash", "rank-death", [0]), []),
    ]
    assert "destroys the only checkpoint" in found["findings"][1]["summary"]
    assert run("test", tmp_path / "found", "--on", "sim").returncode == 0
    fixed = explore("--sim-gpus", 3, command=[*command, "--fixed"])
    assert (fixed["findings"], fixed["survived"] > 0) == ([], True)


@pytest.mark.parametrize(("name", "placements"), [("a.pt", 1), ("$$.pt", 0)])
def test_live_a_fault_follows_a_file_into_each_runs_scratch_folder(name, placements):
    found = explore(command=["sh", "-c", f'echo data >"$RANKTAPE_SCRATCH/{name}"'])
    assert found["placements"] == placements
    assert sum("never fired" in note for note in found["notes"]) == 1 - placements


def test_a_gap_in_the_tape_is_reported(tmp_path: Path):
    (tmp_path / "job.tape").write_text("ranks 2\nrank 0-1:\n  barrier\n  step\n")
    tape = tmp_path / "tape"
    assert run("replay", tmp_path / "job.tape", "--on", "sim", "-o", tape).returncode == 0
    gap = f"{tape} is incomplete: "
    assert gap not in run("explore", tape, "--on", "model").stdout
    events = tape / "events-000001"
    events.write_bytes(events.read_bytes()[:-1])
    assert f"Note: {gap}" in run("explore", tape, "--on", "model").stdout
    notes = json.loads(run("explore", tape, "--on", "model", "--json").stdout)["notes"]
    assert any(note.startswith(gap) for note in notes)


def test_what_cannot_be_explored_is_refused(tmp_path):
    tape = tmp_path / "job.tape"
    tape.write_text("ranks 2\nrank 0:\n  barrier\n")
    for arguments, code, message in [
        ([tape], 3, "needs a healthy tape"),
        (["--", "false"], 3, "needs a job that passes"),
        ([], 2, "needs a tape"),
        ([tape, "--", "true"], 2, "needs a tape"),
        ([tape, "--sim-gpus", 2], 2, "is for a command"),
    ]:
        result = run("explore", *arguments)
        assert (result.returncode, result.stdout, message in result.stderr) == (code, "", True), (
            result
        )
