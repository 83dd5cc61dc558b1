"""Everyday bugs in jobs without PyTorch: what is recorded of them, live and in a replay."""

import sys
import textwrap

import pytest
from program import ROOT, brief, line_named, run, verdict

SCRIPTED = ROOT / "tests/e2e/jobs/scripted.py"
PRELUDE = """
import signal, threading
def step(): ctypes.CDLL(None).ranktape_step()
def reduce(count):
    nccl.ncclAllReduce(data, data, ctypes.c_size_t(count), 7, 0, comm, None); sync()
"""


def judge(folder, source, *options):
    """Runs the source as train.py, with the helpers above as an installed package."""
    job = folder / "train.py"
    job.write_text(textwrap.dedent(source))
    statements = (
        f"exec(compile({PRELUDE!r}, '/site-packages/tiny.py', 'exec'))\n"
        f"exec(compile(open({str(job)!r}).read(), {str(job)!r}, 'exec'))"
    )
    options = ("--sim-gpus", 3, "--on-hang", "end", *options)
    run("record", "-o", "tape", *options, "--", sys.executable, SCRIPTED, statements, cwd=folder)
    found = verdict("explain", folder / "tape")
    assert found["site"] == line_named(job, "guilty")
    assert verdict("replay", folder / "tape", "--on", "sim")["signature"] == found["signature"]
    (folder / "shown.tape").write_text(run("show", folder / "tape").stdout)
    assert verdict("explain", folder / "shown.tape")["signature"] == found["signature"]
    return found


@pytest.mark.parametrize(
    ("cause", "source"),
    [
        (
            "extra-call",
            """
            odd = rank == 1
            for n in range(5):
                reduce(2); step()
                if odd and n == 2:
                    reduce(3)  # guilty
            """,
        ),
        (
            "extra-call",
            """
            enabled = rank == 1
            def report():
                if not enabled:
                    return
                reduce(3)  # guilty
            for epoch in range(2):
                for n in range(3):
                    reduce(2); step()
                report()
            """,
        ),
        (
            "missing-call",
            """
            def report(distributed=True):
                if distributed:
                    reduce(3)
            for n in range(4 if rank == 1 else 5):
                reduce(2); step()  # guilty
            report()
            """,
        ),
    ],
)
def test_an_added_call_is_told_from_one_that_follows_a_short_loop(tmp_path, cause, source):
    assert brief(judge(tmp_path, source)) == ("hang", cause, [1])


def test_a_signal_that_one_rank_handled_heads_the_chain(tmp_path):
    source = """
    stop = []
    signal.signal(signal.SIGUSR1, lambda *_: stop.append(1))
    for n in range(6):
        if (rank, n) == (2, 3): signal.raise_signal(signal.SIGUSR1)
        reduce(2); step()
        if stop:
            reduce(3)  # guilty
    """
    found = judge(tmp_path, source)
    assert brief(found) == ("hang", "extra-call", [2])
    assert found["chain"][0] == "rank 2 got SIGUSR1 in step 3, and ranks 0-1 did not"


def test_a_stall_shows_the_ranks_threads_and_helpers(tmp_path):
    source = """
    def fetch(): threading.Event().wait()
    def load(): os.read(os.pipe()[0], 1)
    if rank == 1:
        threading.Thread(target=fetch, daemon=True).start()
        if os.fork() == 0: load()
        os.wait()  # guilty
    reduce(2)
    """
    found = judge(tmp_path, source, "--stall-after", "2s", "--on-stall", "end")
    assert brief(found) == ("hang", "stall", [1])
    functions = {
        (side["of"], frame.partition("\t")[2])
        for side in found["other_stacks"]
        for frame in side["stack"]
    }
    assert {("thread", "fetch"), ("helper", "load")} <= functions
    assert "of rank 1 stands at train.py:" in found["chain"][1]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_lock_file_is_stale_unless_a_live_process_made_it(tmp_path, is_held):
    if not is_held:
        (tmp_path / "lock").touch()
    source = f"""
    def wait(): os.read(os.pipe()[0], 1)  # guilty
    if rank == 2 and {is_held}: os.open("lock", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
    reduce(2)
    if rank < 2 or not {is_held}:
        try: os.open("lock", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
        except FileExistsError: pass
    wait()
    """
    found = judge(tmp_path, source, "--stall-after", "2s", "--on-stall", "end")
    assert ("no live process" in found["summary"]) == (not is_held)
