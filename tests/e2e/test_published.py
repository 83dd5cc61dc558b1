"""Holds the JSON Schemas, the CI example and the scenario folders to what the program does."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator
from program import TRAINER, run, verdict

ROOT = Path(__file__).parents[2]
SCENARIOS = sorted([*ROOT.glob("scenarios/**/*.yaml"), *ROOT.glob("tests/gpu/**/*.yaml")])
OK = "\nexpect: {outcome: ok}"


def validator(name):
    schema = json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


SCENARIO = validator("scenario")
VERDICT = validator("verdict")


def load(file):
    return yaml.safe_load(file.read_text())


def check_fields(value, schema):
    """The schema allows new fields, so validation alone would not notice one that it lacks."""
    if isinstance(value, dict) and "properties" not in schema:
        for member in value.values():
            check_fields(member, schema["additionalProperties"])
    elif isinstance(value, dict):
        fields = schema["properties"]
        assert list(value) == [key for key in fields if key in value or key in schema["required"]]
        for key, member in value.items():
            check_fields(member, schema["properties"][key])
    elif isinstance(value, list):
        for item in value:
            check_fields(item, schema.get("items"))


def test_every_verdict_fits_its_schema(tmp_path):
    tapes = ROOT.glob("scenarios/**/*.tape")
    verdicts = [verdict("explain", tape) for tape in tapes]
    fault = ["--fault", "oom rank=1 step=2 min=4MiB"]
    run("record", "--sim-gpus", 4, "-o", "tape", *fault, "--", TRAINER, ".", cwd=tmp_path)
    verdicts.append(verdict("explain", tmp_path / "tape"))
    (tmp_path / "lucky").write_text(
        "ranks 2\nrank 0:\n  write a.pt 1MiB\nrank 1:\n  read a.pt 1MiB"
    )
    verdicts.append(verdict("explain", tmp_path / "lucky"))
    verdicts.append(verdict("replay", tmp_path / "lucky", "--fault", "kill path=a.pt"))
    assert verdicts[-1]["fidelity"]["differences"]
    for found in verdicts:
        VERDICT.validate(found)
        check_fields(found, VERDICT.schema)
    for key in "memory", "hazards", "faults", "libraries":
        assert any(found[key] for found in verdicts), key


def test_every_scenario_fits_its_schema():
    assert len(SCENARIOS) > 50
    for file in SCENARIOS:
        SCENARIO.validate(load(file))


@pytest.mark.parametrize(
    ("text", "is_good"),
    [
        ("run: [a, 1]\ntags: x\nrequires: {gpus: 2, modules: [torch]}" + OK, True),
        ("run: a\ngpus: $n\nmatrix: {n: 2-3}\nexpect: {culprits: [$n], step: $n}", True),
        ("run: a\nmatrix: [{o: ok}, {o: hang}]\nexpect: {outcome: $o}", True),
        ("run: a\nexpect: {culprits: 1-3, site: null, memory: {kind: growth}}", True),
        ("run: a\nexpect: {progress: [{ranks: 0, steps: 2}], hazards: [], memory: null}", True),
        ("run: a\ngpus: 1\nsim-sends: rendezvous\nsim-memory: 1GiB\nattempt: 1" + OK, True),
        ("run: a", False),
        (OK, False),
        ("run: a\ntape: job.tape" + OK, False),
        ("run: a\nfault: kill" + OK, False),
        ("run: a\ngpus: many" + OK, False),
        ("run: a\nsim-sends: eager" + OK, False),
        ("run: a\nrequires: {module: torch}" + OK, False),
        ("run: a\nmatrix: {}" + OK, False),
        ("tape: job.tape\nprints: x" + OK, False),
        ("run: a\nexpect: {}", False),
        ("run: a\nexpect: {cause: omm}", False),
        ("run: a\nexpect: {progress: [{step: 1}]}", False),
    ],
)
def test_the_schema_and_the_runner_accept_the_same(tmp_path, text, is_good):
    (tmp_path / "job.tape").write_text("ranks 1\nrank 0:\n  step\n")
    (tmp_path / "scenario.yaml").write_text(text)
    assert run("test", tmp_path, "--list").returncode == (0 if is_good else 2)
    assert SCENARIO.is_valid(yaml.safe_load(text)) == is_good


def test_the_schemas_have_every_key_and_word(tmp_path):
    def offered(text):
        """The runner lists all that it knows for a word that is like none of them."""
        (tmp_path / "scenario.yaml").write_text(text)
        listed = run("test", tmp_path).stderr.rpartition("one of")[2]
        return set(re.findall(r"[a-z_-]+", listed))

    keys = SCENARIO.schema["properties"]
    assert offered("zzzzzzzz: 1") == set(keys)
    fields = set(VERDICT.schema["properties"])
    assert offered("expect: {zzzzzzzz: 1}") == fields
    of_crashes = offered("crash-test: true\nexpect: {zzzzzzzz: 1}")
    assert set(keys["expect"]["properties"]) == fields | of_crashes | {"any-of", "not"}
    causes = set(VERDICT.schema["definitions"]["cause"]["enum"])
    assert offered("expect: {cause: zzzzzzzz}") == causes
    assert set(SCENARIO.schema["definitions"]["cause"]["anyOf"][0]["enum"]) == causes


def test_the_example_workflow_runs_scenarios(tmp_path):
    steps = load(ROOT / "docs/github-actions.yml")["jobs"]["scenarios"]["steps"]
    (command,) = (step["run"] for step in steps if step.get("run", "").startswith("ranktape "))
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios/scenario.yaml").write_text("run: 'false'" + OK)
    assert run(*shlex.split(command)[1:], cwd=tmp_path).returncode == 1
    uploaded = tmp_path / steps[-1]["with"]["path"]
    assert list(uploaded.glob("*.xml"))
    assert list(uploaded.glob("*/tape"))


@pytest.mark.parametrize(
    "file", [f for f in SCENARIOS if "-fixed." in f.name], ids=lambda f: f.stem
)
def test_a_fixed_job_without_its_fix_is_a_scenario_that_fails(file):
    fixed = load(file)
    broken = load(file.with_name(file.name.replace("-fixed", "")))
    assert fixed["run"].replace(" --fixed", "") == broken["run"] != fixed["run"]
    for key in "faults", "gpus", "on-hang", "stall-after":
        assert fixed.get(key) == broken.get(key)
    assert fixed["expect"]["outcome"] == "ok" != broken["expect"]["outcome"]
