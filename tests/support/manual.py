"""Finds the commands that the manual shows, and runs them in a shell."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from program import ENVIRONMENT, RANKTAPE

DEADLINE = 240


def blocks(page: Path, language: str) -> list[str]:
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for named, text in found if named == language]


def commands(page: Path) -> list[str]:
    """The lines of its `sh` blocks, and those after a prompt, that call ranktape."""
    lines = [line for text in blocks(page, "sh") for line in text.replace("\\\n", "").splitlines()]
    for text in blocks(page, ""):
        lines += re.findall(r"^\$ (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [" ".join(line.split()) for line in lines if re.search(r"(^|\s)ranktape\s", line)]


def shell(command: str, folder: Path, *first_on_path: Path) -> tuple[int, str]:
    path = [*first_on_path, RANKTAPE.parent, Path(sys.executable).parent, ENVIRONMENT["PATH"]]
    environment = {**ENVIRONMENT, "PATH": ":".join(map(str, path)), "GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=DEADLINE)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    return process.returncode, output
