import itertools
import math

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost

import hedgerow
import samples
from hedgerow import HedgerowError
from hedgerow.cli import main
from hedgerow_core import Column, FeatureDistribution, Forest, Schema, Tree
from hedgerow_core.privacy.history import NOT_PRIVATE
from hedgerow_plugins.losses.classes import Softmax
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.trees.predictor import AdditiveModel

VALUES = np.float32([0, 1, 2, np.nan])


def random_tree(rng, features, depth, width):
    """A full tree, in which features come again on a path, and some questions are sets that may be empty."""
    nodes = 2 ** (depth + 1) - 1
    branch = np.arange(nodes) < nodes // 2
    return Tree(
        np.where(branch, rng.integers(features, size=nodes), -1).astype(np.int32),
        rng.choice(np.float32([0, 0.5, 1, 2, np.inf]), nodes),
        np.where(branch, 2 * np.arange(nodes) + 1, -1).astype(np.int32),
        rng.random(nodes) < 0.5,
        rng.normal(size=(nodes, width)),
        np.where(rng.random(nodes) < 0.3, rng.integers(6, size=nodes), -1).astype(np.int32),
        rng.random((6, 3)) < 0.5,
    )


def small_model(width, features=4):
    """Each feature takes one of `VALUES`, with these chances. One chance is zero."""
    rng = np.random.default_rng(width)
    chances = rng.dirichlet(np.ones(4), features)
    chances[0] = [0.5, 0, 0.25, 0.25]
    edges = np.float32([-0.5, 0.5, 1.5, 2.5])
    kept = tuple(FeatureDistribution(edges, 100 * each[:3], 100 * each[3], 0.0, discrete=True) for each in chances)
    trees = [random_tree(rng, features, depth, width) for depth in (0, 1, 3, 6)]
    trees.append(attrs.evolve(random_tree(rng, features, 2, 1), output=width - 1))
    forest = Forest(rng.normal(size=width), tuple(trees))
    target = Column("y", "category", categories=tuple(range(width))) if width > 1 else Column("y")
    schema = Schema(tuple(Column(f"x{j}") for j in range(features)), target)
    predictor = AdditiveModel(forest, Softmax() if width > 1 else Squared(), distributions=kept)
    return hedgerow.Model(schema, NOT_PRIVATE, {}, predictor), chances


def by_definition(model, chances, row):
    """Shapley values and the base, from the mean margin of every coalition over every combination of values."""
    features = len(row)
    places = np.array(list(itertools.product(range(4), repeat=features)))
    weights = chances[np.arange(features), places].prod(axis=1)
    worth = {
        known: weights @ model.predictor.margins(np.where(known, row, VALUES[places]))
        for known in itertools.product([False, True], repeat=features)
    }
    values = np.zeros((features, len(model.predictor.forest.base)))
    for known, j in itertools.product(worth, range(features)):
        if not known[j]:
            gain = worth[(*known[:j], True, *known[j + 1 :])] - worth[known]
            values[j] += gain / (features * math.comb(features - 1, sum(known)))
    return np.vstack([values, worth[(False,) * features]])


@pytest.mark.parametrize("width", [1, 2, 3])
def test_contributions_are_the_shapley_values(width):
    model, chances = small_model(width)
    rows = np.random.default_rng(0).choice(VALUES, (20, 4))
    expected = np.array([by_definition(model, chances, row) for row in rows])
    expected = {1: expected[..., 0], 2: expected[..., -1] - expected[..., 0], 3: expected}[width]
    np.testing.assert_allclose(model.explain(rows), expected, atol=1e-10)
    assert model.parts == ["x0", "x1", "x2", "x3", "base"]


def test_a_background_table_stands_in_for_the_kept_distributions():
    model, _ = small_model(1)
    rng = np.random.default_rng(0)
    background, rows = rng.choice(VALUES, (30, 4), p=[0.1, 0.2, 0.6, 0.1]), rng.choice(VALUES, (5, 4))
    background[:, 3] = np.nan
    chances = np.array(
        [[np.isclose(column, value, equal_nan=True).mean() for value in VALUES] for column in background.T]
    )
    expected = [by_definition(model, chances, row)[:, 0] for row in rows]
    np.testing.assert_allclose(model.explain(rows, background), expected, atol=1e-10)
    with pytest.raises(HedgerowError, match="no rows"):
        model.explain(rows, background[:0])


def test_a_row_is_explained_alike_in_any_batch():
    model, _ = small_model(3)
    rows = np.random.default_rng(0).choice(VALUES, (700, 4))
    whole = model.explain(rows)
    for part in (slice(0), slice(1), slice(129, 400), slice(690, 700)):
        np.testing.assert_allclose(model.explain(rows[part]), whole[part], atol=1e-12)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("grower", "privacy"), [("greedy", samples.OFF), ("smooth", samples.private(5))])
