"""Every way to make, use and end a communicator, on the simulator, and where ranks come from."""

import re
import shlex
import subprocess
import sysconfig
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest
from native_jobs import NCCL, of_kind, program, record_unchanged
from program import BUILD, records, run

JOB = BUILD / "tests/recorder/communicators_job"
SAME_ID = "NCCL_COMM_ID=127.0.0.1:1"  # The simulator opens no socket.
IN_PROGRESS = 7

Records = list[dict[str, Any]]


def record(tmp_path: Path, *command: object, gpus: int = 3) -> Records:
    result = run("record", "-o", tmp_path / "tape", "--sim-gpus", gpus, "--", *command)
    assert result.returncode == 0, result
    found = records(tmp_path / "tape")
    assert not of_kind(found, "notice", "text")
    return sorted(found, key=lambda r: (r["pid"], r["sequence"]))


def of_rank(found: Records, rank: int) -> Records:
    pid = next(r["pid"] for r in found if r["kind"] == "init" and r["number"] == rank)
    return [r for r in found if r["pid"] == pid]


def returns(found: Records) -> dict[int, dict[str, Any]]:
    """The `returned` records of one process, by the sequence that each closes."""
    closing = [r for r in found if r["kind"] == "returned"]
    by_sequence = {r["object"]: r for r in closing}
    assert len(by_sequence) == len(closing)
    return by_sequence


def groups(found: Records) -> dict[int, list[int]]:
    """For each count that calls had, the ranks of their communicator, in its order."""
    same = dict(of_kind(found, "sameGroup", "amount", "object"))
    members = defaultdict(list)
    for identity, *place in of_kind(found, "init", "object", "peer", "number", "amount"):
        members[same.get(identity, identity)].append(place)
    for places in members.values():
        assert sorted((m, size) for m, _, size in places) == [
            (m, len(places)) for m in range(len(places))
        ]
    used = {(n, same.get(i, i)) for n, i in of_kind(found, "call", "amount", "object")}
    assert len(used) == len(dict(used))
    return {n: [rank for _, rank, _ in sorted(members[identity])] for n, identity in used}


def test_every_collective_and_its_config_variant(tmp_path: Path) -> None:
    found = of_rank(record(tmp_path, JOB, "calls"), 1)
    assert of_kind(found, "call", "operation", "amount", "reduction", "peer") == 2 * [
        ("all_reduce", 1, "max", 0),
        ("reduce_scatter", 2, "min", 0),
        ("reduce", 3, "prod", 1),
        ("broadcast", 4, "sum", 2),
        ("gather", 5, "sum", 1),
        ("scatter", 6, "sum", 2),
        ("all_gather", 7, "sum", 0),
        ("all_to_all", 8, "sum", 0),
    ]
    assert of_kind(found, "call", "number") == list(range(16))
    (world,) = of_kind(found, "init", "object")
    assert of_kind(found, "other", "text", "object") == [
        ("ncclCommWindowRegister", world),
        ("ncclCommWindowDeregister", world),
    ]
    assert of_kind(found, "destroy", "flags") == [["keeps"], []]
    opening = [r["sequence"] for r in found if r["kind"] in ("init", "call", "other", "destroy")]
    assert {returns(found)[sequence]["result"] for sequence in opening} == {0}


def test_each_communicator_has_one_identity_on_all_its_ranks(tmp_path: Path) -> None:
    found = record(tmp_path, JOB, "families")
    assert groups(found) == {
        1: [0, 1, 2],
        2: [2, 1, 0],
        3: [2, 1],
        4: [1, 2],
        5: [0, 2],
        6: [1, 2],
        7: [0, 1, 2],
        8: [0, 1, 2],
        9: [0, 1, 2],
        10: [0, 2],
    }
    assert len(set(of_kind(found, "init", "object"))) == 47
    own = of_rank(found, 2)
    identities = dict(of_kind(own, "call", "amount", "object"))
    assert of_kind(own, "abort", "object", "flags") == [
        (identities[8], ["keeps"]),
        (identities[8], []),
        (identities[1], ["keeps"]),
    ]
    assert len(of_kind(own, "split", "object")) == 41


def test_a_grown_communicator_and_its_child(tmp_path: Path) -> None:
    found = record(tmp_path, JOB, "grow")
    assert groups(found) == {1: [0, 1, 2], 2: [1, 2]}
    assert len(of_kind(found, "sameGroup", "object")) == 1


def test_communicators_with_the_same_id_are_told_apart(tmp_path: Path) -> None:
    found = record(tmp_path, "env", SAME_ID, JOB, "same-id")
    assert groups(found) == {1: [0, 1, 2], 2: [0, 1], 3: [0, 1, 2]}


def test_a_call_that_is_polled_returns_only_once_its_peers_have_come(tmp_path: Path) -> None:
    found = record(tmp_path, JOB, "polled")
    assert groups(found) == {count: [0, 1, 2] for count in (1, 2, 3, 4)}

    def in_turn(own: Records) -> Records:
        (init, *_), (call, *_) = ([r for r in own if r["kind"] == k] for k in ("init", "call"))
        return [init, call, *(r for r in own if r["kind"] in ("split", "batchEnd"))]

    early, last = of_rank(found, 0), of_rank(found, 2)
    assert len(in_turn(early)) == 6
    for opened, awaited in zip(in_turn(early), in_turn(last), strict=True):
        closed = returns(early)[opened["sequence"]]
        assert closed["result"] == 0
        assert opened["time"] < awaited["time"] < closed["time"]
    assert [returns(early)[s]["result"] for s in of_kind(early, "destroy", "sequence")] == [0, 0]


