"""`record --device-events`: NCCL's profiler, a job's own plugin, and an NCCL without hooks."""

import sys

import pytest
from native_jobs import library
from program import ENVIRONMENT, NCCL_JOB, ROOT, brief, calls, records, run, verdict

SCRIPTED = [sys.executable, ROOT / "tests/e2e/jobs/scripted.py"]
QUEUED, STARTED, ENDED = 1, 2, 3
INITS = {
    3: "void** context, int* mask",
    4: "void** context, int* mask, char* name, long hash, int nodes, int ranks, int rank",
    5: "void** context, long hash, int* mask, char* name, int nodes, int ranks, int rank",
}
# It logs what it is given, with its own handles as numbers.
PLUGIN = """
#include <pthread.h>
struct Event { TYPE type; long parent; int rank; };
static long handles;
static FILE* out;
static int Init(INIT) {
  char path[4096];
  snprintf(path, sizeof path, "%s-%s", getenv("PLUGIN_LOG"), getenv("RANK"));
  out = fopen(path, "w");
  setlinebuf(out);
  *context = (void*)77;
  *mask = MASK;
  return 0;
}
static int Start(long context, long* handle, struct Event* event) {
  *handle = __atomic_add_fetch(&handles, 1, __ATOMIC_SEQ_CST);
  long type = event->type;
  fprintf(out, "start %ld type %ld in %ld of %ld\\n", *handle, type, event->parent, context);
  return 0;
}
static int Stop(long handle) { return fprintf(out, "stop %ld\\n", handle) < 0; }
static int State(long handle, int to) { return fprintf(out, "state %ld %d\\n", handle, to) < 0; }
static int Finalize(long context) { return fprintf(out, "finalize %ld\\n", context) < 0; }
void* TABLE[] = {"own", Init, Start, Stop, State, Finalize};
"""
MESSAGES = """
nccl.ncclGroupStart()
nccl.ncclSend(data, ctypes.c_size_t(2), 7, (rank + 1) % 3, comm, None)
nccl.ncclRecv(data, ctypes.c_size_t(2), 7, (rank + 2) % 3, comm, None)
nccl.ncclGroupEnd()
sync()
"""
STUCK = """
if rank == 2: cuda.cudaLaunchHostFunc(None, ctypes.CDLL(None).sleep, ctypes.c_void_p(600))
all_reduce(); sync()"""
END_STALLS = ["--stall-after", "2s", "--on-stall", "end"]


def record(tape, *words):
    return run("record", "-o", tape, "--sim-gpus", 3, *words)


def own_plugin(folder, version, mask, monkeypatch, name="libown.so"):
    values = {
        "INIT": INITS[min(version, 5)],
        "TYPE": "long" if version >= 5 else "char",
        "MASK": mask,
        "TABLE": f"ncclProfiler_v{version}",
    }
    path = library(folder / name, PLUGIN, *(f"-D{key}={value}" for key, value in values.items()))
    monkeypatch.setitem(ENVIRONMENT, "NCCL_PROFILER_PLUGIN", str(path))
    monkeypatch.setitem(ENVIRONMENT, "PLUGIN_LOG", str(folder / "log"))


def test_each_call_is_queued_started_and_ended_once_and_in_order(tmp_path):
    script = "for _ in range(4): all_reduce()\nsync()"
    assert record(tmp_path / "tape", "--device-events", "--", *SCRIPTED, script).returncode == 0
    events = [r for r in records(tmp_path / "tape", "onDevice") if r["device"] == 1 and r["peer"]]
    for number in range(5):
        assert [e["peer"] for e in events if e["number"] == number] == [QUEUED, STARTED, ENDED]
    assert len(events) == 15
    assert brief(verdict("explain", tmp_path / "tape")) == ("ok", "none", [])


@pytest.mark.parametrize("mode", ["graph", "drive-all", "drive-by-threads", "split"])
def test_they_are_off_by_default_and_change_no_call(tmp_path, mode):
    for name, options in ("plain", []), ("events", ["--device-events"]):
        assert record(tmp_path / name, *options, "--", NCCL_JOB, mode).returncode == 0
    assert not records(tmp_path / "plain", "onDevice")
    kinds = [r["peer"] for r in records(tmp_path / "events", "onDevice")]
    assert kinds.count(STARTED) == kinds.count(ENDED) > 0
    assert run("diff", tmp_path / "plain", tmp_path / "events").returncode == 0


