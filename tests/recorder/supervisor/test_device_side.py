"""Live jobs whose trouble lies on the GPU: transports, full queues and kernels that never end."""

import sys
import tempfile

import pytest
from native_jobs import library
from program import (
    BUILD,
    ENVIRONMENT,
    NCCL_JOB,
    ROOT,
    brief,
    records,
    run,
    show,
    site,
    verdict,
)

SCRIPTED = [sys.executable, ROOT / "tests/e2e/jobs/scripted.py"]
PRESETS = ["basic", "any", "nvlink", "shm", "infiniband", "sockets"]
END_STALLS = ["--stall-after", "2s", "--on-stall", "end"]
HELPERS = """
import time
libc = ctypes.CDLL(None)
def kernel(seconds=600, stream=None):
    cuda.cudaLaunchHostFunc(stream, libc.sleep, ctypes.c_void_p(seconds))
def launch():
    cuda.cudaMemsetAsync(data, 0, ctypes.c_size_t(4), None)
def exchange(size):
    block, peer = ctypes.c_void_p(), 1 - rank
    cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(size))
    def move(count):
        nccl.ncclSend(block, ctypes.c_size_t(count), 0, peer, comm, None)
        nccl.ncclRecv(block, ctypes.c_size_t(count), 0, peer, comm, None)
    nccl.ncclGroupStart(); move(1); nccl.ncclGroupEnd()
    move(size)
"""


def record(tmp_path, script, *options, gpus=("--sim-gpus", 3)):
    tape = tmp_path / "tape"
    result = run("record", "-o", tape, *gpus, *options, "--", *SCRIPTED, HELPERS + script)
    return result, verdict("explain", tape)


@pytest.fixture
def as_gpus(monkeypatch):
    """Puts the simulator in the driver's place, so that ranktape does not know its transport."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.delitem(ENVIRONMENT, "CUDA_VISIBLE_DEVICES")
        monkeypatch.setitem(ENVIRONMENT, "RANKTAPE_SIM_DIR", folder)
        monkeypatch.setitem(ENVIRONMENT, "RANKTAPE_SIM_GPUS", "3")
        monkeypatch.setitem(ENVIRONMENT, "LD_LIBRARY_PATH", str(BUILD / "lib/ranktape/sim"))
        yield lambda name: monkeypatch.setitem(ENVIRONMENT, "RANKTAPE_SIM_TRANSPORT", name)


def test_an_exchange_works_on_one_node_and_hangs_on_two(tmp_path_factory):
    def exchange(transport):
        script = "if rank < 2: exchange(4 << 20); sync()"
        options = ["--sim-transport", transport, "--on-hang", "end"]
        return record(tmp_path_factory.mktemp(transport), script, *options)[1]

    passed = exchange("nvlink")
    assert brief(passed) == ("ok", "none", [])
    assert "work on one node and hang on two" in passed["hazards"][0]["what"]
    assert brief(exchange("infiniband")) == ("hang", "deadlock", [])


def test_on_gpus_a_send_that_may_have_finished_ends_no_job(tmp_path, as_gpus):
    as_gpus("nvlink")
    script = "if rank < 2: exchange(4 << 20); kernel(3); sync()"
    result, found = record(tmp_path, script, "--on-hang", "end", gpus=())
    assert (result.returncode, result.stderr.count("HANG")) == (0, 0), result.stderr
    assert (found["engine"], found["outcome"], len(found["hazards"])) == ("gpu", "ok", 1)


def test_on_gpus_a_stall_shows_that_the_sends_waited_and_its_replay_hangs_too(tmp_path, as_gpus):
    as_gpus("infiniband")
    _, found = record(tmp_path, "if rank < 2: exchange(4 << 20); sync()", *END_STALLS, gpus=())
    assert (brief(found), found["basis"]) == (("hang", "deadlock", []), "inferred")
    assert any("depends on the transport" in note for note in found["notes"])
    assert brief(verdict("replay", tmp_path / "tape", "--on", "model")) == brief(found)


def test_over_sockets_a_dead_peer_is_an_error(tmp_path):
    script = """
if rank == 1: os.kill(os.getpid(), 9)
all_reduce()
state = ctypes.c_int()
while state.value == 0:
    nccl.ncclCommGetAsyncError(comm, ctypes.byref(state)); time.sleep(0.01)
print(state.value, flush=True); os._exit(1)"""
    result, found = record(tmp_path, script, "--sim-transport", "sockets")
    assert result.stdout.replace("\n", "") == "66"
    assert brief(found)[1:] == ("rank-death", [1])


@pytest.mark.parametrize("preset", PRESETS)
def test_a_job_that_never_synchronises_is_found_hung(tmp_path, preset):
    options = ["--sim-gpus", 3, "--sim-transport", preset, "--on-hang", "end"]
    result = run("record", "-o", tmp_path / "tape", *options, "--", NCCL_JOB, "run-ahead")
    assert result.returncode == 124, result.stderr
    found = verdict("explain", tmp_path / "tape")
    assert (brief(found), found["site"]) == (("hang", "missing-call", [1]), site("left out"))
    assert records(tmp_path / "tape", "launchWait")


def test_a_full_queue_behind_a_slow_kernel_is_no_hang_and_leaves_no_wait(tmp_path):
    # Rank 0 is slow to come to the call on its second stream, for which its first one waits.
    script = """
