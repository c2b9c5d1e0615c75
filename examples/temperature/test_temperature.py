import numpy as np

import hedgerow
from hedgerow.kit import check_plugin


def test_conforms():
    check_plugin("score", "temperature")


def test_an_overconfident_model_is_cooled_under_privacy():
    rng = np.random.default_rng(0)
    prob = rng.dirichlet(np.ones(4), 8000)
    y = (prob.cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)
    sharp = prob**3 / (prob**3).sum(axis=1, keepdims=True)
    sets = hedgerow.conformal("temperature", privacy={"epsilon": 1, "noise_seed": 0}).calibrate(sharp, y)
    assert 2 < sets.calibration.scorer.score.temperature < 4
