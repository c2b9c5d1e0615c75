"""A model's outputs by name, and kinds of target from other packages."""

from types import SimpleNamespace

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.predictions import prediction_table
from hedgerow_core import Column, HedgerowError, hookimpl
from hedgerow_plugins.targets.number import Number
from samples import arrays, spec

X, Y = arrays(600)


@attrs.frozen
class Doubled(Number):
    """A number that trains without its heads, and also offers multiples of its prediction."""

    private_too: bool = True

    def check(self, schema, private):
        if private and not self.private_too:
            raise HedgerowError("not under privacy")

    def train(self, learner, population, task):
        return attrs.evolve(learner, trees=1).fit(population, task)

    def outputs(self, schema, predictor):
        return {"point": lambda values: values[:, 0], "multiple": lambda values, factor: factor * values[:, 0]}


def offered(plugins):
    return lambda: plugins


def doubled(kind="doubled", **sections):
    package = SimpleNamespace(hedgerow_targets=hookimpl(lambda: {"doubled": Doubled}))
    document = spec(classes=0) | sections
    document["data"]["target_type"] = kind
    return hedgerow.build(document, hedgerow.Registry({"doubled": package}))


def test_the_outputs_follow_the_kind_and_the_calibration():
    model = hedgerow.build(spec() | {"conformal": {}, "decision": {"recall": 0.9}}).fit(X, Y)
    assert model.outputs == ["point", "probabilities", "set", "decision"]
    assert np.array_equal(model.output("set", X, 0.3), model.predict_set(X, 0.3))
    with pytest.raises(HedgerowError, match="no output 'quantiles'; it offers 'point', 'probabilities', 'set'"):
        model.output("quantiles", X)


def test_a_calibrators_output_replaces_the_kinds_but_not_what_the_cut_off_reads():
    model = hedgerow.build(spec() | {"conformal": {}, "decision": {"recall": 0.9}}).fit(X, Y)
    flipping = SimpleNamespace(outputs={"probabilities": lambda cases: 1 - cases.outputs})
    flipped = attrs.evolve(model, calibration=attrs.evolve(model.calibration, thresholds=flipping))
    assert np.allclose(flipped.predict_proba(X), 1 - model.predict_proba(X))
    assert np.array_equal(flipped.decide(X), model.decide(X))


def test_another_kind_trains_its_own_way_and_keeps_its_outputs_in_a_file(tmp_path):
    pipeline, y = doubled(conformal={}), arrays(600, classes=0)[1]
    pipeline.fit(X, y).calibrate(X, y).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json", pipeline.registry)
    assert (model.kind, model.outputs) == (Doubled(), ["point", "multiple", "interval", "distribution", "quantiles"])
    assert len(model.predictor.forest.trees) == 1 and model.calibration.score == "absolute"
    assert np.array_equal(model.output("multiple", X, 2), 2 * model.predict(X))
    assert prediction_table(model, X).columns == ["prediction", "lower", "upper"]
    with pytest.raises(HedgerowError, match="kind of target"):
        doubled("number").fit(X, y, warm_start=model)


def test_a_kind_refuses_a_spec_at_build():
    with pytest.raises(HedgerowError, match="not under privacy"):
        doubled({"use": "doubled", "private_too": False}, privacy={"epsilon": 1})


@attrs.frozen
class Echo:
    """It predicts the first two features."""

    def predict(self, features):
        return features[:, :2].astype(np.float64)


@attrs.frozen
class Square:
    def nonconformity(self, prediction, y):
        return np.abs(y - prediction).max(axis=1)

    def interval(self, prediction, threshold):
        return prediction[..., None] + threshold[:, None, None] * np.array([-1, 1])


@attrs.frozen
class Two(Number):
    def columns(self, target):
        return *super().columns(target), Column("z", min=-10, max=10)

    def train(self, learner, population, task):
        return Echo()

    def default_score(self):
        return Square()

    def outputs(self, schema, predictor):
        return {"point": lambda values: values}


def test_a_target_of_two_columns_gets_predictions_and_ends_for_each(tmp_path):
    hooks = {"hedgerow_targets": {"two": Two}, "hedgerow_scores": {"square": Square}, "hedgerow_fitted": {"echo": Echo}}
    package = SimpleNamespace(**{hook: hookimpl(offered(plugins)) for hook, plugins in hooks.items()})
    registry, document = hedgerow.Registry({"two": package}), spec(classes=0) | {"conformal": {}}
    document["data"]["target_type"] = "two"
    y = X[:, :2] + np.random.default_rng(0).normal(size=(len(X), 2))
    hedgerow.build(document, registry).fit(X, y).calibrate(X, y).save(tmp_path / "model.json")
    table = prediction_table(hedgerow.load(tmp_path / "model.json", registry), X)
    assert table.columns == ["prediction_y", "prediction_z", "lower_y", "upper_y", "lower_z", "upper_z"]
    low, high = table["lower_y", "lower_z"].to_numpy(), table["upper_y", "upper_z"].to_numpy()
    assert ((low <= y) & (y <= high)).all(axis=1).mean() == pytest.approx(0.9, abs=0.01)
