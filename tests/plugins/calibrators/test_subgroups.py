"""Bands that nobody declared."""

import attrs
import numpy as np
import pytest

from hedgerow_core import Column, FeatureDistribution
from hedgerow_plugins.calibrators.subgroups import By

NUMBER = Column("x", min=0, max=100)


def counted(values):
    cuts = np.linspace(0, 100, 65, dtype=np.float32)[1:-1]
    counts = np.bincount(np.searchsorted(cuts, values), minlength=65).astype(float)
    return FeatureDistribution.of(NUMBER, cuts, counts, 0.0)


@pytest.mark.parametrize("seen", [np.asarray, counted])
@pytest.mark.parametrize(
    ("values", "shares"),
    [
        (np.linspace(0, 100, 1000), [0.25] * 4),
        (np.repeat([0.0, 100.0], [900, 100]), [0.9, 0.1]),
        (np.r_[np.zeros(500), np.linspace(10, 100, 500)], [0.5, 0.25, 0.25]),
        (np.full(1000, 7.0), [1.0]),
    ],
)
def test_bands_are_about_quarters_and_none_is_empty(seen, values, shares):
    partition = By("x").partition(NUMBER, seen(values))
    found = np.bincount(partition.groups(values), minlength=partition.count) / len(values)
    assert found == pytest.approx([*shares, 0], abs=0.04) and all(cut % 1 == 0 for cut in partition.cuts)


def test_a_few_whole_numbers_get_a_band_each():
    partition = By("x").partition(Column("x", min=1, max=3, integer=True))
    assert partition.labels == ["1", "2", "3", "(missing)"]
    assert partition.groups(np.array([1, 3, np.nan])).tolist() == [0, 2, 3]


def test_noise_in_empty_bins_makes_no_band():
    values = np.repeat([0.0, 100.0], [700, 900])
    for seed in range(30):
        seen = counted(values)
        noisy = attrs.evolve(seen, counts=seen.counts + np.random.default_rng(seed).normal(0, 30, 64), noise=30.0)
        (cut,) = By("x").partition(NUMBER, noisy).cuts
        assert 0 < cut <= 100
