"""A later table is evaluated through the gate, and paid for."""

import json
import math

import attrs
import pytest

import hedgerow
from hedgerow.cli import main
from hedgerow.demo import demo_spec, demo_table
from hedgerow_core import Column

SPEC = demo_spec() | {"model": {"grower": "greedy", "trees": 5, "depth": 3}}
TRAIN, LATER = demo_table(4000), demo_table(4000, 1)


@pytest.fixture(scope="module")
def model():
    return hedgerow.build(SPEC).fit(TRAIN)


def test_the_cost_adds_to_the_models_unless_the_users_are_new(model):
    again, anew = model.measure(LATER), model.measure(LATER, new_users=True)
    assert (again.privacy.epsilon, anew.privacy.epsilon) == pytest.approx((1.465, 1), abs=0.01)
    assert again.privacy.jobs[-1].kind == "evaluation" and not model.metrics
    assert again.metrics["accuracy"] != anew.metrics["accuracy"]
    assert again.metrics["accuracy"]["value"] == pytest.approx(model.evaluate(LATER)["accuracy"], abs=0.03)


def test_a_smaller_epsilon_gives_wider_intervals(model):
    (low, high), (lower, higher) = (
        model.measure(LATER, privacy={"epsilon": epsilon}).metrics["coverage"]["interval"] for epsilon in (4, 0.1)
    )
    assert higher - lower > 3 * (high - low)


def test_what_cannot_be_measured_privately_is_refused(model):
    with pytest.raises(hedgerow.HedgerowError, match="finite epsilon"):
        model.measure(LATER, privacy={"epsilon": math.inf})
    with pytest.raises(hedgerow.HedgerowError, match="needs the target's range"):
        attrs.evolve(model, schema=attrs.evolve(model.schema, target=Column("age"))).measure(LATER)


def test_the_command_charges_the_ledger_and_is_refused_past_its_limit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    privacy = {"epsilon": 1.0, "ledger": {"file": "people.ledger", "epsilon": 1.6}}
    hedgerow.build(SPEC | {"privacy": privacy}).fit(TRAIN).save("model.json")
    LATER.write_csv("later.csv")
    command = ["evaluate", "model.json", "later.csv"]
    assert main([*command, "-o", "copy.json"]) == 1
    assert "need --epsilon" in capsys.readouterr().err
    assert main([*command, "--epsilon", "1", "-o", "copy.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == hedgerow.load("copy.json").metrics
    assert main([*command, "--epsilon", "1"]) == 1
    out, err = capsys.readouterr()
    assert not out and "would pass the ledger's limit" in err
    assert main([*command, "--epsilon", "0.3"]) == 0
    assert "95% range" in capsys.readouterr().out
