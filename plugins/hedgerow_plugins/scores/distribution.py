"""Predictive distributions from the calibration users' signed residuals.

A row's distribution is that of the residuals in its band of the prediction, moved to its own centre and spread. These
are Mondrian conformal predictive distributions (Bostrom, Johansson and Lofstrom 2021).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import attrs
import numpy as np

from hedgerow_core import (
    Cases,
    Floats,
    HedgerowError,
    Promise,
    Purpose,
    Thresholds,
    traits,
)
from hedgerow_plugins.adjusters.histograms import Counted, Histogram, count, size_edges
from hedgerow_plugins.calibrators.groups import ByGroup
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.scores.ends import Ends, halved
from hedgerow_plugins.scores.residuals import Errors, Residual, Signed
from hedgerow_plugins.scores.scaled import Scaled

_SURVEY_SHARE = 0.015
# The distribution's share of the budget grows with the users, counted in deviations of a whole budget's noise. Where
# they are few, the thresholds need the budget more, and their own counts give most of the distribution.
_SHARES, _SHARE_SIGMAS = (0.02, 0.18), (50, 250)
_BAND_USERS, _BAND_SIGMAS = 400, 350  # A band needs so many users, and so many of those deviations.
_ASYMMETRY = 0.1  # Before the counts, a distribution is taken to be about this far from a symmetric one.
_ROUNDING = 1e-12  # This keeps a level that falls exactly on a rank from missing it by a float's error.


def with_distribution(
    sample: Sample, calibrate: Callable[[Sample], Thresholds], exchangeable: bool = True
) -> tuple[Thresholds, "Distribution | None"]:
    """The thresholds that `calibrate` sets and, where new rows are `exchangeable` with these, their distribution.

    For another model's outputs, only the scores `signed` and `scaled` pay for one.
    """
    score = sample.score
    wanted = exchangeable and isinstance(score, Residual if sample.source.predictor else (Signed, Scaled))
    plan = _Plan.of(sample) if wanted else None
    share = sample.gate.remaining * (1 - plan.share if plan else 1)

    def on(part: float, promise: Promise, **changes: str) -> Thresholds:
        scorer = attrs.evolve(sample.source.scorer, score=attrs.evolve(cast(Any, score), **changes))
        source = attrs.evolve(sample.source, scorer=scorer)
        return calibrate(attrs.evolve(sample, gate=sample.gate.portion(part), promise=promise, source=source))

    if isinstance(score, Signed) and score.side == "both":
        thresholds: Thresholds = Ends(*(on(share / 2, halved(sample.promise), side=end) for end in ("lower", "upper")))
    else:
        thresholds = on(share, sample.promise) if plan else calibrate(sample)
    return thresholds, plan.estimate(sample, thresholds) if plan else None


@attrs.frozen(eq=False)
class _Plan:
    """How a distribution is estimated: from which `residuals`, for which `share` of the budget."""

    residuals: Errors
    share: float = _SHARES[1]
    whole: bool = False

    @classmethod
    def of(cls, sample: Sample) -> "_Plan":
        """Count the users, and those whose target is a whole number. The score `signed` needs neither."""
        population, score, floor = sample.population, sample.score, sample.source.scorer.ends[0]
        if isinstance(score, Signed):
            return cls(Errors(score, "residual"))
        fractions = Histogram(Errors(score, "fraction", floor=floor), np.zeros(1), bands=2)
        answer = population.ask(fractions, _SURVEY_SHARE, "whole numbers", Purpose.INTERVALS)
        (broken, whole), (_, lowest) = answer.total.reshape(2, 2)
        users, sigma = broken + whole + lowest, answer.sigma * math.sqrt(_SURVEY_SHARE)
        # The middle knots of a fitted score lie at known ranks of the predictions, so the bands are about even.
        knots = np.array(score.knots[1:-3] if isinstance(score, Scaled) else ())
        is_whole = whole > 2.5 * answer.sigma and broken <= min(3 * answer.sigma, whole / 3)
        # Where many rows sit at the lowest value, the shape changes much with the prediction, so bands are worth more.
        needed = _BAND_SIGMAS / (3 if lowest > max(0.05 * users, 2 * answer.sigma) else 1)
        bands = min(int(users / max(_BAND_USERS, needed * sigma)), len(knots), 5)
        places = np.arange(1, bands) * len(knots) / max(bands, 1) - 0.5
        cuts = np.interp(places, np.arange(len(knots)), knots) if bands > 1 else np.zeros(0)
        share = float(np.interp(users / max(sigma, 1e-9), _SHARE_SIGMAS, _SHARES))
        # A whole number at the lowest value needs no place of its own, since its half step holds it.
        return cls(Errors(score, "residual", cuts, -np.inf if is_whole else floor), share, bool(is_whole))

    def estimate(self, sample: Sample, thresholds: Thresholds) -> "Distribution":
        """The distribution, for all that is left of the budget."""
        population, cuts, score = sample.population, self.residuals.cuts, sample.score
        if not population.private:
            values, band, weights = population.reveal(self.residuals).T
            members = [band == k for k in range(len(cuts) + 1)] if len(cuts) else []
            if members and min(weights[each].sum() for each in members) >= _BAND_USERS / 4:
                return Distribution(
                    tuple(Band.exact(values[each], weights[each]) for each in members), cuts, self.whole
                )
            return Distribution((Band.exact(values, weights),), cuts[:0], self.whole)
        standard = isinstance(score, Scaled) and score.knots  # Its residuals are of about size 1.
        sizes = np.sinh(np.linspace(0.1, 6, 24)) / 4 if standard else size_edges(population.schema.target)
        histogram = Histogram(self.residuals, np.r_[-1e300, -sizes[::-1], sizes], len(cuts) + 1)
        found = count(population, [histogram], population.remaining, "distribution of errors", Purpose.INTERVALS)
        pooled = attrs.evolve(
            found[0], below=np.sum([each.below for each in found], 0), users=sum(each.users for each in found)
        )
        bands = []
        for counted in found:
            counted = pooled if counted.users < 8 * counted.sigma else counted
            # The first edge has only the rows at the target's lowest value below it.
            lowest = counted.below[0] / counted.users if counted.below[0] > 2 * counted.sigma else 0.0
            lowest *= self.residuals.floor > -np.inf
            counted = attrs.evolve(counted, edges=np.maximum(counted.edges, -sizes[-1]))
            if not lowest and traits.Score.of(score).range[0] == 0:
                counted = _blended(counted, thresholds)
            bands.append(Band.noisy(counted, min(lowest, 1 - 1e-9)))
        return Distribution(tuple(bands), cuts, self.whole)


def _blended(signed: Counted, thresholds: Thresholds) -> Counted:
    """Noisy counts of signed residuals, drawn towards the symmetric ones that the thresholds' own counts imply."""
    if not (
        isinstance(thresholds, ByGroup)
        and len(thresholds.parts) == 1
        and isinstance(sizes := thresholds.parts[0], TailCounts)
    ):
        return signed
    users = max(sizes.users, 1.0)
    # The highest edge was placed beyond all users, so noise alone lies above it.
    tails = np.r_[1, np.sort(sizes.above[:-1] / users)[::-1].clip(1e-4, 1), 1e-4]
    beyond = np.exp(np.interp(np.abs(signed.edges), np.r_[0, sizes.edges], np.log(tails))) / 2
    trust = 1 / (1 + (signed.sigma / (_ASYMMETRY * users)) ** 2) ** 2
    shares = trust * signed.below / max(signed.users, 1.0) + (1 - trust) * np.where(
        signed.edges < 0, beyond, 1 - beyond
    )
    return Counted(signed.edges, users * shares, users, math.hypot(trust * signed.sigma, (1 - trust) * sizes.sigma / 2))


