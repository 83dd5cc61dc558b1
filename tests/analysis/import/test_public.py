"""Other people's real files, with their stated answers. They are no part of this project.

RANKTAPE_TEST_DATA names their folder; docs/importing.md says where each set comes from.
"""

import os
import re
from pathlib import Path

import pytest
from program import ROOT, brief, flags, run, verdict

DATA = Path(os.environ.get("RANKTAPE_TEST_DATA", ROOT.parent / "shared/data"))
OK = ("ok", "none", [])
UNKNOWN = ("unknown", "unknown", [])

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}")


def counts(found):
    return {rank: row["calls"] for row in found["progress"] for rank in row["ranks"]}


@pytest.mark.parametrize(("name", "number"), [("gpu_error_2nd", 44791), ("lock_gil_1st", 45265)])
def test_a_16_rank_incident_is_explained_replayed_and_shrunk(tmp_path, name, number):
    dumps = DATA / "fr-nvrx" / name
    found = verdict("explain", dumps)
    assert brief(found) == ("hang", "stall", [9, 14])
    assert f"8,10-13,15 is all_to_all number {number} of group 72" in str(found["notes"])
    replayed = verdict("replay", dumps, "--on", "sim")
    assert (replayed["outcome"], replayed["signature"]) == ("hang", found["signature"])
    assert run("shrink", dumps, "-o", tmp_path).returncode == 0
    assert re.search(r"^ranks [234]$", (tmp_path / "failure.tape").read_text(), re.MULTILINE)


def test_the_8_rank_capture_replays_clean_and_fails_under_a_kill():
    traces = DATA / "kineto-dlrm-8rank"
    found = verdict("explain", traces)
    assert (brief(found), counts(found)) == (OK, dict.fromkeys(range(8), 8))
    assert brief(verdict("replay", traces, "--on", "sim")) == OK
    killed = verdict("replay", traces, "--on", "sim", *flags("kill rank=5 call=3"))
    assert brief(killed) == ("hang", "rank-death", [5])


@pytest.mark.parametrize(
    ("name", "rank", "ranks", "calls", "expected"),
    [
        ("nccl_parser_config*", 0, 2, 21, UNKNOWN),
        ("ns_resolution*", 0, 1, 35, OK),
        ("trace_filter*rank-0*", 0, 128, 10, UNKNOWN),
        ("trace_filter*rank-1*", 1, 128, 10, UNKNOWN),
        ("negative_queue*", 0, 16, 85, UNKNOWN),
        ("distributed_info*", 0, 1, 6, UNKNOWN),
        ("cpu_only*", 34, 300, 10, UNKNOWN),
    ],
)
def test_a_lone_trace_is_counted_and_its_absent_ranks_are_not_blamed(
    name, rank, ranks, calls, expected
):
    (trace,) = DATA.glob(f"kineto-hta/{name}")
    found = verdict("explain", trace)
    assert (brief(found), found["ranks"], counts(found)[rank]) == (expected, ranks, calls)


def test_a_memory_timeline_is_no_trace():
    assert run("explain", *DATA.glob("kineto-hta/memory_analysis*")).returncode == 2


def test_whole_logs():
    found = verdict("explain", DATA / "nccl-logs/nccl.log.gz")
    assert (brief(found), counts(found)) == (OK, {0: 495, 1: 495})
    found = verdict("explain", DATA / "nccl-logs/nccl_trace.log.gz")
    assert (brief(found), "damaged" in found["summary"]) == (UNKNOWN, True)
