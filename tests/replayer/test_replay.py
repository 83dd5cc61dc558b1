"""Replays on the simulator, held to the model and to their own tapes."""

import pytest
from program import TRAINER, brief, calls, flags, run, show, verdict

TRAINING = """ranks 3
rank 0-2:
  repeat 5:
    alloc activations 8MiB site=train.py:41
    all_reduce f32[64,64] site=train.py:45
    free activations
    sync
    step
rank 0:
  write out/latest.pt 1MiB site=train.py:54
  write out/latest.pt 1MiB site=train.py:54
  write out/best.tmp 1MiB site=train.py:56
  rename out/best.tmp out/best.pt site=train.py:57
rank 0-2:
  barrier site=train.py:60
"""
EVERY_CALL = """ranks 3
group pair 2,0
rank 0-2:
  repeat 2:
    all_reduce bf16[2,3] op=max stream=side site=a:1
    record done stream=side
    wait done
    broadcast u8[7] root=1 site=a:2
    reduce f64[4] root=2 site=a:3
    all_gather i64[8,40] site=a:4
    reduce_scatter f16[8] site=a:5
    all_to_all i32[2] even site=a:6
    gather f32[3] root=0 site=a:7
    scatter f32[3] root=1 site=a:8
    barrier site=a:9
    step
rank 0:
  batch:
    send f32[512,1024] peer=2 group=pair site=a:10
    recv f32[512,1024] peer=2 group=pair site=a:11
  sync
rank 2:
  batch:
    send f32[512,1024] peer=0 group=pair site=a:10
    recv f32[512,1024] peer=0 group=pair site=a:11
  sync
"""


def unlike(usual, odd):
    """Rank 2 does something else than its peers."""
    start = "rank 0-2:\n  barrier site=a:1\n  barrier group=other site=a:1\n"
    return f"ranks 3\ngroup other 0-2\n{start}" + "".join(
        f"rank {ranks}:\n" + "".join(f"  {line}\n" for line in lines)
        for ranks, lines in (("0-1", usual), ("2", odd))
    )


def crossed_sends(tensor):
    return "ranks 2\n" + "".join(
        f"rank {rank}:\n  batch:\n    send f32[1] peer={peer}\n    recv f32[1] peer={peer}\n"
        f"  send {tensor} peer={peer} site=a:1\n  recv {tensor} peer={peer} site=a:2\n  sync\n"
        for rank, peer in ((0, 1), (1, 0))
    )


SUM = ["all_reduce f32[8] site=a:2", "sync"]
OTHER = ["all_gather f32[4] group=other site=a:3", "sync"]
LAST = ["all_gather i64[2] site=a:4", "barrier site=a:5"]
OK = ("ok", "none", [])
OOM = "oom rank=1 step=3 min=4MiB"
CASES = {
    "healthy": (TRAINING, [], OK),
    "every call": (EVERY_CALL, [], OK),
    "oom, crash": (TRAINING, [OOM], ("hang", "oom", [1])),
    "oom, skip": (TRAINING, [OOM + " then=skip-step"], ("hang", "oom", [1])),
    "oom on all": (TRAINING, ["oom rank=0-2 step=1"], ("crash", "oom", [0, 1, 2])),
    "all skip": (TRAINING, ["oom rank=0-2 step=1 then=skip-step"], OK),
    "kill at a call": (TRAINING, ["kill rank=2 call=3"], ("hang", "rank-death", [2])),
    "kill at a step": (TRAINING, ["kill rank=0 step=2 signal=TERM"], ("hang", "rank-death", [0])),
    "kill at a file": (TRAINING, ["kill path=*.pt nth=1"], ("hang", "rank-death", [0])),
    "torn read": (
        TRAINING,
        ["read-during-write path='*/latest.*' nth=1"],
        ("corruption", "torn-read", [0]),
    ),
    "rename": (TRAINING, ["read-during-write path='*/best.*'"], OK),
    "size": (unlike(SUM, ["all_reduce f32[9] site=b:1", "sync"]), [], ("hang", "mismatch", [2])),
    "reduction": (
        unlike(SUM, ["all_reduce f32[8] op=max site=b:1", "sync"]),
        [],
        ("corruption", "mismatch", [2]),
    ),
    "missing": (unlike(SUM[:1] + LAST, LAST), [], ("hang", "missing-call", [2])),
    "extra": (unlike(LAST, SUM[:1] + LAST), [], ("hang", "extra-call", [2])),
    "two groups": (unlike(SUM + OTHER, OTHER + SUM), [], ("hang", "deadlock", [2])),
    "early exit": (unlike(SUM, ["exit"]), [], ("hang", "early-exit", [2])),
    "exception": (unlike(SUM, ["exit 1 message=Bad site=b:1"]), [], ("hang", "exception", [2])),
    "stall": (unlike(SUM, ["stall site=b:1"]), [], ("hang", "stall", [2])),
    "cut": (unlike(SUM, ["cut"]), [], ("unknown", "unknown", [])),
    "death after a call": (
        "ranks 2\nrank 0-1:\n  all_reduce f32[8]\nrank 0:\n  die\n",
        [],
        ("crash", "rank-death", [0]),
    ),
    "death with a call queued": (
        "ranks 2\nrank 0-1:\n  barrier\n  all_reduce f32[8]\nrank 0:\n  die\n",
        [],
        ("hang", "rank-death", [0]),
    ),
    "cycle behind a busy host": (
        "ranks 2\ngroup other 0-1\nrank 0-1:\n  barrier\n  barrier group=other\n"
        "rank 0:\n  all_reduce f32[8]\n  all_reduce f32[8] group=other\n  stall\n"
        "rank 1:\n  all_reduce f32[8] group=other\n  all_reduce f32[8]\n  sync\n",
        [],
        ("hang", "deadlock", []),
    ),
    "small sends": (crossed_sends("f32[4]"), [], OK),
    "large sends": (
        crossed_sends("f32[2048,2048]") + "transport shm\n",
        [],
        ("hang", "deadlock", []),
    ),
}


