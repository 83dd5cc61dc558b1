"""Replays that a launcher spreads over two nodes, on simulated GPUs."""

import json

import cluster
import pytest
from program import RANKTAPE, brief, flags, records, verdict

TAPE = """ranks 4
group ends 0,3
rank 0-3:
  repeat 4:
    alloc activations 8MiB site=train.py:41
    all_reduce f32[64] site=train.py:45
    free activations
    step
rank 0,3:
  broadcast f32[8] root=3 group=ends
rank 0:
  write out/latest.pt 8MiB turn=1 site=train.py:54
rank 3:
  read out/latest.pt 8MiB turn=2 site=train.py:58
rank 0-3:
  barrier site=train.py:60
"""


@pytest.fixture(scope="module")
def nodes():
    with cluster.started() as started:
        yield started


def replay(nodes, launch, folder, *words):
    (folder / "job.tape").write_text(TAPE)
    command = [*launch, RANKTAPE, "replay", "job.tape", "--on", "sim", "--json", *words]
    return nodes.run(*command, cwd=folder)


@pytest.mark.parametrize(("launcher", "tasks"), [("mpirun", 4), ("srun", 2)])
def test_a_healthy_tape_gives_one_tape_and_one_verdict(nodes, tmp_path, launcher, tasks):
    result = replay(nodes, getattr(nodes, launcher)(tasks), tmp_path, "-o", "own")
    assert result.returncode == 0, result
    found = json.loads(result.stdout)
    assert (found["outcome"], found["ranks"], found["fidelity"]["differences"]) == ("ok", 4, [])
    assert len(records(tmp_path / "own", "finish")) == tasks
    assert {path.name for path in tmp_path.iterdir()} == {"job.tape", "own"}


@pytest.mark.parametrize(
    ("launcher", "fault"),
    [
        ("mpirun", "oom rank=3 step=1 then=skip-step"),
        ("srun", "kill rank=0 call=2"),
        ("mpirun", "read-during-write path=*.pt"),
    ],
)
def test_a_fault_has_the_verdict_that_it_has_on_one_host(nodes, tmp_path, launcher, fault):
    result = replay(nodes, getattr(nodes, launcher)(2), tmp_path, *flags(fault))
    assert result.returncode == 1, result
    found = json.loads(result.stdout)
    alone = verdict("replay", tmp_path / "job.tape", "--on", "model", *flags(fault))
    assert (brief(found), found["signature"]) == (brief(alone), alone["signature"])
    assert [path.name for path in tmp_path.iterdir()] == ["job.tape"]


def test_more_tasks_than_ranks_are_refused(nodes, tmp_path):
    result = replay(nodes, nodes.srun(4), tmp_path, "--ranks", "0-1")
    assert (result.returncode, "started 4 tasks" in result.stderr) == (2, True)
