"""Records native jobs, on simulated GPUs and on NVIDIA's own libraries."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from program import (
    BUILD,
    DEADLINE,
    ENVIRONMENT,
    NCCL_JOB,
    TRAINER,
    brief,
    calls,
    flags,
    is_alive,
    run,
    show,
    site,
    started,
    verdict,
    wait_until,
)

OK = ("ok", "none", [])
# Longer than the watchdog takes to call a hang.
WATCHDOG_SECONDS = 5


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tape"


def record(tape, *words):
    return ["record", "-o", tape, "--sim-gpus", 3, *words]


def telling_session(*command):
    """The command, which first prints the folder of its rings and its own pid."""
    session = "sed -zn 's/^RANKTAPE_SESSION=//p' /proc/$$/environ | tr '\\0' '\\n'"
    return ["--", "sh", "-c", f'{session}; echo $$; exec "$@"', "sh", *command]


def wait_for_ranks(output):
    """The folder of the rings and the job's pids, once all three ranks have printed theirs."""
    wait_until(lambda: output.read_text().count("\n") >= 5)
    session, *pids = output.read_text().splitlines()
    return Path(session), [int(pid) for pid in pids]


def test_input_and_output_pass_through(tape):
    result = run("record", "-o", tape, "--", "sh", "-c", "tr a-z A-Z; echo aside >&2", stdin="hi\n")
    assert (result.returncode, result.stdout) == (0, "HI\n")
    assert result.stderr.startswith("aside\n")
    found = verdict("explain", tape)
    assert (brief(found), found["ranks"]) == (OK, 0)


def test_arguments_pass_through_and_stay_off_the_tape(tape):
    words = ["--fault", "-o", "--", "[a,b]", "", "secret word"]
    result = run("record", "-o", tape, "--", "printf", "%s|", *words)
    assert result.stdout == "|".join(words) + "|"
    assert "secret" not in show(tape)


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_it_exits_as_its_job_did(tape, script, code):
    assert run("record", "-o", tape, "--", "sh", "-c", script).returncode == code
    assert verdict("explain", tape)["outcome"] == "crash"


def test_a_hang_is_ended_and_leaves_nothing_behind(tape):
    command = telling_session("env", "MAKE_SHARED_MEMORY=1", NCCL_JOB, "mismatch")
    result = run(*record(tape, "--on-hang", "end", *command))
    session, *pids = result.stdout.splitlines()
    shared = [path for pid in pids if (path := Path(f"/dev/shm/nccl-job-{pid}")).exists()]
    for path in shared:
        path.unlink()
    assert result.returncode == 124, result
    assert len(pids) == 4
    assert not any(is_alive(int(pid)) for pid in pids)
    assert not shared
    assert not Path(session).exists()

    found = verdict("explain", tape)
    assert brief(found) == ("hang", "mismatch", [2])
    assert (found["site"], found["engine"]) == (site("mismatch"), "sim")
    assert found["site"] in result.stderr
    assert [row["calls"] for row in found["progress"] + found["completed"]] == [2, 1]
    for engine in ("model", "sim"):
        assert verdict("replay", tape, "--on", engine)["signature"] == found["signature"]


def test_by_default_a_hang_is_reported_and_left_running(tape, tmp_path):
    out, err = tmp_path / "stdout", tmp_path / "stderr"
    arguments = record(tape, *telling_session(NCCL_JOB, "mismatch"))
    with out.open("w") as o, err.open("w") as e, started(*arguments, stdout=o, stderr=e) as process:
        session, pids = wait_for_ranks(out)
        wait_until(lambda: site("mismatch") in err.read_text())
        assert brief(verdict("explain", tape)) == ("hang", "mismatch", [2])
        assert process.poll() is None
        assert all(map(is_alive, pids))
        process.terminate()
        assert process.wait(DEADLINE) == 128 + signal.SIGTERM
    assert not session.exists()
    assert brief(verdict("explain", tape)) == ("hang", "mismatch", [2])


def test_a_slow_rank_is_not_a_hang(tape, tmp_path):
    out = tmp_path / "stdout"
    arguments = record(tape, "--on-hang", "end", *telling_session(NCCL_JOB, "slow"))
    with out.open("w") as o, started(*arguments, stdout=o) as process:
        wait_for_ranks(out)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(WATCHDOG_SECONDS)
        _, errors = process.communicate("", DEADLINE)
    assert process.returncode == 0, errors
    assert "no longer finish" not in errors
    assert brief(verdict("explain", tape)) == OK


def test_the_last_call_of_a_killed_rank_is_on_the_tape(tape):
    assert run(*record(tape, "--on-hang", "end", "--", NCCL_JOB, "die")).returncode == 124
    assert calls(tape)[1][-1] == f"all_reduce i32[77] op=max site={site('last')}"
    found = verdict("explain", tape)
    assert (brief(found), found["site"]) == (("hang", "rank-death", [1]), site("last"))


