"""A PyTorch job prints the same tracebacks with the adapter as without it."""

import sys
from pathlib import Path

from native_jobs import of_kind, record_unchanged

JOB = """
import multiprocessing, sys, torch, traceback
sys.stderr = sys.stdout
try:
    torch.optim.Optimizer.load_state_dict(None, None)
except AttributeError:
    traceback.print_exc()
load = torch.nn.Linear(1, 1).load_state_dict
child = multiprocessing.get_context("fork").Process(target=load, args=[{}])
child.start()
child.join()
"""


def test_tracebacks_have_no_frames_of_the_adapter(tmp_path: Path) -> None:
    output, found = record_unchanged(tmp_path / "tape", sys.executable, "-c", JOB)
    assert output.count("Traceback") == 2
    assert len(of_kind(found, "exception", "text")) == 1
