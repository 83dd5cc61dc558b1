"""What the tests of Python jobs share.

RANKTAPE_TEST_PYTHONS may name further interpreters to try, separated by colons.
"""

import os
import sys
from typing import Any

import pytest

_OTHERS = filter(None, os.environ.get("RANKTAPE_TEST_PYTHONS", "").split(":"))
each_python = pytest.mark.parametrize("python", [sys.executable, *_OTHERS])


def label(source: str, record: dict[str, Any]) -> str | None:
    """The comment that ends the record's innermost line of job.py, or "" if that has none."""
    for frame in record["stack"]:
        file, _, line = frame.partition("\t")[0].rpartition(":")
        if os.path.basename(file) == "job.py":
            return source.splitlines()[int(line) - 1].partition("  # ")[2]
    return None
