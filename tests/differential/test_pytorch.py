"""PyTorch jobs give the same graphs, weights, tracebacks and warnings when they are recorded."""

import re
import sys
from collections import Counter
from pathlib import Path

import program
import pytest
from harness import same

JOBS = Path(__file__).parent / "jobs"
OLD_TORCH = Path(sys.prefix) / "old-torch/site-packages"
STEPS = 4
TRAINING = [
    "eager",
    "own_method",
    "own_method_as_full_graph",
    "own_call_as_full_graph",
    "builtin_method",
    "builtin_call",
    "nested",
    "own_whole_step",
    "builtin_whole_step",
    "two_optimizers",
    "scheduled",
    "with_the_jobs_hooks",
    "compiled_autograd",
    "finalizers",
    "hooked_functions",
]
DISTRIBUTED = [
    "eager",
    "with_a_communication_hook",
    "compiled_ddp",
    "functional_collectives",
    "futures_in_compiled_code",
]


@pytest.fixture(params=["new", "old"])
def release(request):
    if request.param == "new":
        return {}
    if not OLD_TORCH.exists():
        pytest.skip("scripts/setup installs no old PyTorch for this Python")
    return {"PYTHONPATH": OLD_TORCH}


def tidy(text):
    """PyTorch's log lines begin with a time, and the id of a process or thread."""
    return re.sub(r"\b[IWE]\d{3,4} [\d:.]+ +(\d+ )?|0x[0-9a-f]{6,}", "", text)


def run(job, tmp_path, *arguments, env=None, status=0, **options):
    # Both runs share Inductor's cache of kernels, but each traces and generates its own code.
    settings = {
        "PYTHONHASHSEED": 0,
        "TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor",
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        "TORCHINDUCTOR_FX_GRAPH_CACHE": 0,
        "TORCHINDUCTOR_AUTOGRAD_CACHE": 0,
        **(env or {}),
    }
    command = [sys.executable, JOBS / job, *arguments]
    result = same(command, tmp_path, env=settings, tidy=tidy, deadline=400, **options)
    assert result.returncode == status, result.stderr
    result.records = program.records(result.tape)
    assert [r["text"] for r in result.records if "not recorded" in r["text"]] == []
    return result


def by_case(result, kind, cases):
    """Counts the records of one kind, by the outermost of the cases on their stacks."""
    stacks = (record["stack"] for record in result.records if record["kind"] == kind)
    names = ([frame.partition("\t")[2] for frame in reversed(stack)] for stack in stacks)
    return Counter(next((name for name in each if name in cases), None) for each in names)


def test_training(tmp_path, release):
    result = run("training.py", tmp_path, *TRAINING, env=release)
    assert by_case(result, "step", TRAINING) == dict.fromkeys(TRAINING, STEPS)
    assert set(by_case(result, "state", TRAINING)) == set(TRAINING)
    assert set(re.findall(r"(?m)^(\w+) graph ", result.stdout)) == set(TRAINING) - {"eager"}


def test_inductor_in_bf16(tmp_path):
    # Probing the processor and precompiling headers would take longer than all the rest.
    quick = {"ATEN_CPU_CAPABILITY": "default", "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": 0}
    result = run("training.py", tmp_path, "inductor", env=quick)
    assert "'unique_graphs': 1" in result.stdout
    assert by_case(result, "step", ["inductor"]) == {"inductor": STEPS}


def test_functions_pickle_and_fail_as_they_did(tmp_path, release):
    result = run("functions.py", tmp_path, env=release)
    assert result.stderr.count("Traceback") >= 13
    kinds = Counter(record["kind"] for record in result.records)
    assert (kinds["step"], kinds["exception"]) == (1, 2)


def test_data_loaders(tmp_path):
    result = run("loaders.py", tmp_path, status=1)
    assert "KeyError: 5" in result.stderr
    assert sum(record["kind"] == "step" for record in result.records) == 4 * 8 + 2


def check_ranks(result, cases):
    assert result.stdout.count("exit code 0") == 2
    assert by_case(result, "step", cases) == dict.fromkeys(cases, 2 * STEPS)
    calls = by_case(result, "call", cases)
    assert all(calls[name] >= 2 * STEPS for name in cases), calls


def test_gloo(tmp_path, release):
    check_ranks(run("distributed.py", tmp_path, "gloo", *DISTRIBUTED, env=release), DISTRIBUTED)


def test_simulator(tmp_path):
    cases = ["eager", "with_a_communication_hook"]
    check_ranks(run("distributed.py", tmp_path, "nccl", *cases, sim_gpus=2), cases)
