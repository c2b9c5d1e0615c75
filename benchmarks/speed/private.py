"""Private fits beside LightGBM's default fit, Opacus, pfl and InterpretML's DP-EBM."""

import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from timing import Result, race, seconds

import hedgerow
from hedgerow.tables import read_rows
from hedgerow_plugins.learners.hybrid.training import NetworkFit
from samples import Shape, load

BUDGET = {"epsilon": 1.0, "delta": 1e-5}
DEPTH, QUESTIONS, TREES, PFL_USERS = 3, 10, 50, 1000


def beside_lightgbm(threads: int) -> Iterator[Result]:
    """Default private fits with [conformal], from a data frame, beside `LGBMClassifier()`, which is not private."""
    for rows, width in (30_000, 20), (40_000, 15), (300_000, 20), (3_000_000, 20):
        shape = Shape(rows, width, 0, 0, 2)
        X, y = shape.arrays()
        features = pd.DataFrame(X, columns=shape.names)
        table = features.assign(y=y, person=np.random.default_rng(0).integers(rows // 4, size=rows))
        declared = shape.spec(threads)["data"]
        cases = {
            "declared": declared,
            "undeclared": {"target": "y", "features": dict.fromkeys(shape.names, "number")},
            "four rows a user": declared | {"user": "person"},
        }
        rest = {"privacy": BUDGET, "conformal": {}, "backend": {"threads": threads}}
        pipelines = [hedgerow.build({"data": data, **rest}) for data in cases.values()]
        peer = partial(LGBMClassifier(n_jobs=threads, verbose=-1).fit, features, y)
        with warnings.catch_warnings(action="ignore"):
            for pipeline in pipelines:
                pipeline.fit(table[:30_000])
            *ours, theirs = race(*(partial(pipeline.fit, table) for pipeline in pipelines), peer)
        for name, taken in zip(cases, ours, strict=True):
            yield Result(f"{rows:,} x {width}, {name}", taken, "LightGBM", theirs)


def beside_opacus(threads: int, opacus_python: Path) -> Iterator[Result]:
    """`hybrid`'s steps on its network, and as many of Opacus's on the same layers and rows."""
    descend, spent = NetworkFit.descend, []

    def timed(*arguments: Any) -> None:
        began = time.perf_counter()
        descend(*arguments)
        spent.append(time.perf_counter() - began)

    for shape in (Shape(30_000, 20, 0, 0, 2), Shape(100_000, 40, 0, 0, 6), Shape(1_000_000, 20, 0, 0, 2)):
        X, y = shape.arrays()
        privacy = BUDGET | {"noise_seed": 0}  # so that each run takes as many steps
        pipeline = hedgerow.build(shape.spec(threads) | {"privacy": privacy, "model": "hybrid"})
        with warnings.catch_warnings(action="ignore"), mock.patch.object(NetworkFit, "descend", timed):
            model, turns = pipeline.fit(X, y), len(spent)
            (whole,) = race(partial(pipeline.fit, X, y), patience=3)
        ours, (network,) = np.reshape(spent, (-1, turns)).sum(axis=1).min(), model.predictor.networks
        spent.clear()
        steps = sum(release.count for release in model.privacy.releases if release.name == "network")
        layers = network.inputs.size, network.bias.size - 1, network.skip.shape[1]
        arguments = [opacus_python, Path(__file__).with_name("opacus_fit.py"), shape.rows, *layers, threads]
        output = subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, text=True).stdout
        hooks, ghost = (steps * each for each in json.loads(output))
        case = f"{shape.rows:,} rows, layers of {layers[0]}, {layers[1]} and {layers[2]}, {steps} steps"
        note = f"{hooks / ours:.0f}x its default clipping; the whole fit takes {seconds(whole)}"
        yield Result(case, ours, "Opacus", min(hooks, ghost), note)


def beside_pfl(threads: int, folder: Path, pfl_python: Path) -> Iterator[Result]:
    """pfl pins an old attrs, so it runs in an environment of its own, on a thousand of the users."""
    for name in ("adult", "randhie"):
        data, table = load(folder, name)
        model = {
            "grower": "greedy",
            "trees": TREES,
            "depth": DEPTH,
            "questions": {"use": "uniform", "count": QUESTIONS},
        }
        pipeline = hedgerow.build({"data": data, "privacy": BUDGET, "model": model, "backend": {"threads": threads}})
        schema = pipeline.fit(table).schema
        rows = read_rows(table, schema)
        ours = race(partial(pipeline.fit, table))[0] / (len(np.unique(rows.user)) * TREES)
        with tempfile.TemporaryDirectory() as scratch:
            bounds = [column.bounds for column in schema.features]
            whole = [column.integer or column.kind == "category" for column in schema.features]
            np.savez(f"{scratch}/rows.npz", X=rows.features, y=rows.target, user=rows.user, bounds=bounds, whole=whole)
            script = Path(__file__).with_name("pfl_fit.py")
            arguments = [pfl_python, script, f"{scratch}/rows.npz", DEPTH, QUESTIONS, PFL_USERS]
            output = subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, text=True).stdout
        theirs = json.loads(output.splitlines()[-1]) / PFL_USERS
        yield Result(f"`greedy` on {name}, depth {DEPTH}, per user and tree", ours, "pfl", theirs)


def beside_ebm(threads: int, folder: Path) -> Iterator[Result]:
    shape = Shape(1_000_000, 28, 0, 0, 2)
    X, y = shape.arrays()
    generated = shape.spec(threads)["data"], pd.DataFrame(X, columns=shape.names).assign(y=y)
    for name, (data, table) in {"adult": load(folder, "adult"), "1,000,000 x 28": generated}.items():
        pipeline = hedgerow.build({"data": data, "privacy": BUDGET, "backend": {"threads": threads}})
        pipeline.fit(table[:20_000])
        features = data["features"]
        ebm = DPExplainableBoostingClassifier(
            feature_types=["nominal" if "categories" in each else "continuous" for each in features.values()],
            privacy_bounds={name: (each["min"], each["max"]) for name, each in features.items() if "min" in each},
            n_jobs=threads,
            **BUDGET,
        )
        complete = table[list(features)].fillna("unknown")  # DP-EBM takes no missing values
        with warnings.catch_warnings(action="ignore"):
            fits = partial(pipeline.fit, table), partial(ebm.fit, complete, table[data["target"]])
            ours, theirs = race(*fits, patience=2)
        yield Result(f"defaults on {name}", ours, "DP-EBM", theirs)
