"""The largest gap between our margins and XGBoost's, both ways: python benchmarks/xgboost_margins.py --data DIR"""

import argparse
import math
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import hedgerow
from hedgerow.tables import read_features


def strained(frame: pd.DataFrame, model: hedgerow.Model) -> pd.DataFrame:
    """The table, with a third of the numbers at a threshold or one float32 step above, and a tenth of cells empty."""
    rng, frame, trees = np.random.default_rng(0), frame.copy(), model.predictor.forest.trees
    for j, column in enumerate(model.schema.features):
        edges = np.concatenate([tree.threshold[tree.feature == j] for tree in trees])
        if column.kind == "number" and len(edges := edges[np.isfinite(edges)]):
            picks = rng.choice(np.concatenate([edges, np.nextafter(edges, np.float32(np.inf))]), len(frame))
            frame[column.name] = np.where(rng.random(len(frame)) < 1 / 3, picks, frame[column.name])
    return frame.mask(rng.random(frame.shape) < 0.1)


def gap(model: hedgerow.Model, booster: xgboost.Booster, frame: pd.DataFrame) -> float:
    frame = strained(frame, model)
    ours = model.predictor.margins(read_features(frame, model.schema))
    theirs = booster.predict(xgboost.DMatrix(frame, enable_categorical=True), output_margin=True)
    return float(np.abs(ours - theirs.reshape(ours.shape)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    print("| Table | Export, epsilon 1 | Export, privacy off | Import, 100 rounds |\n|---|---|---|---|")
    for name in ("adult", "crash", "abalone"):
        data = tomllib.loads((folder / f"{name}.toml").read_text())["data"]
        table = pd.read_csv(folder / f"{name}.csv.gz")
        named = {column: "category" for column, feature in data["features"].items() if "categories" in feature}
        frame, y, gaps = table[list(data["features"])].astype(named), table[data["target"]], []
        for epsilon in (1.0, math.inf):
            model = hedgerow.build({"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}}).fit(table)
            with tempfile.TemporaryDirectory() as scratch:
                model.to_xgboost(path := Path(scratch, "model.json"))
                gaps.append(gap(model, xgboost.Booster(model_file=path), frame))
        kind, y = (xgboost.XGBClassifier, y.factorize()[0]) if "classes" in data else (xgboost.XGBRegressor, y)
        booster = kind(enable_categorical=True).fit(strained(frame, model), y).get_booster()
        gaps.append(gap(hedgerow.from_xgboost(booster), booster, frame))
        print(f"| {name} | {' | '.join(f'{each:.1e}' for each in gaps)} |")


if __name__ == "__main__":
    main()