def test_a_fit_agrees_with_its_margins_and_with_xgboost(grower, privacy, classes, tmp_path):
    spec = samples.spec(4, classes, privacy) | {"model": {"grower": grower, "trees": 5}}
    X, y = samples.arrays(3000, 4, classes)
    X[::7, 1] = np.nan
    hedgerow.build(spec).fit(X, y).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    parts = model.explain(X[:300])
    np.testing.assert_allclose(parts.sum(axis=1), model.predictor.margins(X[:300]).squeeze(), atol=1e-9)

    model.to_xgboost(tmp_path / "booster.json")
    booster = xgboost.Booster({"nthread": 1}, model_file=tmp_path / "booster.json")
    theirs = booster.predict(xgboost.DMatrix(X[:300], feature_names=booster.feature_names), pred_contribs=True)
    np.testing.assert_allclose(parts, theirs.swapaxes(1, -1), atol=1e-4)


def test_exposure_is_a_part_of_its_own():
    rng = np.random.default_rng(0)
    table = {"x0": rng.uniform(-2, 2, 2000), "years": rng.uniform(0.1, 2, 2000)}
    table["y"] = rng.poisson(table["years"] * np.exp(table["x0"] / 2))
    data = {"target": "y", "exposure": "years", "features": {"x0": "number"}}
    model = hedgerow.build({"data": data, "privacy": samples.OFF, "model": {"trees": 5}}).fit(table)
    parts = model.explain(table)
    assert (model.parts, model.importance) == (["x0", "years", "base"], {"x0": 1.0})
    np.testing.assert_allclose(parts[:, 1], np.log(table["years"]))
    np.testing.assert_allclose(np.exp(parts.sum(axis=1)), model.predict(table))


def test_importance_follows_the_size_of_each_effect():
    X = np.random.default_rng(0).uniform(-1, 1, (4000, 4))
    spec = samples.spec(4, 0, trees=40) | {"conformal": {"score": "cqr"}}
    importance = hedgerow.build(spec).fit(X, X[:, 0] + 3 * X[:, 2]).importance
    assert list(importance)[:2] == ["x2", "x0"]
    assert importance == pytest.approx({"x0": 0.25, "x1": 0, "x2": 0.75, "x3": 0}, abs=0.03)


def test_a_model_without_distributions_asks_for_a_background():
    X, y = samples.arrays(300, 2, 0)
    model = hedgerow.from_xgboost(xgboost.train({}, xgboost.DMatrix(X, y), 3), features=["base", "b"])
    for call in (lambda: model.explain(X), lambda: model.importance):
        with pytest.raises(HedgerowError, match="background"):
            call()
    assert model.parts == ["base", "b", "base_"]
    np.testing.assert_allclose(model.explain(X, background=X).sum(axis=1), model.predict(X), atol=1e-6)
    with pytest.raises(HedgerowError, match="'squared' cannot be explained"):
        attrs.evolve(model, predictor=Squared()).explain(X)


@pytest.mark.parametrize("classes", [["no", "yes"], ["low", "middle", "high"]])
def test_the_command_writes_each_rows_main_reasons(classes, tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(900), "noise": rng.random(900), "ward": rng.choice(["=a", "b", "c"], 900)})
    table["y"] = np.array(classes)[table.ward.map({"=a": 0, "b": 1, "c": -1})]
    features = {"noise": {"min": 0, "max": 1}, "ward": {"categories": ["=a", "b", "c"]}}
    spec = {"data": {"target": "y", "classes": classes, "features": features}, "privacy": samples.OFF}
    model = hedgerow.build(spec | {"model": {"trees": 5}}).fit(table)
    model.save(tmp_path / "model.json")
    table.to_csv(tmp_path / "rows.csv", index=False)
    command = ["explain", str(tmp_path / "model.json"), str(tmp_path / "rows.csv"), "--id", "id"]

    assert main([*command, "-o", str(tmp_path / "out.parquet"), "--top", "1"]) == 0
    reasons = pl.read_parquet(tmp_path / "out.parquet")
    assert reasons.columns == ["id", "prediction", "reason_1", "value_1", "contribution_1"]
    assert reasons["prediction"].to_list() == table.y.tolist()
    assert (set(reasons["reason_1"]), reasons["value_1"].to_list()) == ({"ward"}, table.ward.tolist())
    if len(classes) == 2:
        np.testing.assert_allclose(reasons["contribution_1"], model.explain(table)[:, 1])
    else:
        assert reasons["contribution_1"].min() > 0

    table[table.ward == "b"].to_csv(tmp_path / "usual.csv", index=False)
    capsys.readouterr()
    assert main([*command, "--background", str(tmp_path / "usual.csv")]) == 0
    printed = pl.read_csv(capsys.readouterr().out.encode())
    assert "reason_2" in printed.columns and "'=a" in printed["value_1"]
    assert printed.filter(table.ward.to_numpy() == "b")["contribution_1"].abs().max() < 1e-9
    assert main([*command, "-o", str(tmp_path / "rows.csv")]) == 1