def failure(found):
    keys = ["outcome", "cause", "culprits", "site", "step", "signature"]
    return {key: found[key] for key in keys}


def write(folder, text, name="job.tape"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(("text", "faults", "expected"), CASES.values(), ids=list(CASES))
def test_engines_and_tapes_agree(tmp_path, text, faults, expected):
    tape, own = write(tmp_path, text), tmp_path / "own"
    model = verdict("replay", tape, "--on", "model", *flags(*faults))
    sim = verdict("replay", tape, "--on", "sim", "-o", own, *flags(*faults))
    assert (model["engine"], sim["engine"]) == ("model", "sim")
    assert brief(model) == expected
    assert failure(sim) == failure(model)
    assert failure(verdict("explain", own)) == failure(model)
    shown = write(tmp_path, show(own), "shown.tape")
    assert failure(verdict("explain", shown)) == failure(model)


@pytest.mark.parametrize("text", [TRAINING, EVERY_CALL], ids=["training", "every call"])
def test_a_replay_makes_the_calls_of_its_text_tape(tmp_path, text):
    tape = write(tmp_path, text)
    verdict("replay", tape, "--on", "sim", "-o", tmp_path / "own", code=0)
    assert len(calls(tape)[2]) > 10
    assert calls(tmp_path / "own") == calls(tape)


def test_a_replay_makes_the_recorded_calls_and_leaves_the_recorded_files_alone(tmp_path):
    tape, out = tmp_path / "tape", tmp_path / "out"
    result = run("record", "-o", tape, "--sim-gpus", 2, "--", TRAINER, out, "--ranks", 2, "--fixed")
    assert result.returncode == 0, result
    assert f"{out}/latest.ckpt" in show(tape)
    (out / "latest.ckpt").write_text("precious")
    before = out.stat().st_mtime_ns

    verdict("replay", tape, "--on", "sim", "-o", tmp_path / "own", code=0, cwd=out)
    assert len(calls(tape)[1]) == 13 + 12
    assert calls(tmp_path / "own") == calls(tape)
    assert {file.name: file.read_text() for file in out.iterdir()} == {"latest.ckpt": "precious"}
    assert out.stat().st_mtime_ns == before


def test_no_spelling_of_a_path_leaves_the_scratch_folder(tmp_path):
    kept = write(tmp_path, "precious", "kept.pt")
    lines = [
        f"  write '{path}' 1KiB\n  rename '{path}' '{path}.old'\n  remove '{path}.old'\n"
        for path in (kept, "kept.pt", f"{'../' * 12}{kept}", tmp_path / "new/new.pt")
    ]
    tape = write(tmp_path, "ranks 1\nrank 0:\n" + "".join(lines))
    verdict("replay", tape, "--on", "sim", code=0, cwd=tmp_path)
    assert kept.read_text() == "precious"
    assert set(tmp_path.iterdir()) == {kept, tape}


@pytest.mark.parametrize("engine", ["model", "sim"])
def test_a_fault_that_never_fires_is_no_pass(tmp_path, engine):
    fault = "kill rank=1 call=99"
    found = verdict("replay", write(tmp_path, TRAINING), "--on", engine, *flags(fault), code=3)
    assert found["faults"] == [{"fault": fault, "fired": False}]


def test_without_gpus_the_engine_follows_the_number_of_ranks(tmp_path):
    for ranks, engine in ((2, "sim"), (4096, "model")):
        tape = write(tmp_path, f"ranks {ranks}\nrank 0-{ranks - 1}:\n  barrier\n")
        assert verdict("replay", tape, code=0)["engine"] == engine
    result = run("replay", tape, "--on", "gpu")
    assert result.returncode == 3
    assert "GPU" in result.stderr


def test_a_hazard_fails_only_under_strict(tmp_path):
    tape = write(tmp_path, crossed_sends("f32[4]"))
    assert verdict("explain", tape, code=0)["hazards"][0]["cause"] == "deadlock"
    assert verdict("explain", tape, "--strict", code=1)["outcome"] == "ok"