def test_creations_that_fail_or_are_given_up(tmp_path: Path) -> None:
    found = of_rank(record(tmp_path, JOB, "failures"), 0)
    results = [returns(found)[s]["result"] for s in of_kind(found, "init", "sequence")]
    assert results == [5, IN_PROGRESS, 3]
    assert of_kind(found, "abort", "object") == of_kind(found, "init", "object")
    assert of_kind(found, "error", "text", "result") == [
        ("ncclCommGetAsyncError", 5),
        ("ncclCommInitRank", 3),
    ]


def test_every_entry_point_of_the_real_libraries_is_known(tmp_path: Path) -> None:
    of_pytorch = Path(sysconfig.get_path("purelib")) / "nvidia/nccl/lib/libnccl.so.2"
    for i, path in enumerate([NCCL, of_pytorch]):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        names = re.findall(r" (nccl\w+)$", symbols, re.MULTILINE)
        assert "ncclAllReduce" in names
        source = "".join(f"int {name}(); void* all_{name} = {name};" for name in names)
        user = program(tmp_path / f"user{i}", source + "int main() {}", path)
        _, found = record_unchanged(tmp_path / f"tape{i}", user)
        assert str(path.resolve()) in of_kind(found, "library", "text")
        assert not of_kind(found, "notice", "text")


def launch(*processes: str) -> list[str]:
    """Starts the processes together, and fails if one does."""
    starts = "".join(f"{process} & p{i}=$!; " for i, process in enumerate(processes))
    waits = " && ".join(f"wait $p{i}" for i in range(len(processes)))
    return ["env", SAME_ID, "sh", "-c", starts + waits]


def join(size: int, first: int, devices: int = 1) -> str:
    return f"{shlex.quote(str(JOB))} join {size} {first} {devices}"


@pytest.mark.parametrize(
    ("variables", "restarts"),
    [
        ("RANK={} WORLD_SIZE=2 TORCHELASTIC_RESTART_COUNT=3", 3),
        ("SLURM_PROCID={} SLURM_STEP_NUM_TASKS=2 SLURM_RESTART_COUNT=1", 1),
        ("OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=2 SLURM_PROCID=0", 0),
        ("PMI_RANK={} PMI_SIZE=2", 0),
        ("PADDLE_TRAINER_ID={} PADDLE_TRAINERS_NUM=2", 0),
        ("RANK={} WORLD_SIZE=2 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_RESTART_COUNT=1", 0),
    ],
    ids=["torchrun", "slurm", "open-mpi", "mpich", "paddle", "torchrun-under-slurm"],
)
def test_the_launcher_gives_the_rank(tmp_path: Path, variables: str, restarts: int) -> None:
    command = launch(*(f"{variables.format(rank)} {join(2, 1 - rank)}" for rank in (0, 1)))
    found = record(tmp_path, *command)
    assert sorted(of_kind(found, "init", "number", "peer")) == [(0, 1), (1, 0)]
    for rank in (0, 1):
        starts = of_kind(of_rank(found, rank), "start", "peer", "amount", "number")
        assert starts[-1] == (rank, 2, restarts)


@pytest.mark.parametrize(
    "variables", ["", "RANK=x", "SLURM_PROCID=0", "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=2"]
)
def test_the_communicator_gives_the_ranks_of_several_gpus(tmp_path: Path, variables: str) -> None:
    command = launch(*(f"{variables.format(i)} {join(4, 2 * i, 2)}" for i in (0, 1)))
    found = record(tmp_path, *command, gpus=4)
    assert sorted(of_kind(found, "init", "number", "device")) == [(i, i) for i in range(4)]
    assert len(set(of_kind(found, "init", "object"))) == 1
    assert sorted(of_kind(found, "destroy", "device")) == [0, 1, 2, 3]


def test_one_rank_with_two_places_in_a_communicator_is_a_gap(tmp_path: Path) -> None:
    command = launch(f"RANK=0 WORLD_SIZE=2 {join(2, 0, 2)}")
    assert run("record", "-o", tmp_path / "tape", "--sim-gpus", 2, "--", *command).returncode == 0
    assert of_kind(records(tmp_path / "tape"), "notice", "flags") == [["gap"]]


def test_a_forked_child_is_a_process_of_its_own_and_stays_one_after_exec(tmp_path: Path) -> None:
    found = record(tmp_path, *launch(join(1, 0)))
    (parent,) = of_kind(found, "init", "pid")
    (child,) = {pid for pid, by in of_kind(found, "start", "pid", "object") if by == parent}
    own = [r for r in found if r["pid"] == child]
    assert of_kind(own, "start", "text") == ["communicators_job", "true"]
    assert of_kind(own, "exit", "result") == [0]
    # It aborted its copy of the handle, which is nothing to the parent's communicator.
    assert not of_kind(found, "abort", "object")
