"""Memory snapshots whose history has wrapped, or whose segments are expandable."""

import pickle

import pytest
from program import brief, verdict

MIB = 1 << 20


def frames(line):
    return [{"filename": "/app/fit.py", "line": line, "name": "step"}]


def event(action, address, size, line=1, **more):
    return dict(action=action, addr=address * MIB, size=size * MIB, frames=frames(line), **more)


def snapshot(expandable, after=()):
    """The weights, and a batch that is freed, were allocated before the history begins."""
    blocks = [
        {"size": 40 * MIB, "state": "active_allocated", "frames": frames(2)},
        {"size": 20 * MIB, "state": "inactive", "frames": []},
    ]
    newer = [{"size": 30 * MIB, "state": "active_allocated", "frames": frames(3)}]
    segments = [
        dict(device=1, address=address * MIB, total_size=size * MIB, blocks=own)
        for address, size, own in [(100, 60, blocks), (200, 30, newer)]
    ]
    trace = [
        event("free_requested", 140, 20),
        event("free_completed", 140, 20),
        event("segment_map" if expandable else "segment_alloc", 200, 30),
        event("alloc", 200, 30, line=3),
        event("oom", 0, 25, line=4, device_free=10 * MIB),
        *after,
    ]
    segments = [{**segment, "is_expandable": expandable} for segment in segments]
    return pickle.dumps({"segments": segments, "device_traces": [[], trace]})


@pytest.mark.parametrize("expandable", [False, True])
def test_what_came_before_the_history_is_worked_out(tmp_path, expandable):
    (tmp_path / "memory.pickle").write_bytes(snapshot(expandable))
    found = verdict("explain", tmp_path / "memory.pickle")
    assert (*brief(found), found["site"]) == ("crash", "oom", [0], "fit.py:4")
    memory = found["memory"]
    assert [memory[key] // MIB for key in ("live", "cached", "capacity")] == [70, 20, 100]
    assert memory["kind"] == "fragmentation"
    assert [holder["site"] for holder in memory["holders"]] == ["fit.py:2", "fit.py:3"]


def test_an_oom_that_the_job_got_past_is_no_failure(tmp_path):
    later = [event("alloc", 140, 5), event("free_completed", 140, 5)]
    (tmp_path / "memory.pickle").write_bytes(snapshot(False, later))
    assert brief(verdict("explain", tmp_path / "memory.pickle")) == ("unknown", "unknown", [])
