"""Each feature beside itself, at ten times the rows, users, classes, labels, groups or updates."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from timing import Result, race

import hedgerow
from samples import Shape

BUDGET = {"epsilon": 1.0, "delta": 1e-7}
Work = Callable[[], object]


def table_of(rows: int, classes: int = 2, each: int = 1) -> tuple[dict[str, Any], pd.DataFrame]:
    """A spec's [data] and its table, with `each` rows for a user."""
    shape = Shape(rows, 12, 0, 0, classes)
    X, y = shape.arrays()
    table = pd.DataFrame(X, columns=shape.names).assign(y=y, person=np.arange(rows) // each)
    return shape.spec(1)["data"] | ({"user": "person"} if each > 1 else {}), table


def fit(rows: int, classes: int = 2, each: int = 1, **sections: Any) -> Work:
    data, table = table_of(rows, classes, each)
    return partial(hedgerow.build({"data": data, "privacy": BUDGET, **sections}).fit, table)


def costs(rows: int) -> Work:
    data, table = table_of(rows, 0)
    rng = np.random.default_rng(0)
    years, weights = rng.uniform(0.1, 1, rows), rng.gamma(4, size=rows)
    table = table.assign(y=100 * rng.poisson(years * np.exp(table.y / 4)), years=years, w=weights)
    data |= {"target_range": [0, 10**5], "exposure": "years", "sample_weight": "w"}
    return partial(hedgerow.build({"data": data, "privacy": BUDGET, "conformal": {}}).fit, table)


def of_model(method: str, rows: int, **options: Any) -> Work:
    return partial(getattr(fit(30_000, conformal={})(), method), table_of(rows)[1], **options)


def decision(rows: int, **options: Any) -> Work:
    rng = np.random.default_rng(0)
    prob = rng.beta(1, 4, rows)
    return partial(hedgerow.decision(recall=0.9, **options).calibrate, prob, rng.random(rows) < prob)


def risk(rows: int, labels: int, **options: Any) -> Work:
    rng = np.random.default_rng(0)
    prob = rng.beta(1, 3, (rows, labels))
    return partial(hedgerow.conformal("threshold", "risk", **options).calibrate, prob, rng.random(prob.shape) < prob)


def groups(count: int, **options: Any) -> Work:
    rng, rows = np.random.default_rng(0), 200_000
    predictor = hedgerow.conformal("absolute", "per_group", groups=list(range(count)), **options)
    context = {"group": rng.integers(count, size=rows), "user": rng.integers(rows // 3, size=rows)}
    return partial(predictor.calibrate, np.zeros(rows), rng.normal(size=rows), **context)


def updates(count: int, **options: Any) -> Work:
    batches = np.random.default_rng(0).normal(size=(count + 1, 500))
    start = hedgerow.conformal("absolute", "online", **options).calibrate(np.zeros(500), batches[0])

    def work() -> None:
        predictor = start
        for batch in batches[1:]:
            predictor = predictor.update(np.zeros(len(batch)), batch)

    return work


def ledger(jobs: int) -> Work:
    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            job = decision(2000, privacy=BUDGET | {"ledger": {"file": str(Path(folder, "a.ledger")), "epsilon": 1e3}})
            for _ in range(jobs):
                job()

    return work


CASES: dict[str, tuple[Callable[[int], Work], int]] = {
    "default fit: rows": (fit, 100_000),
    "default fit: classes": (lambda classes: fit(50_000, classes), 4),
    "default fit: users of 4 rows": (lambda users: fit(4 * users, each=4), 25_000),
    "default fit: rows of 5,000 users": (lambda each: fit(5000 * each, each=each), 10),
    "`hybrid`: rows": (partial(fit, model="hybrid"), 100_000),
    "`hybrid`: classes": (lambda classes: fit(50_000, classes, model="hybrid"), 4),
    "`hybrid`: users of 4 rows": (lambda users: fit(4 * users, each=4, model="hybrid"), 25_000),
    "costs with exposure and weights: rows": (costs, 100_000),
    "fit with `[evaluation]`: rows": (partial(fit, conformal={}, evaluation={}), 100_000),
    "`measure`: rows": (partial(of_model, "measure", privacy=BUDGET), 100_000),
    "`explain`: rows": (partial(of_model, "explain"), 10_000),
    "`drift`: rows": (partial(of_model, "drift"), 100_000),
    "decision: rows": (decision, 100_000),
    "private decision: rows": (partial(decision, privacy=BUDGET), 100_000),
    "`risk`: rows": (partial(risk, labels=10), 20_000),
    "`risk`: labels": (partial(risk, 20_000), 10),
    "private `risk`: labels": (partial(risk, 20_000, privacy=BUDGET), 10),
    "`per_group` with users: groups": (groups, 20),
    "private `per_group` with users: groups": (partial(groups, privacy=BUDGET), 20),
    "`online`: updates": (updates, 200),
    "private `online`: updates": (partial(updates, privacy=BUDGET), 200),
    "a ledger: jobs": (ledger, 20),
}


def growth() -> Iterator[Result]:
    with warnings.catch_warnings(action="ignore"):
        for name, (make, size) in CASES.items():
            small = make(size)
            small()  # loads the kernels
            before, after = race(small, make(10 * size))
            yield Result(f"{name}, {10 * size:,}", after, f"{size:,}", before, f"{after / before:.1f} times the time")
