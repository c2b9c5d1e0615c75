"""Predictive distributions from the calibration users' signed residuals, and intervals with a threshold for each end.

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
    Guarantee,
    HedgerowError,
    OnnxCases,
    Promise,
    Purpose,
    Tensor,
    Thresholds,
    onnx_of,
    onnx_op,
    traits,
)
from hedgerow_plugins.adjusters.histograms import Counted, Histogram, size_edges
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.scores.residuals import Errors, Residual, Signed
from hedgerow_plugins.scores.scaled import Scaled

_SHARE = 0.12  # The distribution takes this part of the calibration budget.
_BAND_USERS, _BAND_SIGMAS = 400, 120  # A band needs so many users, and so many deviations of the thresholds' noise.
_ROUNDING = 1e-12  # This keeps a level that falls exactly on a rank from missing it by a float's error.


def with_distribution(
    sample: Sample, calibrate: Callable[[Sample], Thresholds], exchangeable: bool = True
) -> tuple[Thresholds, "Distribution | None"]:
    """The thresholds that `calibrate` sets and, where new rows are `exchangeable` with these, their distribution.

    For another model's outputs, only the scores `signed` and `scaled` pay for one.
    """
    score = sample.score
    wanted = exchangeable and isinstance(score, Residual if sample.source.predictor else (Signed, Scaled))
    share = sample.gate.remaining * (1 - _SHARE * wanted)

    def on(part: float, promise: Promise, **changes: str) -> Thresholds:
        scorer = attrs.evolve(sample.source.scorer, score=attrs.evolve(cast(Any, score), **changes))
        source = attrs.evolve(sample.source, scorer=scorer)
        return calibrate(attrs.evolve(sample, gate=sample.gate.portion(part), promise=promise, source=source))

    if isinstance(score, Signed) and score.side == "both":
        thresholds: Thresholds = Ends(*(on(share / 2, _halved(sample.promise), side=end) for end in ("lower", "upper")))
    else:
        thresholds = on(share, sample.promise) if wanted else calibrate(sample)
    return thresholds, Distribution.of(sample, traits.Thresholds.of(thresholds).counts()) if wanted else None


@attrs.frozen(eq=False)
class Ends:
    """Thresholds for the `lower` and the `upper` end of an interval, each of which may miss half of alpha."""

    lower: Thresholds
    upper: Thresholds

    def __attrs_post_init__(self) -> None:
        if traits.Thresholds.of(self.upper).update:
            raise HedgerowError("the score 'signed' cannot be updated on both sides; choose one `side`, or 'absolute'")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        ends = (end.thresholds(cases, _halved(promise)) for end in (self.lower, self.upper))
        return np.hstack(np.broadcast_arrays(*ends))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        # A value beyond the target's range has an infinite score at both ends.
        lower = self.lower.p_values(cases, np.where(scores == np.inf, np.inf, -scores), 1 - ties % 1)
        return np.asarray(np.minimum(2 * np.minimum(lower, self.upper.p_values(cases, scores, ties)), 1))

    def bounded(self, promise: Promise) -> bool:
        return all(traits.Thresholds.of(end).bounded(_halved(promise)) for end in (self.lower, self.upper))

    def counts(self) -> list[tuple[float, float]]:
        """Each end may miss half as much, so it is as if it had half of the users."""
        return [(users / 2, sigma) for users, sigma in traits.Thresholds.of(self.upper).counts()]

    @property
    def guarantee(self) -> Callable[[Promise], Guarantee] | None:
        return traits.Thresholds.of(self.upper).guarantee

    def to_onnx(self, cases: OnnxCases, promise: Promise) -> Tensor:
        return onnx_op("Concat", *(onnx_of(end, cases, _halved(promise)) for end in (self.lower, self.upper)), axis=1)


def _halved(promise: Promise) -> Promise:
    return attrs.evolve(
        promise, alpha=promise.alpha / 2, confidence=promise.confidence and (1 + promise.confidence) / 2
    )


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
    def noisy(cls, counted: Counted, floored: bool) -> "Band":
        """The curve through noisy counts. Where noise hides a tail, it is taken to be exponential."""
        from scipy.special import expit, logit

        noise = (counted.sigma + 0.5) / max(counted.users, 1.0)
        atom = counted.below[0] / max(counted.users, 1.0)
        atom = min(atom, 1 - 1e-9) if floored and atom > 2 * noise else 0.0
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

    @classmethod
    def of(cls, sample: Sample, counts: list[tuple[float, float]]) -> "Distribution":
        """Estimate it with what is left of the budget. The thresholds' `counts` say how many bands to make."""
        population, score = sample.population, sample.score
        knots = np.array(score.knots[1:-3] if isinstance(score, Scaled) else ())
        users, sigma = max(counts, default=(0.0, 0.0))
        count = int(
            np.clip(users / max(_BAND_USERS, _BAND_SIGMAS * sigma), 1, max(len(knots) // 2, min(len(knots), 5), 1))
        )
        places = np.arange(1, count) * len(knots) / count - 0.5
        cuts = np.interp(places, np.arange(len(knots)), knots) if count > 1 else np.zeros(0)
        # Many rows may sit at the target's lowest value. `signed` treats them like any others, as its source does.
        plain = isinstance(score, Signed)
        floor = -np.inf if plain else sample.source.scorer.ends[0]
        residuals, fractions = Errors(score, "residual", cuts, floor), Errors(score, "fraction", floor=floor)
        asked = [] if plain else [(Histogram(fractions, np.zeros(1)), 0.1 * population.remaining)]
        if population.private:
            sizes = np.sinh(np.linspace(0.1, 6, 24)) / 4 if len(knots) else size_edges(population.schema.target)
            histogram = Histogram(residuals, np.r_[-1e300, -sizes[::-1], sizes], count)
            asked.append((histogram, population.remaining - sum(share for _, share in asked)))
        answers = population.ask_all(asked, "distribution of errors", Purpose.INTERVALS) if asked else []
        if population.private:
            counted = (
                attrs.evolve(each, edges=np.maximum(each.edges, -sizes[-1])) for each in histogram.counted(answers[-1])
            )
            bands = [Band.noisy(each, floor > -np.inf) for each in counted]
        else:
            values, band, weights = population.reveal(residuals).T
            members = [slice(None)] if count == 1 else [band == k for k in range(count)]
            bands = [Band.exact(values[each], weights[each]) for each in members]
            if count > 1 and min(each.residuals.size for each in bands) < _BAND_USERS / 4:
                bands, cuts = [Band.exact(values, weights)], cuts[:0]
        if plain:
            return cls(tuple(bands), cuts)
        broken, whole = answers[0].total.ravel()
        return cls(
            tuple(bands), cuts, bool(whole > 2 * answers[0].sigma and broken <= 3 * answers[0].sigma < 2 * whole)
        )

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