def test_a_job_outlives_its_supervisor_and_is_read_from_its_rings(tape, tmp_path):
    out = tmp_path / "stdout"
    arguments = record(tape, *telling_session(NCCL_JOB, "slow"))
    with out.open("w") as o, started(*arguments, stdout=o) as process:
        session, pids = wait_for_ranks(out)
        assert session.name.startswith("ranktape-")
        try:
            os.kill(process.pid, signal.SIGKILL)
            wait_until(lambda: not is_alive(process.pid))
            process.stdin.close()
            wait_until(lambda: not any(map(is_alive, pids)))
            # Rank 1 made its second call only after the supervisor had died.
            assert [len(program) for program in calls(tape).values()] == [2, 2, 2]
        finally:
            shutil.rmtree(session)
    assert verdict("explain", tape)["outcome"] == "unknown"


def test_one_process_may_drive_several_ranks(tape):
    result = run(*record(tape, "--", NCCL_JOB, "drive-all"))
    assert result.returncode == 0, result
    expected = [f"all_reduce f32[8] site={site('driven')}"] * 4
    assert calls(tape) == dict.fromkeys(range(3), expected)
    assert brief(verdict("explain", tape)) == OK
    assert brief(verdict("replay", tape, "--on", "sim")) == OK


def test_a_fault_names_one_of_the_ranks_that_a_process_drives(tape):
    result = run(*record(tape, *flags("kill rank=1 call=2"), "--", NCCL_JOB, "drive-all"))
    assert result.returncode == 137, result
    assert brief(verdict("explain", tape)) == ("crash", "rank-death", [1])


def test_a_split_keeps_its_order_and_global_ranks(tape, tmp_path):
    result = run(*record(tape, "--", NCCL_JOB, "split"))
    assert result.returncode == 0, result
    (name,) = re.findall(r"^group (\S+) 2,0$", show(tape), re.MULTILINE)
    assert calls(tape)[0][-1].startswith(f"broadcast f32[5] root=2 group={name} ")
    assert brief(verdict("replay", tape, "--on", "sim", "-o", tmp_path / "own")) == OK
    assert calls(tmp_path / "own") == calls(tape)


def train(tape, fault, *options):
    command = [TRAINER, "out", "--ranks", 3, *options]
    return run(*record(tape, *flags(fault), "--", *command), cwd=tape.parent)


def test_a_live_kill(tape):
    assert train(tape, "kill rank=2 call=5").returncode == 1
    found = verdict("explain", tape)
    assert brief(found) == ("crash", "rank-death", [2])
    assert [row["calls"] for row in found["progress"] if 2 in row["ranks"]] == [5]


def test_a_live_oom_hangs_and_its_tape_replays_the_same_hang(tape):
    assert train(tape, "oom rank=1 step=3 min=4MiB").returncode == 124
    found = verdict("explain", tape)
    assert (brief(found), found["step"]) == (("hang", "oom", [1]), 3)
    for engine in ("model", "sim"):
        again = verdict("replay", tape, "--on", engine)
        assert (again["signature"], again["progress"]) == (found["signature"], found["progress"])


@pytest.mark.parametrize(
    ("options", "expected"), [([], ("corruption", "torn-read", [0])), (["--fixed"], OK)]
)
def test_a_live_reader_meets_a_torn_file_unless_it_is_renamed(tape, options, expected):
    fault = "read-during-write path='*.ckpt' nth=1 reader='cat out/latest.ckpt >seen'"
    result = train(tape, fault, *options)
    assert result.returncode == 0, result
    assert brief(verdict("explain", tape)) == expected
    whole = (tape.parent / "out/latest.ckpt").stat().st_size
    assert ((tape.parent / "seen").stat().st_size == whole) == (expected == OK)


@pytest.mark.parametrize("fault", ["read-during-write path=*.ckpt wait=100ms", "kill call=99"])
def test_a_fault_that_never_fires_is_no_pass(tape, fault):
    result = train(tape, fault)
    assert result.returncode == 3, result
    assert "never fired" in result.stderr
    assert verdict("explain", tape, code=3)["faults"] == [{"fault": fault, "fired": False}]


def test_nvidias_errors_pass_through(tape):
    command = [NCCL_JOB, "probe"]
    bare = subprocess.run(
        command, capture_output=True, text=True, env=ENVIRONMENT, timeout=DEADLINE
    )
    results = [line.split()[1] for line in bare.stdout.splitlines()]
    assert len(results) == 5, bare
    assert "0" not in results
    recorded = run("record", "-o", tape, "--", *command)
    assert (recorded.returncode, recorded.stdout) == (0, bare.stdout)


def test_the_preload_needs_only_libc():
    library = BUILD / "lib/ranktape/libranktape_preload.so"
    headers = subprocess.check_output(["objdump", "-p", library], text=True, timeout=DEADLINE)
    needed = re.findall(r"NEEDED +(\S+)", headers)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
