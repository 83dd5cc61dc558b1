"""One PyTorch job on the CPU: its steps, the shapes of its state, its checkpoints and its ends."""

import os
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from program import DEADLINE, records, started
from pythons import label

OLD_TORCH = Path(sys.prefix) / "old-torch"

JOB = """
import sys, threading, warnings
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

def build(features):
    net = nn.Linear(features, 3)
    net(torch.ones(features)).sum().backward()
    return net, torch.optim.Adam(net.parameters())

def sgd(count=1):
    return torch.optim.SGD([nn.Parameter(torch.ones(1)) for _ in range(count)], lr=0.1)

def worker(index):
    raise KeyError("spawned")  # worker

def state():
    net, optimizer = build(2)
    for _ in range(2):
        optimizer.step()  # first
    saved = {"model": net.state_dict(), "optimizer": optimizer.state_dict()}
    net.load_state_dict(saved["model"])  # module
    net, optimizer = build(4)
    optimizer.load_state_dict(saved["optimizer"])  # optimizer
    try:
        optimizer.step()  # misfit
    except RuntimeError:
        pass
    else:
        sys.exit("the state should not fit")

    class Watching(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__):
            sys.exit("the job's own code was run")
    odd = {"watching": torch.ones(5).as_subclass(Watching), "count": 1}
    nn.Module().load_state_dict(state_dict=odd, strict=False)  # odd
    sgd(2000).step()  # large
    for _ in range(100):
        net.load_state_dict(net.state_dict())  # often

def checkpoints():
    saved = {"weight": torch.ones(100000)}
    torch.save(saved, "path.pt")  # save
    with open("object", "wb") as file:  # save
        torch.save(saved, file)
    torch.load("object", weights_only=True)  # load
    torch.load("path.pt", weights_only=True, mmap=True)  # load
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dcp.save(saved, checkpoint_id="dcp")  # save
        dcp.load(saved, checkpoint_id="dcp")  # load

def compiled():
    net, optimizer = build(2)
    graphs = []
    def backend(graph, inputs):
        graphs.append(graph)
        return graph
    @torch.compile(backend=backend)  # compiled
    def step():
        optimizer.step()  # compiled
    for _ in range(3):
        step()
    assert graphs
    assert not [g for g in graphs for n in g.graph.nodes if "ranktape" in (n.stack_trace or "")]

def rounds():
    generator, critic = sgd(), sgd()
    for _ in range(3):
        critic.step()  # round
        generator.step()  # round

def marked():
    import ranktape
    optimizer = sgd()
    for _ in range(3):
        optimizer.step()  # marked
        ranktape.step()  # marked

def steady():
    optimizer, files = sgd(), set()
    for i in range(5):
        sys.setprofile((lambda frame, *_: files.add(frame.f_code.co_filename)) if i > 1 else None)
        optimizer.step()  # steady
    sys.setprofile(None)
    assert files and not [file for file in files if "ranktape_torch" in file], files

def own_process(part):
    child = torch.multiprocessing.get_context("fork").Process(target=part)
    child.start()
    child.join()
    assert child.exitcode == 0

if __name__ == "__main__":
    torch.set_num_threads(1)
    sgd()
    for part in [state, checkpoints, compiled, rounds, marked, steady]:
        own_process(part)
    thread = threading.Thread(target=worker, args=[0])
    thread.start()
    thread.join()
    try:
        torch.multiprocessing.spawn(worker)
    except torch.multiprocessing.ProcessRaisedException:
        pass
    sys.exit(7)  # exit
"""


