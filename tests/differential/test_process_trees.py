"""Orphans, daemons and a supervisor that dies leave the job's processes as they would be."""

import os
import subprocess
import sys

import pytest
from harness import same
from program import BUILD, DEADLINE, RANKTAPE, is_alive, records, run, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it makes namespaces")
IS_SANITIZED = "RANKTAPE_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()


def in_namespaces(script, *words, cwd):
    """With a pid 1 and a 64 MiB /dev/shm of its own, as in a container."""
    script = "mount -t tmpfs -o size=64m x /dev/shm; mkdir fast; mount -t tmpfs x fast; " + script
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*unshare, "sh", "-c", script, "sh", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=DEADLINE)


def test_an_orphan_gets_the_parent_that_it_would(tmp_path):
    script = """if True:
        import os, time
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent: time.sleep(0.01)
            print(os.getppid())"""
    same(["sh", "-c", '"$@" | cat', "sh", sys.executable, "-c", script], tmp_path)


@needs_root
def test_a_worker_that_waits_for_pid_1_ends(tmp_path):
    worker = "import os, time\nif os.fork() == 0:\n while os.getppid() != 1: time.sleep(0.01)"
    job = ["sh", "-c", '"$@" | cat', "sh", sys.executable, "-c", worker]
    result = in_namespaces('"$@"; echo $?', RANKTAPE, "record", "--", *job, cwd=tmp_path)
    assert result.stdout == "0\n", result


def test_the_job_has_only_its_own_children_and_descriptors(tmp_path):
    script = "ls /proc/$$/fd; (exit 3) & (exit 4) & wait $!; echo $?; wait; echo $?"
    same(["sh", "-c", script], tmp_path)


def test_a_daemon_outlives_the_recording_and_still_runs_programs(tmp_path):
    script = "setsid sh -c 'while kill -0 $0 2>&-; do sleep 0.05; done; env; echo done' $PPID &"
    command = [RANKTAPE, "record", "-o", tmp_path / "tape", "--", "sh", "-c", script]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env={"PATH": os.defpath}, text=True, **pipes) as process:
        assert process.wait(DEADLINE) == 0
        out, err = process.communicate(timeout=DEADLINE)
    assert out.endswith("done\n")
    assert "ranktape_preload" not in out
    assert all(line.startswith("ranktape: ") for line in err.splitlines())


def test_a_scenarios_orphans_are_ended(tmp_path):
    (tmp_path / "job.sh").write_text(f"setsid env -i sleep 600 & echo $! >{tmp_path}/pid")
    (tmp_path / "scenario.yaml").write_text("run: sh job.sh\nexpect: {outcome: ok}\n")
    assert run("test", tmp_path).returncode == 0
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


# It starts short-lived workers, as a DataLoader does in each epoch, and then needs /dev/shm itself.
WORKERS = """
import os, signal, sys
supervisor = os.getppid()
os.kill(supervisor, signal.Signals[sys.argv[1]])
for _ in range(int(sys.argv[2])):
    if os.fork() == 0:
        for _ in range(100):
            with open("fast/scratch", "w") as file: file.write("x")
        os._exit(0)
    os.wait()
space = os.statvfs("/dev/shm")
print((space.f_blocks - space.f_bfree) * space.f_bsize >> 20)
with open("/dev/shm/batch", "wb") as file: file.write(bytes(32 << 20))
print("fitted", flush=True)
if sys.argv[1] == "SIGSTOP": os.kill(supervisor, signal.SIGCONT)
"""


@needs_root
@pytest.mark.parametrize(("name", "most_mib"), [("SIGKILL", 1), ("SIGSTOP", 22)])
def test_rings_leave_room_in_dev_shm_without_a_supervisor(tmp_path, name, most_mib):
    job = [sys.executable, "-c", WORKERS, name, 800]
    result = in_namespaces('"$@" | cat', RANKTAPE, "record", "-o", "t", "--", *job, cwd=tmp_path)
    used, fitted = result.stdout.split()
    assert (int(used) <= most_mib, fitted) == (True, "fitted"), result
    assert run("explain", tmp_path / "t").returncode == 3


@needs_root
@pytest.mark.skipif(IS_SANITIZED, reason="printing its 240,000 records takes minutes there")
def test_the_room_of_finished_processes_is_used_again(tmp_path):
    job = [sys.executable, "-c", WORKERS, "SIGCONT", 800]
    result = in_namespaces('"$@"; true', RANKTAPE, "record", "-o", "t", "--", *job, cwd=tmp_path)
    assert len(records(tmp_path / "t", "start")) == 801, result
    assert run("explain", tmp_path / "t").returncode == 0
