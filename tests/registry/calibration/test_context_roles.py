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


class Package:
    hedgerow_calibrators = hookimpl(lambda self: {"by_age": ByAge})
    hedgerow_fitted = hookimpl(lambda self: {"by_age": ByAge})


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
