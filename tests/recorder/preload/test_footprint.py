"""What recording takes from a job: shared memory, and work at the start of each process."""

import subprocess
import sys
from pathlib import Path

import pytest
from program import BUILD, DEADLINE, ENVIRONMENT, RANKTAPE, records, verdict

PRELUDE = """
import ctypes, os, subprocess, sys
step = ctypes.CDLL(None).ranktape_step
def used():
    space = os.statvfs("/dev/shm")
    return (space.f_blocks - space.f_bfree) * space.f_bsize
"""


def record_with_shm(tape: Path, size: str, script: str) -> str:
    """Records a Python script in a mount namespace that has its own /dev/shm."""
    mount = f'mount -t tmpfs -o size={size} none /dev/shm && exec "$@"'
    enter = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*enter, "true"], check=False).returncode != 0:
        pytest.skip("no mount namespace can be made here")
    command = [RANKTAPE, "record", "-o", tape, "--", sys.executable, "-c", PRELUDE + script]
    result = subprocess.run(
        [*enter, *command],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=False,
    )
    assert result.returncode == 0, result
    return result.stdout


def test_a_containers_small_shm_is_left_to_the_job(tmp_path: Path) -> None:
    script = """
before = used()
for _ in range(200_000): step()
print(used() - before)
"""
    assert 512 << 10 < int(record_with_shm(tmp_path / "tape", "64m", script)) <= 2 << 20
    assert len(records(tmp_path / "tape", "step")) > 10_000


def test_a_full_shm_does_not_harm_the_job(tmp_path: Path) -> None:
    script = """
with open("/dev/shm/filler", "wb", buffering=0) as filler:
    try:
        while True: filler.write(bytes(4096))
    except OSError: pass
for _ in range(10_000): step()
subprocess.run(["sh", "-c", "echo started; sleep 0.1"], check=True)
if os.fork() == 0:
    step()
    os.write(1, b"forked\\n")
    os._exit(0)
print(os.wait()[1])
"""
    assert record_with_shm(tmp_path / "tape", "4m", script) == "started\nforked\n0\n"
    assert records(tmp_path / "tape", "finish")
    assert verdict("explain", tmp_path / "tape")["outcome"] == "unknown"


def test_a_helper_holds_one_page(tmp_path: Path) -> None:
    script = """
before = used()
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
helpers = [subprocess.Popen("cat", **pipes) for _ in range(20)]
for helper in helpers:
    helper.stdin.write(b"?")
    helper.stdout.read(1)
print((used() - before) // 20 // os.sysconf("SC_PAGESIZE"))
for helper in helpers: helper.communicate()
"""
    assert record_with_shm(tmp_path / "tape", "64m", script) == "1\n"


def test_the_preloads_tables_need_no_setting_up() -> None:
    """A table with a constructor is written to, page by page, in every process of the job."""
    library = BUILD / "lib/ranktape/libranktape_preload.so"
    symbols = subprocess.run(["nm", library], capture_output=True, text=True, check=True).stdout
    assert "ranktape_step" in symbols
    assert [name for name in symbols.split() if name.startswith("_GLOBAL__sub_I")] == []
