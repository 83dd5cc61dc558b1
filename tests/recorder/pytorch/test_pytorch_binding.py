"""PyTorch on its own NVIDIA libraries, which it loads with RTLD_LOCAL, and with no simulator."""

import sys
from pathlib import Path

from native_jobs import of_kind
from program import records, run

JOB = """
import ctypes, torch.cuda.nccl
assert len(torch.cuda.nccl.unique_id()) == 128
nccl = ctypes.CDLL("libnccl.so.2")
code = ctypes.c_int()
assert nccl.ncclGetVersion(ctypes.byref(code)) == 0 and nccl.ncclGroupEnd() == 5
print(code.value // 10000, code.value // 100 % 100, code.value % 100, sep=".", end="")
"""


def test_its_nccl_is_seen_and_not_taken_for_a_static_one(tmp_path: Path) -> None:
    result = run("record", "-o", tmp_path / "tape", "--", sys.executable, "-c", JOB)
    assert result.returncode == 0, result
    found = records(tmp_path / "tape")
    loaded = {Path(path).name: v for path, v in of_kind(found, "library", "text", "number")}
    assert loaded["libnccl.so.2"] == result.stdout
    assert ("ncclGroupEnd", 5) in of_kind(found, "error", "text", "result")
    assert not [text for text in of_kind(found, "notice", "text") if "NCCL" in text]
