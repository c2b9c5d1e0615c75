"""Each conformance check fails on a plugin with the fault that it looks for."""

import itertools
from contextlib import contextmanager
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

from hedgerow.discovery.kinds import KINDS
from hedgerow.kit import check_plugin
from hedgerow_core import Column, Contribution, Floats, HedgerowError, Layout, Sum, hookimpl
from hedgerow_plugins.backends.local import Local
from hedgerow_plugins.finders.frequent import Frequent
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.targets.number import Number

HOOKS = {kind.name: kind.hook for kind in KINDS}


def plugin(base=object, **members):
    return attrs.frozen(type("Broken", (base,), members))


def check(kind, cls, **others):
    offers = {kind: cls, **others}
    hooks = {HOOKS[each]: hookimpl(lambda cls=cls: {"broken": cls}) for each, cls in offers.items()}
    check_plugin(kind, "broken", {"broken": SimpleNamespace(**hooks)})


def miss(self, prob, u):
    return 1 - prob


def residual(self, prediction, y):
    return abs(y - prediction)


SCORES = {
    "has the shape": plugin(nonconformity=lambda self, prob, u: 1 - prob[:, 0]),
    "alone than in a batch": plugin(nonconformity=lambda self, prob, u: prob.mean(axis=0) - prob),
    "changes its arguments": plugin(nonconformity=lambda self, prob, u: np.negative(prob, out=prob)),
    "gives NaN": plugin(nonconformity=lambda self, prob, u: np.where(prob > 0, -prob, np.nan)),
    "must mean a worse fit": plugin(nonconformity=lambda self, prob, u: prob),
    "declared range": plugin(nonconformity=miss, range=(0, 0.5)),
    "true_class disagrees": plugin(nonconformity=miss, true_class=lambda self, prob, y, u: 1 - prob[:, 0]),
    "sets disagrees": plugin(nonconformity=miss, sets=lambda self, prob, u, most: prob >= most[:, None]),
    "interval disagrees": plugin(nonconformity=residual, interval=lambda self, at, by: (at - by / 2, at + by / 2)),
    "interval has the shape": plugin(nonconformity=residual, interval=lambda self, at, by: at + by),
}


@pytest.mark.parametrize("fault", SCORES)
def test_a_broken_score_fails(fault):
    with pytest.raises(AssertionError, match=fault):
        check("score", SCORES[fault])


@attrs.frozen
class Cutoff:
    level: float

    def thresholds(self, cases, promise):
        return np.full((1, 1), self.level)

    def p_values(self, cases, scores, ties):
        return (scores <= self.level).astype(float)


def cutting(fitted, pick):
    return plugin(calibrate=lambda self, sample: fitted(float(pick(sample.reveal().scores, 1 - sample.promise.alpha))))


def test_a_calibrator_that_takes_a_plain_quantile_fails_on_coverage():
    with pytest.raises(AssertionError, match=r"coverage is 0\.7"):
        check("calibrator", cutting(Cutoff, np.quantile), fitted=Cutoff)


def test_thresholds_that_follow_the_batch_fail():
    batchwise = plugin(Cutoff, thresholds=lambda self, cases, promise: np.full((1, 1), 0.5 * (len(cases) > 1)))
    with pytest.raises(AssertionError, match="predict_set gives a row another result alone"):
        check("calibrator", cutting(batchwise, np.quantile), fitted=batchwise)


def test_thresholds_that_no_hook_returns_fail():
    with pytest.raises(AssertionError, match="does not survive save and load"):
        check("calibrator", cutting(Cutoff, np.quantile))


def test_thresholds_that_are_not_saved_fail():
    @attrs.define
    class Forgetful:
        level: float = attrs.field(init=False, default=0.0)
        thresholds, p_values = Cutoff.thresholds, Cutoff.p_values

    def calibrate(self, sample):
        fitted = Forgetful()
        fitted.level = 0.99
        return fitted

    with pytest.raises(AssertionError, match="another result after save and load"):
        check("calibrator", plugin(calibrate=calibrate), fitted=Forgetful)


def refuse(self, *arguments):
    raise HedgerowError("never")


def questions(generate):
    return "questions", plugin(generate=lambda self, low, high, count: list(generate(low, high, count)))


def statistic(contribute, **layout):
    layout = Layout(**{"bound": 1.0, **layout})
    return "statistic", plugin(
        layout=lambda self: layout, contribute=lambda self, rows: contribute(rows.target[:, None])
    )


def loss(gradients):
    return "loss", plugin(Squared, gradients=lambda self, margins, target: gradients(margins - target[:, None]))


def backend(total):
    @contextmanager
    def open(self, table, context):
        with Local().open(table, context) as store:
            yield SimpleNamespace(total=lambda queries: [total(store, query) for query in queries])

    return "backend", plugin(open=open)


def finder(**changes):
    def find(self, population, typed):
        schema = Frequent().find(population, typed)
        return attrs.evolve(schema, features=tuple(attrs.evolve(c, **changes.get(c.name, {})) for c in schema.features))

    return "finder", plugin(find=find)


def unclipped(store, query):
    return store.total([attrs.evolve(query, release=attrs.evolve(query.release, noise_multiplier=0))])[0]


def unsampled(store, query):
    return store.total([attrs.evolve(query, release=attrs.evolve(query.release, sample_rate=1))])[0]


