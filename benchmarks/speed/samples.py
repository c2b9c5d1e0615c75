"""Tables, and matching settings for each library."""

import math
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


def load(folder: Path, name: str) -> tuple[dict[str, Any], pd.DataFrame]:
    return tomllib.loads((folder / f"{name}.toml").read_text())["data"], pd.read_csv(folder / f"{name}.csv.gz")


class Shape(NamedTuple):
    rows: int
    features: int
    depth: int
    bins: int
    classes: int  # 0 for regression
    trees: int = 100

    def __str__(self) -> str:
        task = f"{self.classes} classes" if self.classes else "regression"
        return f"{self.rows:,} x {self.features}, depth {self.depth}, {self.bins} bins, {task}, {self.trees} rounds"

    def arrays(self, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((self.rows, self.features), np.float32)
        signal = (X[:, 0] + 0.5) * (X[:, 1] - 0.5) + np.sin(X[:, 2:8]).sum(axis=1) + rng.normal(size=self.rows)
        return X, np.digitize(signal, np.linspace(-4, 4, self.classes + 1)[1:-1]) if self.classes else signal

    @property
    def names(self) -> list[str]:
        return [f"x{j}" for j in range(self.features)]

    def spec(self, threads: int) -> dict[str, Any]:
        target = {"classes": list(range(self.classes))} if self.classes else {"target_range": [-30, 30]}
        questions = {"use": "quantile", "count": self.bins - 1}
        return {
            "data": {"target": "y", **target, "features": {name: {"min": -6, "max": 6} for name in self.names}},
            "privacy": {"epsilon": math.inf},
            "model": {"trees": self.trees, "depth": self.depth, "learning_rate": 0.1, "questions": questions},
            "backend": {"threads": threads},
        }

    def xgboost(self, threads: int) -> dict[str, Any]:
        objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(self.classes, "multi:softprob")
        shared = {"max_depth": self.depth, "max_bin": self.bins, "learning_rate": 0.1, "n_jobs": threads}
        return {**shared, "objective": objective, **({"num_class": self.classes} if self.classes > 2 else {})}

    def lightgbm(self, threads: int) -> dict[str, Any]:
        objective = {0: "regression", 2: "binary"}.get(self.classes, "multiclass")
        leaves = {"num_leaves": 2**self.depth, "min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1, "lambda_l2": 1}
        return {**self.xgboost(threads), **leaves, "objective": objective, "verbose": -1}
