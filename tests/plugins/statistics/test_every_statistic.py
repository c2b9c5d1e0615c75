"""Every registered statistic, as real fits ask it, against the bound that its noise is scaled to."""

import functools
import math
import warnings
from collections import defaultdict
from unittest import mock

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
import stored_models
from hedgerow.discovery.registry import installed
from hedgerow_core import BackendContext, HedgerowError, Query, Release, Rows, Secret
from hedgerow_plugins.backends.local import Local, LocalStore
from hedgerow_plugins.calibrators.source import OnOutputs
from hedgerow_plugins.schedules.adaptive import Unclipped

BUNDLED = {p.name: p.cls for p in installed().plugins if (p.kind, p.package) == ("statistic", "hedgerow")}
SMOOTH, SMALL = {"trees": 12, "depth": 2}, stored_models.SMALL
FITS = [
    ({"target": "visits", "features": {"age": "category"}}, math.inf, SMALL, {}),
    ({"target": "visits"}, 10, SMALL | {"grower": {"use": "greedy", "features_per_layer": 2}}, {}),
    (stored_models.PAY, math.inf, {"depth": 1}, {}),
    (stored_models.PAY | {"exposure": "weight", "sample_weight": "weight"}, 1000, SMOOTH, {}),
    (stored_models.COLOUR, 10, {"use": "hybrid"}, {}),
    (stored_models.COLOUR, 10, SMOOTH | {"clip": "adaptive"}, {}),
    (stored_models.COLOUR, 1000, SMOOTH, {"calibrator": "per_class"}),
    (stored_models.PAY, 1000, SMOOTH | {"validation_cohort": 1e6}, {"score": "cqr", "cover": "user"}),
    (stored_models.PAY, 10, SMALL, {"score": "normalized", "calibrator": "per_group", "group": "job"}),
    (stored_models.PAY, math.inf, SMALL, {"calibrator": "cluster", "embedding": "age"}),
    (stored_models.COLOUR, 10, SMALL, {"calibrator": "risk", "score": {"use": "raps", "tune": True}}),
    (stored_models.COLOUR, math.inf, SMALL, {"calibrator": "risk"}),
    (stored_models.COLOUR, 10, SMALL, {"calibrator": "per_class", "cover": "user"}),
    (stored_models.YES_NO, 10, SMALL, {"calibrator": "online"}),
]


@functools.cache
def asked():
    """By class, each statistic that these fits ask, with its stage, its schema and some of its rows."""
    seen, total, reveal = defaultdict(list), LocalStore.total, LocalStore.reveal

    def note(store, statistic, stage):
        if isinstance(statistic, Unclipped):
            note(store, statistic.gradients, stage)
        for kind in {type(statistic), type(statistic.statistic if isinstance(statistic, OnOutputs) else statistic)}:
            seen[kind].append((statistic, stage, store.schema, store.blocks[stage][0].take(slice(30))))

    def noting_total(store, queries):
        for query in queries:
            note(store, query.statistic, query.release.stage)
        return total(store, queries)

    def noting_reveal(store, statistic, stage):
        note(store, statistic, stage)
        return reveal(store, statistic, stage)

    with mock.patch.multiple(LocalStore, total=noting_total, reveal=noting_reveal), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for target, epsilon, model, conformal in FITS:
            for user in (None, "id"):
                data = {"features": stored_models.FEATURES, "user": user} | target
                privacy = {"epsilon": epsilon, "noise_seed": 0}
                spec = {"data": data, "privacy": privacy, "model": model, "conformal": conformal}
                table = stored_models.table(2000) | {"visits": np.arange(2000) % 2}
                fitted = hedgerow.build(spec | {"evaluation": {"holdout": 0.2}}).fit(table)
                if conformal.get("calibrator") == "online":
                    fitted.update(table).calibrate(table, decision={"positive": "yes", "precision": 0.8})
    return seen


def values(column, target=False):
    """Whatever a table can hold in this column, once it is encoded."""
    if column.kind == "number":
        return st.floats(width=32, allow_nan=not target) | st.floats(0, 200)
    return st.sampled_from([*range(len(column.categories or "ab")), math.nan])


def joined(crowd, schema, data):
    """The crowd with one more user, who comes first, so that everybody's position changes."""
    row = st.tuples(*map(values, schema.features), values(schema.target, target=True))
    cells = np.array(data.draw(st.lists(row, min_size=1, max_size=4 if schema.user else 1)), np.float64)
    cells = np.tile(cells, (data.draw(st.sampled_from([1, 2, 10_000])) if schema.user else 1, 1))
    like = crowd.take(np.arange(len(cells)) % len(crowd))
    users = np.r_[np.full(len(cells), 2**40, np.uint64), crowd.user]
    return Rows(
        np.vstack([cells[:, :-1].astype(np.float32), crowd.features]),
        np.r_[cells[:, -1], crowd.target],
        users if schema.user else np.arange(len(users), dtype=np.uint64),
        {role: np.concatenate([like.context[role], each]) for role, each in crowd.context.items()},
    )


def released(query, rows, schema):
    context = BackendContext(schema, {query.release.stage: 1.0}, Secret(), Secret(), lambda rows, _: rows, None)
    with Local(1).open(rows, context) as store, np.errstate(all="ignore"):
        return query.layout.encode(store.total([query])[0].steps)


@pytest.mark.parametrize("name", BUNDLED)
@settings(max_examples=40)
@given(data=st.data())
def test_adding_any_user_moves_the_sum_by_at_most_its_sensitivity(name, data):
    cases = asked()[BUNDLED[name]]
    assert cases, f"no fit in FITS asks {name!r}, so it goes unchecked"
    statistic, stage, schema, crowd = cases[data.draw(st.integers(0, len(cases) - 1))]
    query = Query(statistic, Release(name, stage, noise_multiplier=1.0), 0)
    if schema.user is None:
        crowd = attrs.evolve(crowd, user=np.arange(len(crowd), dtype=np.uint64))
    if query.layout.exact_only:
        with pytest.raises(HedgerowError, match="cannot be made private"):
            released(query, crowd, schema)
        return
    shift = released(query, joined(crowd, schema, data), schema) - released(query, crowd, schema)
    assert np.linalg.norm(shift.astype(np.float64)) <= query.layout.sensitivity
