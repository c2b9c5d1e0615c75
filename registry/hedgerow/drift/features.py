"""Whether a feature's values have moved from the noisy distribution that training estimated."""

import re
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from hedgerow.drift.baseline import Baseline
from hedgerow.evaluation.coverage import user_weights
from hedgerow.tables.encoding import open_categories
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import fold
from hedgerow_core import SAMPLE_WEIGHT, Column, FeatureDistribution, Floats, Rows

_LEVELS = np.r_[0.02, np.arange(1, 10) / 10, 0.98]  # the quantiles at which a number's distributions are compared
_MOST_LABELS = 100  # Only so many of a category's labels are tested, but the bound on false alarms counts them all.
_UNFOUND = 60  # A finder names a label whose users are this many times the noise of the whole budget.
_RARE = 0.005  # It may leave out a label with this share of the users even without noise.
_FILLER = re.compile(r"\W*(0|1|9+|n\W?a|nan|nil|null|none|unk|blank|empty|missing|un(known|\w+ed)|not? .*)?\W*")


def moved_features(
    columns: Sequence[Column], training: Baseline, rows: Rows, false_alarms: float, by_class: bool = False
) -> dict[str, dict[str, Any]]:
    """The features that have moved, each with its largest change in a share of the users."""
    weightings, moved = training.weightings(rows), {}
    if by_class and len(weightings) > 1:  # Private training may count each class's weights in a unit of their own.
        classes = np.unique(rows.target, return_inverse=True)[1]
        means = np.bincount(classes, weightings[0]) / np.bincount(classes)
        weightings += [weightings[0] / np.maximum(means[classes], 1e-300), 1.0 * (weightings[0] > 0)]
    effective, views = training.effective_share(weightings[0]), [each * user_weights(rows.user) for each in weightings]
    by_user = np.bincount(np.unique(rows.user, return_inverse=True)[1], views[0])
    users = by_user.sum() ** 2 / (by_user @ by_user)  # Kish's effective sample size
    slack = 1 if SAMPLE_WEIGHT in rows.context else training.imbalance
    features = zip(columns, training.distributions, training.totals(), rows.features.T, strict=True)
    for column, trained, (total, noise), values in features:
        if total <= 3 * noise or column.categories == ():  # No share is known, or every value counts as missing.
            continue
        bins = trained.bins(values)
        shares = np.array([np.bincount(bins, each, len(trained.shares)) / each.sum() for each in views])
        samples = _Samples(total, noise, 1 / users + 1 / (effective * total), slack)
        if shift := _shift(column, trained, samples, shares, false_alarms / len(columns)):
            moved[column.name] = shift
    return moved


def new_labels(
    columns: Sequence[Column], training: Baseline, frame: Frame, rows: Rows, false_alarms: float
) -> dict[str, dict[str, Any]]:
    """The features with a common label that training cannot have had, each with the most that its share can have been.

    The distributions count such a label as missing, so they do not show one that took the place of empty cells.
    A label that was common in training would have been found. A declared list may leave out any label, so there only
    the usual words for an empty cell count.
    """
    weights, moved = user_weights(rows.user), {}
    users = training.users * training.effective_share(training.weightings(rows)[0])
    unfound = _UNFOUND * training.noise * training.sites * sum(c.found for c in columns if c.kind == "category") ** 0.5
    for column, values in zip(columns, rows.features.T, strict=True):
        if column.kind != "category" or not np.isnan(values).any():
            continue
        codes, labels = open_categories(frame, column.name)
        unlisted = np.isnan(values) & (codes >= 0)
        shares = np.bincount(codes[unlisted], weights[unlisted], len(labels)) / weights.sum()
        if not column.found:
            shares = shares * [bool(_FILLER.fullmatch(fold(str(label)).strip("_"))) for label in labels]
        most = _RARE + (column.found * unfound + 5) / users
        if (now := float(shares.max(initial=0))) > most:
            # Chernoff's bound, for each of the labels that could have had that share.
            chance = np.exp(-weights.sum() * (now * np.log(now / most) - now + most)) / most
            if chance < false_alarms / len(columns):
                moved[column.name] = {"values": f"{labels[shares.argmax()]!r} (new)", "training": most, "now": now}
    return moved


class _Samples(NamedTuple):
    total: float  # the weight of the training users
    noise: float  # the standard deviation of that
    sampling: float  # the variance of a difference in means, for values of variance 1
    slack: float  # Unknown weights may have made a share this many times smaller in training.


def _shift(
    column: Column, trained: FeatureDistribution, samples: _Samples, views: Floats, false_alarms: float
) -> dict[str, Any] | None:
    """The largest change in one feature, or None if chance explains them all.

    Each test compares a mean over the two samples: of a category, of being missing, of lying below a quantile, or
    of a number's rank. Its variance is that of both samples and of the noise. Bonferroni's bound joins the tests.
    The `views` are the bins' shares under each weighting of the rows, and any mean between theirs is accepted.
    """
    (total, total_noise, sampling, slack), shares = samples, views[0]
    counts = np.append(trained.counts, trained.missing)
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
    before, now = np.clip(tests @ counts / total, 0, 1), tests @ shares
    # The variance of a rare event is easily underrated, so the largest of either sample's and their mixture's is used.
    variance = np.max([_variance(tests, each) for each in (trained.shares, shares, (trained.shares + shares) / 2)], 0)
    centred = tests - (tests @ pull)[:, None]
    noise = (trained.covariance_with(centred) * centred).sum(axis=1) + (total_noise * (tests @ pull - now)) ** 2
    errors = np.sqrt(variance * sampling + noise / total**2) + 1e-4  # The last term covers rounding.
    means = tests @ views.T
    gaps = np.maximum(means.min(axis=1) / slack - before, (1 - means.max(axis=1)) / slack - (1 - before))
    excess = gaps / errors / [-NormalDist().inv_cdf(chance / 2) for chance in chances]
    if excess.max() <= 1:
        return None
    clear = excess[: len(names)] >= min(excess[: len(names)].max(), 1)
    largest = int(np.argmax(clear * np.abs(now - before)[: len(names)]))
    return {"values": names[largest], "training": float(before[largest]), "now": float(now[largest])}


def _labels(column: Column, changes: Floats) -> tuple[list[str], Floats]:
    """The categories whose shares changed most, in words and as (categories, bins) indicators."""
    names = [*map(repr, column.categories or ()), "missing or unknown"]
    picked = np.argsort(-abs(changes))[:_MOST_LABELS]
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
