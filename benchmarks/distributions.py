"""Predictive distributions and calibrated probabilities beside crepes and venn-abers.

python benchmarks/distributions.py speed     Seconds to calibrate on N rows and then answer for N others.
python benchmarks/distributions.py adjust    Predicted over observed after `adjust`, from 0.7, with 2,000 users.
"""

import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import venn_abers
from crepes import ConformalPredictiveSystem
from scipy.special import expit

import hedgerow

SIZES = 10_000, 100_000, 1_000_000
MOST_PEER_ROWS = 100_000  # The peers' time grows faster than the rows, and crepes takes minutes beyond this.


def timed(run: Callable[[], Any], patience: float = 0.5) -> tuple[float, Any]:
    """The least CPU time of some runs, and the result."""
    best, start = math.inf, time.process_time()
    while (began := time.process_time()) < start + patience:
        result = run()
        best = min(best, time.process_time() - began)
    return best, result


def percentiles(rows: int, peer: bool) -> np.ndarray:
    prediction, y, new = numbers(rows)
    if peer:
        system = ConformalPredictiveSystem().fit(y - prediction)
        return system.predict(new, lower_percentiles=[5], higher_percentiles=[50, 95])
    return hedgerow.conformal("signed").calibrate(prediction, y).predict_quantile(new, [0.05, 0.5, 0.95])


def probabilities(rows: int, peer: bool) -> np.ndarray:
    prob, y, new = classes(rows)
    if peer:
        (fitted := venn_abers.VennAbers()).fit(prob, y)
        return fitted.predict_proba(new)[0]
    return hedgerow.conformal(calibrator="venn_abers").calibrate(prob, y).predict_proba(new)


@cache
def numbers(rows: int) -> tuple[np.ndarray, ...]:
    prediction, error, new = np.random.default_rng(0).normal(size=(3, rows))
    return prediction, prediction + np.exp(error), new


@cache
def classes(rows: int) -> tuple[np.ndarray, ...]:
    p, draw, new = np.random.default_rng(0).random((3, rows))
    return np.column_stack([1 - p, p]), 1 * (draw < p**2), np.column_stack([1 - new, new])


def speed() -> None:
    print("| Task | Rows | hedgerow | Peer | Times as fast | Largest difference |\n|---|---|---|---|---|---|")
    for task in percentiles, probabilities:
        task(100, False)
        for rows in SIZES:
            numbers(rows), classes(rows)
            ours, answer = timed(partial(task, rows, False))
            if rows > MOST_PEER_ROWS:
                print(f"| {task.__name__} | {rows:,} | {ours:.3g} | not run | | |")
                continue
            theirs, expected = timed(partial(task, rows, True))
            gap = np.abs(answer - expected).max()
            print(f"| {task.__name__} | {rows:,} | {ours:.3g} | {theirs:.3g} | {theirs / ours:,.1f} | {gap:.1g} |")


def table(kind: str, rows: int, seed: int, moved: float = 1.0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, rows))
    z = 0.7 * a + 0.4 * b
    y = {
        "a class of 1 in 4": 1 * (rng.random(rows) < moved * expit(z - 1.8)),
        "a class of 1 in 14": 1 * (rng.random(rows) < moved * expit(z - 3.3)),
        "a normal number": moved * (50 + 8 * z) + rng.normal(0, 8, rows),
        "a cost": moved * np.exp(3 + z) * rng.exponential(size=rows),
    }[kind]
    return {"a": a, "b": b, "y": y}


def adjust() -> None:
    print("| Target | Method | Epsilon | Before | After | Deviation | Within 0.1 |\n|---|---|---|---|---|---|---|")
    for kind in "a class of 1 in 4", "a class of 1 in 14", "a normal number", "a cost":
        target = {"classes": [0, 1]} if "class" in kind else {"target_range": [0, 5000 if "cost" in kind else 200]}
        data = {"target": "y", "features": {name: {"min": -2, "max": 2} for name in "ab"}, **target}
        model = hedgerow.build({"data": data, "privacy": {"epsilon": 4, "noise_seed": 0}}).fit(table(kind, 30_000, 0))
        test = table(kind, 50_000, 1, 1 / 0.7)
        for method, epsilon in [("platt", math.inf), ("platt", 1), *[("venn_abers", 1)] * ("class" in kind)]:
            models = [model]
            for seed in range(2, 42):
                privacy = {"epsilon": epsilon, "noise_seed": seed}
                models.append(model.calibrate(table(kind, 2000, seed, 1 / 0.7), adjust=method, privacy=privacy))
            before, *after = [each.predict_all(test)[0][:, -1].mean() / test["y"].mean() for each in models]
            figures = before, np.mean(after), np.std(after), np.mean(np.abs(np.subtract(after, 1)) < 0.1)
            print(f"| {kind} | {method} | {epsilon} | {' | '.join(f'{each:.2f}' for each in figures)} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"speed": speed, "adjust": adjust}[sys.argv[1]]()
