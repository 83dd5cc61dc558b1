"""A tape keeps within its size, and trouble with it never reaches the job."""

import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from program import (
    DEADLINE,
    ENVIRONMENT,
    NCCL_JOB,
    RANKTAPE,
    brief,
    run,
    show,
    site,
    started,
    verdict,
)

OK = ("ok", "none", [])
SMALL = ["--sim-gpus", 3, "--max-size", "64KiB"]


def test_a_small_tape_keeps_the_newest_history_and_replays(tmp_path):
    tape = tmp_path / "tape"
    result = run("record", "-o", tape, *SMALL, "--", NCCL_JOB, "long")
    assert result.returncode == 0, result
    assert sum(file.stat().st_size for file in tape.iterdir()) <= 3 * 64 * 1024
    assert re.search(r"^  omitted \d+ calls$", show(tape), re.MULTILINE)
    for command in [["explain"], ["replay", "--on", "sim"], ["replay", "--on", "model"]]:
        found = verdict(*command, tape)
        assert brief(found) == OK
        assert [row["calls"] for row in found["progress"]] == [6001]
    found = verdict("replay", tape, "--on", "sim", "--fault", "kill rank=1 call=5990")
    assert brief(found) == ("hang", "rank-death", [1])
    assert [row["calls"] for row in found["progress"] if row["ranks"] == [1]] == [5990]


def test_a_hang_at_the_end_of_a_long_run_is_seen_explained_and_replayed(tmp_path):
    tape = tmp_path / "tape"
    result = run("record", "-o", tape, *SMALL, "--on-hang", "end", "--", NCCL_JOB, "long-mismatch")
    assert result.returncode == 124, result
    for command in [["explain"], ["replay", "--on", "sim"]]:
        found = verdict(*command, tape)
        assert (brief(found), found["site"]) == (("hang", "mismatch", [2]), site("mismatch"))


def test_many_helpers_do_not_swell_a_tape(tmp_path):
    script = "for i in $(seq 300); do (echo > $i.pt; read go) <&3 & done 3<&0; echo ready; wait"
    with started(
        "record", "-o", "tape", "--max-size", "64KiB", "--", "sh", "-c", script, cwd=tmp_path
    ) as process:
        assert process.stdout.readline() == "ready\n"
        process.communicate("", DEADLINE)
    assert not (tmp_path / "tape/events-000001").exists()
    assert sum(file.stat().st_size for file in (tmp_path / "tape").iterdir()) <= 64 * 1024
    assert brief(verdict("explain", tmp_path / "tape")) == OK


@pytest.mark.parametrize("size", ["0", "1KiB", "lots"])
def test_a_size_that_cannot_be_kept_is_refused(tmp_path, size):
    result = run("record", "-o", tmp_path / "tape", "--max-size", size, "--", "true")
    assert result.returncode == 2
    assert "--max-size" in result.stderr
    assert not (tmp_path / "tape").exists()


def test_the_tape_moves_if_its_folder_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    command = [RANKTAPE, "record", "-o", tmp_path / "file/tape", "--", "sh", "-c", "echo hi"]
    environment = {**ENVIRONMENT, "TMPDIR": str(tmp_path)}
    result = subprocess.run(
        command, env=environment, text=True, capture_output=True, timeout=DEADLINE
    )
    assert (result.returncode, result.stdout) == (0, "hi\n")
    (moved,) = re.findall(r"wrote the tape to (.*)", result.stderr)
    assert Path(moved).parent == tmp_path
    assert brief(verdict("explain", moved)) == OK


@pytest.mark.skipif(
    b"__tsan_init" in Path(RANKTAPE).read_bytes(),
    reason="ThreadSanitizer writes a file before main",
)
def test_with_no_room_at_all_the_job_runs_unrecorded(tmp_path):
    def no_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    result = run(
        "record",
        "-o",
        "tape",
        "--",
        "sh",
        "-c",
        "echo hi; exit 7",
        cwd=tmp_path,
        preexec_fn=no_files,
    )
    assert (result.returncode, result.stdout) == (7, "hi\n")
    assert "runs unrecorded" in result.stderr


def test_a_disk_that_fills_up_costs_only_older_history(tmp_path):
    tape = tmp_path / "tape"
    script = 'echo ready; read go; exec "$0" long'
    options = ["-o", tape, "--sim-gpus", 3, "--max-size", "1MiB"]
    with started("record", *options, "--", "sh", "-c", script, NCCL_JOB) as process:
        assert process.stdout.readline() == "ready\n"
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        _, errors = process.communicate("go\n", DEADLINE)
    assert process.returncode == 0, errors
    assert "File too large" in errors
    found = verdict("explain", tape)
    assert brief(found) == OK
    assert [row["calls"] for row in found["progress"]] == [6001]


def test_the_job_goes_on_when_its_tape_vanishes(tmp_path):
    tape = tmp_path / "tape"
    job = "print('ready', flush=True); input(); open('a.pt', 'w').write('x'); raise SystemExit(7)"
    with started("record", "-o", tape, "--", sys.executable, "-c", job, cwd=tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        shutil.rmtree(tape)
        _, errors = process.communicate("go\n", DEADLINE)
    assert process.returncode == 7
    assert (tmp_path / "a.pt").read_text() == "x"
    assert "not recorded" in errors
    assert "wrote the tape" not in errors
