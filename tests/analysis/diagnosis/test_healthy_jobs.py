"""Healthy jobs that look like failures, each beside the failure that it resembles."""

import sys

import pytest
from program import ROOT, brief, run, verdict

SCRIPTED = ROOT / "tests/e2e/jobs/scripted.py"
OK = ("ok", "none", [])


def explain(folder, *command, code=0, options=()):
    result = run("record", "-o", "tape", *options, "--", *command, cwd=folder)
    assert result.returncode == code, result
    return verdict("explain", folder / "tape")


def explain_ranks(folder, statements, code=0):
    options = ("--sim-gpus", 3, "--on-hang", "end")
    return explain(folder, sys.executable, SCRIPTED, statements, code=code, options=options)


def explain_driver(folder, statements, then, code=0):
    """A driver starts three ranks, waits until each has run the statements, and runs `then`."""
    rank = f"{statements}\nos.write(1, b'.'); sys.stdin.read()"
    driver = f"""
import ctypes, os, subprocess, sys
unique = ctypes.create_string_buffer(128)
ctypes.CDLL("libnccl.so.2").ncclGetUniqueId(unique)
shared = dict(os.environ, WORLD_SIZE="3", UNIQUE_ID=unique.raw.hex())
ranks = [
    subprocess.Popen([sys.executable, {str(SCRIPTED)!r}, {rank!r}], env=dict(shared, RANK=str(n)),
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for n in range(3)
]
for process in ranks: process.stdout.read(1)
{then}
for process in ranks: process.communicate()
sys.exit({code})
"""
    return explain(folder, sys.executable, "-c", driver, code=code, options=("--sim-gpus", 3))


@pytest.mark.parametrize("name", ["metrics.ndjson", "stdout", "run-1.wandb", "train.log"])
@pytest.mark.parametrize("reader", ["cat", "tail -f"])
def test_a_file_of_any_name_may_be_read_while_it_grows(tmp_path, name, reader):
    job = f"""
import subprocess
with open({name!r}, "w", buffering=1) as log:
    print(1, file=log)
    reader = subprocess.Popen([*{reader!r}.split(), {name!r}], stdout=subprocess.PIPE)
    assert reader.stdout.readline() == b"1\\n"
    if {reader!r} == "cat": reader.wait()
    print(2, file=log)
reader.terminate(); reader.wait()
"""
    found = explain(tmp_path, sys.executable, "-c", job)
    assert (brief(found), found["hazards"]) == (OK, [])


@pytest.mark.parametrize(
    ("saves", "reader", "outcome"),
    [
        (1, "cat $0", "ok"),
        (1, "grep -q end $0", "ok"),
        (2, "cat $0", "corruption"),
        (1, f"""{sys.executable} -c "assert 'end' in open('$0').read()" """, "corruption"),
    ],
)
def test_a_partial_read_is_torn_if_the_file_is_rewritten_or_the_reader_fails(
    tmp_path, saves, reader, outcome
):
    job = f"""
import subprocess
for _ in range({saves}):
    with open("state.json", "w", buffering=1) as state:
        print("start", file=state)
        subprocess.run(["sh", "-c", {reader!r}, "state.json"])
        print("end", file=state)
"""
    assert explain(tmp_path, sys.executable, "-c", job)["outcome"] == outcome


@pytest.mark.parametrize(
    "shell", ["os.system({!r})", "libc.pclose(P(libc.popen({!r}.encode(), b'r')))"]
)
def test_what_a_shell_wrote_comes_before_its_callers_next_line(tmp_path, shell):
    job = f"""
import ctypes, os
libc, P = ctypes.CDLL(None), ctypes.c_void_p
libc.popen.restype = P
for name in "ab":
    {shell.format("dd if=/dev/zero of=k.ptx count=1 status=none; true")}
    open("k.ptx").read(); os.remove("k.ptx")
"""
    found = explain(tmp_path, sys.executable, "-c", job)
    assert (brief(found), found["hazards"]) == (OK, [])


@pytest.mark.parametrize("stopped", ["ranks", "ranks[1:]"])
def test_ranks_that_the_job_stops_on_purpose_have_not_crashed(tmp_path, stopped):
    found = explain_driver(tmp_path, "", f"for process in {stopped}: process.kill()")
    assert brief(found) == OK
    assert any("the job itself stopped ranks" in note for note in found["notes"])
    assert brief(verdict("replay", tmp_path / "tape", "--on", "model")) == OK


