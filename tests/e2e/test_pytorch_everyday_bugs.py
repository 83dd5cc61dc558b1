"""Each common bug of a PyTorch job gets its rank, line and advice, live and replayed."""

import sys
from pathlib import Path

import pytest
from program import ENVIRONMENT, brief, line_named, run, verdict

JOB = Path(__file__).parent / "jobs/everyday_bugs.py"

ENVIRONMENT.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", PYTHONDONTWRITEBYTECODE="1")


def explain(folder, bug, ranks, backend):
    options = ["--on-hang", "end", *(["--sim-gpus", ranks] if backend == "nccl" else [])]
    run("record", "-o", folder / "tape", *options, "--", sys.executable, JOB, bug, ranks, backend)
    return verdict("explain", folder / "tape")


@pytest.mark.parametrize(
    ("bug", "ranks", "backend", "expected", "says", "fix"),
    [
        ("unused", 2, "nccl", ("hang", "missing-call", [1]), "branch", "find_unused_parameters"),
        ("validate", 2, "nccl", ("hang", "extra-call", [0]), "broadcast", "model.module"),
        ("finally", 2, "nccl", ("hang", "exception", [1]), "KeyError", "unwinds"),
        ("late", 2, "nccl", ("hang", "stall", [0]), "rank 1 waits in the store", "timeout"),
        ("absent", 2, "gloo", ("hang", "stall", [2]), "rank 2 of 3 never joined", "world size"),
        ("one-gpu", 2, "nccl", ("crash", "nccl-error", [0, 1]), "Duplicate GPU", "set_device"),
    ],
)
def test_a_bug(tmp_path, bug, ranks, backend, expected, says, fix):
    found = explain(tmp_path, bug, ranks, backend)
    # The launcher may end one rank before it has failed too.
    if bug == "one-gpu" and found["culprits"] in ([0], [1]):
        expected = (*expected[:2], found["culprits"])
    assert (brief(found), found["site"]) == (expected, line_named(JOB, bug))
    assert says in "\n".join(found["chain"])
    assert fix in found["fix"]
    assert verdict("replay", tmp_path / "tape")["signature"] == found["signature"]


def test_groups_that_differ_are_a_hazard_in_a_run_that_passes(tmp_path):
    found = explain(tmp_path, "groups", 2, "gloo")
    assert brief(found) == ("ok", "none", [])
    hazards = [(hazard["cause"], hazard["site"]) for hazard in found["hazards"]]
    assert hazards == [("mismatch", line_named(JOB, "groups"))]
