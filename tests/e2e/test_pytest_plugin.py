"""The pytest plugin, as a user's suite uses it. scripts/check-install loads it from the wheel."""

import os
import subprocess
import sys

from program import DEADLINE, ENVIRONMENT, RANKTAPE, ROOT

SUITE = f"""
import pytest
from pytest_ranktape import RanktapeError

TRAINER = "{sys.executable} -S {ROOT}/tests/e2e/jobs/resumable.py"

def test_records_and_replays(ranktape):
    healthy = ranktape.record(TRAINER, sim_gpus=2)
    assert (healthy.ok, healthy.exit_code, "RESULT" in healthy.output) == (True, 0, True)
    killed = ranktape.replay(healthy.tape, ["kill rank=1 step=2"], on="model")
    assert (killed.cause, killed.culprits, killed.step) == ("rank-death", [1], 2)
    with pytest.raises(RanktapeError, match="never fired"):
        ranktape.replay(healthy.tape, ["kill step=99"], on="model")
    with pytest.raises(RanktapeError, match="unknown kind"):
        ranktape.record(TRAINER, ["kil"])

def test_fails(ranktape):
    assert ranktape.crash_test(TRAINER + " in-place", sim_gpus=2, budget=3).ok
"""


def test_a_suite_gets_verdicts_and_a_failure_gets_its_explanation(tmp_path):
    (tmp_path / "test_job.py").write_text(SUITE)
    paths = {"PYTHONPATH": str(ROOT / "distribution"), "PATH": f"{RANKTAPE.parent}:{os.defpath}"}
    result = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-p", "pytest_ranktape"],
        cwd=tmp_path,
        env={**ENVIRONMENT, **paths},
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )
    assert "1 failed, 1 passed" in result.stdout, result.stdout
    report = result.stdout.partition("Captured ranktape call")[2]
    assert "cannot-resume: after a kill" in report and "reproduce: ranktape crash-test" in report
