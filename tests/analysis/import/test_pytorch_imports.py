"""Imports the dumps, traces, snapshots and logs of real PyTorch, on Gloo and the simulator."""

import sys

import pytest
from program import ENVIRONMENT, ROOT, brief, flags, line_named, show, started, verdict

JOB = ROOT / "tests/e2e/jobs/leaves_evidence.py"
LAUNCH = ROOT / "scenarios/launch.py"
DEADLINE = 240

ENVIRONMENT.update(TORCH_NCCL_ASYNC_ERROR_HANDLING="2", PYTHONDONTWRITEBYTECODE="1")


def fail(folder, backend, how):
    """ranktape only supplies the simulator: its tape is not read."""
    words = ["record", "-o", folder / "unused", "--sim-gpus", 3, "--sim-memory", "64MiB", "--"]
    with started(*words, sys.executable, LAUNCH, 3, JOB, folder, backend, how) as process:
        _, err = process.communicate(timeout=DEADLINE)
    (folder / "job.log").write_text(err)


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_dumps_and_traces(tmp_path, backend):
    fail(tmp_path, backend, "absent")
    for form in "json", "pickle":
        found = verdict("explain", tmp_path / form)
        assert (*brief(found), found["engine"]) == ("hang", "stall", [2], "imported")
    assert found["progress"][0]["site"] == line_named(JOB, "last")
    assert verdict("replay", tmp_path / "pickle")["signature"] == found["signature"]

    trace = tmp_path / "trace"
    found = verdict("explain", trace)
    assert brief(found) == ("ok", "none", [])
    assert {row["steps"] for row in found["progress"]} == {3}
    assert "broadcast f32[4,8]" in show(trace)
    assert found["progress"][0]["calls"] == 3 * {"nccl": 8, "gloo": 3}[backend]
    assert brief(verdict("replay", trace)) == ("ok", "none", [])
    assert verdict("replay", trace, *flags("kill rank=1 step=1"))["culprits"] == [1]


def test_an_oom_in_a_snapshot_beside_dumps_or_in_a_log(tmp_path):
    fail(tmp_path, "nccl", "oom")
    for name in "job.log", "pickle/memory-rank1.pickle", "pickle":
        found = verdict("explain", tmp_path / name)
        assert brief(found) == ("hang" if name == "pickle" else "crash", "oom", [1])
        assert found["site"] == line_named(JOB, "large")
        assert (found["memory"]["request"], found["memory"]["capacity"]) == (48 << 20, 64 << 20)
    assert found["memory"]["holders"][0]["site"] == line_named(JOB, "held")
    assert verdict("replay", tmp_path / "pickle")["signature"] == found["signature"]


def test_the_watchdogs_messages(tmp_path):
    fail(tmp_path, "nccl", "timeout")
    assert brief(verdict("explain", tmp_path / "job.log")) == ("hang", "mismatch", [1])
