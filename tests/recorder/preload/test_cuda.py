"""Checks the records of CUDA's calls, on the simulator and under a mock driver."""

import re
import sys
from collections import defaultdict

import pytest
from native_jobs import CUDART, CUDART_12, NCCL, configured
from program import BUILD, ROOT, flags, records, run, verdict

BUILT = BUILD / "tests/recorder/cuda"
HEADERS = configured("CUDA_INCLUDE_DIR")
MIB = 1 << 20
PER_THREAD = 2
BEGAN, ENDED, LAUNCHED = range(3)
PINNED = [
    "cudaMallocHost",
    "cudaHostAlloc",
    "cudaHostRegister",
    "cuMemAllocHost",
    "cuMemHostAlloc",
    "cuMemHostRegister",
]
ON_DEVICE = {
    "cudaMalloc": [],
    "cudaMallocManaged": [],
    "cudaMallocPitch": [],
    "cudaMalloc3D": [],
    "cudaMallocAsync": ["pooled"],
    "cudaMallocAsync_ptsz": ["pooled"],
    "cudaMallocFromPoolAsync": ["pooled"],
    "cuMemAlloc": [],
    "cuMemAllocManaged": [],
    "cuMemAllocPitch": [],
    "cuMemAllocAsync": ["pooled"],
    "cuMemAllocFromPoolAsync": ["pooled"],
    "cuMemCreate": ["may"],
    "ncclMemAlloc": [],
}


def job(tape, *scenes, faults=()):
    options = ["--sim-gpus", 3, "--sim-memory", "64MiB", "--on-hang", "end", *flags(*faults)]
    return ["record", "-o", tape, *options, "--", BUILT / "cuda_job", *scenes]


def play(tape, *scenes, faults=()):
    """The main thread's records in each part. One that opens holds its `returned`."""
    result = run(*job(tape, *scenes, faults=faults))
    assert "wanted" not in result.stderr, result.stderr
    found = [record for record in records(tape) if record["pid"] == record["thread"] != 0]
    assert [record["result"] for record in found if record["kind"] == "exit"] == [0], result
    by_sequence = {record["sequence"]: record for record in found}
    parts = defaultdict(list)
    name = "rest"
    for record in found:
        if record["kind"] == "notice" and record["text"].startswith("part "):
            name = record["text"].removeprefix("part ")
            parts.setdefault(name, [])
        elif record["kind"] == "returned":
            by_sequence[record["object"]]["returned"] = record
        elif record["kind"] not in ("library", "capacity"):
            parts[name].append(record)
    return dict(parts)


def fields(part, *names):
    return [tuple(record.get(name) for name in names) for record in part]


def kinds(part):
    return [record["kind"] for record in part]


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    return tmp_path_factory.mktemp("cuda") / "tape"


@pytest.fixture(scope="module")
def parts(tape):
    return play(tape, "allocations", "mappings", "routes", "copies", "streams", "failures")


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    return play(tmp_path_factory.mktemp("graphs") / "tape", "graphs")


@pytest.mark.parametrize("family", [*PINNED, *ON_DEVICE])
def test_each_family_gives_one_allocation_and_one_free(parts, family):
    made, freed = parts[family]
    expected = ON_DEVICE.get(family, ["pinned"])
    assert fields([made], "kind", "amount", "device", "flags") == [("alloc", 2 * MIB, 1, expected)]
    assert freed["kind"] == "free"
    assert freed["flags"] == ON_DEVICE.get(family, ["may", "pinned"])
    assert freed["object"] == made["returned"]["amount"] != 0
    assert freed["returned"]["result"] == 0
    assert freed["stream"] == made["stream"]
    assert (made["stream"] != 0) == ("pooled" in expected)
    assert (made["stream"] == PER_THREAD) == family.endswith("_ptsz")


@pytest.mark.usefixtures("parts")
def test_capacity_is_noted_once_for_each_device_and_creates_no_context(tape):
    # The job itself checks that the devices which it had not selected have no context.
    known = [record for record in records(tape, "capacity") if record["amount"]]
    assert fields(known, "device", "amount") == [(1, 64 * MIB), (2, 64 * MIB), (0, 64 * MIB)]


def test_the_oom_fault_fails_each_family_with_its_own_error(tmp_path):
    # The job checks each result, and the runtime's last error.
    refused = play(tmp_path / "tape", "refusals", faults=["oom"] * len(ON_DEVICE))
    for family in ON_DEVICE:
        assert kinds(refused[family]) == ["fault", "alloc"], family
        assert refused[family][1]["returned"]["result"] == 2
    for family in PINNED:
        assert kinds(refused[family]) == ["alloc", "free"], family


def test_mapped_memory_is_freed_with_its_last_handle_or_mapping(parts):
    created = parts["create on another device"]
    assert fields(created, "kind", "device") == [("alloc", 2)] * 2
    first, second = (record["returned"]["amount"] for record in created)
    assert parts["release while mapped"] == []
    assert fields(parts["unmap both"], "kind", "object", "flags") == [
        ("free", first, ["may"]),
        ("sync", 0, ["device", "may"]),
    ]
    assert fields(parts["release the last"], "kind", "object", "device") == [("free", second, 2)]