@attrs.frozen(eq=False)
class Band:
    """Increasing residuals, and the weight at or `below` each, if they do not all weigh 1.

    They are the users' own or, if `smooth`, points on a curve whose weight ends at 1.
    """

    residuals: Floats
    below: Floats | None = None
    smooth: bool = False

    def __attrs_post_init__(self) -> None:
        arrays = self.residuals, self._weights[1:]
        if arrays[0].shape != arrays[1].shape or not all((each[1:] >= each[:-1]).all() for each in arrays):
            raise HedgerowError("the distribution is damaged: its residuals or their weights do not increase")

    @classmethod
    def exact(cls, residuals: Floats, weights: Floats) -> "Band":
        if (weights == 1).all():
            return cls(np.sort(residuals))
        order = np.argsort(residuals)
        return cls(residuals[order], np.cumsum(weights[order]))

    @classmethod
    def noisy(cls, counted: Counted, atom: float) -> "Band":
        """The curve through noisy counts, after an `atom` at minus infinity. A tail that noise hides is exponential."""
        from scipy.special import expit, logit

        noise = (counted.sigma + 0.5) / max(counted.users, 1.0)
        hidden = min(noise / (1 - atom), 0.12)
        levels = expit(np.linspace(1, -1, 61) * logit(hidden))
        sure, (low, high) = (
            counted.quantiles(atom + (1 - atom) * each) for each in (levels, np.array([3 * hidden, 1 - 3 * hidden]))
        )
        steps = np.arange(1, 21) / 2
        tail, reach = np.append(hidden * np.exp(-steps[:-1]), 0), steps / math.log(3)
        residuals = np.r_[sure[0] - (low - sure[0]) * reach[::-1], sure, sure[-1] + (sure[-1] - high) * reach]
        below = atom + (1 - atom) * np.r_[tail[::-1], levels, 1 - tail]
        return cls(np.maximum.accumulate(residuals), below, smooth=True)

    def cdf(self, residuals: Floats) -> Floats:
        weights = self._weights
        if self.smooth:
            return np.asarray(np.interp(residuals, self.residuals, weights[1:]))
        return np.asarray(weights[self.residuals.searchsorted(residuals, "right")] / (weights[-1] or 1.0))

    def quantiles(self, levels: Floats) -> Floats:
        """A user's own residuals are rounded away from the median, so that each quantile is a valid bound."""
        weights = self._weights
        if self.smooth:
            return np.asarray(np.interp(levels, weights[1:], self.residuals, left=-np.inf))
        ranks = levels * (weights[-1] + 1)
        lower = weights[:-1].searchsorted((ranks - 1) + ranks * _ROUNDING, "right")
        upper = weights.searchsorted(ranks * (1 - _ROUNDING))
        return np.asarray(np.r_[-np.inf, self.residuals, np.inf][np.where(levels < 0.5, lower, upper)])

    @functools.cached_property
    def _weights(self) -> Floats:
        """The weight of the first 0, 1, 2... residuals."""
        return np.arange(self.residuals.size + 1.0) if self.below is None else np.append(0.0, self.below)


