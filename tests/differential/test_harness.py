"""The harness notices each kind of difference. These jobs tell their two runs apart on purpose."""

import pytest
from harness import same


def test_a_driven_job_keeps_all_of_its_output(tmp_path):
    def drive(process):
        assert process.stdout.readline() == "ready\n"
        process.stdin.write("go\n")

    job = 'echo ready; read word; echo "$word $WHO"; printf partial >&2; echo > made; exit 5'
    result = same(["sh", "job.sh"], tmp_path, files={"job.sh": job}, env={"WHO": 1}, drive=drive)
    assert (result.stdout, result.stderr, result.returncode) == ("ready\ngo 1\n", "partial", 5)
    assert (result.folder / "made").exists()


@pytest.mark.parametrize("change", ["echo more", "echo more >&2", "exit 1"])
def test_a_difference_fails(tmp_path, change):
    with pytest.raises(AssertionError, match="the recorder changed the job"):
        same(["sh", "-c", f"if [ -e ../plain ]; then {change}; fi"], tmp_path)
