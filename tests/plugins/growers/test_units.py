"""A change of unit, such as from moles to picomoles, changes no result."""

import functools

import numpy as np
import pytest

import hedgerow
from samples import OFF, private

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(2, 1, 8000), RNG.lognormal(size=8000)]
Y = np.sin(2 * X[:, 0]) + np.log(X[:, 1]) + 0.5 * RNG.normal(size=8000)


@functools.cache
def error(grower, is_private, declared, x_unit=1.0, y_unit=1.0):
    features = {"a": {"min": -3 * x_unit, "max": 7 * x_unit}, "b": {"min": 0, "max": 100 * x_unit}}
    data = {"target_range": [-8 * y_unit, 8 * y_unit], "features": features}
    data = data if declared else {"target_type": "number", "features": dict.fromkeys(features, "number")}
    options = {"data": data | {"target": "y"}, "privacy": private(8) if is_private else OFF}
    model = hedgerow.build(options | {"model": {"grower": grower, "trees": 30}}).fit(X * x_unit, Y * y_unit)
    return np.sqrt(np.mean((model.predict(X * x_unit) / y_unit - Y) ** 2))


@pytest.mark.parametrize("units", [(1e-25, 1.0), (1e25, 1.0), (1.0, 1e-25), (1.0, 1e25)], ids=str)
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "found"])
@pytest.mark.parametrize(("grower", "is_private"), [("greedy", False), ("greedy", True), ("smooth", True)])
def test_the_error_does_not_depend_on_the_units(grower, is_private, declared, units):
    assert error(grower, is_private, declared, *units) == pytest.approx(error(grower, is_private, declared), rel=0.04)
