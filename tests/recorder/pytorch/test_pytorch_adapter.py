"""Records small PyTorch jobs on simulated GPUs, and reads what the adapter put on their tapes.

The environment variable RANKTAPE names the built program.
"""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

DEADLINE_SECONDS = 180

# A comment that ends a line of a job names that line, for `Recording.site`.
TRAINING = """
import os
import torch
import torch.distributed as dist

class Outer(torch.optim.Optimizer):
    def __init__(self, inner):
        super().__init__(inner.param_groups, {})
        self.inner = inner

    def step(self):
        self.inner.step()

assert not torch.cuda.is_initialized()
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
pair = dist.new_group([0, 1], group_desc="pair")

def ones(*shape):
    return torch.ones(shape, device="cuda")

try:
    dist.all_gather_into_tensor(ones(5), ones(2))
except ValueError:
    pass
dist.all_reduce(ones(8, 4))  # matrix
dist.all_reduce(ones(), group=pair)  # scalar
dist.broadcast(ones(2, 5), 1)  # broadcast
dist.all_gather([ones(3, 2), ones(3, 2)], ones(3, 2))  # gather
(dist.recv if dist.get_rank() else dist.send)(ones(7, 1), 1 - dist.get_rank())  # exchange
odd = torch.empty(1001, dtype=torch.uint8, device="cuda")  # odd
del odd

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 3).cuda())
optimizer = Outer(torch.optim.SGD(model.parameters(), lr=0.1))
for _ in range(3):
    loss = model(ones(2, 4)).sum()
    loss.backward()  # backward
    optimizer.step()
dist.barrier()  # barrier
dist.destroy_process_group()
"""

OUT_OF_MEMORY = """
import json
import torch
import torch.distributed as dist

def large():
    return torch.ones(1 << 19, device="cuda")  # large

torch.cuda.set_device(0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.barrier()
warm = [large() for _ in range(4)]
del warm
torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1).step()
before = torch.cuda.memory_allocated()
seen = {"cached": torch.cuda.memory_reserved() - before}
try:
    large()
except torch.OutOfMemoryError:
    seen["leaked"] = torch.cuda.memory_allocated() - before
    seen["errors"] = torch.cuda.memory_stats()["num_ooms"]
seen["next"] = large().sum().item()
print(json.dumps(seen))
dist.destroy_process_group()
"""

FAILING = """
import multiprocessing
import torch
import torch.distributed as dist

def monitor():
    raise KeyError("epoch")  # child

def check():
    raise ValueError("loss is nan\\nsecond line")  # raise

child = multiprocessing.get_context("fork").Process(target=monitor)
child.start()
child.join()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
optimizer.step()
optimizer.step()
check()
"""


def ranktape(*arguments, cwd):
    # `timeout` sends SIGTERM, on which ranktape ends its job.
    command = ["timeout", "-k10", str(DEADLINE_SECONDS), os.path.abspath(os.environ["RANKTAPE"])]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return subprocess.run(
        [*command, *arguments], cwd=cwd, env=os.environ | loopback, capture_output=True, text=True
    )


class Recording:
    """One recorded run of a job, with its text tape and verdict."""

    def __init__(self, folder: Path, source: str, options=(), launcher=(), name="job.py"):
        self.source = source
        self.name = name
        (folder / name).write_text(source)
        command = [sys.executable, *launcher, name]
        self.run = ranktape("record", "-o", "tape", *options, "--", *command, cwd=folder)
        shown = ranktape("show", "tape", cwd=folder)
        assert shown.returncode == 0, self.run.stderr + shown.stderr
        self.text = shown.stdout
        self.verdict = json.loads(ranktape("explain", "tape", "--json", cwd=folder).stdout)

    def site(self, label):
        before = self.source[: self.source.index(f"  # {label}\n")]
        return f"{self.name}:{len(before.splitlines())}"

    def at(self, label):
        """The text tape's actions at a line of the job, one on each line."""
        pattern = rf'^ *(.*) site="?{re.escape(self.site(label))}"?$'
        return "\n".join(re.findall(pattern, self.text, re.MULTILINE))


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    recording = Recording(tmp_path_factory.mktemp("job"), TRAINING, ["--sim-gpus", "2"], launcher)
    assert recording.run.returncode == 0, recording.run.stderr
    return recording


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("job"), FAILING, name="übung_字.py")


def test_healthy_job_is_ok_with_nothing_lost(training):
    assert training.verdict["outcome"] == "ok"
    assert not [note for note in training.verdict["notes"] if "not recorded" in note]


@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("matrix", "all_reduce f32[8,4]"),
        ("scalar", "all_reduce f32[] group=pair"),
        ("broadcast", "broadcast f32[2,5] root=1"),
        ("gather", "all_gather f32[3,2]"),
        ("exchange", "send f32[7,1] peer=1"),
        ("exchange", "recv f32[7,1] peer=0"),
        ("barrier", "barrier"),
    ],
)
def test_calls_have_shape_group_and_site(training, label, call):
    assert call in training.at(label)


def test_reducer_is_placed_at_backward(training):
    assert "all_reduce f32[15]" in training.at("backward")


def test_wrapped_optimizer_counts_once(training):
    assert {entry["steps"] for entry in training.verdict["progress"]} == {3}


def test_tensor_has_its_requested_size_and_is_freed(training):
    found = re.search(r"alloc (\S+) 1001B? tensor", training.at("odd"))
    assert found, training.text
    after = training.text[training.text.index(found[0]) :]
    assert re.search(rf"free {found[1]}\b", after)


def test_fault_raises_out_of_memory_despite_a_warm_cache(tmp_path):
    options = ["--sim-gpus", "1", "--fault", "oom rank=0 step=1 min=1MiB"]
    recording = Recording(tmp_path, OUT_OF_MEMORY, options)
    assert recording.run.returncode == 0, recording.run.stderr
    seen = json.loads(recording.run.stdout.splitlines()[-1])
    assert seen.pop("cached") >= 8 << 20
    assert seen == {"leaked": 0, "errors": 1, "next": 1 << 19}
    assert [fault["fired"] for fault in recording.verdict["faults"]] == [True]
    # The blocks that were held to empty the cache are not among these.
    outcomes = re.findall(r"2MiB tensor( fails)?", recording.at("large"))
    assert outcomes == ["", "", "", "", " fails", ""]


def test_exception_has_its_rank_step_and_site(failing):
    assert failing.run.returncode == 1
    assert "second line" in failing.run.stderr
    assert 'exit 1 message="ValueError: loss is nan"' in failing.at("raise")
    assert [(entry["ranks"], entry["steps"]) for entry in failing.verdict["progress"]] == [([0], 2)]


def test_exception_in_a_forked_child_is_recorded(failing):
    assert "KeyError: 'epoch'" in failing.at("child")


def test_adapter_is_idle_without_the_recorder():
    folder = Path(os.environ["RANKTAPE"]).resolve().parents[1] / "lib/ranktape/python"
    job = (
        "import sys, torch; print([name for name in sys.modules if name.startswith('ranktape')],"
        "sys.excepthook is sys.__excepthook__)"
    )
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", job],
        env=os.environ | {"PYTHONPATH": str(folder)},
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert output == "['ranktape_torch'] True\n"
