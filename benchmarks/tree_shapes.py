"""Shapes that are hard for trees: small fits, wide tables, deep trees, and columns of very many categories.

python benchmarks/tree_shapes.py
"""

import functools
import math
import tempfile
import timeit
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import xgboost

import hedgerow


def seconds(work, *arguments):
    return min(timeit.repeat(functools.partial(work, *arguments), number=1, repeat=6))


def table(rows, features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=rows) > 0).astype(int)


def spec(feature, features, epsilon, **model):
    data = {"target": "y", "classes": [0, 1], "features": {f"x{j}": feature for j in range(features)}}
    return {"data": data, "privacy": {"epsilon": epsilon}, "model": model}


def small_fit(rows, features, depth, trees):
    X, y = table(rows, features)
    ours = hedgerow.build(spec({"min": -6, "max": 6}, features, math.inf, trees=trees, depth=depth))
    shape = {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.3}
    peers = xgboost.XGBClassifier(**shape), lightgbm.LGBMClassifier(**shape, num_leaves=2**depth, verbose=-1)
    ratio = min(seconds(peer.fit, X, y) for peer in peers) / seconds(ours.fit, X, y)
    print(f"Fit of {rows:,} x {features}, {trees} trees of depth {depth}: {ratio:.1f}x the faster peer")


def prediction(features, depth, trees):
    X, y = table(20_000, features)
    peer = xgboost.XGBRegressor(n_estimators=trees, max_depth=depth, max_bin=32)
    peer.fit(X[: 400_000 // features], y[: 400_000 // features] + X[: 400_000 // features, 3])
    ours = hedgerow.from_xgboost(peer)
    leaves = np.mean([(tree.feature < 0).sum() for tree in ours.predictor.forest.trees])
    ratio = seconds(peer.predict, X) / seconds(ours.predict, X)
    print(f"Prediction of 20,000 x {features}, {trees} trees of {leaves:.0f} leaves: {ratio:.1f}x XGBoost")


def many_categories(epsilon, rows=200_000, categories=41_000):
    rng = np.random.default_rng(0)
    X = rng.integers(categories, size=(rows, 3))
    y = rng.normal(size=(categories, 3))[X, range(3)].sum(axis=1) + rng.normal(size=rows) > 0
    model = hedgerow.build(spec({"categories": list(range(categories))}, 3, epsilon)).fit(X, y.astype(int))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.json"))
        print(f"Three columns of {categories:,} categories at epsilon {epsilon}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for shape in (1000, 10, 6, 100), (8000, 12, 4, 60):
        small_fit(*shape)
    for shape in (200, 6, 100), (1000, 6, 100), (20, 10, 50), (20, 14, 30):
        prediction(*shape)
    for epsilon in 1.0, math.inf:
        many_categories(epsilon)
