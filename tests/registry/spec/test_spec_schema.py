"""The JSON Schema agrees with what `build` accepts."""

import json

import jsonschema
import pytest

import hedgerow
from hedgerow.cli import main
from hedgerow.demo import demo_spec
from hedgerow.kit import json_schema

VALIDATOR = jsonschema.Draft7Validator(json_schema())


def features(**columns):
    return {"data": {"target": "y", "features": columns}}


@pytest.mark.parametrize(
    "sections",
    [
        {},
        features(a="number", b="category", c={"min": 0, "max": 1, "integer": True}, d={"categories": ["x", 1]}),
        {"privacy": {"epsilon": "inf"}},
        {"privacy": {"epsilon": 1, "delta": "1e-5", "mechanism": "gaussian"}},
        {"model": {"grower": "greedy", "trees": 50, "questions": {"use": "uniform", "count": 16}}},
        {"model": {"use": "gbdt", "clip": {"use": "decay", "base": 1.0, "per_layer": 0.9}, "second_order": False}},
        {"model": {"cohort": {"use": "power", "base_value": 2000, "growth": "linear"}, "learning_rate": 0.3}},
        {"conformal": {"score": "raps", "calibrator": "per_group", "group": "plan"}},
        {"conformal": {"calibrator": {"use": "cluster", "reference": [[0], [1]]}, "embedding": "age"}},
        {"backend": {"threads": 2}},
    ],
)
def test_a_spec_that_builds_is_valid(sections):
    spec = demo_spec() | sections
    hedgerow.build(spec)
    VALIDATOR.validate(spec)


@pytest.mark.parametrize(
    "sections",
    [
        {"modle": {}},
        {"privacy": {}},
        {"privacy": {"epsilon": 0}},
        {"privacy": {"epsilon": "much"}},
        features(a="numbr"),
        {"model": {"depth": 2.5}},
        {"model": {"depth": 0}},
        {"model": {"clip": "decay"}},
        {"model": {"clip": {"base": 1}}},
        {"model": {"questions": {"use": "uniform", "count": 0}}},
        {"conformal": {"score": "tempered"}},
        {"conformal": {"score": {"use": "threshold", "power": 1}}},
        {"conformal": {"cover": "all"}},
    ],
)
def test_a_spec_that_is_refused_is_invalid(sections):
    spec = demo_spec() | sections
    with pytest.raises(hedgerow.HedgerowError):
        hedgerow.build(spec)
    assert not VALIDATOR.is_valid(spec)


def test_the_command_writes_a_well_formed_schema(tmp_path):
    assert main(["schema", "-o", str(tmp_path / "schema.json")]) == 0
    written = json.loads((tmp_path / "schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(written)
    assert written == json_schema()
