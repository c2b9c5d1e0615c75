"""Private sets and intervals at epsilon 1, beside those of LightGBM with MAPIE and no privacy. All aim to cover 0.9."""

import numpy as np
import pandas as pd
from tables import Table, figure

_CALIBRATION = 0.2  # of the training rows, for MAPIE


def size_ratios(table: Table, seeds: range) -> list[object]:
    exact = np.mean([_mapie(table, seed) for seed in seeds], axis=0)
    default, hybrid = (_ours(table, seeds, learner) for learner in ("gbdt", "hybrid"))
    pairs = [f"{coverage:.3f}, {figure(size)}" for coverage, size in (exact, default)]
    return [table.name, *pairs, f"{default[1] / exact[1]:.2f}", f"{hybrid[1] / exact[1]:.2f}"]


def _ours(table: Table, seeds: range, learner: str) -> np.ndarray:
    predict = "predict_interval" if table.metric == "rmse" else "predict_set"
    fits = table.fits(1.0, seeds, model={"use": learner}, conformal={"alpha": 0.1})
    return np.mean([_judge(table, getattr(model, predict)(test), test) for model, test in fits], axis=0)


def _mapie(table: Table, seed: int) -> tuple[float, float]:
    import lightgbm
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    train, test = table.split(seed)
    calibration = train.sample(frac=_CALIBRATION, random_state=seed)
    (X, y), held, (X_test, _) = (_encode(table, rows) for rows in (train.drop(calibration.index), calibration, test))
    if table.metric == "rmse":
        mapie = SplitConformalRegressor(lightgbm.LGBMRegressor(verbose=-1).fit(X, y), confidence_level=0.9)
        return _judge(table, mapie.conformalize(*held).predict_interval(X_test)[1][:, :, 0], test)
    mapie = SplitConformalClassifier(lightgbm.LGBMClassifier(verbose=-1).fit(X, y), confidence_level=0.9)
    return _judge(table, mapie.conformalize(*held).predict_set(X_test)[1][:, :, 0], test)


def _encode(table: Table, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Categories and classes as their positions."""

    def column(name: str, labels: list[object] | None) -> np.ndarray:
        return np.asarray(rows[name] if labels is None else pd.Index(labels).get_indexer(rows[name]))

    features = [column(name, feature.get("categories")) for name, feature in table.data["features"].items()]
    return np.column_stack(features).astype(float), column(table.data["target"], table.data.get("classes"))


def _judge(table: Table, regions: np.ndarray, test: pd.DataFrame) -> tuple[float, float]:
    """Coverage, and the mean size of a set or width of an interval."""
    _, y = _encode(table, test)
    if table.metric == "rmse":
        return np.mean((regions[:, 0] <= y) & (y <= regions[:, 1])), np.mean(regions[:, 1] - regions[:, 0])
    return regions[np.arange(len(y)), y].mean(), regions.sum(axis=1).mean()
