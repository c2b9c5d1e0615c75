"""Coverage by simulation and, with --data, on the benchmark tables. Its figures are in docs/benchmarks.md.

python benchmarks/conformal_coverage.py [private] [shift] [neighborhood] [memory] [mapie] [tables] [--data DIR]
"""

import argparse
import math
import resource
import sys
import time
import tomllib
import warnings
from pathlib import Path

import numpy as np

import hedgerow


def table(*head):
    print("\n| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|")


def line(*cells):
    print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")


def private(_):
    """Errors are normal, so each threshold's coverage is known without test rows."""
    table("Users", "Epsilon", "Mean coverage", "Share of infinite intervals")
    for users, epsilon in *((users, 1) for users in (5000, 1000, 300, 120, 60, 20)), (5000, 0.1), (1000, 0.1):
        ends = []
        for seed in range(400):
            predictor = hedgerow.conformal("absolute", privacy={"epsilon": epsilon, "noise_seed": seed})
            errors = np.random.default_rng(seed).normal(size=users)
            ends.append(predictor.calibrate(np.zeros(users), errors).predict_interval([0])[0, 1])
        line(f"{users:,}", f"{epsilon:g}", np.mean([math.erf(end / 2**0.5) for end in ends]), np.isinf(ends).mean())


def noisy(rng, rows, shift=0.0):
    """A model that predicts 0, and errors that grow with x."""
    x = rng.normal(shift, 1, rows)
    return x, np.exp(x / 2) * rng.normal(size=rows)


def summary(calibrator, context, shift=0.0, **options):
    coverage, infinite = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        (x, y), (test_x, test_y) = noisy(rng, 2000), noisy(rng, 500, shift)
        reference = {"reference": noisy(rng, 1000, shift)[0]} if options.get("estimate") else {}
        predictor = hedgerow.conformal("absolute", calibrator, seed=seed, **reference)
        ends = predictor.calibrate(0 * y, y, **context(x)).predict_interval(0 * test_y, **context(test_x))
        coverage.append(np.mean(np.abs(test_y) <= ends[:, 1]))
        infinite.append(np.isinf(ends[:, 1]).mean())
    return np.mean(coverage), np.mean(infinite)


def shift(_):
    table("Calibrator, under a shift of 2 sd", "Mean coverage", "Share of infinite intervals")
    line("`marginal`", *summary("marginal", lambda x: {}, 2))
    line("`weighted`, true ratio", *summary("weighted", lambda x: {"weight": np.exp(2 * x)}, 2))
    line("`weighted`, estimated ratio", *summary("weighted", lambda x: {"embedding": x}, 2, estimate=True))


def neighborhood(_):
    table("Bandwidth of `neighborhood`", "Mean coverage", "Share of infinite intervals")
    for bandwidth in 0.01, 0.03, 0.1, 1, None:
        calibrator = {"use": "neighborhood", "bandwidth": bandwidth}
        line(f"{bandwidth or 'default'}", *summary(calibrator, lambda x: {"embedding": x}))


def memory(_):
    rng, rows, start = np.random.default_rng(0), 100_000, time.perf_counter()
    points, y = rng.normal(size=(2, rows, 8)), rng.normal(size=(2, rows))
    predictor = hedgerow.conformal("absolute", "neighborhood", seed=0).calibrate(0 * y[0], y[0], embedding=points[0])
    coverage = predictor.evaluate(0 * y[1], y[1], embedding=points[1])["coverage"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    table("`neighborhood`", "Coverage", "Time", "Peak memory")
    line("100,000 + 100,000 rows, 8 dimensions", coverage, f"{time.perf_counter() - start:.0f} s", f"{peak:.0f} MB")


def mapie(_):
    sys.path.append(str(Path(__file__).with_name("speed")))
    from conformal import classes, mapie_sets

    table("Calibration rows", "`threshold` sets that differ from MAPIE's `lac`, of 10,000")
    for rows in 19, 99, 1000, 9999:
        (prob, y), test = classes(3, rows, 0), classes(3, 10_000, 1)[0]
        ours = hedgerow.conformal("threshold", "marginal").calibrate(prob, y).predict_set(test)
        line(f"{rows:,}", (ours != mapie_sets("lac", prob, y, test)[1][:, :, 0]).any(axis=1).sum())


def splits(folder, name, epsilon, count):
    """Seeded specs, each with four fifths of a benchmark table's users to train on, and the rest."""
    import polars as pl

    spec, rows = (
        tomllib.loads((folder / f"{name}.toml").read_text()),
        pl.read_csv(folder / f"{name}.csv.gz", infer_schema_length=None),
    )
    user = spec["data"].get("user")
    users = np.unique(rows[user], return_inverse=True)[1] if user else np.arange(len(rows))
    for seed in range(count):
        order = np.random.default_rng(seed).permutation(users.max() + 1)
        trains = np.isin(users, order[: int(0.8 * len(order))])
        yield (
            spec | {"privacy": {"epsilon": epsilon, "noise_seed": seed}, "seed": seed},
            rows.filter(trains),
            rows.filter(~trains),
        )


def tables(folder):
    table("Table", "Epsilon", "Score", "Calibrator", "Coverage", "Of the worst class", "Set size or width")
    cases = [(name, 1, None, calibrator) for name in ("deaths", "adult", "crash") for calibrator in (None, "marginal")]
    cases += [("adult", 1, "aps", "marginal"), ("randhie", 1, None, None)]
    scores = None, "absolute", "normalized", "cqr"
    cases += [("abalone", epsilon, score, None) for epsilon in (1, math.inf) for score in scores]
    cases += [(name, 1, score, None) for name in ("spending", "admissions", "diamonds") for score in scores[:2]]
    for name, epsilon, score, calibrator in cases:
        results = []
        for spec, train, test in splits(folder, name, epsilon, 20):
            model = hedgerow.build(spec | {"conformal": {"score": score, "calibrator": calibrator}}).fit(train)
            results.append(model.evaluate(test))
        by_class = [[part["coverage"] for part in result.get("by_class", {}).values()] for result in results]
        size = np.mean([result.get("set_size") or result["interval_width"] for result in results])
        coverage = np.mean([result["coverage"] for result in results])
        worst = min(np.mean(by_class, axis=0), default="")
        names = f"`{model.calibration.score}`", f"`{model.calibration.calibrator}`"
        line(name, f"{epsilon:g}", *names, coverage, worst, f"{size:.4g}" if size > 100 else f"{size:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, private, shift, neighborhood, mapie, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path, help="the folder with the benchmark tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore", hedgerow.HedgerowWarning)
    for name in options.parts or parts:
        if name != "tables" or options.data:
            parts[name](options.data)
