"""Calibrated probabilities for any model's outputs."""

import numpy as np
import pytest
import venn_abers
from venn_abers.venn_abers import predict_proba_prefitted_va

import hedgerow
from hedgerow import HedgerowError

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning", "ignore::RuntimeWarning")


def outputs(rows, seed, digits=12):
    """The true chance is the square of the one that is given."""
    rng = np.random.default_rng(seed)
    p = rng.random(rows).round(digits)
    return np.column_stack([1 - p, p]), 1 * (rng.random(rows) < p**2)


@pytest.mark.parametrize(("rows", "digits"), [(1, 12), (7, 12), (60, 1), (2000, 2), (2000, 12)])
def test_probabilities_equal_those_of_the_package(rows, digits):
    prob, y = outputs(rows, 0, digits)
    new = np.vstack([outputs(300, 1)[0], prob, np.eye(2)])
    peer = venn_abers.VennAbers()
    peer.fit(prob, y)
    ours = hedgerow.conformal(calibrator="venn_abers").calibrate(prob, y)
    assert ours.predict_proba(new) == pytest.approx(peer.predict_proba(new)[0], abs=1e-12)


def test_several_classes_are_each_fitted_against_the_rest():
    rng = np.random.default_rng(0)
    prob, new, y = rng.dirichlet([1, 1, 1], 500), rng.dirichlet([1, 1, 1], 100), rng.integers(0, 3, 500)
    expected = predict_proba_prefitted_va(prob, y, new, va_tpe="one_vs_all")[0]
    assert hedgerow.conformal(calibrator="venn_abers").calibrate(prob, y).predict_proba(new) == pytest.approx(expected)


def test_private_probabilities_are_calibrated_and_saved_beside_valid_sets(tmp_path):
    privacy, (new, truth) = {"epsilon": 1, "noise_seed": 0}, outputs(5000, 1)
    hedgerow.conformal(calibrator="venn_abers", privacy=privacy).calibrate(*outputs(5000, 0)).save(tmp_path / "c.json")
    loaded = hedgerow.load(tmp_path / "c.json")
    assert np.abs(loaded.predict_proba(new)[:, 1] - new[:, 1] ** 2).mean() < 0.04
    assert 0.885 < loaded.evaluate(new, truth)["coverage"] < 0.96 and "90%" in loaded.guarantee
    assert loaded.privacy.epsilon == pytest.approx(1, abs=1e-3)


def test_a_spec_is_sent_to_adjust():
    data = {"target": "y", "classes": [0, 1], "features": {"a": {"min": 0, "max": 1}}}
    with pytest.raises(HedgerowError, match="adjust"):
        hedgerow.build({"data": data, "privacy": {"epsilon": 1}, "conformal": {"calibrator": "venn_abers"}})
