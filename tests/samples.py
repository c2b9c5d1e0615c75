"""Small generated tables, and their specs."""

import math

import numpy as np

import hedgerow
from hedgerow_core import BackendContext, Column, Rows, Schema
from hedgerow_core.privacy.budget import Budget
from hedgerow_core.privacy.gate import Gate
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.local import Local
from hedgerow_plugins.mechanisms.gaussian import Gaussian

OFF = {"epsilon": math.inf}


def arrays(rows=2000, features=4, classes=2, seed=0):
    """Features within (-5, 5), and classes or, with classes=0, values within (-10, 10)."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)).clip(-5, 5).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, -1] + 0.5 * rng.normal(size=rows)
    if not classes:
        return X, signal.clip(-10, 10)
    return X, np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


def spec(features=4, classes=2, privacy=OFF, **model):
    target = {"classes": list(range(classes))} if classes else {"target_range": [-10, 10]}
    columns = {f"x{j}": {"min": -5, "max": 5} for j in range(features)}
    return {
        "data": {"target": "y", **target, "features": columns},
        "privacy": dict(privacy),
        "model": {"grower": "greedy", "trees": 5, "depth": 3, **model},
    }


def fit(classes=2, privacy=OFF, rows=2000, **model):
    return hedgerow.build(spec(4, classes, privacy, **model)).fit(*arrays(rows, 4, classes))


def private(epsilon=1.0, seed=0):
    return {"epsilon": epsilon, "delta": 1e-5, "noise_seed": seed}


def holding(features, target=None, user=None, columns=None, holdout=0.0, threads=1, seed=0):
    """The local store of some rows, yet to be opened, and its context."""
    features = np.asarray(features, np.float32).reshape(len(features), -1)
    columns = columns or [Column(f"x{j}", min=-5, max=5) for j in range(features.shape[1])]
    schema = Schema(tuple(columns), Column("y", min=-10, max=10), None if user is None else "user")
    ids = np.arange(len(features)) if user is None else np.asarray(user)
    target = np.zeros(len(features)) if target is None else np.asarray(target, np.float64)
    rows = Rows(features, target, ids.astype(np.uint64))
    context = BackendContext(
        schema, {"calibrate": holdout}, Secret.from_seed(seed), Secret.from_seed(seed + 1), lambda rows, _: rows, None
    )
    return Local(threads).open(rows, context), context


def population(store, context, epsilon=1.0, stage="train"):
    budget = Budget(Gaussian(), epsilon, 1e-5, stage)
    return Gate(context.schema, Curator(store, Gaussian(), context.noise_key), budget), budget
