"""Every registered statistic, as real fits ask it, against the bound that its noise is scaled to."""

import math

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asked_statistics import BUNDLED, asked
from hedgerow_core import BackendContext, HedgerowError, Query, Release, Rows
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.local import Local


def values(column, target=False):
    """Whatever a table can hold in this column, once it is encoded."""
    if column.kind == "number":
        return st.floats(width=32, allow_nan=not target) | st.floats(0, 200)
    return st.sampled_from([*range(len(column.categories or "ab")), math.nan])


def joined(crowd, schema, data):
    """The crowd with one more user, who comes first, so that everybody's position changes."""
    row = st.tuples(*map(values, schema.features), *(values(column, target=True) for column in schema.targets))
    cells = np.array(data.draw(st.lists(row, min_size=1, max_size=4 if schema.user else 1)), np.float64)
    cells = np.tile(cells, (data.draw(st.sampled_from([1, 2, 10_000])) if schema.user else 1, 1))
    like = crowd.take(np.arange(len(cells)) % len(crowd))
    users = np.r_[np.full(len(cells), 2**40, np.uint64), crowd.user]
    features, target = np.hsplit(cells, [len(schema.features)])
    return Rows(
        np.vstack([features.astype(np.float32), crowd.features]),
        np.concatenate([target if schema.further else target[:, 0], crowd.target]),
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
    if query.layout.exact_only or query.layout.summed:
        with pytest.raises(HedgerowError, match="cannot be made private"):
            released(query, crowd, schema)
        return
    shift = released(query, joined(crowd, schema, data), schema) - released(query, crowd, schema)
    assert np.linalg.norm(shift.astype(np.float64)) <= query.layout.sensitivity
