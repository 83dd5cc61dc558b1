"""`export --perfetto`, read back with Perfetto's own schema."""

from dataclasses import dataclass, field
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import (
    CounterDescriptor,
    Trace,
    TracePacket,
    TrackEvent,
)
from program import ROOT, TRAINER, run, verdict

TAPES = ROOT / "scenarios/tapes"
MILLISECOND = 1_000_000


@dataclass
class Slice:
    process: str
    name: str
    category: str
    args: dict[str, str | int]
    start: int
    end: int | None


@dataclass
class Loaded:
    slices: list[Slice] = field(default_factory=list)
    counters: dict[tuple[str, str], list[int]] = field(default_factory=dict)

    def of(self, process: str, category: str) -> list[Slice]:
        return [s for s in self.slices if (s.process, s.category) == (process, category)]


def load(path: Path) -> Loaded:
    """Fails on unknown fields, on tracks or texts that were not declared, and on overlaps."""
    trace = Trace.FromString(path.read_bytes())
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == path.stat().st_size
    assert trace.packet[0].sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
    loaded, tracks, texts, begun, latest = Loaded(), {}, {}, {}, {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id == 1
        for table, entries in packet.interned_data.ListFields():
            for entry in entries:
                is_value = table.name == "debug_annotation_string_values"
                texts[table.name, entry.iid] = entry.str.decode() if is_value else entry.name
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.uuid not in tracks
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if not packet.HasField("track_event"):
            continue
        assert packet.sequence_flags == TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event, time = packet.track_event, packet.timestamp
        track = tracks[event.track_uuid]
        process = tracks[track.parent_uuid].process.process_name
        assert process == "ranktape" or time >= latest.get(track.uuid, 0)
        latest[track.uuid] = time
        if event.type == TrackEvent.TYPE_COUNTER:
            assert track.counter.unit == CounterDescriptor.UNIT_SIZE_BYTES
            loaded.counters.setdefault((process, track.name), []).append(event.counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            begun.pop(track.uuid).end = time
        else:
            assert track.uuid not in begun
            args = {
                texts["debug_annotation_names", a.name_iid]: a.uint_value
                if a.HasField("uint_value")
                else texts["debug_annotation_string_values", a.string_value_iid]
                for a in event.debug_annotations
            }
            name = texts["event_names", event.name_iid]
            category = texts["event_categories", event.category_iids[0]]
            end = time if event.type == TrackEvent.TYPE_INSTANT else None
            loaded.slices.append(Slice(process, name, category, args, time, end))
            if end is None:
                assert event.type == TrackEvent.TYPE_SLICE_BEGIN
                begun[track.uuid] = loaded.slices[-1]
    return loaded


def export(tape: Path | str, folder: Path, *flags: str) -> Loaded:
    if isinstance(tape, str):
        (folder / "input.tape").write_text(tape)
        tape = folder / "input.tape"
    result = run("export", tape, "--perfetto", folder / "trace", *flags)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    return load(folder / "trace")


def test_a_recorded_hang(tmp_path: Path) -> None:
    tape = tmp_path / "run"
    options = ["--sim-gpus", 4, "--fault", "oom rank=1 step=3 min=4MiB"]
    assert run("record", "-o", tape, *options, "--", TRAINER, tmp_path / "out").returncode == 124
    found = verdict("explain", tape)
    trace = export(tape, tmp_path)
    for row in found["progress"]:
        for rank in row["ranks"]:
            calls = trace.of(f"rank {rank}", "call")
            assert [call.args["call"] for call in calls] == list(range(row["calls"]))
            assert [call.args["site"] for call in calls if "unfinished" in call.args] == [
                row["site"]
            ]
            assert len(trace.of(f"rank {rank}", "step")) == row["steps"]
            assert trace.of(f"rank {rank}", "wait")[-1].end is None
    (told,) = trace.of("ranktape", "verdict")
    (cause,) = (s for s in trace.slices if "first divergence" in s.args)
    assert (told.name, told.args["axis"]) == (f"hang: {found['summary']}", "time")
    assert (cause.process, cause.args["site"], cause.start) == ("rank 1", found["site"], told.start)
    assert "trainer.cc" in cause.args["stack"]
    assert trace.counters["rank 1", "memory capacity"] == [found["memory"]["capacity"]]
    assert any("latest.ckpt" in write.name for write in trace.of("rank 0", "write"))

    by_calls = export(tape, tmp_path, "--axis", "calls")
    assert by_calls.of("rank 2", "call")[5].end == 6 * MILLISECOND


def test_a_text_tape_goes_by_calls(tmp_path: Path) -> None:
    trace = export(TAPES / "mismatch.tape", tmp_path)
    odd = [s for s in trace.slices if "mispaired" in s.args]
    assert [s.name for s in odd] == [*["all_reduce f32[256,256]"] * 2, "all_reduce f32[256,512]"]
    assert {s.end for s in odd} == {2 * MILLISECOND}
    assert "not real time" in trace.of("ranktape", "note")[0].name

    result = run("export", TAPES / "mismatch.tape", "--perfetto", tmp_path / "no", "--axis", "time")
    assert (result.returncode, (tmp_path / "no").exists()) == (2, False)
    assert "has no times" in result.stderr


def test_memory_tells_live_from_cached(tmp_path: Path) -> None:
    tape = """ranks 2
memory 1GiB
rank 0:
  alloc pool 100 segment
  alloc a 30 tensor
  alloc b 50 tensor
  free a
  alloc guest 7 device=1
"""
    assert export(tape, tmp_path).counters == {
        ("rank 0", "memory live"): [30, 80, 50],
        ("rank 0", "memory cached"): [100, 70, 20, 50],
        ("rank 0", "memory capacity"): [1 << 30],
        ("rank 0", "memory live on the GPU of rank 1"): [7],
        ("rank 0", "memory capacity on the GPU of rank 1"): [1 << 30],
    }


def test_any_bytes_become_valid_text(tmp_path: Path) -> None:
    site = r"\xff\xe2\x82é\xf4\x90\x80\x80\x0a"
    trace = export(f'ranks 1\nrank 0:\n  barrier site="{site}"\n', tmp_path)
    assert trace.of("rank 0", "call")[0].args["site"] == site


def test_a_long_tape_is_whole(tmp_path: Path) -> None:
    tape = "ranks 2\nrank 0-1:\n  omitted 7 calls\n  repeat 12000:\n    all_reduce f32[8]\n"
    calls = export(tape, tmp_path).of("rank 1", "call")
    assert [call.args["call"] for call in calls] == list(range(7, 12007))
    assert all(call.end == (call.args["call"] + 1) * MILLISECOND for call in calls)