other, second = ctypes.c_void_p(), new_stream()
nccl.ncclCommSplit(comm, 0, rank, ctypes.byref(other), None)
def on_other(): nccl.ncclAllReduce(data, data, ctypes.c_size_t(1), 7, 0, other, None)
on_other(); sync()
if rank == 0:
    all_reduce(second); kernel(3)
    for _ in range(1100): launch()
    on_other()
else:
    on_other(); sync(); all_reduce(second)
sync()"""
    result, found = record(tmp_path, script, "--on-hang", "end")
    assert (result.returncode, found["outcome"]) == (0, "ok"), result.stderr
    assert len(records(tmp_path / "tape", "launchWait")) == 2
    assert show(tmp_path / "tape").count("  sync") == 7


@pytest.mark.parametrize("preset", PRESETS)
def test_ranks_that_stand_behind_a_call_which_a_peer_left_without(tmp_path, preset):
    script = "if rank != 1: all_reduce(); time.sleep(600)"
    _, found = record(tmp_path, script, "--sim-transport", preset, *END_STALLS)
    assert brief(found) == ("hang", "early-exit", [1])


STUCK_GPU = "if rank == 1: kernel()\nall_reduce(); sync()"


@pytest.mark.parametrize("preset", PRESETS)
def test_device_events_name_the_gpu_that_never_arrived(tmp_path, preset):
    options = ["--sim-transport", preset, "--device-events", *END_STALLS]
    _, found = record(tmp_path, STUCK_GPU, *options)
    assert (brief(found), found["confidence"]) == (("hang", "stall", [1]), "high")
    assert "never reached all_reduce" in found["summary"]


def test_without_them_a_stuck_gpu_and_a_broken_link_are_both_given(tmp_path):
    _, found = record(tmp_path, STUCK_GPU, *END_STALLS)
    assert (brief(found), found["confidence"]) == (("hang", "transport", []), "low")
    assert "stuck in a kernel" in found["summary"] and "transport" in found["summary"]
    assert "--device-events" in found["fix"]


def test_the_gpu_is_named_where_hosts_have_run_ahead_of_it(tmp_path):
    script = """
for step in range(2000):
    if (rank, step) == (2, 5): kernel()
    for _ in range(3 + rank): launch()
    all_reduce()"""
    _, found = record(tmp_path, script, "--device-events", *END_STALLS)
    assert brief(found) == ("hang", "stall", [2])


HIDDEN = "if rank == 1: time.sleep(600)\nkernel(); sync()"


@pytest.mark.parametrize("later", [0, 0.3])
def test_ranks_that_wait_in_a_kernel_are_not_blamed_while_another_is_idle(tmp_path, later):
    script = f"if rank == 1: time.sleep({later}); sync()\n{HIDDEN}"
    _, found = record(tmp_path, script, *END_STALLS)
    assert (brief(found), found["confidence"]) == (("hang", "stall", []), "low")


def test_nor_are_they_while_another_is_at_work(tmp_path):
    script = "while rank == 1: time.sleep(0.1); sync()\nkernel(); sync()"
    _, found = record(tmp_path, script, *END_STALLS)
    assert found["culprits"] == []


@pytest.mark.parametrize("then", ["", "all_reduce(); "])
def test_a_job_that_maps_its_peers_memory_is_noticed(tmp_path, then):
    driver = library(tmp_path / "libipc.so", "int cuMulticastCreate(void) { return 0; }")
    script = f"ctypes.CDLL('{driver}').cuMulticastCreate(None, None)\n"
    script += HIDDEN.replace("sync()", then + "sync()")
    _, found = record(tmp_path, script, "--device-events", *END_STALLS)
    assert brief(found) == ("hang", "stall", [1])
    assert any("cuMulticastCreate" in note for note in found["notes"])


@pytest.mark.parametrize("name", ["pcie", "nvlink,", "nvlink,fast"])
def test_an_unknown_transport_is_refused_with_the_choices(tmp_path, name):
    result = run(
        "record", "-o", tmp_path / "t", "--sim-gpus", 1, "--sim-transport", name, "--", "true"
    )
    assert result.returncode == 2 and "infiniband" in result.stderr


def test_a_launch_that_is_blocked_on_another_stream_proves_no_cycle(tmp_path):
    script = """
first, second, other = new_stream(), new_stream(), ctypes.c_void_p()
nccl.ncclCommSplit(comm, 0, rank, ctypes.byref(other), None)
def reduce(group, stream): nccl.ncclAllReduce(data, data, ctypes.c_size_t(1), 7, 0, group, stream)
reduce(other, second); sync()
if rank == 0:
    reduce(comm, first); kernel(3, second)
    for _ in range(1500): cuda.cudaMemsetAsync(data, 0, ctypes.c_size_t(4), second)
reduce(other, second); cuda.cudaStreamSynchronize(second)
if rank != 0: reduce(comm, first)
sync()"""
    result, found = record(tmp_path, script)
    assert (found["outcome"], "no longer finish" in result.stderr) == ("ok", False)


def test_a_late_gpu_is_not_blamed_while_a_rank_that_issued_the_call_is_idle(tmp_path):
    script = "if rank == 0: kernel()\nall_reduce()\nif rank == 1: time.sleep(600)\nsync()"
    _, found = record(tmp_path, script, "--device-events", *END_STALLS)
    assert (brief(found), found["confidence"]) == (("hang", "stall", []), "low")