@pytest.fixture(scope="module", params=["new", "old"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.py").write_text(JOB)
    command = [sys.executable, "job.py"]
    if request.param == "old":
        if not OLD_TORCH.exists():
            pytest.skip("scripts/setup installs no old PyTorch for this Python")
        command = ["sh", "-c", 'PYTHONPATH="$PYTHONPATH:$0" exec "$@"', OLD_TORCH, *command]
    with started("record", "-o", "tape", "--", *command, cwd=folder) as process:
        _, errors = process.communicate(timeout=5 * DEADLINE)
    assert process.returncode == 7, errors
    found = records(folder / "tape")
    for entry in found:
        entry["label"] = label(JOB, entry)
    return SimpleNamespace(folder=folder, records=found, stderr=errors)


def select(job, kind, label=None):
    return [r for r in job.records if r["kind"] == kind and label in (None, r["label"])]


def shapes(job, label, moment):
    found = select(job, "state", label)
    assert {entry["peer"] for entry in found} == {["loaded", "first step"].index(moment)}
    assert len({entry["text"] for entry in found}) == len(found)
    return {entry["text"]: entry["number"] for entry in found}


def adam(name, index, parameter, state):
    keys = {"": parameter, "/step": "f32[]", "/exp_avg": state, "/exp_avg_sq": state}
    return {f"{name}[{index}]{key}": shape for key, shape in keys.items()}


def test_first_step_has_parameters_and_the_state_that_it_made(job):
    expected = adam("Adam", 0, "f32[3,2]", "f32[3,2]") | adam("Adam", 1, "f32[3]", "f32[3]")
    assert shapes(job, "first", "first step") == expected


def test_loads_have_their_shapes(job):
    assert shapes(job, "module", "loaded") == {"weight": "f32[3,2]", "bias": "f32[3]"}
    assert shapes(job, "odd", "loaded") == {"watching": "f32[5]"}


def test_state_that_does_not_fit_is_seen_at_the_load_and_before_the_step_fails(job):
    expected = adam("Adam#2", 0, "f32[3,4]", "f32[3,2]") | adam("Adam#2", 1, "f32[3]", "f32[3]")
    assert shapes(job, "optimizer", "loaded") == shapes(job, "misfit", "first step") == expected


def test_state_is_bounded(job):
    assert len(select(job, "state", "large")) == 512
    assert 0 < len(select(job, "state", "often")) <= 32


@pytest.mark.parametrize("label", ["round", "marked", "compiled"])
def test_each_iteration_is_one_step(job, label):
    assert len(select(job, "step", label)) == 3


def test_steps_that_repeat_are_counted_without_the_adapters_python(job):
    assert len(select(job, "step", "steady")) == 5


def test_nothing_was_lost_or_warned_about(job):
    assert [notice["text"] for notice in select(job, "notice")] == []
    assert "Warning" not in job.stderr


def test_checkpoints_are_followed_through_each_route(job):
    def events(opened):
        key = opened["pid"], opened["number"]
        kinds = ["read", "write", "fsync"]
        return [r for r in job.records if r["kind"] in kinds and (r["pid"], r["number"]) == key]

    written = {r["text"]: events(r) for r in select(job, "open", "save") if r["peer"] != 0}
    for name in ["path.pt", "object", "dcp/__0_0.distcp"]:
        path = job.folder / name
        assert sum(event["amount"] for event in written[str(path)]) == path.stat().st_size
    assert written[str(job.folder / "dcp/__0_0.distcp")][-1]["kind"] == "fsync"
    assert [os.path.basename(r["number"]) for r in select(job, "rename", "save")] == [".metadata"]

    read = Counter()
    for opened in select(job, "open", "load"):
        for event in events(opened):
            read[(os.path.basename(opened["text"]), *event["flags"])] += event["amount"]
    for key in [("object",), ("path.pt", "mapped"), ("__0_0.distcp",)]:
        assert read[key] >= 400000
    assert read[(".metadata",)] > 0


def test_ends_have_their_sites(job):
    found = [(r["text"], r["flags"], r["label"]) for r in select(job, "exception")]
    assert sorted(found) == [("KeyError: 'spawned'", flags, "worker") for flags in [[], ["thread"]]]
    assert [r["result"] for r in select(job, "exit", "exit")] == [7]
