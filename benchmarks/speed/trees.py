"""Fitting without privacy, and predicting, beside XGBoost and LightGBM."""

import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score
from timing import Result, fastest, race

import hedgerow
from hedgerow.sklearn import HedgerowClassifier
from hedgerow_plugins.learners import stopping
from samples import Shape, load

FITS = [
    Shape(1000, 10, 6, 255, 2),
    Shape(1000, 8, 3, 255, 4),
    Shape(8000, 12, 4, 255, 2, 60),
    Shape(10_000, 10, 4, 32, 2),
    Shape(10_000, 28, 6, 255, 2),
    Shape(30_000, 12, 6, 255, 2),
    Shape(30_000, 75, 5, 128, 0),
    Shape(70_000, 16, 7, 100, 7, 30),
    Shape(100_000, 50, 6, 64, 2),
    Shape(200_000, 200, 6, 255, 2, 30),
    Shape(400_000, 13, 8, 255, 0),
    Shape(500_000, 28, 6, 64, 5, 20),
    Shape(1_000_000, 28, 4, 32, 2),
    Shape(5_000_000, 10, 6, 64, 2, 40),
]


def fit_ours(shape: Shape, threads: int, *table: Any) -> hedgerow.Model:
    return hedgerow.build(shape.spec(threads)).fit(*table)


def fit_xgboost(shape: Shape, threads: int, X: Any, y: Any) -> xgboost.Booster:
    matrix = xgboost.QuantileDMatrix(X, y, max_bin=shape.bins, nthread=threads)
    return xgboost.train(shape.xgboost(threads), matrix, shape.trees)


def fit_lightgbm(shape: Shape, threads: int, X: Any, y: Any) -> lightgbm.Booster:
    return lightgbm.train(shape.lightgbm(threads), lightgbm.Dataset(X, y), shape.trees)


def quality(shape: Shape, predictions: np.ndarray, y: np.ndarray) -> float:
    if not shape.classes:
        return float(np.sqrt(np.mean((predictions - y) ** 2)))
    positive = predictions[:, 1] if shape.classes == 2 and predictions.ndim == 2 else predictions
    return float(roc_auc_score(y, positive, multi_class="ovr"))


def fits(threads: int) -> Iterator[Result]:
    for shape in FITS:
        X, y = shape.arrays()
        fit_ours(shape._replace(trees=2), threads, X[:5000], y[:5000])
        models: dict[Any, Any] = {}

        def keep(fit: Any, shape: Shape = shape, X: Any = X, y: Any = y, models: Any = models) -> None:
            models[fit] = fit(shape, threads, X, y)

        ours, *peers = race(*(partial(keep, fit) for fit in (fit_ours, fit_xgboost, fit_lightgbm)))
        test, truth = shape._replace(rows=100_000).arrays(seed=1)
        predictors = [
            models[fit_ours].predict_proba if shape.classes else models[fit_ours].predict,
            models[fit_xgboost].inplace_predict,
            models[fit_lightgbm].predict,
        ]
        scores = " / ".join(f"{quality(shape, predict(test), truth):.4f}" for predict in predictors)
        yield Result(f"arrays, {shape}", ours, *fastest(["XGBoost", "LightGBM"], peers), scores)

    for shape in (Shape(20_000, 20, 6, 255, 2), Shape(500_000, 20, 6, 255, 2)):
        X, y = shape.arrays()
        frame = pd.DataFrame(X.astype(np.float64), columns=shape.names)
        peers = [partial(fit, shape, threads, frame, y) for fit in (fit_xgboost, fit_lightgbm)]
        estimator = HedgerowClassifier(np.inf, model=shape.spec(threads)["model"], n_jobs=threads)
        by_frame, by_sklearn, *times = race(
            partial(fit_ours, shape, threads, frame.assign(y=y)), partial(estimator.fit, frame, y), *peers
        )
        yield Result(f"pandas, {shape}", by_frame, *fastest(["XGBoost", "LightGBM"], times))
        yield Result(f"scikit-learn, {shape}", by_sklearn, *fastest(["XGBoost", "LightGBM"], times))


def real_fits(threads: int, folder: Path) -> Iterator[Result]:
    """From data frames with categories, through the peers' scikit-learn estimators."""
    for name in ("abalone", "spambase", "crash", "adult", "flights", "diamonds", "cut"):
        data, table = load(folder, name)
        table = table.astype({column: "category" for column, each in data["features"].items() if "categories" in each})
        X, y, kind = table[list(data["features"])], table[data["target"]], "Regressor"
        if "classes" in data:
            y, kind = pd.factorize(y)[0], "Classifier"
        shared = {"max_depth": 6, "learning_rate": 0.1, "n_jobs": threads}
        peers = (
            getattr(xgboost, f"XGB{kind}")(enable_categorical=True, **shared),
            getattr(lightgbm, f"LGBM{kind}")(num_leaves=64, verbose=-1, **shared),
        )
        model = {"trees": 100, "depth": 6, "learning_rate": 0.1}
        spec = {"data": data, "privacy": {"epsilon": np.inf}, "model": model, "backend": {"threads": threads}}
        fit = partial(hedgerow.build(spec).fit, table)
        fit()
        ours, *times = race(fit, *(partial(peer.fit, X, y) for peer in peers))
        task = f"{len(data['classes'])} classes" if "classes" in data else "regression"
        yield Result(f"{name}, {len(X):,} x {X.shape[1]}, {task}", ours, *fastest(["XGBoost", "LightGBM"], times))


