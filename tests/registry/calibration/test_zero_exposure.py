"""Rows without exposure leave the others' intervals finite."""

import numpy as np
import pytest

import hedgerow


@pytest.mark.parametrize("score", ["normalized", "cqr", None])
@pytest.mark.filterwarnings("error")
def test_many_rows_without_exposure_are_simply_covered(score):
    rng = np.random.default_rng(0)
    x, years = rng.random(3000), rng.uniform(0.5, 2, 3000) * (rng.random(3000) < 0.8)
    rows = {"x": x, "years": years, "y": years * rng.gamma(4, np.exp(x))}
    data = {"target": "y", "exposure": "years", "features": {"x": "number"}}
    spec = {"data": data, "privacy": {"epsilon": "inf"}, "model": {"trees": 5}, "conformal": {"score": score}}
    model = hedgerow.build(spec).fit(rows)
    assert np.isfinite(model.predict_interval(rows)).all()
    assert 0.87 < model.evaluate(rows)["coverage"] < 0.95
