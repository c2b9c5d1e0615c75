"""A kind of target from another package works from end to end."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.predictions import prediction_table

SOURCE = Path(__file__).parents[3] / "examples" / "boxes" / "hedgerow_boxes.py"
HOOKS = {name: hook for name, hook in runpy.run_path(SOURCE).items() if name.startswith("hedgerow_")}
REGISTRY = hedgerow.Registry({"boxes": SimpleNamespace(**HOOKS)})
DATA = {"target": "high", "target_type": {"use": "pair", "second": "low"}, "features": {"a": "number", "b": "number"}}

pytestmark = pytest.mark.filterwarnings("ignore:.*noise_seed")


def table(rows, seed):
    a, b, first, second = np.random.default_rng(seed).normal(size=(4, rows))
    return pl.DataFrame({"a": a, "b": b, "high": 130 + 15 * a + 8 * first, "low": 0.8 + 0.1 * b + 0.05 * second})


def test_the_example_is_short():
    assert len(SOURCE.read_text().splitlines()) < 100


@pytest.mark.parametrize(
    ("learner", "epsilon"), [({}, 1.0), ({"use": "hybrid"}, 3.0), ({"grower": "greedy"}, 3.0), ({}, "inf")]
)
def test_boxes_are_trained_calibrated_and_saved(learner, epsilon, tmp_path):
    spec = {"data": DATA, "model": learner, "privacy": {"epsilon": epsilon, "noise_seed": 0}, "conformal": {}}
    hedgerow.build(spec, REGISTRY).fit(table(8000, 0)).save(tmp_path / "model.json")
    model, test = hedgerow.load(tmp_path / "model.json", REGISTRY), table(4000, 1)

    figures = model.evaluate(test)
    assert figures["rmse_high"] < 9.5 and figures["rmse_low"] < 0.06
    truth, boxes = test.select("high", "low").to_numpy(), model.predict_interval(test)
    held = ((boxes[..., 0] <= truth) & (truth <= boxes[..., 1])).all(axis=1).mean()
    assert 0.88 < held < 0.94 and figures["coverage"] == pytest.approx(held)
    assert prediction_table(model, test)["upper_low"].to_numpy() == pytest.approx(boxes[:, 1, 1])

    again = model.calibrate(table(4000, 2), alpha=0.5).predict_interval(test)
    assert (np.diff(again) < np.diff(boxes)).all()