def test_ranks_that_are_stopped_in_the_middle_of_their_calls_replay_as_healthy(tmp_path):
    statements = "os.write(1, b'.')\nwhile True: all_reduce(); sync()"
    assert brief(explain_driver(tmp_path, statements, "for process in ranks: process.kill()")) == OK
    assert brief(verdict("replay", tmp_path / "tape", "--on", "sim")) == OK


def test_a_stopped_rank_is_a_death_if_the_job_then_fails(tmp_path):
    found = explain_driver(tmp_path, "", "ranks[1].kill()", code=1)
    assert brief(found) == ("crash", "rank-death", [1])


def test_a_rank_that_crashes_as_it_is_stopped_has_crashed(tmp_path):
    handler = "import signal; signal.signal(15, lambda *_: ctypes.string_at(0))"
    found = explain_driver(tmp_path, handler, "ranks[1].terminate(); ranks[1].wait()")
    assert brief(found) == ("crash", "rank-death", [1])


def test_a_job_that_hides_an_exception_has_still_crashed(tmp_path):
    found = explain_driver(tmp_path, "nccl.ncclCommDestroy(comm); assert rank != 2", "")
    assert brief(found) == ("crash", "exception", [2])


@pytest.mark.parametrize(("destroys", "outcome"), [(True, "ok"), (False, "crash")])
def test_an_exit_code_that_the_job_ignores_after_the_work_is_done(tmp_path, destroys, outcome):
    statements = f"if {destroys}: nccl.ncclCommDestroy(comm)\nos._exit(1)"
    assert explain_driver(tmp_path, statements, "")["outcome"] == outcome


def test_ranks_may_agree_to_skip_their_last_batches(tmp_path):
    statements = """
for size in [64] * 4 + [1 << 40] * 4:
    batch = ctypes.c_void_p()
    failed = cuda.cudaMalloc(ctypes.byref(batch), ctypes.c_size_t(size))
    all_reduce(); sync()
    if not failed: cuda.cudaFree(batch); ctypes.CDLL(None).ranktape_step()
"""
    found = explain_ranks(tmp_path, statements)
    assert (brief(found), found["basis"]) == (OK, None)
    assert any("failed to allocate" in note for note in found["notes"])


def test_a_write_that_a_helper_lost_is_blamed_on_its_rank(tmp_path):
    statements = """
all_reduce(); sync(); ctypes.CDLL(None).ranktape_step()
if rank == 1: subprocess.run("dd if=/dev/zero of=1.distcp bs=8k count=1".split())
all_reduce(); sync()
os._exit(1)
"""
    options = ("--sim-gpus", 3, "--fault", "disk-full path=*.distcp")
    found = explain(tmp_path, sys.executable, SCRIPTED, statements, code=1, options=options)
    assert (brief(found), found["basis"]) == (("crash", "io-error", [1]), "inferred")
    for engine in ("model", "sim"):
        replayed = verdict("replay", tmp_path / "tape", "--on", engine)
        assert replayed["signature"] == found["signature"]


@pytest.mark.parametrize(("starter", "ranks"), [("each", 3), ("first", 6)])
def test_children_that_run_the_job_again_are_no_ranks_but_a_servers_are(tmp_path, starter, ranks):
    statements = f"""
if "CHILD" not in os.environ:
    if rank == 0:
        nccl.ncclGetUniqueId(ctypes.byref(unique)); open("id", "w").write(bytes(unique).hex())
    all_reduce(); sync()
    own = dict(os.environ, CHILD="1", UNIQUE_ID=open("id").read())
    numbers = [rank] if {starter == "each"} else range(3 if rank == 0 else 0)
    command = [sys.executable, "-S", *sys.argv]
    for child in [subprocess.Popen(command, env=dict(own, RANK=str(n))) for n in numbers]:
        child.wait()
    all_reduce(); sync()
"""
    found = explain_ranks(tmp_path, statements)
    assert (brief(found), found["ranks"]) == (OK, ranks)
    assert any("__main__" in note for note in found["notes"]) == (starter == "each")
