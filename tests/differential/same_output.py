"""Runs a command with and without the recorder, and compares its output and exit status.

Each run starts in an empty folder. Words of the command that name files are made absolute for that.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "support"))
from harness import same


def main():
    parser = argparse.ArgumentParser("scripts/same-output", description=__doc__)
    parser.add_argument("--from", dest="folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--sim-gpus", type=int, default=0, help="simulate this many GPUs")
    parser.add_argument("--ignore", type=re.compile, help="leave out text that matches this")
    parser.add_argument("--any-order", action="store_true", help="sort the lines first")
    parser.add_argument("--deadline", type=float, default=600, help="seconds for each run")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    def tidy(text):
        text = options.ignore.sub("", text) if options.ignore else text
        return "".join(sorted(text.splitlines(keepends=True))) if options.any_order else text

    def located(word):
        path = options.folder / word
        return path if os.path.isfile(path) else word

    command = list(map(located, options.command))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"sim_gpus": options.sim_gpus, "deadline": options.deadline}
        try:
            result = same(command, Path(folder), tidy=tidy, **settings)
        except (AssertionError, OSError) as error:
            sys.exit(str(error))
    lines = len((result.stdout + result.stderr).splitlines())
    print(f"the same: {lines} lines, exit status {result.returncode}")


if __name__ == "__main__":
    main()
