"""How far onnxruntime is from hedgerow: python benchmarks/onnx_agreement.py --data DIR"""

import argparse
import tempfile
import tomllib
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import hedgerow


def strained(table: pd.DataFrame, features: dict) -> pd.DataFrame:
    """The features, with a twentieth of the categories unknown and a tenth of all cells empty."""
    rng, columns = np.random.default_rng(0), {}
    for name, feature in features.items():
        if "categories" in feature:
            columns[name] = table[name].astype("string").mask(rng.random(len(table)) < 0.05, "never seen")
        else:
            columns[name] = table[name].astype(np.float32)
    return pd.DataFrame(columns).mask(rng.random((len(table), len(features))) < 0.1)


def served(model: hedgerow.Model, frame: pd.DataFrame) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        model.to_onnx(path := Path(scratch, "model.onnx"))
        session = onnxruntime.InferenceSession(path)
    return session.run(None, model.onnx_inputs(frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    print("| Table | Learner | Largest gap | Sets that differ, or largest gap of an end |\n|---|---|---|---|")
    for name, learner in [("adult", "gbdt"), ("crash", "gbdt"), ("spending", "gbdt"), ("cut", "hybrid")]:
        data = tomllib.loads((folder / f"{name}.toml").read_text())["data"]
        table = pd.read_csv(folder / f"{name}.csv.gz")
        spec = {"data": data, "privacy": {"epsilon": 1.0, "noise_seed": 0}, "model": learner, "conformal": {}}
        model, frame = hedgerow.build(spec).fit(table), strained(table, data["features"])
        (ours, regions), (theirs, *others) = model.predict_all(frame), served(model, frame)
        if model.classes:
            gap, apart = np.abs(ours - theirs).max(), f"{(regions != others[0]).any(axis=1).sum()} of {len(frame):,}"
        else:
            gap, apart = np.abs(ours[:, 0] - theirs).max(), f"{np.abs(regions - np.column_stack(others)).max():.0e}"
        print(f"| {name} | `{learner}` | {gap:.0e} | {apart} |")


if __name__ == "__main__":
    main()
