import numpy as np
import pytest

import hedgerow
from samples import private


@pytest.mark.parametrize("usual", [0.0, 20.0], ids=["mostly zero", "mostly small"])
def test_a_few_large_targets_are_learnt_and_count_in_the_mean(usual):
    rng = np.random.default_rng(0)
    x = rng.random((10_000, 2))
    y = np.where(x[:, 0] > 0.95, 3000, usual) * rng.lognormal(0, 0.3, len(x))
    features = {name: {"min": 0, "max": 1} for name in "ab"}
    spec = {"data": {"target": "y", "target_range": [0, 10_000], "features": features}, "privacy": private()}
    predictions = hedgerow.build(spec).fit(x, y).predict(x)
    assert np.sqrt(np.mean((predictions - y) ** 2)) < 0.6 * y.std()
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.15)
