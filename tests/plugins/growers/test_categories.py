import numpy as np
import pandas as pd
import pytest

import hedgerow
from samples import OFF, private

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")


def shops(rows, count, effects, seed=0):
    rng = np.random.default_rng(seed)
    shop, x = np.resize(np.arange(count), rows), rng.random(rows)
    return pd.DataFrame({"x": x, "shop": shop, "y": 2 * x + effects[shop] + 0.3 * rng.normal(size=rows)})


def fit(table, shop="category"):
    features = {"x": {"min": 0, "max": 1}} | ({"shop": shop} if shop else {})
    data = {"target": "y", "target_range": [-50, 50], "features": features}
    return hedgerow.build({"data": data, "privacy": OFF}).fit(table)


def error(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.y) ** 2))


EFFECTS = {
    "normal": np.random.default_rng(0).normal(size=60),
    "skewed": np.random.default_rng(0).lognormal(size=60),
    "two kinds": np.where(np.arange(60) < 36, -1.0, 1.0),
}


@pytest.mark.parametrize("shop", ["category", {"categories": list(range(100))}], ids=["found", "declared"])
@pytest.mark.parametrize("effects", EFFECTS)
def test_a_new_category_gets_the_average_prediction(effects, shop):
    table = shops(1500, 60, EFFECTS[effects])
    model = fit(table, shop)
    assert error(model, table) < 0.35
    assert model.predict(table.assign(shop=99)).mean() == pytest.approx(table.y.mean(), abs=0.1)


@pytest.mark.parametrize("rows_each", [1, 2, 5, 20])
def test_a_column_of_ids_does_no_harm(rows_each):
    train, test = (shops(2000, 2000 // rows_each, np.zeros(2000), seed) for seed in (0, 1))
    assert error(fit(train), test) < 1.04 * error(fit(train, shop=None), test)


def test_many_small_categories_that_matter_are_learnt():
    train, test = (shops(3000, 500, np.random.default_rng(5).normal(size=500), seed) for seed in (0, 1))
    assert error(fit(train), test) < 0.45


def test_a_number_that_was_never_missing_counts_as_a_typical_one():
    table = shops(1500, 1, np.zeros(1))
    assert fit(table).predict(table.assign(x=np.nan)).mean() == pytest.approx(table.y.mean(), abs=0.4)


def test_splits_on_thousands_of_categories_make_a_small_file(tmp_path):
    table = shops(20_000, 5000, np.zeros(5000))
    features = {"x": {"min": 0, "max": 1}, "shop": {"categories": list(range(5000))}}
    data = {"target": "y", "target_range": [-1, 3], "features": features}
    model = hedgerow.build({"data": data, "privacy": private(3)}).fit(table)
    model.save(tmp_path / "model.json")
    splits = sum((tree.subset >= 0).sum() for tree in model.predictor.forest.trees)
    assert splits > 50 and (tmp_path / "model.json").stat().st_size < 600_000
    assert (hedgerow.load(tmp_path / "model.json").predict(table) == model.predict(table)).all()
