"""The newcomer's path: `hedgerow init`, then a fit at epsilon 1 with nothing changed, beside tools without privacy."""

import contextlib
import io
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import proper
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from tables import Table, show

import hedgerow
from hedgerow.cli import main

ALPHA = 0.1
LEAST_SLICE = 0.05  # A smaller part of the rows is too noisy to judge its coverage.
BOOSTING = {"n_estimators": 150, "learning_rate": 0.03, "num_leaves": 6, "min_child_samples": 30, "verbose": -1}


def starter_spec(table: Table) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        table.rows.to_csv(path := Path(folder, "table.csv"), index=False)
        with contextlib.redirect_stdout(printed := io.TextIOWrapper(io.BytesIO())):
            main(["init", str(path), "--target", table.data["target"]])
    printed.seek(0)
    return tomllib.loads(printed.read())


def without_privacy(table: Table, trains: np.ndarray) -> tuple[list[np.ndarray], float]:
    """The test predictions of a linear model and of LightGBM, and the size of the linear model's conformal sets.

    Those cover each class and hold the likeliest one, or are intervals of one width. A fifth of the rows calibrates.
    """
    inputs = pd.get_dummies(table.rows[list(table.data["features"])]).astype(float)
    inputs = ((inputs.fillna(inputs.median()) - inputs.mean()) / inputs.std()).fillna(0).to_numpy()
    truth, classes = table.truth(table.rows), len(table.data.get("classes", ()))

    def predict(model: Any, rows: np.ndarray) -> np.ndarray:
        model.fit(inputs[rows], truth[rows])
        return model.predict_proba(inputs) if classes else model.predict(inputs)

    def threshold(scores: np.ndarray) -> float:
        return np.quantile(np.append(scores, 1e300), 1 - ALPHA, method="inverted_cdf")

    linear = LogisticRegression(C=0.2, max_iter=500) if classes else Ridge(10)
    boosted = (LGBMClassifier if classes else LGBMRegressor)(n_jobs=1, **BOOSTING)
    calibrates = trains & (np.arange(len(truth)) % 5 == 0)
    rest = predict(linear, trains & ~calibrates)
    if classes:
        limits = [threshold(1 - rest[calibrates & (truth == k), k]) for k in range(classes)]
        sets = (1 - rest <= limits) | (np.arange(classes) == rest.argmax(axis=1, keepdims=True))
        size = sets[~trains].sum(axis=1).mean()
    else:
        size = 2 * threshold(np.abs(rest - truth)[calibrates]) / truth.std()
    return [predict(model, trains)[~trains] for model in (linear, boosted)], size


def splits(table: Table, seeds: range) -> Iterator[tuple[dict[str, float], pd.Series]]:
    """For each split, its figures and whether each test row was covered."""
    spec, truth, classes = starter_spec(table), table.truth(table.rows), table.data.get("classes", [])
    for seed in seeds:
        trains = np.random.default_rng(seed).random(len(truth)) < 0.75
        test, actual = table.rows[~trains], truth[~trains]
        model = hedgerow.build(spec | {"privacy": {"epsilon": 1.0, "noise_seed": seed}}).fit(table.rows[trains])
        if classes:  # A class that is too rare to be found has no column.
            places = np.array([[own == each or str(own) == str(each) for each in classes] for own in model.classes])
            predicted, sets = model.predict_proba(test) @ places + 1e-4, model.predict_set(test) @ places
            covered, size = sets[np.arange(len(test)), actual], sets.sum(axis=1).mean()
        else:
            predicted, (low, high) = model.predict(test), model.predict_interval(test).T
            covered, size = (low <= actual) & (actual <= high), np.median(high - low) / truth.std()
        others, plain = without_privacy(table, trains)
        flat = proper.loss(actual, proper.constant(truth[trains], len(classes), len(test)))
        skills = [1 - proper.loss(actual, each) / flat for each in (predicted, *others)]
        figures = dict(zip(("skill", "linear", "boosted"), skills, strict=True))
        yield (
            figures | {"slope": proper.slope(actual, predicted), "size": size, "plain": plain},
            pd.Series(covered, test.index),
        )


def least_coverage(covered: pd.Series, column: pd.Series) -> float:
    """In any category of a column, or any quarter of a number."""
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 8:
        column = pd.qcut(column, 4, duplicates="drop")
    rates = covered.groupby(pd.factorize(column)[0][covered.index]).agg(["mean", "size"])
    return rates["mean"][rates["size"] >= LEAST_SLICE * len(covered)].min()


def measure(table: Table, seeds: range) -> dict[str, Any]:
    figures, covered = zip(*splits(table, seeds), strict=True)
    fits, covered, are_classes = pd.DataFrame(figures), pd.concat(covered), "classes" in table.data
    by_class = covered.groupby(table.truth(table.rows)[covered.index]).mean().min() if are_classes else np.nan
    return {
        "rows": len(table.rows),
        "skill": fits.skill.mean(),
        "kept": fits.skill.mean() / max(fits.linear.mean(), fits.boosted.mean()),
        "worse": int((fits.skill < -0.02).sum()),
        "slope": fits.slope.median(),
        "coverage": covered.mean(),
        "worst class": by_class,
        "worst slice": min(least_coverage(covered, table.rows[name]) for name in table.data["features"]),
        "more classes": fits["size"].median() - fits.plain.median() if are_classes else np.nan,
        "width ratio": np.nan if are_classes else fits["size"].median() / fits.plain.median(),
    }


def report(tables: list[Table], seeds: range) -> None:
    results = pd.DataFrame({table.name: measure(table, seeds) for table in tables}).T
    show(["table", *results], results.astype({"rows": int, "worse": int}).itertuples())
    lines = {
        "skill kept, median table": results.kept.median(),
        "skill kept, worst table": results.kept.min(),
        "tables with a slope of 0.8 to 1.25": f"{results.slope.between(0.8, 1.25).sum()} of {len(results)}",
        "fits 2% worse than a constant": f"{results.worse.sum():.0f} of {len(results) * len(seeds)}",
        "coverage, worst table": results.coverage.min(),
        "coverage, worst class": results["worst class"].min(),
        "coverage, worst slice": results["worst slice"].min(),
        "classes beyond the plain set, median table": results["more classes"].median(),
        "width over the plain interval, worst table": results["width ratio"].max(),
    }
    show(["over all tables", "measured"], lines.items())