@attrs.frozen(eq=False)
class Distribution:
    """The residuals in each of the `bands` between the `cuts` of the prediction. The target may be `whole` numbers."""

    bands: tuple[Band, ...]
    cuts: Floats
    whole: bool = False

    def __attrs_post_init__(self) -> None:
        if self.cuts.shape != (len(self.bands) - 1,):
            raise HedgerowError("the distribution is damaged: its bands do not fit their cuts")

    def outputs(self, scorer: Scorer) -> dict[str, Callable[..., Floats]]:
        return {
            "distribution": functools.partial(self.cdf, scorer),
            "quantiles": functools.partial(self.quantiles, scorer),
        }

    def cdf(self, scorer: Scorer, cases: Cases, at: Any) -> Floats:
        """The chance that the target is at most `at`: (N,) for a number, and (N, T) for a list."""
        points = _numbers(at, "at must be a number or a list of numbers", lambda values: values == values)
        centre, spread = _centre_and_spread(scorer, cases)
        # The residuals of a whole number are spread over the half steps on both its sides.
        residuals = ((np.floor(points) + 0.5 if self.whole else points) - centre) / spread
        if len(self.bands) == 1:
            chances = self.bands[0].cdf(residuals)
        else:
            chances, places = np.empty_like(residuals), self.cuts.searchsorted(cases.outputs[:, 0])
            for place, band in enumerate(self.bands):
                chances[places == place] = band.cdf(residuals[places == place])
        chances[:, (points < scorer.ends[0]) | (points == -np.inf)], chances[:, points >= scorer.ends[1]] = 0, 1
        return chances if np.ndim(at) else chances[:, 0]

    def quantiles(self, scorer: Scorer, cases: Cases, level: Any) -> Floats:
        """The value that the target is at most with chance `level`: (N,) for a number, and (N, T) for a list."""
        levels = _numbers(
            level, "level must be a number between 0 and 1, or a list of them", lambda x: (x > 0) & (x < 1)
        )
        centre, spread = _centre_and_spread(scorer, cases)
        table = np.array([band.quantiles(levels) for band in self.bands])
        values = centre + spread * (table[self.cuts.searchsorted(cases.outputs[:, 0])] if len(table) > 1 else table)
        if self.whole:
            values = np.ceil(values - 0.5) + 0.0
        if np.isfinite(scorer.ends).any():
            values = values.clip(scorer.ends[0], scorer.ends[1])
        return np.asarray(values if np.ndim(level) else values[:, 0])


def _centre_and_spread(scorer: Scorer, cases: Cases) -> tuple[Floats, Floats]:
    centre, spread = cast(Residual, scorer.score).centre_and_spread(cases.outputs)
    return centre[:, None], np.reshape(spread, (-1, 1))


def _numbers(given: Any, rule: str, valid: Callable[[Floats], Any]) -> Floats:
    """A number or a list of them, as (T,)."""
    try:
        values = np.atleast_1d(given)
    except ValueError:
        values = np.zeros(0)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iuf" or not valid(values).all():
        raise HedgerowError(f"{rule}, not {given!r:.60}")
    return values.astype(np.float64)
