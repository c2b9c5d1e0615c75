"""Calibration plus prediction, beside MAPIE and crepes. Each side gets the same ready-made model outputs."""

import warnings
from functools import partial
from itertools import chain

import numpy as np
from crepes import ConformalClassifier, ConformalRegressor
from crepes.extras import hinge
from mapie.classification import SplitConformalClassifier
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from timing import Result, race

import hedgerow

# Classes, calibration rows, test rows.
SHAPES = [
    (10, 1000, 1),
    (10, 1000, 1000),
    (10, 100_000, 100_000),
    (10, 10**6, 10**6),
    (1000, 10_000, 1),
    (1000, 20_000, 20_000),
]
SIZES = [(1000, 1), (100_000, 100_000), (10**6, 10**6)]


class Probabilities(ClassifierMixin, BaseEstimator):
    """MAPIE wants an estimator. This one hands back its input, so that only the conformal work is timed."""

    def fit(self, X, y):
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


class Values(RegressorMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X[:, self.column]


def classes(count, rows, seed):
    rng = np.random.default_rng(seed)
    prob = np.exp(3 * rng.normal(size=(rows, count)))
    prob /= prob.sum(axis=1, keepdims=True)
    return prob, (prob.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1).clip(max=count - 1)


def values(rows, seed):
    rng = np.random.default_rng(seed)
    point, spread = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    return point, spread, point + spread * rng.normal(size=rows), rng.integers(10, size=rows)


def timed(case, ours, peer, theirs):
    ours()  # loads the kernels
    mine, other = race(ours, theirs, patience=0.5)
    return Result(case, mine, peer, other)


def our_sets(score, calibrator, prob, y, test, context=({}, {})):
    return hedgerow.conformal(score, calibrator).calibrate(prob, y, **context[0]).predict_set(test, **context[1])


def our_intervals(score, calibrator, prediction, y, test, context=({}, {})):
    calibrated = hedgerow.conformal(score, calibrator).calibrate(prediction, y, **context[0])
    return calibrated.predict_interval(test, **context[1])


def mapie_sets(score, prob, y, test):
    peer = SplitConformalClassifier(Probabilities().fit(prob, y), 0.9, score, random_state=0)
    return peer.conformalize(prob, y).predict_set(test, conformity_score_params={"include_last_label": "randomized"})


def mapie_intervals(point, y, test):
    return SplitConformalRegressor(Values().fit(point, y), 0.9).conformalize(point, y).predict_interval(test)


def mapie_quantiles(ends, y, test):
    estimators = [Values(column).fit(ends, y) for column in (0, 1, 0)]
    return ConformalizedQuantileRegressor(estimators, 0.9, prefit=True).conformalize(ends, y).predict_interval(test)


def crepes_intervals(point, y, test, given=({}, {})):
    return ConformalRegressor().fit(y - point, **given[0]).predict_int(test, confidence=0.9, **given[1])


def crepes_sets(prob, y, test, bins=None):
    """With no bins, one threshold per class, as crepes' own wrapper does it."""
    scores, labels = hinge(test), np.arange(prob.shape[1])
    peer = ConformalClassifier().fit(hinge(prob, labels, y), bins=y if bins is None else bins[0])
    if bins is not None:
        return peer.predict_set(scores, bins=bins[1], confidence=0.9, smoothing=False)
    columns = [
        peer.predict_set(scores[:, [k]], bins=np.full(len(test), k), confidence=0.9, smoothing=False) for k in labels
    ]
    return np.hstack(columns)


def sets():
    for count, calibration, rows in SHAPES:
        data = *classes(count, calibration, 0), classes(count, rows, 1)[0]
        for score, theirs in (("threshold", "lac"), ("aps", "aps")):
            case = f"`{score}`, {count:,} classes, {calibration:,} + {rows:,} rows"
            yield timed(case, partial(our_sets, score, "marginal", *data), "MAPIE", partial(mapie_sets, theirs, *data))


def intervals():
    for calibration, rows in SIZES:
        (point, spread, y, _), (test, spreads, _, _) = values(calibration, 0), values(rows, 1)
        size = f"{calibration:,} + {rows:,} rows"
        ours = partial(our_intervals, "absolute", "marginal", point, y, test)
        yield timed(f"`absolute`, {size}", ours, "MAPIE", partial(mapie_intervals, point[:, None], y, test[:, None]))
        yield timed(f"`absolute`, {size}", ours, "crepes", partial(crepes_intervals, point, y, test))
        ours = partial(our_intervals, "normalized", "marginal", np.c_[point, spread], y, np.c_[test, spreads])
        theirs = partial(crepes_intervals, point, y, test, ({"sigmas": spread}, {"sigmas": spreads}))
        yield timed(f"`normalized`, {size}", ours, "crepes", theirs)
        data = np.c_[point - spread, point + spread], y, np.c_[test - spreads, test + spreads]
        yield timed(
            f"`cqr`, {size}", partial(our_intervals, "cqr", "marginal", *data), "MAPIE", partial(mapie_quantiles, *data)
        )


def calibrators():
    for calibration, rows in SIZES:
        (point, _, y, group), (test, _, _, groups) = values(calibration, 0), values(rows, 1)
        size, context = f"{calibration:,} + {rows:,} rows", ({"group": group}, {"group": groups})
        ours = partial(our_intervals, "absolute", "per_group", point, y, test, context)
        theirs = partial(crepes_intervals, point, y, test, ({"bins": group}, {"bins": groups}))
        yield timed(f"`per_group` intervals, {size}", ours, "crepes", theirs)
        if calibration > 100_000:
            continue  # crepes compares every test score with every calibration score
        data = *classes(10, calibration, 0), classes(10, rows, 1)[0]
        ours = partial(our_sets, "threshold", "per_group", *data, context)
        yield timed(f"`per_group` sets, {size}", ours, "crepes", partial(crepes_sets, *data, (group, groups)))
        ours = partial(our_sets, "threshold", "per_class", *data)
        yield timed(f"`per_class` sets, {size}", ours, "crepes", partial(crepes_sets, *data))


def conformal():
    with warnings.catch_warnings(action="ignore"):
        yield from chain(sets(), intervals(), calibrators())
