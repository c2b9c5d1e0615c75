import numpy as np
import pytest

import hedgerow
from hedgerow_core import Column, FeatureDistribution
from samples import OFF, private

FEATURES = {
    "cost": {"min": 0, "max": 100},
    "visits": {"min": 0, "max": 9, "integer": True},
    "sort": {"categories": [0, 1, 2]},
}


def table(rows=20_000):
    rng = np.random.default_rng(0)
    cost = rng.lognormal(size=rows) * (rng.random(rows) < 0.7)
    X = np.c_[cost, rng.binomial(9, 0.3, rows), rng.choice(3, rows, p=[0.6, 0.3, 0.1])]
    X[rng.random(rows) < 0.2, 0] = np.nan
    return X, X[:, 1] + rng.normal(size=rows)


def fit(privacy, model, **sections):
    data = {"target": "y", "target_range": [-5, 15], "features": FEATURES}
    return hedgerow.build({"data": data, "privacy": privacy, "model": model, **sections}).fit(*table())


@pytest.mark.parametrize("privacy", [OFF, private(3)], ids=["exact", "private"])
@pytest.mark.parametrize("grower", ["smooth", "greedy", "random"])
def test_a_saved_model_knows_how_its_features_were_distributed(grower, privacy, tmp_path):
    fit(privacy, {"grower": grower, "trees": 3}, conformal={"score": "normalized", "holdout": 0.1}).save(tmp_path / "m")
    distributions, thresholds = hedgerow.load(tmp_path / "m").predictor.distributions, np.array([0, 1, 1.7, 4])
    for values, distribution in zip(table()[0].T, distributions, strict=True):
        assert distribution.below(thresholds) == pytest.approx((values[:, None] <= thresholds).mean(axis=0), abs=0.05)
        assert distribution.shares[-1] == pytest.approx(np.isnan(values).mean(), abs=0.02)
        assert (distribution.noise > 0) == (privacy is not OFF) and len(distribution.counts) < 100


@pytest.mark.parametrize("grower", ["smooth", "greedy"])
def test_counts_are_off_by_their_stated_noise(grower):
    errors = []
    for seed in range(5):
        model = fit(private(seed=seed), {"grower": grower})
        for values, each in zip(table()[0].T, model.predictor.distributions, strict=True):
            true = np.bincount(each.bins(values), minlength=len(each.shares))
            errors.extend((np.append(each.counts, each.missing) - true) / each.noise)
    assert abs(np.mean(errors)) < 0.5 and 0.7 < np.std(errors) < 1.3


def test_greedy_takes_its_questions_from_the_same_histogram():
    releases = fit(private(), {"grower": "greedy", "trees": 2}, conformal={"score": "cqr"}).privacy.releases
    assert sum(release.count for release in releases if "feature counts" in release.name) == 1


def test_shares_drop_the_noise_of_empty_bins_and_draws_follow_them():
    column, counts = Column("c", "category", categories=tuple("abcd")), np.array([610.0, -25, 5, 310, 100])
    distribution = FeatureDistribution.of(column, np.arange(3) + 0.5, counts, 20.0)
    assert distribution.shares == pytest.approx([0.603, 0, 0, 0.303, 0.093], abs=1e-3)
    drawn = distribution.draw(20_000, np.random.default_rng(0))
    assert set(drawn[~np.isnan(drawn)]) == {0, 3}
    assert np.bincount(distribution.bins(drawn)) / 20_000 == pytest.approx(distribution.shares, abs=0.01)


@pytest.mark.parametrize(("edges", "counts"), [([0, 1], [1, 2]), ([0, 2, 1], [1, 2]), ([0, 1], [np.nan]), ([0], [])])
def test_a_damaged_distribution_is_refused(edges, counts):
    with pytest.raises(hedgerow.HedgerowError, match="increasing edges"):
        FeatureDistribution(np.array(edges, np.float32), np.array(counts, float), 0.0, 0.0)
