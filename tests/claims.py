"""Generated counts and costs, whose true mean rises with one feature."""

import numpy as np

import hedgerow

FEATURES = {"x": {"min": 0, "max": 1}, "noise": {"min": 0, "max": 1}}
TARGETS = {"counts": {"target_range": [0, 9]}, "costs": {"target_range": [0, 50_000]}, "rare": {"classes": [0, 1]}}


def table(kind, rows=20_000, seed=0, rate=0.06):
    """`mean` is the truth behind `y`."""
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    chance = rate * np.exp(2 * x) / 3.2
    y = rng.poisson(chance) if kind == "counts" else (rng.random(rows) < chance).astype(int)
    size = rng.lognormal(7, 1, rows) if kind == "costs" else 1
    return {"x": x, "noise": rng.random(rows), "y": y * size, "mean": chance * (np.exp(7.5) if kind == "costs" else 1)}


def spec(data, epsilon=1.0, seed=0, **model):
    privacy = {"epsilon": epsilon, "noise_seed": seed}
    return {"seed": seed, "data": {"target": "y", "features": FEATURES, **data}, "privacy": privacy, "model": model}


def fit(rows, data, epsilon=1.0, seed=0, **model):
    return hedgerow.build(spec(data, epsilon, seed, **model)).fit(rows)


def means(model, rows):
    return model.predict_proba(rows)[:, 1] if model.classes else model.predict(rows)
