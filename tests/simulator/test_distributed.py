"""Three ranks under torchrun: NCCL on the simulator against Gloo on the CPU."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output = tmp_path_factory.mktemp("job") / "results.json"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    job = [Path(__file__).with_name("distributed_job.py"), output]
    # `timeout` sends SIGTERM, on which torchrun ends its ranks.
    command = ["timeout", "240", *launcher, *address, *job]
    subprocess.run(command, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, check=True)
    return json.loads(output.read_text())


@pytest.mark.parametrize(
    ("simulated", "reference"), [("ddp", "ddp"), ("fsdp", "ddp"), ("batch_norm", "batch_norm")]
)
def test_losses_match_gloo(results, simulated, reference):
    assert len(set(results["gloo"][reference])) == 5
    assert results["nccl"][simulated] == pytest.approx(results["gloo"][reference], rel=1e-5)


def test_objects_and_sends_arrive(results):
    expected = [[{"rank": 0}, {"rank": 1}, {"rank": 2}], ["from the last", [1, 2]], [4, 4, 4]]
    assert results["nccl"]["exchange"] == results["gloo"]["exchange"] == expected
