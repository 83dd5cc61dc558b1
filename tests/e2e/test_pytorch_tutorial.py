"""Follows the tutorial and the README with real PyTorch, on the simulator."""

import shutil

from manual import blocks, lines_not_printed, shell, transcripts
from program import ROOT

TUTORIAL = ROOT / "docs/tutorial.md"
README = ROOT / "README.md"


def test_each_command_does_what_the_page_says(tmp_path):
    shutil.copy(ROOT / "tests/e2e/jobs/oom_skip.py", tmp_path)
    (tmp_path / "oom.scenario.yaml").write_text(blocks(TUTORIAL, "yaml")[0])
    outputs = {}
    for line, shown in transcripts(TUTORIAL):
        command, code = line.split(" # exits ")
        status, outputs[command] = shell(command, tmp_path)
        assert status == int(code), (command, outputs[command])
        assert lines_not_printed(shown, outputs[command]) == [], (command, outputs[command])
    assert len(outputs) == 7

    # The README's verdict is this run's.
    ((command, shown),) = transcripts(README)
    assert shown
    assert lines_not_printed(shown, outputs[command]) == []