@pytest.mark.parametrize("mask", [1, 2, 64], ids=["groups", "collectives", "kernels"])
@pytest.mark.parametrize("version", [3, 4, 5, 6])
def test_the_jobs_own_plugin_sees_what_it_would_alone(tmp_path, monkeypatch, version, mask):
    own_plugin(tmp_path, version, mask, monkeypatch)
    logs = []
    for name, options in ("alone", []), ("chained", ["--device-events"]):
        script = MESSAGES + "nccl.ncclCommDestroy(comm)"
        assert record(tmp_path / name, *options, "--", *SCRIPTED, script).returncode == 0
        logs.append((tmp_path / "log-1").read_text().splitlines())
    assert any(line.startswith("start") for line in logs[0])
    assert sorted(logs[0]) == sorted(logs[1])
    assert any(r["peer"] == ENDED for r in records(tmp_path / "chained", "onDevice"))


@pytest.mark.parametrize("version", [3, 4, 5])
def test_each_version_names_the_gpu_that_never_arrived(tmp_path, monkeypatch, version):
    own_plugin(tmp_path, version, 0, monkeypatch)
    record(tmp_path / "tape", "--device-events", *END_STALLS, "--", *SCRIPTED, MESSAGES + STUCK)
    assert brief(verdict("explain", tmp_path / "tape")) == ("hang", "stall", [2])


def test_a_plugin_that_nccl_finds_by_its_default_name_is_kept(tmp_path, monkeypatch):
    own_plugin(tmp_path, 5, 2, monkeypatch, "libnccl-profiler.so")
    monkeypatch.delitem(ENVIRONMENT, "NCCL_PROFILER_PLUGIN")
    monkeypatch.setitem(ENVIRONMENT, "LD_LIBRARY_PATH", str(tmp_path))
    assert record(tmp_path / "tape", "--device-events", "--", *SCRIPTED, "").returncode == 0
    assert "start" in (tmp_path / "log-0").read_text()
    assert records(tmp_path / "tape", "onDevice")


@pytest.fixture
def without_hooks(monkeypatch):
    """The ranks call NCCL by its pnccl names, which have no hooks, as a static NCCL has none."""
    before = """
class Unhooked:
    def __getattr__(self, name, real=nccl): return getattr(real, "p" + name)
nccl = Unhooked()"""
    monkeypatch.setitem(ENVIRONMENT, "BEFORE", before)


def test_the_calls_of_an_nccl_without_hooks_are_recorded(tmp_path, without_hooks):
    assert record(tmp_path / "tape", "--device-events", "--", *SCRIPTED, MESSAGES).returncode == 0
    assert [line.split(" site=")[0] for line in calls(tmp_path / "tape")[1]] == [
        "all_reduce f32[1]",
        "batch:",
        "send f32[2] peer=2",
        "recv f32[2] peer=0",
    ]
    found = verdict("explain", tmp_path / "tape")
    assert brief(found) == ("ok", "none", [])
    assert any("come from its profiler" in note for note in found["notes"])


def test_its_mismatch_is_found(tmp_path, without_hooks):
    script = (
        "nccl.ncclAllReduce(data, data, ctypes.c_size_t(2 + rank // 2), 7, 0, comm, None); sync()"
    )
    result = record(
        tmp_path / "tape", "--device-events", "--on-hang", "end", "--", *SCRIPTED, script
    )
    assert result.returncode == 124, result.stderr
    assert brief(verdict("explain", tmp_path / "tape")) == ("hang", "mismatch", [2])


def test_its_calls_leave_a_gap_where_the_profiler_names_no_streams(
    tmp_path, monkeypatch, without_hooks
):
    own_plugin(tmp_path, 4, 0, monkeypatch)
    record(tmp_path / "tape", "--device-events", "--", *SCRIPTED, MESSAGES)
    assert len(calls(tmp_path / "tape")[0]) == 4
    assert verdict("explain", tmp_path / "tape")["outcome"] == "unknown"