def stopped_fits(threads: int, folder: Path) -> Iterator[Result]:
    """The default fit without privacy. The peers stop early on the same folds and depths, and then refit."""
    for name, rows in product(("abalone", "spambase", "crash", "spending"), (1000, None)):
        data, table = load(folder, name)
        table = table.astype({column: "category" for column, each in data["features"].items() if "categories" in each})
        table = table.sample(rows or len(table), random_state=0)
        X, y, classes = table[list(data["features"])], table[data["target"]], len(data.get("classes", ()))
        y = pd.factorize(y)[0] if classes else y.to_numpy()
        fit = partial(
            hedgerow.build({"data": data, "privacy": {"epsilon": np.inf}, "backend": {"threads": threads}}).fit, table
        )
        with mock.patch.object(stopping, "without_fold", wraps=stopping.without_fold) as spy:
            fit()
        trials = [(boosting.options.depth or 6, fold) for boosting, fold in (call.args for call in spy.call_args_list)]

        def stopped(kind: type, trials: list = trials, X: pd.DataFrame = X, y: np.ndarray = y) -> None:
            is_xgboost, options = "XGB" in kind.__name__, {"learning_rate": 0.1, "n_jobs": threads}
            options |= {"enable_categorical": True} if is_xgboost else {"num_leaves": 64, "verbose": -1}
            quiet, best = {"verbose": False} if is_xgboost else {}, {}
            for depth, fold in trials:
                held = np.arange(len(y)) % 4 == fold
                trial = kind(early_stopping_rounds=24, max_depth=depth, **options)
                trial.fit(X[~held], y[~held], eval_set=[(X[held], y[held])], **quiet)
                best.setdefault(depth, []).append(trial.best_iteration + 1 if is_xgboost else trial.best_iteration_)
            depth = min(best, default=6)  # The shallower trees are the faster to refit, which favours the peers.
            kind(n_estimators=round(np.mean(best.get(depth, 100))), max_depth=depth, **options).fit(X, y)

        task = "Classifier" if classes else "Regressor"
        peers = (partial(stopped, kind) for kind in (getattr(xgboost, f"XGB{task}"), getattr(lightgbm, f"LGBM{task}")))
        with warnings.catch_warnings(action="ignore"):
            ours, *times = race(fit, *peers)
        yield Result(f"{name}, {len(y):,} rows, {len(trials)} trials", ours, *fastest(["XGBoost", "LightGBM"], times))


def predictions(threads: int) -> Iterator[Result]:
    """Both sides predict with the same trees: XGBoost's, imported."""
    for shape in [
        Shape(1_000_000, 28, 4, 32, 2),
        Shape(1_000_000, 28, 6, 255, 2),
        Shape(1_000_000, 28, 8, 255, 0),
        Shape(1_000_000, 15, 5, 64, 6, 50),
        Shape(300_000, 200, 6, 255, 2),
        Shape(20_000, 1000, 6, 32, 0),
        Shape(20_000, 20, 10, 32, 0, 50),
        Shape(20_000, 20, 14, 32, 0, 30),
    ]:
        X, y = shape.arrays()
        frame = pd.DataFrame(X, columns=shape.names)
        booster = fit_xgboost(shape, threads, frame[:50_000], y[:50_000])
        model = hedgerow.from_xgboost(booster)
        predict = model.predict_proba if shape.classes else model.predict
        leaves = np.mean([(tree.feature < 0).sum() for tree in model.predictor.forest.trees])
        tables = [("arrays", X)]
        if shape == Shape(1_000_000, 28, 6, 255, 2):
            tables += [
                ("arrays", X[:1]),
                ("arrays", X[:100]),
                ("arrays", X[:10_000]),
                ("pandas", frame[:1]),
                ("pandas", frame),
            ]
        for interface, table in tables:
            predict(table)
            ours, theirs = race(
                partial(predict, table), partial(booster.inplace_predict, table, validate_features=False)
            )
            yield Result(f"{interface}, {shape._replace(rows=len(table))}", ours, "XGBoost", theirs, f"{leaves:,.0f}")


def peak_memory(spec: dict[str, Any], X: np.ndarray, y: np.ndarray) -> float:
    hedgerow.build(spec).fit(X[:5000], y[:5000])
    tracemalloc.start()
    hedgerow.build(spec).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def scaling(threads: int) -> Iterator[Result]:
    """hedgerow beside itself. A ratio of 0.1x means ten times the work in ten times the time."""

    def timed(shape: Shape, threads: int) -> float:
        return race(partial(fit_ours, shape, threads, *shape.arrays()), patience=3)[0]

    for shape in (Shape(1_000_000, 28, 6, 64, 2, 50), Shape(3_000_000, 50, 6, 255, 2, 30)):
        X, y = shape.arrays()
        spec = shape._replace(trees=3).spec(threads)
        private = {"data": spec["data"], "privacy": {"epsilon": 1.0, "delta": 1e-8}, "conformal": {}}
        peaks = (peak_memory(each, X, y) for each in (spec, spec | {"conformal": {}}, private))
        peak = "peak memory: {:.2f}x, {:.2f}x and {:.2f}x".format(*peaks)
        two, one = race(partial(fit_ours, shape, 2, X, y), partial(fit_ours, shape, 1, X, y), patience=6)
        yield Result(f"two threads, {shape}", two, "one thread", one, peak)
    small = Shape(100_000, 20, 6, 64, 3, 20)
    base = timed(small, threads)
    for name in ("rows", "classes", "trees"):
        larger = small._replace(**{name: 10 * getattr(small, name)})
        yield Result(f"ten times the {name}", timed(larger, threads), str(small), base)
