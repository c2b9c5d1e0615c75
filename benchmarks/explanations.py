"""The time of `model.explain` beside XGBoost's `pred_contribs`, on the same trees and rows, with one thread each.

python benchmarks/explanations.py --data DIR
"""

import argparse
import math
import os
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import xgboost

import hedgerow
from hedgerow.tables import read_features

CASES = [("adult", 1.0, 10_000), ("adult", math.inf, 2_000), ("crash", 1.0, 10_000), ("diamonds", 1.0, 10_000)]


def timed(work):
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def measure(folder, name, epsilon, rows):
    spec = tomllib.loads((folder / f"{name}.toml").read_text())
    path = folder / f"{name}.csv.gz"
    model = hedgerow.build(spec | {"privacy": {"epsilon": epsilon}}).fit(path)
    codes = read_features(path, model.schema)[:rows]
    table = {
        column.name: np.array([*column.categories, None])[np.nan_to_num(cells, nan=-1).astype(int)]
        if column.categories
        else cells
        for column, cells in zip(model.schema.features, codes.T, strict=True)
    }
    with tempfile.TemporaryDirectory() as scratch:
        model.to_xgboost(Path(scratch, "booster.json"))
        booster = xgboost.Booster({"nthread": 1}, model_file=Path(scratch, "booster.json"))
    matrix = xgboost.DMatrix(codes, feature_names=booster.feature_names)
    model.explain(table, background=table)  # loads the kernels, and keeps nothing

    ours, our_time = timed(lambda: model.explain(table))
    theirs, their_time = timed(lambda: booster.predict(matrix, pred_contribs=True))
    gap = np.abs(ours.sum(axis=1) - model.predictor.margins(codes).squeeze()).max()
    apart = np.abs(ours - theirs.swapaxes(1, -1)).max() / np.abs(ours).max()
    times = f"{our_time:.3f} s | {their_time:.3f} s | {our_time / their_time:.2f}"
    print(f"| {name} | {epsilon:g} | {rows:,} | {times} | {gap:.0e} | {apart:.0e} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    print("| Table | Epsilon | Rows | hedgerow | XGBoost | Ratio | Sum less margin | Relative gap to XGBoost |")
    print("|---|---|---|---|---|---|---|---|")
    for case in CASES:
        measure(folder, *case)
