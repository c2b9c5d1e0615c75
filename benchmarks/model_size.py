"""The size of the model file for columns of very many categories.

python benchmarks/model_size.py
"""

import math
import tempfile
import warnings
from pathlib import Path

import numpy as np

import hedgerow


def many_categories(epsilon, rows=200_000, categories=41_000):
    rng = np.random.default_rng(0)
    X = rng.integers(categories, size=(rows, 3))
    y = rng.normal(size=(categories, 3))[X, range(3)].sum(axis=1) + rng.normal(size=rows) > 0
    data = {
        "target": "y",
        "classes": [0, 1],
        "features": {name: {"categories": [*range(categories)]} for name in "abc"},
    }
    model = hedgerow.build({"data": data, "privacy": {"epsilon": epsilon}}).fit(X, y.astype(int))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.json"))
        print(f"Three columns of {categories:,} categories at epsilon {epsilon}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for epsilon in 1.0, math.inf:
        many_categories(epsilon)
