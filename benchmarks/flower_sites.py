"""adult over three real Flower sites of unequal size and class balance, each with its own noise, at epsilon 1.

python benchmarks/flower_sites.py --data DIR [--seeds 5]
"""

import argparse
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow
from hedgerow.site import Rehearsal

PRIVACY = {"epsilon": 1.0, "delta": 1e-5}
# The chance that a row of each class is at each site.
SHARES = {"north": (0.65, 0.35), "south": (0.28, 0.35), "west": (0.07, 0.30)}


def trial(table: pl.DataFrame, data: dict, seed: int, rounds: int) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    train, test = (table[part] for part in np.split(rng.permutation(len(table)), [int(0.8 * len(table))]))
    positive = (train[data["target"]] == data["classes"][1]).to_numpy()
    ends = np.cumsum(list(SHARES.values()), axis=0)[:, positive.astype(int)]
    place = (rng.random(len(train)) > ends[:-1]).sum(axis=0)
    with tempfile.TemporaryDirectory() as folder, Rehearsal(folder) as federation:
        for number, name in enumerate(SHARES):
            train.filter(place == number).write_csv(path := Path(folder, f"{name}.csv"))
            federation.start_site(name, path, {"data": data, "privacy": PRIVACY})
            print(f"  {name}: {(place == number).sum():,} rows, {positive[place == number].mean():.0%} positive")
        backend = {"use": "flower", "address": federation.address, "sites": list(SHARES), "rounds": rounds}
        spec = {"seed": seed, "data": data, "privacy": PRIVACY, "conformal": {"alpha": 0.1}, "backend": backend}
        times = []
        model = hedgerow.build(spec).fit(progress=lambda stage, done: times.append(time.perf_counter()))
    result = model.evaluate(test)
    print(
        f"seed {seed}: AUC {result['auc']:.4f}, coverage {result['coverage']:.4f} on {len(test):,} rows; "
        f"{len(times) + 1} round trips with the greeting, {np.diff(times).mean():.1f} s each",
        flush=True,
    )
    return result["auc"], result["coverage"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult.csv.gz and adult.toml")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    table = pl.read_csv(options.data / "adult.csv.gz")
    data = tomllib.loads((options.data / "adult.toml").read_text())["data"]
    auc, coverage = np.mean([trial(table, data, seed, options.rounds) for seed in range(options.seeds)], axis=0)
    print(f"mean: AUC {auc:.4f}, coverage {coverage:.4f}")


if __name__ == "__main__":
    main()
