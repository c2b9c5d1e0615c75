"""Whether a feature's values have moved from the noisy distribution that training bought."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from hedgerow.evaluation.coverage import user_weights
from hedgerow_core import Column, FeatureDistribution, Floats, Rows

_LEVELS = np.r_[0.02, np.arange(1, 10) / 10, 0.98]  # the quantiles at which a number's distributions are compared
_MOST_LABELS = 100  # of a category, that are tested; the bound on false alarms still counts them all


def moved_features(
    columns: Sequence[Column], distributions: Sequence[FeatureDistribution], rows: Rows, false_alarms: float
) -> dict[str, dict[str, Any]]:
    """Those that have moved, the furthest first, each with its largest change in a share of the users."""
    weights, moved = user_weights(rows.user), {}
    users = round(weights.sum())
    totals = _totals(distributions)
    for column, trained, total, values in zip(columns, distributions, totals, rows.features.T, strict=True):
        shares = np.bincount(trained.bins(values), weights, len(trained.shares)) / users
        if shift := _shift(column, trained, total, shares, users, false_alarms / len(columns)):
            moved[column.name] = shift
    return dict(sorted(moved.items(), key=lambda item: -abs(item[1]["now"] - item[1]["training"])))


def _totals(distributions: Sequence[FeatureDistribution]) -> list[tuple[float, float]]:
    """The users behind each distribution, and the noise in that. Noisy ones count the same users, and are pooled."""
    totals = np.array([each.counts.sum() + each.missing for each in distributions])
    variances = np.array([each.covariance_with(np.ones(len(each.shares))).sum() for each in distributions])
    if not variances.all():
        return list(zip(totals.tolist(), np.sqrt(variances).tolist(), strict=True))
    return [(float(np.average(totals, weights=1 / variances)), float((1 / variances).sum() ** -0.5))] * len(totals)


def _shift(
    column: Column,
    trained: FeatureDistribution,
    users_before: tuple[float, float],
    shares: Floats,
    users: int,
    false_alarms: float,
) -> dict[str, Any] | None:
    """Each test compares a mean over the two samples: of a category, of being missing, of lying below a quantile, or
    of a number's rank. Its variance is that of both samples and of the noise. Bonferroni's bound joins the tests.
    """
    (total, total_noise), counts = users_before, np.append(trained.counts, trained.missing)
    if total <= 3 * total_noise:  # so little was bought that no share is known
        return None
    # What the counts lack of the pooled total goes to each bin as its noise covaries with their sum.
    pull = trained.covariance_with(np.ones(len(counts))) if trained.noise else np.ones(len(counts))
    counts += (total - counts.sum()) * (pull := pull / pull.sum())
    names, tests = _ranges(column, trained) if column.categories is None else _labels(column, shares - counts / total)
    chances = np.full(len(tests), false_alarms / len(tests if column.categories is None else counts))
    if column.kind == "number":
        # A shift moves every quantile a little. The mean rank adds those up, and gets half of the chance.
        ranks = np.cumsum(trained.shares[:-1]) - trained.shares[:-1] / 2
        tests = np.vstack([tests, np.append(ranks, (1 - trained.shares[-1]) / 2)])
        chances = np.append(chances, false_alarms) / 2
    before, now = tests @ counts / total, tests @ shares
    # The variance of a rare event is easily underrated, so the largest of either sample's and their mixture's is used.
    variance = np.max([_variance(tests, each) for each in (trained.shares, shares, (trained.shares + shares) / 2)], 0)
    centred = tests - (tests @ pull)[:, None]
    noise = (trained.covariance_with(centred) * centred).sum(axis=1) + (total_noise * (tests @ pull - now)) ** 2
    errors = (
        np.sqrt(variance * (1 / users + 1 / total) + noise / total**2) + 1e-4
    )  # sums are rounded to about 1e-5 a row
    excess = np.abs(now - before) / errors / [-NormalDist().inv_cdf(chance / 2) for chance in chances]
    if excess.max() <= 1:
        return None
    clear = excess[: len(names)] >= min(excess[: len(names)].max(), 1)
    largest = int(np.argmax(clear * np.abs(now - before)[: len(names)]))
    return {"values": names[largest], "training": float(np.clip(before[largest], 0, 1)), "now": float(now[largest])}


def _labels(column: Column, changes: Floats) -> tuple[list[str], Floats]:
    """The categories whose shares changed most, in words and as (categories, bins) indicators."""
    names, picked = (
        [*map(repr, column.categories or ()), "missing or unknown"],
        np.argsort(-abs(changes))[:_MOST_LABELS],
    )
    return [names[each] for each in picked], 1.0 * (np.arange(len(changes)) == picked[:, None])


def _ranges(column: Column, trained: FeatureDistribution) -> tuple[list[str], Floats]:
    """The values up to some quantiles, and the missing ones, in words and as (sets, bins) indicators."""
    bins = np.arange(len(trained.shares))
    below = np.cumsum(trained.shares[:-1])
    cuts = np.searchsorted(below, _LEVELS * below[-1])
    # Where one bin holds most values, the cut before it matters as much as the cut after.
    cuts = np.unique(np.r_[cuts, cuts[trained.shares[cuts] > 0.1] - 1])
    cuts = cuts[(cuts >= 0) & (cuts < len(below) - 1)]
    ends = np.floor(trained.edges[cuts + 1]) if trained.discrete else trained.edges[cuts + 1]
    names = [f"up to {column.text(end)}" for end in ends.tolist()]
    return [*names, "missing"], 1.0 * np.vstack([bins <= cuts[:, None], bins == bins[-1]])


def _variance(tests: Floats, shares: Floats) -> Floats:
    variance: Floats = np.maximum(np.square(tests) @ shares - np.square(tests @ shares), 0)
    return variance
