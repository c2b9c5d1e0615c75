"""The time that `linear` takes without privacy, beside scikit-learn's models at their default settings.

python benchmarks/linear/speed.py [--rows 100000 1000000] [--cpu]

scikit-learn gets standardised numbers and indicators from a pipeline, and computes no standard errors.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hedgerow

NUMBERS, CATEGORIES, LEVELS = 20, 4, 6
PEERS = {
    "logistic": partial(LogisticRegression, C=np.inf),
    "poisson": partial(PoissonRegressor, alpha=0),
    "squared": LinearRegression,
}


def generate(rows: int, categories: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    rng, places = np.random.default_rng(0), np.arange(NUMBERS)
    x = rng.normal(size=(rows, NUMBERS)) @ np.linalg.cholesky(0.7 ** np.abs(places[:, None] - places)).T
    table, margins = pd.DataFrame(x).add_prefix("x"), x @ rng.normal(0, 0.2, NUMBERS)
    for j in range(categories):
        table[f"c{j}"] = pd.Categorical.from_codes(codes := rng.integers(LEVELS, size=rows), range(LEVELS))
        margins += rng.normal(0, 0.3, LEVELS)[codes]
    flags = (margins + rng.logistic(size=rows) > 0).astype(int)
    return table, {
        "logistic": flags,
        "poisson": rng.poisson(np.exp(margins)),
        "squared": margins + rng.normal(size=rows),
    }


def best(clock: Callable[[], float], work: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--cpu", action="store_true", help="count the processor's time, not the clock's")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    print("| Rows | Categories | Loss | hedgerow | scikit-learn | Ratio |\n" + "|---" * 6 + "|")
    for rows in options.rows:
        for categories in 0, CATEGORIES:
            table, targets = generate(rows, categories)
            numbers, labels = list(table)[:NUMBERS], list(table)[NUMBERS:]
            features = {name: {"min": -9, "max": 9} for name in numbers}
            features |= {name: {"categories": list(range(LEVELS))} for name in labels}
            for loss, y in targets.items():
                target = {"classes": [0, 1]} if loss == "logistic" else {"target_range": [int(y.min()) * 2, 9999]}
                data, model = {"target": "y", "features": features} | target, {"use": "linear", "loss": loss}
                pipeline = hedgerow.build({"data": data, "model": model, "privacy": {"epsilon": np.inf}})
                columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(drop="first"), labels))
                peer = make_pipeline(columns, PEERS[loss]())
                ours, theirs = (best(clock, partial(each.fit, table, y)) for each in (pipeline, peer))
                print(f"| {rows:,} | {categories} | {loss} | {ours:.3f} s | {theirs:.3f} s | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
