"""Test errors without privacy beside LightGBM's: with many categories, and with monotone features.

python benchmarks/boosting.py
"""

import math
import warnings

import lightgbm
import numpy as np
import pandas as pd

import hedgerow

ROWS, SEEDS = 3000, range(5)
NUMBER = {"min": 0, "max": 1}


def errors(tables, features, **options):
    """The RMSE of both libraries with their defaults."""
    train, test = tables
    data = {"target": "y", "target_type": "number", "features": features}
    ours = hedgerow.build({"data": data, "privacy": {"epsilon": math.inf}}).fit(train).predict(test)
    peer = lightgbm.LGBMRegressor(verbose=-1, **options).fit(train[list(features)], train.y)
    return [np.sqrt(np.mean((each - test.y) ** 2)) for each in (ours, peer.predict(test[list(features)]))]


def tables(seed, categories, effect):
    """Two numbers, and a category whose effects have this standard deviation. The noise has 0.5."""
    rng = np.random.default_rng(seed)
    a, b, shop = rng.random(2 * ROWS), rng.random(2 * ROWS), rng.integers(categories, size=2 * ROWS)
    y = a * (1 + 2 * b) + np.sin(6 * b) + rng.normal(0, effect, categories)[shop] + rng.normal(0, 0.5, 2 * ROWS)
    table = pd.DataFrame({"a": a, "b": b, "shop": pd.Categorical(shop), "y": y})
    return table[:ROWS], table[ROWS:]


def report(name, categories, effect, features, **options):
    ours, peer = np.mean([errors(tables(seed, categories, effect), features, **options) for seed in SEEDS], axis=0)
    print(f"| {name} | {ours:.3f} | {peer:.3f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plain = {"a": NUMBER, "b": NUMBER}
    report("Two numbers", 1, 0, plain)
    report(
        "The same, one monotone", 1, 0, plain | {"a": NUMBER | {"monotone": "increasing"}}, monotone_constraints=[1, 0]
    )
    for categories, effect in (100_000, 0), (600, 0), (600, 1), (60, 1):
        name = f"And one of {categories:,} categories, {'with' if effect else 'without'} effects"
        report(name, categories, effect, plain | {"shop": "category"})
