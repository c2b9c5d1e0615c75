import attrs
import numpy as np
import pytest

from hedgerow_core import Contribution, HedgerowError, Layout, Query, Release, Rows
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.clipping.sums import clipped_sum

LAYOUT = Layout(2.0, 6, products=((3, 2), (2, 4)))


@attrs.frozen
class OfFeatures:
    """The first five features are the factors, and the other six the values."""

    shape: Layout = LAYOUT

    def layout(self):
        return self.shape

    def contribute(self, rows):
        return Contribution(rows.features[:, 5:], factors=rows.features[:, :5])


def summed(features, users=None, private=True, statistic=None, rate=1.0):
    starts = None if users is None else np.flatnonzero(np.r_[True, np.diff(users) != 0, True])
    ids = np.arange(len(features)) if users is None else users
    rows = Rows(np.asarray(features, np.float32), np.zeros(len(features)), ids.astype(np.uint64), starts=starts)
    query = Query(statistic or OfFeatures(), Release("sum", "train", float(private), rate), 0)
    return clipped_sum(rows, query, Secret(b"key")).ravel()


def by_hand(features):
    return np.r_[(features[:, :3].T @ features[:, 5:7]).ravel(), (features[:, 3:5].T @ features[:, 7:]).ravel()]


@pytest.mark.parametrize("size", [1, 2, 30])
def test_each_users_products_are_added_up_and_then_clipped_together(size):
    rng = np.random.default_rng(size)
    features, users = rng.normal(size=(600, 11)) * 0.7 / size**0.25, np.arange(600) // size
    totals = np.array([by_hand(features[users == user]) for user in np.unique(users)])
    lengths = np.linalg.norm(totals, axis=1, keepdims=True)
    longest = np.reshape([np.linalg.norm(by_hand(row[None])) for row in features], (-1, size)).max(axis=1)
    lengths = np.maximum(lengths, longest[:, None])  # so that each row fits its integers
    assert lengths.min() < LAYOUT.bound < lengths.max()
    expected = (totals / np.maximum(lengths / LAYOUT.bound, 1)).sum(axis=0)
    assert summed(features, users if size > 1 else None) * LAYOUT.unit == pytest.approx(expected, abs=0.02)


def test_without_privacy_nothing_is_clipped():
    features = np.random.default_rng(0).normal(size=(50, 11)) * 2
    assert summed(features, private=False) * LAYOUT.unit == pytest.approx(by_hand(features), abs=0.05)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e18, np.inf, np.nan])
@pytest.mark.parametrize("rows", [1, 2, 9, 40_000])
def test_no_user_adds_more_than_the_sensitivity(rows, scale):
    rng = np.random.default_rng(rows)
    alike = np.tile(rng.normal(size=11), (rows, 1))
    cancelling = alike * np.c_[np.ones((rows, 5)), np.tile((-1.001) ** (np.arange(rows) % 2), (6, 1)).T]
    for features in (alike, cancelling, rng.normal(size=(rows, 11))):
        features[0] *= scale
        assert np.linalg.norm(summed(features, np.zeros(rows)).astype(float)) <= LAYOUT.sensitivity


def test_the_sum_is_exactly_the_same_however_the_rows_are_divided():
    features = np.random.default_rng(0).normal(size=(20_000, 11))
    assert np.array_equal(summed(features), summed(features[:777]) + summed(features[777:][::-1]))


def test_a_cohort_sums_its_part_of_the_users():
    features = np.ones((8000, 11))
    assert summed(features, rate=0.25) / summed(features) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("products", [((3, 2), (3, 4)), ((5, 5),), ((5, 6), (0, 0))])
def test_a_contribution_that_does_not_fit_its_products_is_refused(products):
    with pytest.raises(HedgerowError, match=r"does not fit its layout|not valid"):
        summed(np.ones((4, 11)), statistic=OfFeatures(Layout(1.0, 6, products=products)))
