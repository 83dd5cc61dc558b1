"""Compiles small C programs and libraries, and finds NVIDIA's real libraries for them."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from program import BUILD, DEADLINE, ENVIRONMENT, records, run


def configured(name: str) -> Path:
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    assert found, name
    return Path(found[1])


NCCL = configured("NCCL_LIBRARY")
CUDART = configured("CUDART_LIBRARY")
CUDART_12 = Path(sys.prefix) / "cuda12/nvidia/cuda_runtime/lib/libcudart.so.12"
INCLUDES = [configured("CUDA_INCLUDE_DIR"), configured("NCCL_INCLUDE_DIR")]
PRELUDE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define SHOW(x) (printf("%s = %ld\\n", #x, (long)(x)), fflush(stdout))
"""


def program(out: Path, source: str, *options: object) -> Path:
    """A library among the options is linked, and found at run time where it is now."""
    out.parent.mkdir(exist_ok=True)
    folders = [o.parent for o in options if isinstance(o, Path)]
    command = ["cc", "-g", "-Werror", "-o", out, "-xc", "-", "-xnone", "-Wl,--no-as-needed"]
    command += [*(f"-I{folder}" for folder in INCLUDES), *map(str, options), "-ldl"]
    command += [f"-Wl,--enable-new-dtags,-rpath,{folder}" for folder in folders]
    subprocess.run(list(map(str, command)), input=PRELUDE + source, text=True, check=True)
    return out


def library(out: Path, source: str, *options: object) -> Path:
    return program(out, source, "-shared", "-fPIC", f"-Wl,-soname,{out.name}", *options)


def record_unchanged(tape: Path, *command: object) -> tuple[str, list[dict[str, Any]]]:
    """Runs a job bare and recorded, which must look the same. Gives its output and its records."""
    words = list(map(str, command))
    bare = subprocess.run(
        words, env=ENVIRONMENT, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    assert bare.returncode == 0, bare
    recorded = run("record", "-o", tape, "--", *words)
    assert (recorded.returncode, recorded.stdout) == (0, bare.stdout), recorded.stderr
    return bare.stdout, records(tape)


def of_kind(found: list[dict[str, Any]], kind: str, *keys: str) -> list[Any]:
    """Those fields of the records of one kind: a value for one key, and a tuple for more."""
    rows = [tuple(record[key] for key in keys) for record in found if record["kind"] == kind]
    return [row[0] for row in rows] if len(keys) == 1 else rows
