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


def transcripts(page: Path) -> list[tuple[str, list[str]]]:
    """Each command after a prompt, with the lines that the page shows it to print.

    A line of `...` stands for output that was left out. Output that depends on the machine belongs
    in a `text` block, which is not read.
    """
    found = []
    for text in blocks(page, ""):
        for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *lines = entry.splitlines()
            shown = [line for line in lines if line.strip() not in ("", "...")]
            found.append((" ".join(command.split()), shown))
    return found


def lines_not_printed(shown: list[str], output: str) -> list[str]:
    """The shown lines that the output lacks. Durations may differ."""

    def timeless(line: str) -> str:
        return " ".join(re.sub(r"\b\d+\.\d+ ?s\b", "TIME", line).split())

    printed = set(map(timeless, output.splitlines()))
    return [line for line in shown if timeless(line) not in printed]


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
