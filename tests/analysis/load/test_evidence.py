"""`ok` needs evidence: what each command says of input that lacks some."""

import json
import pickle
import shutil
import sys

import frames
import pytest
from program import NCCL_JOB, brief, run, verdict

OK = ("ok", "none", [])
UNKNOWN = ("unknown", "unknown", [])


def said(found):
    return "\n".join([found["summary"], *found["notes"]])


def record(folder, *command):
    result = run("record", "-o", "tape", "--sim-gpus", 3, "--", *command, cwd=folder)
    assert result.returncode == 0, result
    return folder / "tape"


def mock(folder, name):
    """A launcher that does nothing, like one whose job runs on another host."""
    return shutil.copy("/bin/true", folder / name)


@pytest.fixture(scope="module")
def long_tape(tmp_path_factory):
    tape = tmp_path_factory.mktemp("long") / "tape"
    options = ["--sim-gpus", 3, "--max-size", "64KiB"]
    assert run("record", "-o", tape, *options, "--", NCCL_JOB, "long").returncode == 0
    return tape


def test_dropped_history_is_ok_at_low_confidence(long_tape):
    found = verdict("explain", "--strict", long_tape)
    assert (brief(found), found["confidence"]) == (OK, "low")
    assert "--max-size" in said(found)
    found = verdict("replay", "--on", "model", long_tape)
    assert (brief(found), found["confidence"]) == (OK, "low")


def test_unread_records_are_unknown_and_still_take_a_fault(long_tape):
    found = verdict("explain", "--strict", long_tape, "--max-records", 1)
    assert (brief(found), "--max-records" in found["summary"]) == (UNKNOWN, True)
    for engine in "model", "sim":
        replay = ["replay", "--on", engine, long_tape, "--max-records", 1]
        assert brief(verdict(*replay)) == UNKNOWN
        found = verdict(*replay, "--fault", "kill rank=1 call=5999")
        assert brief(found) == ("hang", "rank-death", [1])


def test_no_command_passes_a_tape_that_lacks_a_file(long_tape, tmp_path):
    tape = shutil.copytree(long_tape, tmp_path / "tape")
    middle = sorted(tape.iterdir())[-2]
    middle.unlink()
    (tmp_path / "scenario.yaml").write_text("name: a\ntape: tape\nexpect:\n  outcome: ok\n")
    for command in ["explain", "--strict"], ["replay"], ["explore"], ["show", "--records"]:
        result = run(*command, tape)
        assert result.returncode == 3, command
        assert f"{middle.name} is missing" in result.stdout + result.stderr
    result = run("test", tmp_path)
    assert result.returncode != 0
    assert f"{middle.name} is missing" in result.stdout + result.stderr
    assert f"{middle.name} is missing" in run("diff", long_tape, tape).stdout
    assert run("diff", tape, tape).returncode == 3


@pytest.mark.parametrize("name", ["events-000001", "events-000002"])
@pytest.mark.parametrize("content", [b"", b"RANK", b"RANKTAPE\x40\0", bytes(4096)], ids=len)
def test_a_newest_file_without_a_header_is_a_cut(tmp_path, name, content):
    tape = record(tmp_path, "true")
    (tape / name).write_bytes(content)
    found = verdict("explain", tape)
    assert (brief(found), name in found["summary"]) == (UNKNOWN, True)


@pytest.mark.parametrize("name", ["srun", "sbatch", "ssh", "pdsh", "mpiexec.hydra", "kubectl"])
def test_a_launcher_whose_ranks_ran_elsewhere(tmp_path, name):
    tape = record(tmp_path, "sh", "-c", '"$0" train; echo done', mock(tmp_path, name))
    found = verdict("explain", tape)
    assert brief(found) == UNKNOWN
    assert name.partition(".")[0] in found["summary"]
    assert "Put `ranktape record`" in found["summary"]
    assert run("replay", tape).returncode == 3


def test_a_launcher_that_is_a_script(tmp_path):
    (tmp_path / "docker").write_text("#!/bin/sh\n")
    (tmp_path / "docker").chmod(0o755)
    assert brief(verdict("explain", record(tmp_path, "./docker", "run"))) == UNKNOWN


def test_a_script_that_runs_a_launcher_that_is_a_script(tmp_path):
    (tmp_path / "ssh").write_text("#!/usr/bin/env sh\ntrue\n")
    (tmp_path / "ssh").chmod(0o755)
    run("record", "-o", tmp_path / "tape", "--", "sh", "-c", "./ssh node job; true", cwd=tmp_path)
    assert verdict("explain", tmp_path / "tape")["outcome"] == "unknown"


def test_a_launcher_that_inherits_a_rank(tmp_path):
    tape = record(tmp_path, "env", "RANK=0", "WORLD_SIZE=1", mock(tmp_path, "docker"))
    assert brief(verdict("explain", tape)) == UNKNOWN


def test_a_launcher_whose_ranks_ran_here(tmp_path):
    mpirun = shutil.copy("/bin/sh", tmp_path / "mpirun")
    ranks = "for r in 0 1; do PMI_RANK=$r PMI_SIZE=2 /bin/true; done; exit"
    found = verdict("explain", record(tmp_path, mpirun, "-c", ranks))
    assert (brief(found), found["ranks"]) == (OK, 2)


