"""Files of the first format version open whole, and a newer version is refused by its number."""

import re
import shutil

import pytest
from frames import write_tape
from program import ROOT, brief, calls, records, run, show, verdict

V1 = ROOT / "tests/fixtures/v1"
TAPES = {
    "hang": (("hang", "oom", [1]), "a1fefc65", 12),
    "rotated": (("hang", "mismatch", [2]), "71294131", 6002),
}


def without_comments(text):
    return re.sub(r"(?m)^#.*\n", "", text)


@pytest.mark.parametrize(("name", "count"), [("hang", 509), ("rotated", 7922)])
def test_every_record_is_read(name, count):
    found = records(V1 / name)
    assert (len(found), found[-1]["kind"]) == (count, "finish")


def test_the_text_form_is_the_same():
    text = show(V1 / "hang")
    before, line, after = without_comments(text).partition("transport basic\n")
    assert (before + after, bool(line)) == ((V1 / "hang.shown").read_text(), True)
    assert "# fault: straggler rank=2 call=2 for=10ms\n" in text
    assert "libnccl.so.2 2.28.9, on ranks 0-2\n" in text


def test_all_files_of_a_rotated_tape_are_read():
    programs = calls(V1 / "rotated")
    assert [len(programs[rank]) for rank in range(3)] == [259] * 3
    assert programs[2][-1] == "all_reduce f32[16] site=nccl_job.cc:51"


@pytest.mark.parametrize("name", TAPES)
@pytest.mark.parametrize("command", ["explain", "replay --on model", "replay --on sim"])
def test_the_verdict_is_the_same(name, command):
    found = verdict(*command.split(), V1 / name)
    expected, signature, issued = TAPES[name]
    assert (brief(found), found["signature"]) == (expected, signature)
    assert {row["calls"] for row in found["progress"]} == {issued}


def test_a_text_tape_with_every_word(tmp_path):
    tape = V1 / "every-word.tape"
    found = verdict("explain", tape)
    assert (brief(found), found["site"]) == (("crash", "oom", [4]), "train.py:20")
    assert [(row["ranks"], row["calls"], row["state"]) for row in found["progress"]] == [
        ([0, 1], 27, "finished"),
        ([2, 3], 25, "finished"),
        ([4], 0, "failed"),
        ([5], 0, "killed"),
        ([6], 0, "busy"),
        ([7], 0, "waiting"),
    ]
    assert show(tape) == (V1 / "every-word.shown").read_text()


def test_scenarios_with_every_key(tmp_path):
    (tmp_path / "hang").symlink_to(V1 / "hang")
    for file in V1.glob("*.in"):
        shutil.copy(file, tmp_path / file.stem)
    result = run("test", tmp_path)
    assert (result.returncode, "2 passed, 0 failed\n" in result.stdout) == (0, True), result


@pytest.mark.parametrize("command", ["explain", "replay", "show", "show --records"])
def test_a_newer_version_is_refused_by_its_number(tmp_path, command):
    result = run(*command.split(), write_tape(tmp_path / "tape", version=99))
    assert (result.returncode, result.stdout) == (2, "")
    assert "events-000001: format version 99 needs a newer ranktape" in result.stderr
