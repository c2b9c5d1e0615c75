"""Small tables that any working plugin can learn from."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl

FEATURES: dict[str, Any] = {
    "x": {"min": 0, "max": 1},
    "count": {"min": 0, "max": 9, "integer": True},
    "sort": {"categories": ["a", "b", "c"]},
}
TARGETS: dict[str, dict[str, Any]] = {
    "two classes": {"target": "two", "classes": [0, 1]},
    "three classes": {"target": "three", "classes": [0, 1, 2]},
    "numbers": {"target": "value", "target_range": [0, 4]},
}
MOSTLY_ZERO = {"target": "rare", "target_range": [0, 9]}


def sample_data(task: str) -> dict[str, Any]:
    """The `[data]` section for one of `TARGETS`."""
    return {**TARGETS[task], "user": "user", "features": FEATURES}


def sample_table(seed: int, rows: int = 3000) -> "pl.DataFrame":
    """About two rows for each user, not side by side, with some missing values."""
    import polars as pl

    rng = np.random.default_rng(seed)
    x, count, sort = rng.random(rows), rng.integers(10, size=rows), rng.choice(["a", "b", "c"], rows)
    value = np.clip(0.5 + 2 * x + count / 18 + 0.5 * (sort == "b") + rng.normal(0, 0.25, rows), 0, 4)
    features = {"x": np.where(rng.random(rows) < 0.02, np.nan, x), "count": count, "sort": sort}
    targets = {"value": value, "two": np.digitize(value, [2]), "three": np.digitize(value, [1.5, 2.3])}
    targets["rare"] = rng.poisson(0.12 * x)
    return pl.DataFrame({"user": rng.integers(rows // 2, size=rows), "weight": np.ones(rows), **features, **targets})
