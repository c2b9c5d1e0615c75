"""Generated customers, and a spec for them."""

import tomllib
from typing import Any

import numpy as np
import polars as pl

SPEC_TEXT = """\
[data]
target = "outcome"
classes = ["stays", "downgrades", "leaves"]

[data.features]
age = { min = 18, max = 90, integer = true }
months = { min = 0, max = 120, integer = true }
bill = { min = 0, max = 200 }
complaints = { min = 0, max = 10, integer = true }
plan = { categories = ["basic", "family", "premium"] }
region = { categories = ["north", "south", "east", "west"] }

[privacy]
epsilon = 1.0
delta = 1e-5

[conformal]
alpha = 0.1
"""


def demo_spec() -> dict[str, Any]:
    """A spec for `demo_table`, as a dict."""
    return tomllib.loads(SPEC_TEXT)


def demo_table(rows: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """Customers of a phone company, one a row, and what each did next. A few bills are missing."""
    rng = np.random.default_rng(seed)
    data = demo_spec()["data"]
    age, months = rng.integers(18, 91, rows), rng.exponential(30, rows).clip(0, 120).astype(np.int64)
    plan, region = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.integers(4, size=rows)
    bill = rng.gamma(8, 4 + 3 * plan).clip(0, 200).round(2)
    complaints = rng.poisson(rng.gamma(1, 1.2, rows)).clip(0, 10)
    downgrades = (bill - 70) / 12 + 1.5 * (age > 65) - 2 * (plan == 0)
    leaves = 1.3 * complaints + 4 * np.exp(-months / 10) - age / 25 + 0.5 * (region == 1) - 2
    outcome = (np.stack([np.zeros(rows), downgrades, leaves], axis=1) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return pl.DataFrame(
        {
            "customer": np.arange(1, rows + 1),
            "age": age,
            "months": months,
            "bill": pl.Series(np.where(rng.random(rows) < 0.03, np.nan, bill), nan_to_null=True),
            "complaints": complaints,
            "plan": pl.Series(data["features"]["plan"]["categories"]).gather(plan),
            "region": pl.Series(data["features"]["region"]["categories"]).gather(region),
            "outcome": pl.Series(data["classes"]).gather(outcome),
        }
    )
