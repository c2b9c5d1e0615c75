"""Whole processes."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import polars as pl
from timing import Result, process, race

import hedgerow
from samples import Shape

HEDGEROW = Path(sys.executable).with_name("hedgerow")
PREDICT = """
import sys, pandas, xgboost
prob = xgboost.Booster(model_file=sys.argv[1]).inplace_predict(pandas.read_csv(sys.argv[2]).drop(columns="y"))
pandas.DataFrame({"prediction": (prob > 0.5).astype(int), "p0": 1 - prob, "p1": prob}).to_csv(sys.argv[3], index=False)
"""
FIT = """
import json, sys, pandas, xgboost
table, options = pandas.read_csv(sys.argv[1]), json.loads(sys.argv[2])
matrix = xgboost.QuantileDMatrix(table.drop(columns="y"), table.y, max_bin=options["max_bin"])
xgboost.train(options, matrix, 100).save_model(sys.argv[3])
"""


def first_demo() -> None:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        process(HEDGEROW, "demo")()


def commands(threads: int) -> Iterator[Result]:
    python = sys.executable, "-c"
    starts = process(HEDGEROW, "--help"), process(*python, "import hedgerow"), process(*python, "import xgboost")
    helping, importing, theirs = race(*starts)
    yield Result("`hedgerow --help`", helping, "`import xgboost`", theirs)
    yield Result("`import hedgerow`", importing, "`import xgboost`", theirs)
    first, later = race(first_demo, process(HEDGEROW, "demo"), patience=10)
    yield Result("the first `hedgerow demo`", first, "later ones", later)
    for rows in (1000, 1_000_000):
        shape = Shape(rows, 28, 6, 64, 2)
        X, y = shape.arrays()
        with tempfile.TemporaryDirectory() as scratch:
            spec, data, model, booster, out = (
                Path(scratch, name) for name in ("s.json", "d.csv", "m.json", "x.json", "o.csv")
            )
            pl.DataFrame(X, shape.names).with_columns(y=y).write_csv(data, float_precision=4)
            spec.write_text(json.dumps(shape.spec(threads)))
            fit = process(HEDGEROW, "fit", spec, data, "-o", model)
            fit()
            ours, theirs = race(
                fit, process(*python, FIT, data, json.dumps(shape.xgboost(threads)), booster), patience=3
            )
            yield Result(f"`hedgerow fit`, CSV, {shape}", ours, "pandas and XGBoost", theirs)
            hedgerow.load(model).to_xgboost(booster)
            predict = process(HEDGEROW, "predict", model, data, "-o", out)
            predict()
            ours, theirs = race(predict, process(*python, PREDICT, booster, data, out), patience=3)
            yield Result(f"`hedgerow predict`, CSV, {shape}", ours, "pandas and XGBoost", theirs)
