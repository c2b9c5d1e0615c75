"""Censored times whose truth is known."""

import numpy as np
import pandas as pd

import hedgerow

SHAPE, EFFECTS = 1.3, {"a": 0.9, "b": -0.6}
FEATURES = {"a": {"min": -3, "max": 3}, "b": {"min": -3, "max": 3}, "sex": {"categories": ["F", "M"]}}


def table(rows=6000, seed=0, follow_up=100.0):
    """Weibull times under proportional hazards. `hazard` and `true` are what no real table has."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.normal(size=rows).clip(-3, 3) for name in EFFECTS})
    hazard = np.exp(frame @ pd.Series(EFFECTS))
    true, censored = 100 * (rng.exponential(size=rows) / hazard) ** (1 / SHAPE), rng.exponential(follow_up, rows)
    time, died = np.minimum(true, censored), 1 * (true <= censored)
    return frame.assign(sex=rng.choice(["F", "M"], rows), time=time, died=died, hazard=hazard, true=true)


def risk(frame, at):
    return -np.expm1(-frame.hazard.to_numpy() * (at / 100) ** SHAPE)


def spec(epsilon=1.0, data=None, **sections):
    data = {"target": "time", "event": "died", "features": FEATURES} | (data or {})
    return {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}, **sections}


def fit(frame, epsilon=1.0, data=None, **sections):
    return hedgerow.build(spec(epsilon, data, **sections)).fit(frame)
