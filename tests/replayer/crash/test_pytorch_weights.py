"""`crash-test` compares a PyTorch job's weights, and names what was not restored."""

import json
import sys

import pytest
from program import ROOT, line_named, run

JOB = ROOT / "tests/e2e/jobs/resumable_pytorch.py"


def crash_test(*forgotten):
    result = run("crash-test", "--json", "--budget", 2, "--", sys.executable, JOB, *forgotten)
    assert result.stdout, result
    return json.loads(result.stdout)


def test_a_job_with_no_launcher_gets_the_preemption_itself():
    fault = "kill signal=TERM step=3 to=launcher"
    result = run("crash-test", "--json", "--budget", 1, "--fault", fault, "--", sys.executable, JOB)
    assert (result.returncode, json.loads(result.stdout)["points"]) == (0, 1), result


def test_an_exact_resume_has_the_same_weights():
    report = crash_test()
    assert (report["findings"], report["compared"]) == ([], "weights")


@pytest.mark.parametrize(
    ("forgotten", "words"),
    [("optimizer", "optimizer state"), ("schedule", "learning rate"), ("random", "random state")],
)
def test_what_was_forgotten_is_named(forgotten, words):
    (finding,) = crash_test(forgotten)["findings"]
    assert (finding["result"], finding["step"]) == ("diverged", 2)
    assert finding["site"] == line_named(JOB, "loads")
    assert finding["what"].endswith(f"step 2: the {words} was not restored")
