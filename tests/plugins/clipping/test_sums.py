import itertools
import math
import os
import subprocess
import sys

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow_core import Contribution, HedgerowError, Layout, Query, Release, Rows
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.clipping.sums import clipped_sum
from hedgerow_plugins.clipping.users import keyed_hashes, sample_users
from hedgerow_plugins.statistics.counts import Count
from samples import holding, population


@attrs.frozen(eq=False)
class Given:
    shape: Layout
    contribution: Contribution

    def layout(self):
        return self.shape

    def contribute(self, rows):
        return self.contribution


def summed(layout, contribution, one_user=False, private=True):
    count = len(contribution.values)
    rows = Rows(np.zeros((count, 1), np.float32), np.zeros(count), np.zeros(count, np.uint64))
    rows = attrs.evolve(rows, starts=np.array([0, count]) if one_user else None)
    return clipped_sum(rows, Query(Given(layout, contribution), Release("sum", "train", float(private)), 0), Secret())


@settings(max_examples=400)
@given(
    rows=st.sampled_from([1, 2, 7, 10_000]),
    width=st.integers(1, 3),
    histograms=st.integers(0, 3),
    nodes=st.sampled_from([1, 3]),
    coded=st.booleans(),
    size=st.sampled_from([1e-300, 0.01, 1.0, 1e6, 1e300, math.inf, math.nan]),
    seed=st.integers(0, 99),
)
def test_one_user_moves_a_sum_by_at_most_its_sensitivity(rows, width, histograms, nodes, coded, size, seed):
    rng = np.random.default_rng(seed)
    codes = tuple(rng.integers(-9000, 9000, (2, 4)) // 10 ** (seed % 3) for _ in range(histograms * coded))
    layout = Layout(0.7, width, nodes=nodes, cells=(4,) * histograms, codes=codes)
    cells = rng.integers(0, 1 + seed % 4, (rows, histograms), dtype=np.uint8) if histograms else None
    contribution = Contribution(size * rng.normal(seed % 2, 1, (rows, width)), rng.integers(-1, nodes, rows), cells)
    assert np.linalg.norm(layout.encode(summed(layout, contribution, rows > 1))) <= layout.sensitivity


def test_a_user_within_the_bound_is_left_whole_and_one_past_it_keeps_their_direction():
    layout = Layout(5.0, width=2)
    within, past = (summed(layout, Contribution(np.array([values]))) for values in ([0.3, -0.4], [30.0, -40.0]))
    assert within.ravel() * layout.unit == pytest.approx([0.3, -0.4], abs=1e-4)
    assert past.ravel() * layout.unit == pytest.approx([3, -4], abs=1e-4)


def test_a_users_opposite_rows_cancel_before_clipping():
    total = summed(Layout(1.0), Contribution(np.array([[10.0], [-9.5]])), one_user=True)
    assert total.item() == 2**15


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_packed_sums_do_not_wrap(private, width):
    values = np.tile(np.eye(width)[-1] * -1, (200_000, 1))
    total = summed(
        Layout(1.0, width, cells=(2,)), Contribution(values, cells=np.ones((200_000, 1), np.uint8)), False, private
    )
    assert total[0].tolist() == [[0] * width, [0] * (width - 1) + [-200_000 * 2**16]]


@pytest.mark.parametrize("one_user", [False, True])
@pytest.mark.parametrize("codes", [(), (np.eye(2, dtype=np.int64) * 4096,)])
@pytest.mark.parametrize(
    ("node", "cell"), [(1, 0), (-2, 0), (2**32, 0), (math.nan, 0), (math.inf, 0), (0, 2), (0, 255)]
)
def test_a_row_outside_the_layout_adds_nothing_and_without_privacy_is_an_error(node, cell, codes, one_user):
    layout = Layout(1.0, cells=(2,), codes=codes)
    contribution = Contribution(np.full((2, 1), 0.25), np.array([node, 0]), np.array([[cell], [1]], np.uint8))
    assert summed(layout, contribution, one_user).ravel().tolist() == [0, 2**14]
    with pytest.raises(HedgerowError, match="does not fit its layout"):
        summed(layout, contribution, one_user, private=False)


@attrs.frozen
class Computed:
    """A statistic whose values are any function of the rows."""

    function: object
    shape: Layout = attrs.Factory(lambda: Layout(1.0))

    def layout(self):
        return self.shape

    def contribute(self, rows):
        values = self.function(rows)
        return Contribution(values, factors=np.ones_like(values) if self.shape.products else None)


def total_of(statistic, features, users=None):
    opening, _ = holding(features, user=users)
    with opening as store:
        return store.total([Query(statistic, Release("sum", "train", 1.0), 0)])[0].steps


def halves(rows):
    return np.full((len(rows), 1), 0.5)


def raising(rows):
    return halves(rows) * np.ones(2)[rows.features.astype(int)]


def misshapen(rows):
    return halves(rows)[rows.features[:, 0] < 2]


def overflowing(rows):
    return halves(rows) * np.exp(np.where(rows.features < 2, 0, 1e4))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", [Layout(1.0), Layout(1.0, products=((1, 1),))])
@pytest.mark.parametrize("users", [None, np.arange(101) // 3])
@pytest.mark.parametrize("function", [raising, misshapen, overflowing])
def test_users_on_whom_a_statistic_fails_add_nothing_and_the_others_add_the_same(function, users, layout):
    features, statistic = np.isin(np.arange(101), [0, 1, 2, 51, 52, 53, 99, 100]) * 4.0, Computed(function, layout)
    others = total_of(statistic, features[features < 2], None if users is None else users[features < 2])
    assert others.item() > 0 and total_of(statistic, features, users) == others
    assert total_of(statistic, features[:3], None if users is None else users[:3]) == 0


def test_a_statistic_that_fails_on_blank_rows_too_raises_its_error_without_quoting_a_row():
    with pytest.raises(KeyError, match=r"\(0\.0\)") as failure:
        total_of(Computed(lambda rows: {}[rows.features[0, 0]]), [4.0, 3.0])
    assert failure.value.__context__ is None
    with pytest.raises(HedgerowError, match="does not fit its layout"):
        total_of(Computed(lambda rows: np.ones((len(rows), 2))), [4.0, 3.0])


@pytest.mark.parametrize("layout", [Layout(1.0, cells=(0,)), Layout(1.0, nodes=0), Layout(1.0, resolution=2**31)])
def test_a_bad_layout_is_refused_even_without_rows(layout):
    with pytest.raises(HedgerowError, match="not valid"):
        summed(layout, Contribution(np.ones((0, 1))))


def test_codes_that_floats_cannot_add_exactly_are_refused():
    joint = np.array([[2**62, 500 - 2**62]])
    layout = Layout(1.0, cells=(1, 1), codes=(np.zeros((0, 1), np.int64),) * 2, joint_code=joint)
    with pytest.raises(HedgerowError, match="code is too large"):
        summed(layout, Contribution(np.ones((1, 1)), cells=np.zeros((1, 2), np.uint8)))


def test_each_user_is_whole_and_in_one_stage():
    users = np.random.default_rng(0).integers(0, 5000, 600_000)
    opening, context = holding(np.zeros(len(users)), user=users, holdout=0.2, threads=2)
    with opening as store:
        blocks = [set(rows.user.tolist()) for stage in store.blocks.values() for rows in stage]
        calibrating = population(store, context, math.inf, "calibrate")[0].ask(Count(), 1).total.item()
    assert len(blocks) > 2
    assert sum(map(len, blocks)) == len(set.union(*blocks)) == 5000
    assert calibrating == pytest.approx(1000, abs=100)


def test_samples_are_siphash_and_independent_between_keys():
    # CPython hashes bytes with SipHash-1-3, under a key of zeros when its seed is 0.
    code = "print(hash((12345).to_bytes(8, 'little')) % 2**64)"
    expected = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "0"})
    assert keyed_hashes(np.array([12345], np.uint64), np.uint64(0), np.uint64(0))[0] == int(expected)
    first, second = (
        sample_users(np.arange(100_000, dtype=np.uint64), Secret.from_seed(seed).key, 0.5) for seed in (1, 2)
    )
    assert (first & second).mean() == pytest.approx(0.25, abs=0.005)


def test_a_user_is_clipped_the_same_in_any_block():
    rng = np.random.default_rng(0)
    codes, joint = tuple(rng.integers(-4000, 4000, (2, 3, 4))), rng.integers(-4000, 4000, (2, 8))
    layout, sizes = Layout(4.0, 2, cells=(4, 4), codes=codes, joint_code=joint), [*rng.integers(1, 60, 300), 5000, 1]
    starts = np.cumsum([0, *sizes])
    values, cells = rng.normal(0, 0.2, (starts[-1], 2)), rng.integers(0, 4, (starts[-1], 2), dtype=np.uint8)
    rows = Rows(np.zeros((len(values), 1), np.float32), values[:, 0], np.zeros(len(values), np.uint64), starts=starts)
    query = Query(Given(layout, Contribution(values, cells=cells)), Release("sum", "train", 1.0), 0)
    alone = [summed(layout, Contribution(values[a:b], cells=cells[a:b]), True) for a, b in itertools.pairwise(starts)]
    assert (clipped_sum(rows, query, Secret()) == sum(alone)).all()
    assert 0.99 < max(np.linalg.norm(layout.encode(each)) for each in alone) / layout.sensitivity <= 1


def coded_layout(rng, bound, sizes):
    codes = tuple(rng.integers(-4000, 4000, (length, size)) for length, size in zip((3, 0, 11), sizes, strict=True))
    return Layout(bound, 2, cells=sizes, codes=codes, joint_code=rng.integers(-4000, 4000, (9, sum(sizes))))


@pytest.mark.parametrize("rows", [2, 5, 12, 13, 40])
@pytest.mark.parametrize("sizes", [(4, 3, 7), (4, 3, 1500)])
def test_a_users_coded_rows_cancel_and_then_fill_the_bound(rows, sizes):
    rng = np.random.default_rng(rows)
    layout = coded_layout(rng, 0.5, sizes)
    lengths = []
    for _ in range(20):
        values, cells = 1 + rng.normal(0, 0.3, (rows, 2)), rng.integers(sizes, size=(rows, 3)).astype(np.uint16)
        lengths.append(np.linalg.norm(layout.encode(summed(layout, Contribution(values, cells=cells), True))))
    assert 0.995 * layout.sensitivity < np.median(lengths) and max(lengths) <= layout.sensitivity


@pytest.mark.parametrize("rows", [2, 12, 14])
@pytest.mark.parametrize("size", [1.0, 1e8, 1e160, math.nan])
def test_coded_rows_that_nearly_cancel_stay_within_the_bound(rows, size):
    layout = coded_layout(np.random.default_rng(0), 0.5, (4, 3, 7))
    values = size * np.tile([[1.0, 2.0], [-1.0001, -2.0]], (rows // 2, 1))
    total = summed(layout, Contribution(values, cells=np.ones((rows, 3), np.uint8)), True)
    assert np.linalg.norm(layout.encode(total)) <= layout.sensitivity


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize(("rows", "nodes", "width"), [(3, 1, 1), (5000, 1, 2), (70_000, 4, 3), (70_000, 32, 2)])
def test_cells_give_the_same_sums_by_row_and_by_column(private, rows, nodes, width):
    rng, sizes = np.random.default_rng(0), (7, 2, 5, 7, 1, 3)
    layout, cells = Layout(1.0, width, nodes, sizes), rng.integers(sizes, size=(rows, 6)).astype(np.uint8)
    values, node = rng.normal(2, 1, (rows, width)), rng.integers(-1, nodes, rows)
    by_row, by_column = (
        summed(layout, Contribution(values, node, np.array(cells, order=order)), False, private) for order in "CF"
    )
    assert by_row.any() and np.array_equal(by_row, by_column)


@pytest.mark.parametrize("size", [0.1, 0.4])
def test_values_that_are_asked_about_again_are_clipped_for_their_new_nodes(size):
    layout, cells, values = Layout(1.0, nodes=4, cells=(2,)), np.zeros((4, 1), np.uint8), np.full((4, 1), size)
    rows = Rows(np.zeros((4, 1), np.float32), np.zeros(4), np.zeros(4, np.uint64), starts=np.array([0, 4]))
    values.flags.writeable = False
    for node in (np.arange(4), np.zeros(4, int)):
        query = Query(Given(layout, Contribution(values, node, cells)), Release("sum", "train", 1.0), 0)
        total = clipped_sum(rows, query, Secret())
        assert np.array_equal(total, summed(layout, Contribution(values.copy(), node, cells), True))
        assert np.linalg.norm(total) <= layout.sensitivity
