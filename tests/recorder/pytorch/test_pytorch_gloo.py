"""Records jobs on Gloo, in the pinned release of PyTorch and the oldest, and reads the records."""

import json
import time

import pytest
from program import flags, wait_until
from torch_jobs import Tape, fields, old_torch, record, started

TIMEOUT, PEER_LOST, OTHER = 1, 2, 3


@pytest.fixture(scope="module", params=["pinned", "old"])
def release(request):
    return old_torch() if request.param == "old" else ""


@pytest.fixture(scope="module")
def calls(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    out = record("gloo_calls.py", folder, settings=release)
    tape = Tape("gloo_calls.py", folder)
    tape.printed = json.loads(out.splitlines()[-1])
    assert tape.printed["version"].startswith("2.4.") == bool(release)
    return tape


CALLS = {
    "matrix": ("all_reduce", "f32", 32, "[8,4]", 0, "sum"),
    "scalar": ("all_reduce", "i64", 1, "[]", 0, "max"),
    "bitwise": ("all_reduce", "u8", 3, "[3]", 0, "custom"),
    "sparse": ("all_reduce", "f32", 9, "[3,3]", 0, "sum"),
    "coalesced": ("all_reduce", "f32", 5, "", 0, "prod"),
    "broadcast": ("broadcast", "bf16", 10, "[2,5]", 1, "sum"),
    "reduce": ("reduce", "f64", 6, "[6]", 1, "min"),
    "all_gather": ("all_gather", "f32", 6, "[3,2]", 0, "sum"),
    "all_gather_base": ("all_gather", "f32", 2, "[2]", 0, "sum"),
    "reduce_scatter": ("reduce_scatter", "f32", 3, "[6]", 0, "sum"),
    "gather": ("gather", "f32", 7, "[7]", 1, "sum"),
    "scatter": ("scatter", "f32", 7, "[7]", 1, "sum"),
    "even": ("all_to_all", "f32", 3, "[6]", 0, "sum"),
    "barrier": ("all_reduce", "f32", 1, "", 0, "sum"),
    "monitored": ("all_reduce", "f32", 1, "", 0, "sum"),
}


@pytest.mark.parametrize("label", CALLS)
def test_a_collective_is_one_call_and_one_wait(calls, label):
    seen = set()
    for rank in (0, 1):
        call, wait = calls.one(rank, "call", label), calls.one(rank, "sync", label)
        described = fields(call, "operation", "dtype", "amount", "text", "peer", "reduction")
        assert described == CALLS[label]
        assert (call["outer"] == "barrier") == (label in ("barrier", "monitored"))
        assert wait["object"] == call["sequence"]
        assert call["flags"] == wait["flags"] == ["onHost"]
        assert [calls.results(rank)[record["sequence"]] for record in (call, wait)] == [0, 0]
        seen.add(fields(call, "object", "number"))
    assert len(seen) == 1


def test_uneven_blocks_have_one_count_on_all_ranks(calls):
    found = [fields(calls.one(rank, "call", "uneven"), "amount", "text") for rank in (0, 1)]
    assert found == [(0, "[2]"), (0, "[5]")]


def test_a_refused_call_takes_no_number_and_is_no_error(calls):
    refused = calls.one(0, "call", "refused")
    assert calls.results(0)[refused["sequence"]] == OTHER
    assert calls.one(0, "call", "barrier")["number"] == refused["number"]
    assert not calls.find(0, "error", "refused")


def test_sends_and_receives_have_peer_and_tag(calls):
    found = [
        fields(calls.one(rank, "call", label), "operation", "amount", "peer", "stream")
        for rank, label in ((0, "send"), (1, "recv"), (1, "any"))
    ]
    assert found == [("send", 7, 1, 5), ("recv", 7, 0, 5), ("recv", 2, -1, 0)]


@pytest.mark.parametrize(
    ("issued", "kind", "seen"),
    [("early", "sync", "late"), ("polled", "query", "poll"), ("promised", "sync", "future")],
)
def test_an_asynchronous_call_ends_where_the_job_sees_that(calls, issued, kind, seen):
    sequence = calls.one(0, "call", issued)["sequence"]
    about = [r for r in calls.find(0) if r["kind"] in ("sync", "query") and r["object"] == sequence]
    assert [(r["kind"], calls.label(r), r["result"]) for r in about] == [(kind, seen, 0)]


def test_the_reducer_calls_and_waits_at_backward(calls):
    made, waits = calls.find(0, "call", "backward"), calls.find(0, "sync", "backward")
    # With its own hook and with one in Python, before and after it has rebuilt its buckets.
    assert sum(call["amount"] for call in made) == 4 * (41 * 40 + 41 * 3)
    assert len(made) > 4
    assert [wait["object"] for wait in waits] == [call["sequence"] for call in made]


def test_each_group_has_its_own_identity_on_all_its_ranks(calls):
    members = {}
    for rank in (0, 1):
        for init in calls.find(rank, "init"):
            assert (init["number"], init["flags"]) == (rank, ["onHost"])
            members.setdefault(init["object"], []).append(fields(init, "number", "peer", "amount"))
    names = {r["object"]: r["text"] for r in calls.records if r["kind"] == "groupName"}
    both = [(0, 0, 2), (1, 1, 2)]
    expected = [(name, both) for name in ("world", "world", "pair", "silent", "closed", "")]
    expected += [("alone", [(1, 0, 1)]), ("", [(0, 0, 1)]), ("", [(1, 0, 1)])]
    if calls.printed["splits"]:
        expected += [("half", [(0, 0, 1)]), ("half", [(1, 0, 1)])]
    assert sorted((names.get(key, ""), value) for key, value in members.items()) == sorted(expected)
    assert names[calls.one(0, "call", "pair")["object"]] == "pair"
    assert calls.one(1, "call", "alone")["peer"] == 0
    assert calls.one(0, "call", "own")["object"] in {r["object"] for r in calls.find(0, "destroy")}


@pytest.mark.parametrize(
    ("label", "failure", "function"),
    [("timeout", TIMEOUT, "gloo:recv"), ("lost", PEER_LOST, "gloo:all_reduce")],
)
def test_a_failed_wait_says_why(calls, label, failure, function):
    assert len(calls.printed["errors"]) == 2
    assert calls.results(0)[calls.one(0, "sync", label)["sequence"]] == failure
    error = calls.one(0, "error", label)
    assert fields(error, "result", "text", "flags") == (failure, function, ["onHost"])


def test_nothing_is_lost_left_open_or_blamed_on_gloos_threads(calls):
    assert [r["text"] for r in calls.records if r["kind"] == "notice"] == []
    for rank in (0, 1):
        assert calls.open(rank) == []
        assert len(calls.find(rank, "step")) == 4
        assert {r["thread"] for r in calls.find(rank) if "onHost" in r["flags"]} == {
            calls.pids[rank]
        }


BLOCKED = [("init", "init"), ("sync", "backward"), ("sync", "recv"), ("sync", "future")]
BLOCKED += [("sync", "monitored"), ("destroy", "destroy")]
FAULTS = ["kill rank=6 call=3", "kill rank=7 step=2", "oom rank=8 step=1 min=1MiB"]


@pytest.fixture(scope="module")
def troubles(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("troubles")
    options = ["--on-hang", "report", *flags(*FAULTS)]
    with started("gloo_troubles.py", folder, *options, settings=release) as process:
        printed = process.stdout.readline()
        assert printed, process.stderr.read()

        def has_settled():
            time.sleep(0.3)  # Reading the tape takes a core from the job.
            tape = Tape("gloo_troubles.py", folder)
            found = [[(r["kind"], tape.label(r)) for r in tape.open(rank)] for rank in range(6)]
            # The reducer's wait moves on from the first bucket to the second.
            return (
                found == [[blocked] for blocked in BLOCKED]
                and len(tape.find(1, "sync", "backward")) == 2
                and all(tape.find(rank, "fault") for rank in (6, 7, 8))
            )

        wait_until(has_settled)
        tape = Tape("gloo_troubles.py", folder)
    tape.printed = printed
    return tape


def test_a_blocked_rank_shows_one_open_record_on_its_own_thread(troubles):
    for rank in range(len(BLOCKED)):
        (record,) = troubles.open(rank)
        assert record["thread"] == troubles.pids[rank]
    first, second = troubles.find(1, "call", "backward")
    assert (first["amount"], second["amount"]) == (120, 1600)
    assert troubles.open(1)[0]["object"] == second["sequence"]


def test_kills_fire_at_their_call_and_step(troubles):
    assert len(troubles.find(6, "call")) == 3
    assert troubles.label(troubles.one(6, "fault", None)) == "call"
    assert len(troubles.find(7, "step")) == 2


def test_oom_fails_one_cpu_tensor_with_pytorchs_own_error(troubles):
    assert f"you tried to allocate {4 << 20} bytes" in troubles.printed
    assert troubles.printed.endswith(f"Then {1 << 20}\n")
    failed = troubles.one(8, "alloc", None)
    assert (troubles.label(failed), failed["amount"], failed["result"]) == ("large", 4 << 20, 2)
