"""Jobs that are easy to misjudge: shell writers, growing logs, restarts and leftovers."""

import sys
from pathlib import Path

import pytest
from program import NCCL_JOB, brief, flags, run, verdict, wait_until

OK = ("ok", "none", [])
STATIC_JOB = NCCL_JOB.with_name("static_job")


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "writer",
    [
        "echo hello > latest.pt",
        "head -c 100000 /dev/zero > latest.pt; true",
        "dd if=/dev/zero of=latest.pt bs=1k count=100",
        "seq 100000 | tee latest.pt > /dev/null",
    ],
)
def test_a_writer_behind_a_redirection_is_held(tmp_path, shell, writer):
    fault = "read-during-write path=latest.pt reader='cat latest.pt'"
    result = run("record", "-o", "tape", *flags(fault), "--", shell, "-c", writer, cwd=tmp_path)
    assert result.returncode == 0, result
    assert (tmp_path / "latest.pt").stat().st_size > 0
    for command in ["explain", "replay"]:
        assert brief(verdict(command, tmp_path / "tape")) == ("corruption", "torn-read", [])


def test_a_log_may_be_read_while_it_grows(tmp_path):
    job = (
        "import subprocess; log = open('loss.csv', 'w'); print(1, file=log, flush=True);"
        "subprocess.run(['cat', 'loss.csv']); print(2, file=log); log.close()"
    )
    assert (
        run("record", "-o", "tape", "--", sys.executable, "-c", job, cwd=tmp_path).stdout == "1\n"
    )
    for command in ["explain", "replay"]:
        assert brief(verdict(command, tmp_path / "tape")) == OK


def test_a_hang_after_a_restart_is_ended(tmp_path):
    script = '"$0" die; "$0" mismatch'
    options = ["-o", tmp_path / "tape", "--sim-gpus", 3, "--on-hang", "end"]
    assert run("record", *options, "--", "sh", "-c", script, NCCL_JOB).returncode == 124
    assert verdict("explain", tmp_path / "tape")["cause"] == "rank-death"


def test_ending_a_hang_removes_its_semaphores(tmp_path):
    job = (
        "import multiprocessing, subprocess, sys;"
        "lock = multiprocessing.get_context('spawn').Lock();"
        "print(lock._semlock.name, flush=True); subprocess.run(sys.argv[1:])"
    )
    options = ["-o", tmp_path / "tape", "--sim-gpus", 3, "--on-hang", "end"]
    result = run("record", *options, "--", sys.executable, "-c", job, NCCL_JOB, "mismatch")
    assert result.returncode == 124
    name = result.stdout.split()[0]
    assert name.startswith("/mp-")
    assert not Path("/dev/shm/sem." + name[1:]).exists()


def test_a_job_that_did_not_hang_keeps_its_background_work(tmp_path):
    script = (
        "(for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo done > result) "
        "> /dev/null 2>&1 &"
    )
    result = run("record", "-o", "tape", "--on-hang", "end", "--", "sh", "-c", script, cwd=tmp_path)
    assert result.returncode == 0
    (tmp_path / "go").touch()
    wait_until((tmp_path / "result").exists)


@pytest.mark.skipif(not STATIC_JOB.exists(), reason="there is no libcudart_static.a")
def test_a_static_cuda_runtime_is_named_as_a_limit_of_the_simulator(tmp_path):
    result = run("record", "-o", tmp_path / "tape", "--sim-gpus", 1, "--", STATIC_JOB)
    assert result.returncode == 3, result
    assert "-cudart shared" in result.stderr
