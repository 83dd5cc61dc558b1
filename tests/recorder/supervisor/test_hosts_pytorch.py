"""One `record` on each of two nodes, around torchrun."""

import sys

import cluster
from program import DEADLINE, RANKTAPE, ROOT, brief, line_named, verdict

JOB = ROOT / "tests/e2e/jobs/two_nodes.py"


def test_a_hang_across_torchruns_is_found_and_ended(tmp_path):
    command = [RANKTAPE, "record", "--sim-gpus", 1, "--on-hang", "end", "--", sys.executable]
    command += ["-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 1]
    command += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "node1:29400", "--rdzv-id", 7, JOB]
    with (
        cluster.started() as nodes,
        nodes.start(*command, host="node1", cwd=tmp_path) as first,
        nodes.start(*command, host="node2", cwd=tmp_path) as second,
    ):
        errors = "".join(node.communicate(timeout=3 * DEADLINE)[1] for node in (first, second))
    assert (first.returncode, second.returncode) == (124, 124), errors
    assert errors.count("wrote the tape") == 1
    (tape,) = tmp_path.iterdir()
    found = verdict("explain", tape)
    assert (brief(found), found["step"]) == (("hang", "oom", [1]), 2)
    assert found["site"] == line_named(JOB, "too much")
