"""Context under a role that a calibrator names itself."""

import math

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow_core import hookimpl


@attrs.frozen
class ByAge:
    count = 2
    needs = ("age",)

    def assign(self, cases, labels):
        return (cases.context["age"].reshape(len(cases), -1).sum(axis=1, keepdims=True) > 50).astype(int)

    def calibrate(self, sample):
        return sample.by(self)


@attrs.frozen
class BySite:
    """It takes a category, and the ages only to calibrate."""

    groups: tuple[str, ...] | None = None
    count = 2
    needs, category_needs, calibration_needs = ("site", "age"), ("site",), ("age",)

    def assign(self, cases, labels):
        return cases.context["site"].astype(int)[:, None]

    def calibrate(self, sample):
        assert sample.population.schema.context["age"][0].name == "age"
        return sample.by(self)


@attrs.frozen
class AtLeast:
    def nonconformity(self, prediction, y):
        return prediction - y

    def interval(self, prediction, threshold):
        return prediction - threshold, np.full(len(prediction), np.inf)


class Package:
    hedgerow_scores = hookimpl(lambda self: {"at_least": AtLeast})
    hedgerow_calibrators = hookimpl(lambda self: {"by_age": ByAge, "by_site": BySite})
    hedgerow_fitted = hookimpl(lambda self: {"by_age": ByAge, "by_site": BySite})


REGISTRY = hedgerow.Registry({"mine": Package()})
AGE = np.random.default_rng(0).uniform(20, 80, 6000)
TABLE = {"x": 0 * AGE, "age": AGE, "years": AGE, "half": AGE / 2}
TABLE["y"] = np.random.default_rng(1).normal(size=6000) * np.where(AGE > 50, 5, 1)


def build(**conformal):
    spec = {
        "data": {"target": "y", "target_range": [-30, 30], "features": {"x": {"min": 0, "max": 1}}},
        "privacy": {"epsilon": math.inf, "noise_seed": 0},
        "model": {"trees": 1},
        "conformal": {"score": "absolute", "calibrator": "by_age", **conformal},
    }
    return hedgerow.build(spec, REGISTRY)


@pytest.mark.parametrize("context", [{}, {"age": "years"}, {"age": ["half", "half"]}])
def test_a_spec_reads_the_role_from_its_columns(context, tmp_path):
    build(context=context).fit(TABLE).save(tmp_path / "model.json")
    widths = np.diff(hedgerow.load(tmp_path / "model.json", REGISTRY).predict_interval(TABLE))[:, 0]
    assert widths[AGE > 50].min() > 4 * widths[AGE < 50].max()


def test_any_outputs_take_the_role_as_a_keyword():
    blank = hedgerow.conformal("absolute", "by_age", privacy={"epsilon": 4, "noise_seed": 0}, registry=REGISTRY)
    young, old = blank.calibrate(0 * AGE, TABLE["y"], age=AGE).predict_interval([0, 0], age=[30, 70])[:, 1]
    assert old > 4 * young
    with pytest.raises(HedgerowError, match="'age' is missing"):
        blank.calibrate(0 * AGE, TABLE["y"])


def test_a_role_that_nothing_reads_is_refused():
    with pytest.raises(HedgerowError, match=r"conformal\.context\.height"):
        build(context={"height": "x"})


def test_a_role_may_be_a_category_or_be_read_only_at_calibration():
    sites = np.where(AGE > 50, "old", "young")
    model = build(calibrator="by_site").fit(TABLE | {"site": sites})
    old, young = np.diff(model.predict_interval({"x": [0, 0], "site": ["old", "young"]}))[:, 0]
    assert old > 4 * young


def test_an_infinite_end_stays_infinite_within_a_declared_range():
    ends = build(score="at_least", calibrator="marginal").fit(TABLE).predict_interval(TABLE)
    assert (ends[:, 1] == np.inf).all() and np.mean(ends[:, 0] <= TABLE["y"]) == pytest.approx(0.9, abs=0.03)