def ignoring_monotone(self, population, task):
    features = tuple(attrs.evolve(column, monotone=None) for column in population.schema.features)
    schema = attrs.evolve(population.schema, features=features)
    return GradientBoosting(trees=5).fit(population.portion(population.remaining, schema), task)


calls = itertools.count()
OTHERS = {
    "finite number": ("schedule", plugin(current_value=lambda self, model: 2.0 * 1e300 * model.current_tree**9)),
    "the layer alone": ("schedule", plugin(current_value=lambda self, model: next(calls))),
    "1 to 1 thresholds": questions(lambda low, high, count: np.linspace(low, high, count + 1)),
    "must increase": questions(lambda low, high, count: np.linspace(high, low, count)),
    "within the range": questions(lambda low, high, count: np.linspace(0, 1, count)),
    "an empty range": questions(lambda low, high, count: np.linspace(low, high, count)),
    "a user another result alone": statistic(lambda y: Contribution(y - y.mean())),
    "values must have the shape": statistic(Contribution, width=2),
    "a node is out of range": statistic(lambda y: Contribution(y, y[:, 0].astype(int))),
    "cells must be unsigned and in range": statistic(lambda y: Contribution(y, None, y.astype(np.uint8)), cells=(1,)),
    "finite bound": statistic(Contribution, bound=np.inf),
    "gradients has the shapes": loss(lambda error: (error, np.ones(len(error)))),
    "gradients gives a row another result": loss(lambda error: (error / abs(error).max(), np.ones_like(error))),
    "no Hessian negative": loss(lambda error: (error, -np.ones_like(error))),
    "learns nothing from easy data": loss(lambda error: (-error, np.ones_like(error))),
    "mostly zeros": ("loss", plugin(Squared, start=lambda self, summary: 0.1 * summary.mean**-3.0)),
    "goes the wrong way": ("learner", plugin(fit=ignoring_monotone, keeps_monotone=True)),
    "the model learns nothing": ("grower", plugin(grow=lambda self, boosting: iter(()))),
    "every spec was refused": ("learner", plugin(check=refuse)),
    "every calibration was refused": ("calibrator", plugin(calibrate=refuse)),
    "the same seeds": (
        "learner",
        plugin(
            fit=lambda self, population, task: GradientBoosting().fit(population, attrs.evolve(task, seed=next(calls)))
        ),
    ),
    "keep what the spec declares": finder(count={"max": 5}),
    "not the inverse": ("mechanism", plugin(Gaussian, epsilon=lambda self, cost, delta: cost)),
    "too little noise for 1": ("mechanism", plugin(Gaussian, noise_multiplier=lambda self, cost: 0.8 / cost**0.5)),
    "too little noise for 4": ("mechanism", plugin(Gaussian, noise_multiplier=lambda self, cost: 1.3 / cost**0.25)),
    "exceeds its tail": ("mechanism", plugin(Gaussian, tail=lambda self, delta: 1.0)),
    "follow from the key": (
        "mechanism",
        plugin(Gaussian, noise=lambda self, shape, scale, key: Gaussian().noise(shape, scale, bytes(32))),
    ),
    "clipped sum": backend(unclipped),
    "at sample rate 0.5": backend(unsampled),
    "said to be noisy": backend(lambda store, query: Sum(store.total([query])[0].steps, draws=1)),
}


@pytest.mark.parametrize("fault", OTHERS)
def test_a_broken_plugin_fails(fault):
    with pytest.raises(AssertionError, match=fault):
        check(*OTHERS[fault])


@attrs.frozen(eq=False)
class Constant:
    outputs: Floats

    def predict(self, features):
        return np.tile(self.outputs, (len(features), 1))


@pytest.mark.parametrize(("outputs", "fault"), [([1.0], "a column per class"), ([1.0, 1.0], "must sum to 1")])
def test_a_learner_whose_probabilities_are_wrong_fails(outputs, fault):
    with pytest.raises(AssertionError, match=fault):
        check("learner", plugin(fit=lambda self, population, task: Constant(np.array(outputs))), fitted=Constant)


def test_a_learner_fails_with_a_statistic_that_mixes_users_or_cannot_travel():
    _, centred = statistic(lambda y: Contribution(y - y.mean()))
    with pytest.raises(AssertionError, match="a user another result alone"):
        check("learner", plugin(fit=lambda self, population, task: population.ask(centred(), 1)), statistic=centred)
    _, unregistered = statistic(Contribution)
    with pytest.raises(AssertionError, match="hedgerow_statistics"):
        check("learner", plugin(fit=lambda self, population, task: population.ask(unregistered(), 1)))


@pytest.mark.parametrize(
    ("fault", "members"),
    [
        ("`data.target` first", {"columns": lambda self, target: (Column("other"),)}),
        ('must offer "point"', {"outputs": lambda self, schema, predictor: {}}),
        ("alone than in a batch", {"outputs": lambda self, *_: {"point": lambda at: at[:, 0] - at.mean()}}),
    ],
)
def test_a_broken_target_fails(fault, members):
    with pytest.raises(AssertionError, match=fault):
        check("target", plugin(Number, **members))


def test_an_unknown_kind_is_refused_with_the_nearest_spelling():
    with pytest.raises(HedgerowError, match="did you mean 'score'"):
        check_plugin("scores", "aps")
