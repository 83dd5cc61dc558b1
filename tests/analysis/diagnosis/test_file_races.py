"""Hazards and causes that lie in files, on recorded processes."""

import shlex
import sys

import pytest
from program import ROOT, brief, line_named, run, verdict

JOB = ROOT / "tests/e2e/jobs/files_job.py"
OK = ("ok", "none", [])


def record(folder, *command):
    return run("record", "-o", folder / "tape", "--", *command).returncode


def job(mode, folder):
    return [sys.executable, JOB, mode, folder]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("in_place", [("torn-read", "saves")]),
        ("two_steps", [("file-race", "unlinks")]),
        ("renamed", []),
        ("fork_and_join", []),
    ],
)
def test_hazards_come_from_the_recorded_order(tmp_path, mode, expected):
    assert record(tmp_path, *job(mode, tmp_path)) == 0
    found = verdict("explain", tmp_path / "tape", "--strict", code=1 if expected else 0)
    assert brief(found) == OK
    assert [(hazard["cause"], hazard["site"]) for hazard in found["hazards"]] == [
        (cause, line_named(JOB, name)) for cause, name in expected
    ]


def test_the_commands_of_a_script_are_in_order(tmp_path):
    save, load = (shlex.join(map(str, job(mode, tmp_path))) for mode in ["save", "load"])
    assert record(tmp_path, "sh", "-c", f"{save} && {load} && {save}") == 0
    assert verdict("explain", tmp_path / "tape", "--strict")["hazards"] == []


def test_a_hazard_shows_its_line_and_the_command_that_makes_it_fail(tmp_path):
    assert record(tmp_path, *job("in_place", tmp_path)) == 0
    text = run("explain", tmp_path / "tape").stdout
    assert f"{line_named(JOB, 'saves')}   Path(path).write_bytes(CONTENT)" in text
    command = verdict("explain", tmp_path / "tape")["reproduce"]
    assert command in text
    torn = verdict(*shlex.split(command)[1:])
    assert (torn["cause"], torn["site"]) == ("torn-read", line_named(JOB, "saves"))


def test_a_missing_folder_is_traced_to_its_rename(tmp_path):
    assert record(tmp_path, *job("folder_moved", tmp_path)) == 1
    found = verdict("explain", tmp_path / "tape")
    assert (brief(found), found["site"]) == (("crash", "file-race", []), line_named(JOB, "moves"))


def test_a_failed_resume_is_traced_to_the_save_of_the_attempt_before(tmp_path):
    rank = "RANK=0 WORLD_SIZE=1 " + shlex.join(map(str, job("killed_or_resumed", tmp_path)))
    assert record(tmp_path, "sh", "-c", f"{rank}; {rank}; exit 1") == 1
    found = verdict("explain", tmp_path / "tape")
    assert (brief(found), found["attempt"]) == (("crash", "torn-read", [0]), 1)
    assert found["site"] == line_named(JOB, "begins")
    assert verdict("explain", tmp_path / "tape", "--attempt", 0)["cause"] == "rank-death"
