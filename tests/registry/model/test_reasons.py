"""`explain --adverse` lists only what speaks against a row, and does not guess what that means."""

import math

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.cli import main

RNG = np.random.default_rng(0)
DEBT, INCOME = RNG.random((2, 3000))
RISK = DEBT - INCOME + 0.1 * RNG.standard_normal(3000)
FEATURES = {name: {"min": 0, "max": 1} for name in ("debt", "income")}
TWO, THREE = np.where(RISK > 0, "bad", "good"), np.array(["good", "late", "bad"])[np.digitize(RISK, [-0.2, 0.2])]


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"debt": [0.9, 0.1, 0.9, 0.1], "income": [0.9, 0.1, 0.1, 0.9]}).write_csv("rows.csv")

    def run(y, data, *options, **sections):
        spec = {
            "data": {"target": "y", "features": FEATURES, **data},
            "privacy": {"epsilon": math.inf, "noise_seed": 0},
        }
        hedgerow.build(spec | {"model": {"trees": 20, "depth": 1}} | sections).fit(
            {"debt": DEBT, "income": INCOME, "y": y}
        ).save("model.json")
        failed = main(["explain", "model.json", "rows.csv", "--adverse", "-o", "out.parquet", *options])
        return (
            None if failed else [{*row} - {None} for row in pl.read_parquet("out.parquet").select("^reason.*$").rows()]
        )

    return run


@pytest.mark.parametrize(
    ("y", "data", "options", "sections"),
    [
        (TWO, {"classes": ["bad", "good"]}, [], {"decision": {"positive": "bad", "recall": 0.8}}),
        (TWO, {"classes": ["good", "bad"], "positive": "bad"}, [], {}),
        (TWO, {"classes": ["good", "bad"], "positive": "good"}, ["--against", "bad"], {}),
        (THREE, {"classes": ["good", "bad", "late"]}, ["--against", "bad"], {}),
        (RISK, {"target_range": [-2, 2]}, ["--against", "high"], {}),
        (-RISK, {"target_range": [-2, 2]}, ["--against", "low"], {}),
    ],
)
def test_only_what_pushes_towards_the_unwanted_outcome_is_listed(explain, y, data, options, sections):
    assert explain(y, data, *options, **sections) == [{"debt"}, {"income"}, {"debt", "income"}, set()]
    assert pl.read_parquet("out.parquet")["contribution_1"].min() > 0


@pytest.mark.parametrize(
    ("y", "data", "options"),
    [
        (TWO, {"classes": ["good", "bad"]}, []),
        (TWO, {"classes": ["good", "bad"]}, ["--against", "high"]),
        (RISK, {"target_range": [-2, 2]}, []),
    ],
)
def test_an_outcome_that_nobody_called_unwanted_is_refused(explain, y, data, options, capsys):
    assert explain(y, data, *options) is None
    assert "--against" in capsys.readouterr().err
