"""Programs written against a release keep working, and files stored by one keep opening."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import goodput
from goodput.formats.schemas import FORMATS
from tests.project.surface import PROMISED, difference, surface
from tests.support import ROOT, run_goodput

SAMPLES = Path(__file__).with_name("samples")
CLASSES = {"scenario": goodput.Scenario, "calibration": goodput.Calibration, "plan": goodput.Plan}


def test_no_promised_name_flag_or_key_is_gone():
    assert difference(json.loads(PROMISED.read_text()), surface()) == {}


def test_nothing_became_public_by_accident():
    assert difference(surface(), json.loads(PROMISED.read_text())) == {}


def holds(whole, part):
    """Whether all of `part` is in `whole`, which may have gained keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    ("kind", "version"), [(k, v) for k, f in FORMATS.items() for v in range(1, f.LATEST + 1)]
)
def test_a_sample_of_every_version_opens_whole(kind, version):
    path = SAMPLES / f"{kind}-{version}.json"

    assert holds(CLASSES[kind].load(path).to_dict(), json.loads(path.read_text()))


def test_the_samples_still_work():
    assert goodput.simulate(SAMPLES / "scenario-1.json", runs=2).goodput > 0
    assert goodput.export(SAMPLES / "plan-1.json", "env").settings
    flags = {"step_time": "1s", "mtbf": "1h", "levers": False}
    assert goodput.plan(calibration=SAMPLES / "calibration-1.json", **flags).tiers[0].stall_s > 0


@pytest.mark.parametrize("kind", FORMATS)
def test_a_newer_version_is_refused_by_name(kind):
    with pytest.raises(goodput.InputError, match=f"this {kind} has format version 99"):
        CLASSES[kind].from_dict({"version": 99, "novelty": 1})


@pytest.mark.parametrize("kind", FORMATS)
def test_the_schemas_accept_our_files_and_refuse_a_misspelt_key(kind):
    schema = json.loads(run_goodput("schema", kind).stdout)
    files = [SAMPLES / f"{kind}-{FORMATS[kind].LATEST}.json"]
    if kind == "scenario":
        files += [*ROOT.glob("examples/*/scenario.yaml"), *ROOT.glob("goodput/scenarios/presets/*")]
    documents = [
        (json.loads if file.suffix == ".json" else yaml.safe_load)(file.read_text())
        for file in files
    ]
    validator = jsonschema.validators.validator_for(schema)(schema)

    validator.check_schema(schema)
    for document in documents:
        validator.validate(document)
    assert not validator.is_valid(documents[0] | {"verison": 1})
