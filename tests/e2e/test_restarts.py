"""A job that its launcher restarts, or that is preempted."""

import json
import sys

import pytest
from program import ENVIRONMENT, ROOT, brief, flags, line_named, run, verdict

JOB = ROOT / "tests/e2e/jobs/resumable.py"
TRAINER = [sys.executable, "-S", JOB]


@pytest.fixture
def record(tmp_path, monkeypatch):
    def record(faults, *flaws, **environment):
        (tmp_path / "out").mkdir()
        for name, value in {"RANKTAPE_SCRATCH": tmp_path / "out", **environment}.items():
            monkeypatch.setitem(ENVIRONMENT, name, str(value))
        tape = tmp_path / "tape"
        result = run("record", "-o", tape, "--sim-gpus", 2, *flags(*faults), "--", *TRAINER, *flaws)
        return result, verdict("explain", tape)

    return record


def recovered(found):
    return [(one["attempt"], one["cause"], one["culprits"]) for one in found["recovered"]]


def test_a_fault_fires_once_and_the_job_that_came_back_is_ok(record, tmp_path):
    result, found = record(["kill rank=1 step=1"], RESTARTS=2)
    assert (result.returncode, brief(found), found["attempts"]) == (0, ("ok", "none", []), 2)
    assert recovered(found) == [(0, "rank-death", [1])]
    assert verdict("explain", tmp_path / "tape", "--attempt", 0)["cause"] == "rank-death"


def test_a_fault_can_name_its_attempt(record):
    _, found = record(["kill rank=1 step=3", "kill rank=0 step=1 attempt=1"], RESTARTS=2)
    assert recovered(found) == [(0, "rank-death", [1]), (1, "rank-death", [0])]


@pytest.mark.parametrize(("restarts", "code"), [(1, 0), (0, 124)])
def test_survivors_are_left_to_a_launcher_that_will_restart_them(record, restarts, code):
    result, _ = record(["kill rank=1 step=3"], RESTARTS=restarts, GRACE=4)
    assert result.returncode == code, result


@pytest.mark.parametrize("receiver", ["rank=1", "rank=0-1", "rank=0 to=launcher"])
def test_saving_and_exiting_on_sigterm_is_a_preemption(record, receiver):
    _, found = record([f"kill signal=TERM step=3 {receiver}"])
    assert found["cause"] == "rank-death"
    assert "preemption" in found["summary"]
    assert "saved" in found["summary"] and "model.ckpt" in found["summary"]


@pytest.mark.parametrize(("flaws", "is_torn"), [(["in-place"], True), ([], False)])
def test_a_kill_that_tears_a_checkpoint_says_so(record, flaws, is_torn):
    _, found = record(["kill path=*/out/* nth=1 when=inside"], *flaws)
    assert any("model.ckpt torn" in note for note in found["notes"]) == is_torn


def test_saving_over_the_only_checkpoint_is_the_first_finding_of_explore(record, tmp_path):
    _, found = record([], "in-place")
    place = line_named(JOB, "in-place")
    assert [hazard["site"] for hazard in found["hazards"]] == [place]
    for source in [tmp_path / "tape"], ["--sim-gpus", 2, "--budget", 1, "--", *TRAINER, "in-place"]:
        first = json.loads(run("explore", "--json", *source).stdout)["findings"][0]
        assert f"a kill at {place} destroys the only checkpoint" in first["summary"]


@pytest.mark.parametrize("flaws", [[], ["folders"]])
def test_a_save_that_leaves_another_checkpoint_is_no_such_hazard(record, flaws):
    assert record([], *flaws)[1]["hazards"] == []