def test_a_host_that_saw_some_of_the_ranks(tmp_path):
    ranks = "for r in 0 1; do RANK=$r WORLD_SIZE=4 /bin/true; done; exit"
    found = verdict("explain", record(tmp_path, "sh", "-c", ranks))
    assert brief(found) == UNKNOWN
    assert "rank 2-3; if the job spans hosts" in found["summary"]


def test_a_recorded_job_may_run_ssh(tmp_path):
    tape = record(tmp_path, "sh", "-c", '"$0" drive-all && "$1"', NCCL_JOB, mock(tmp_path, "ssh"))
    found = verdict("explain", tape)
    assert (brief(found), found["confidence"]) == (OK, "high")


def test_a_program_with_no_ranks_says_so(tmp_path):
    found = verdict("explain", record(tmp_path, "true"))
    assert (brief(found), "no rank was seen" in said(found)) == (OK, True)


def test_traces_and_dumps_need_a_call(tmp_path):
    step = {"name": "ProfilerStep#1", "ph": "X", "ts": 1, "dur": 9, "tid": 1}
    call = {"name": "nccl:all_reduce", "ph": "X", "ts": 2, "dur": 1, "tid": 1}
    for events, expected in ([], UNKNOWN), ([step], UNKNOWN), ([step, call], OK):
        for rank in 0, 1:
            trace = {"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": events}
            (tmp_path / f"rank{rank}.json").write_text(json.dumps(trace))
        found = verdict("explain", tmp_path)
        assert (brief(found), found["confidence"]) == (expected, "low")
        assert ("no call" in found["summary"]) == (expected == UNKNOWN)
    dump = {"version": "2.4", "entries": [], "pg_status": {}}
    dump["pg_config"] = {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1]"}}
    for rank in 0, 1:
        (tmp_path / f"rank_{rank}").write_bytes(pickle.dumps(dump))
    found = verdict("explain", tmp_path)
    assert (brief(found), "no call" in found["summary"]) == (UNKNOWN, True)


LOCKED = """
import contextlib, fcntl, os, sys
@contextlib.contextmanager
def lock():
    with open("model.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
done, say = os.pipe()
child = os.fork()
with lock():
    pass
around = lock if sys.argv[1] == "around" else contextlib.nullcontext
if child:
    with around(), open("model.pt", "wb") as file:
        file.write(b"x" * 1000)
    os.write(say, b".")
    os.wait()
else:
    os.read(done, 1)
    with around(), open("model.pt", "rb") as file:
        file.read()
"""


@pytest.mark.parametrize(("where", "hazards"), [("around", []), ("before", ["torn-read"])])
def test_a_lock_excuses_only_what_it_is_held_around(tmp_path, where, hazards):
    tape = record(tmp_path, sys.executable, "-c", LOCKED, where)
    found = verdict("explain", "--strict", tape, code=len(hazards))
    assert [hazard["cause"] for hazard in found["hazards"]] == hazards


@pytest.mark.parametrize("options", [[], ["--redact"]])
def test_the_text_of_an_unknown_tape_is_unknown_too(long_tape, tmp_path, options):
    broken = shutil.copytree(long_tape, tmp_path / "broken")
    sorted(broken.iterdir())[-2].unlink()
    for tape in broken, record(tmp_path, mock(tmp_path, "srun")):
        (tmp_path / "text.tape").write_text(run("show", *options, tape).stdout)
        assert brief(verdict("explain", tmp_path / "text.tape")) == UNKNOWN


def test_a_script_that_leaves_its_job_in_the_background_is_unknown(tmp_path):
    # The job says that it has started, and runs until the test opens the second pipe.
    script = "mkfifo up go; sh -c 'echo >up; read x <go' >/dev/null 2>&1 & read x <up"
    try:
        found = verdict("explain", record(tmp_path, "sh", "-c", script))
    finally:
        (tmp_path / "go").write_text("\n")
    assert (brief(found), "in the background" in found["summary"]) == (UNKNOWN, True)


def test_a_tape_without_its_newest_file_does_not_blame_the_command(long_tape, tmp_path):
    tape = shutil.copytree(long_tape, tmp_path / "tape")
    sorted(tape.iterdir())[-1].unlink()
    found = verdict("explain", tape)
    assert (brief(found), "could not be recorded" in said(found)) == (UNKNOWN, False)


def test_a_child_whose_last_records_are_cut_off_has_not_left_early(tmp_path):
    def process(pid, *entries):
        return frames.chunk(
            pid,
            [
                frames.record(kind, sequence=i, time=100 * pid + i, thread=pid, **values)
                for i, (kind, values) in enumerate([("start", {}), *entries], 1)
            ],
        )

    def rank(number, calls):
        yield "init", dict(object=1, amount=2, peer=number, number=number, device=number)
        yield "returned", dict(object=2)
        for i in range(calls):
            yield "call", dict(object=1, amount=4, number=i, operation=1, device=number)
            yield "returned", dict(object=4 + 2 * i)

    chunks = [
        process(7, *rank(0, 3), ("exit", {})),
        process(8, *rank(1, 2)),
        process(9, ("reaped", dict(object=7)), ("reaped", dict(object=8))),
    ]
    assert brief(verdict("explain", frames.write_tape(tmp_path / "tape", *chunks))) == UNKNOWN
