"""A default fit at sites asks seldom, and is about as good as one that asks often."""

import json
from contextlib import ExitStack
from unittest import mock

import numpy as np
import polars as pl

import hedgerow
from hedgerow.site import Site
from hedgerow_plugins.backends.flower.connections import Connections

FEATURES = {name: {"min": -1, "max": 1} for name in "abcd"}
DATA, NAMES = {"target": "y", "classes": [0, 1], "features": FEATURES}, ["north", "south"]


def table(seed):
    """Half of the signal is an interaction, which only trees can find."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (20_000, 4))
    y = 2 * X[:, 0] + 2 * np.sign(X[:, 1] * X[:, 2]) > rng.logistic(size=len(X))
    return pl.DataFrame(X, list(FEATURES)).with_columns(y=y.astype(int))


def fit(folder, **backend):
    """The round trips of a default fit with sets and metrics, and its AUC."""
    folder.mkdir()
    with ExitStack() as stack, mock.patch.object(Connections, "ask", autospec=True, side_effect=Connections.ask) as ask:
        sites = []
        for seed, name in enumerate(NAMES):
            table(seed).write_csv(folder / f"{name}.csv")
            terms = {"name": name, "table": f"{name}.csv", "ledger": f"{name}.ledger", "data": DATA}
            (folder / "terms.json").write_text(json.dumps(terms | {"privacy": {"epsilon": 2.0}}))
            sites.append(stack.enter_context(Site.open(folder / "terms.json")))
        spec = {"data": DATA, "privacy": {"epsilon": 1.0}, "conformal": {}, "evaluation": {}}
        model = hedgerow.build(spec | {"backend": {"use": "flower", "sites": NAMES, **backend}}).fit(sites)
    return ask.call_count, model.evaluate(table(9))["auc"]


def test_forty_round_trips_find_the_interaction_too(tmp_path):
    (few, auc), (many, best) = fit(tmp_path / "default"), fit(tmp_path / "patient", rounds=300)
    assert few <= 40 < many
    assert auc > max(best - 0.02, 0.85)  # The curves alone reach 0.67.
