"""Records PyTorch's expandable segments and CUDA graphs on the simulator."""

import sys

from program import ROOT, records, run

JOB = ROOT / "tests/recorder/cuda/torch_job.py"
MIB = 1 << 20
LAUNCHED = 2


def is_at(record, comment):
    lines = JOB.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return any(frame.startswith(f"{JOB}:{number}\t") for frame in record["stack"])


def test_expandable_segments_and_a_graph_with_a_collective(tmp_path):
    tape = tmp_path / "tape"
    options = ["--sim-gpus", 1, "--sim-memory", "180MiB", "--fault", "oom min=30MiB"]
    settings = ["PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "OMP_NUM_THREADS=1"]
    command = ["env", *settings, sys.executable, "-B", JOB, tmp_path / "store"]
    result = run("record", "-o", tape, *options, "--", *command)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "refused 30",
        "refused 200",
        "sum 50",
        "reserved 0",
        "captured 1.0",
        "replayed 8.0",
    ]

    found = records(tape)
    returned = {record["object"]: record for record in found if record["kind"] == "returned"}
    held, totals = {}, []
    for record in found:
        if "segment" not in record["flags"]:
            continue
        if record["kind"] == "free":
            del held[record["object"]]
        elif (outcome := returned[record["sequence"]])["result"] == 0:
            held[outcome["amount"]] = record["amount"]
        totals.append(sum(held.values()))
    # The device filled up, and then the large tensor and a small one went back together.
    assert max(totals) == 180 * MIB
    assert 0 in totals[totals.index(62 * MIB) :]
    assert [r["amount"] for r in found if r["kind"] == "capacity" and r["amount"]] == [180 * MIB]

    launches = [r for r in found if r["kind"] == "graph" and r["peer"] == LAUNCHED]
    calls = [r for r in found if r["kind"] == "call"]
    assert [is_at(record, "launched") for record in launches] == [True] * 3
    assert [(r["number"], r["text"], r["flags"], is_at(r, "captured")) for r in calls] == [
        (0, "[4]", [], False),
        *[(number, "[4]", ["inGraph"], True) for number in (1, 2, 3)],
    ]
    assert [r for r in found if r["kind"] in ("error", "eventWait")] == []