@pytest.mark.parametrize(
    "route",
    [
        "linked",
        "dlsym",
        "cuGetProcAddress",
        "as a runtime does",
        "by version",
        "by version, per thread",
        "without version",
    ],
)
def test_the_driver_is_seen_however_it_is_reached(parts, route):
    expected = [("alloc", 0), ("sync", 0), ("sync", PER_THREAD), ("free", 0)]
    assert fields(parts[route], "kind", "stream") == expected


def test_the_version_of_a_look_up_picks_the_signature(parts):
    waits = fields(parts["both signatures"], "kind", "flags", "device")
    has_both = "cuCtxSynchronize_v2" in (HEADERS / "cuda.h").read_text()
    assert waits == [("sync", ["device"], device) for device in range(1 + has_both)]


def test_only_copies_and_memsets_that_can_wait_are_recorded(parts):
    def wait(name):
        if not parts[name]:
            return "no"
        (record,) = parts[name]
        assert record["kind"] == "sync"
        stream = {0: "legacy", PER_THREAD: "per thread"}.get(record["stream"], "its own")
        return " ".join([*record["flags"], stream])

    expected = {
        "download": "legacy",
        "download per thread": "per thread",
        "download rows": "legacy",
        "download by driver": "legacy",
        "download nothing": "no",
        "upload": "legacy",
        "upload by driver": "legacy",
        "upload a little": "may legacy",
        "within the device": "no",
        "within the host": "may legacy",
        "async download": "its own",
        "async download by driver": "its own",
        "async download to pinned": "no",
        "async upload": "may its own",
        "async upload a little": "no",
        "async upload from pinned": "no",
        "set device": "no",
        "set pinned": "legacy",
        "set pinned by driver": "legacy",
        "set managed": "may legacy",
    }
    assert {name: wait(name) for name in expected} == expected


def test_work_is_shown_complete_only_once_the_job_has_seen_that(parts):
    # The stream is held all through "issued", so a wait of the recorder's would hang the job.
    created, recorded, waited = parts["issued"]
    event = recorded["object"]
    assert fields([created, recorded, waited], "kind", "object", "stream", "flags") == [
        ("streamCreate", 0, created["stream"], []),
        ("eventRecord", event, created["stream"], []),
        ("eventWait", event, PER_THREAD, []),
    ]
    assert fields(parts["completed"][:4], "kind", "object", "stream", "result") == [
        ("sync", event, 0, 0),
        ("eventRecord", event, PER_THREAD, 0),
        ("sync", event, 0, 0),
        ("query", event, 0, 0),
    ]
    assert len(parts["completed"]) < 100


def test_a_new_event_says_nothing_of_the_one_whose_handle_it_has(parts):
    part = parts["new events"]
    recorded = [record["object"] for record in part if record["kind"] == "eventRecord"]
    complete = {record["object"] for record in part if record["kind"] == "query"}
    assert len(set(recorded)) < len(recorded)
    assert complete
    assert complete.isdisjoint(recorded)


def test_a_failure_that_repeats_does_not_flood_the_tape(parts):
    passing = parts["passing failure"]
    assert set(fields(passing, "kind", "text", "result")) == {("error", "cudaSetDevice", 101)}
    assert len(passing) <= 2 + (passing[-1]["time"] - passing[0]["time"]) // 10**9
    assert fields(parts["sticky failure"], "kind", "text", "result") == [
        ("error", "cuLaunchKernel", 700)
    ]


def outline(part):
    """A call as its operation and count, and a `graph` record as its event and calls."""
    keys = {"call": ("operation", "amount"), "graph": ("peer", "amount"), "error": ("result",)}
    return [(r["kind"], *(r[key] for key in keys.get(r["kind"], ()))) for r in part]


def test_captured_calls_are_recorded_at_each_launch_and_not_before(graphs):
    assert outline(graphs["capture"]) == [
        ("graph", BEGAN, 0),
        ("batchBegin",),
        ("batchEnd",),
        ("graph", ENDED, 4),
    ]
    launches = graphs["launch twice"]
    assert outline(launches) == 2 * [
        ("graph", LAUNCHED, 4),
        ("call", "all_reduce", 2),
        ("batchBegin",),
        ("call", "send", 1),
        ("call", "recv", 1),
        ("batchEnd",),
        ("call", "all_reduce", 3),
    ]
    launch = launches[0]
    assert launch["object"] == graphs["capture"][0]["object"] == graphs["capture"][-1]["object"]
    assert launch["stream"] != graphs["capture"][0]["stream"]
    calls = [record for record in launches if record["kind"] == "call"]
    assert fields(calls, "number", "stream", "flags") == [
        (number, launch["stream"], ["inGraph"]) for number in range(1, 9)
    ]
    assert [record["returned"]["result"] for record in calls] == [0] * 8


@pytest.mark.parametrize(
    ("part", "expected"),
    {
        "beside a capture": [
            ("graph", BEGAN, 0),
            ("call", "all_reduce", 4),
            ("eventRecord",),
            ("graph", ENDED, 0),
        ],
        "launch without calls": [("graph", LAUNCHED, 0)],
        "launch branches": [
            ("graph", LAUNCHED, 2),
            ("batchBegin",),
            *[("call", "all_reduce", 5)] * 2,
            ("batchEnd",),
        ],
        "launch updated": [("graph", LAUNCHED, 1), ("call", "all_reduce", 7)],
        "launch assembled": [
            ("graph", LAUNCHED, 2),
            ("batchBegin",),
            ("call", "all_reduce", 1),
            ("call", "all_reduce", 2),
            ("batchEnd",),
        ],
        "nested capture": [*[("graph", BEGAN, 0)] * 2, ("notice",), *[("graph", ENDED, 0)] * 2],
        "broken capture": [
            ("graph", BEGAN, 0),
            ("error", 900),
            ("error", 901),
            ("graph", ENDED, 0),
            ("call", "all_reduce", 1),
        ],
        "per thread": [
            ("graph", BEGAN, 0),
            ("graph", ENDED, 1),
            ("graph", LAUNCHED, 1),
            ("call", "all_reduce", 2),
        ],
        "by driver": [
            ("graph", BEGAN, 0),
            ("graph", ENDED, 1),
            ("graph", LAUNCHED, 1),
            ("call", "all_reduce", 3),
        ],
        "failed launch": [("error", 400)],
    }.items(),
)
def test_graphs(graphs, part, expected):
    assert outline(graphs[part]) == expected


def test_a_skipped_launch_is_seen_to_hang_the_job(tmp_path):
    tape = tmp_path / "tape"
    assert run(*job(tape, "skipped-launch")).returncode != 0
    assert verdict("explain", tape)["outcome"] == "hang"
    assert sorted(record["device"] for record in records(tape, "call")) == [0] * 4 + [1] * 3


def test_a_fault_counts_the_calls_of_a_launch(tmp_path):
    run(*job(tmp_path / "tape", "skipped-launch", faults=["kill rank=0 call=1"]))
    found = [r for r in records(tmp_path / "tape") if r["device"] == 0]
    assert [r["kind"] for r in found if r["kind"] in ("call", "fault")] == ["call", "fault"]


def under_mock_driver(tape, *arguments):
    script = ROOT / "tests/recorder/cuda/look_ups.py"
    command = ["env", f"LD_LIBRARY_PATH={BUILT}", sys.executable, script, *arguments]
    result = run("record", "-o", tape, "--", *command)
    assert result.returncode == 0, result.stderr
    return result


def test_a_call_through_both_layers_is_recorded_once_and_a_changed_function_never(tmp_path):
    tape = tmp_path / "tape"
    under_mock_driver(tape, "layers", BUILT / "libmock_runtime.so")
    assert [record["amount"] for record in records(tape, "alloc")] == [1, 2, 3]
    assert records(tape, "free") == []
    assert "cuMemFree is not recorded: CUDA 99.0 has changed it" in [
        record["text"] for record in records(tape, "notice")
    ]


@pytest.mark.parametrize(
    ("library", "function", "is_hooked"),
    [
        (BUILT / "libstatic_runtime.so", "StartRuntime", True),
        (CUDART, "cudaGetDeviceCount", True),
        (CUDART_12, "cudaGetDeviceCount", True),
        (NCCL, "ncclMemAlloc", False),
    ],
    ids=["static", "shared", "cuda12", "nccl"],
)
def test_nvidias_runtimes_take_the_hooks_and_nccl_does_not(tmp_path, library, function, is_hooked):
    if not library.exists():
        pytest.skip(f"{library} is not installed")
    result = under_mock_driver(tmp_path / "tape", "start", library, function)
    assert len(result.stdout.splitlines()) > 300
    held = re.findall(r"^holds (\w+)", result.stderr, re.MULTILINE)
    assert held == (["cuMemAlloc", "cuStreamSynchronize"] if is_hooked else [])


def test_the_table_has_each_signature_that_nvidia_lists():
    """A signature that it lacked would be given the hook of the one before."""
    typedefs = (HEADERS / "cudaTypedefs.h").read_text()
    versions = defaultdict(set)
    for name, version in re.findall(r"\*PFN_(cu\w+)_v(\d+)\)", typedefs):
        versions[name].add(int(version))
    sources = (ROOT / "recorder/preload").rglob("*.cc")
    text = "".join(source.read_text() for source in sources)
    known = int(re.search(r"kKnownVersion = (\d+)", text)[1])
    toolkit = max(map(max, versions.values()))
    hooked = defaultdict(set)
    pattern = r"DRIVER_HOOKS?\(\s*(cu[A-Za-z0-9]+)(?:_v(\d))?,\s*(?:_pt\w+,\s*)?(\d+),"
    for name, suffix, since in re.findall(pattern, text):
        if int(since) <= toolkit:
            assert sorted(versions[name])[int(suffix or 1) - 1] == int(since), name
            hooked[name].add(int(since))
    assert len(hooked) > 50
    for name, ours in hooked.items():
        assert ours == {v for v in versions[name] if min(ours) <= v <= known}, name
