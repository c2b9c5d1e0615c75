"""Calibration under covariate shift."""

from typing import Self

import attrs
import numpy as np
from attrs.validators import gt, lt

from hedgerow_core import Array, CalibrationSample, Cases, Floats, Guarantee, HedgerowError, Promise, Schema, Thresholds
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.refusals import check_reference, refuse_privacy

_LARGEST_LOG = 50.0


@attrs.frozen(eq=False)
class Weighted:
    """Rows count by their likelihood ratio, target over source, the test row included (Tibshirani et al. 2019).

    Given the true ratio as `weight`, the target population is covered at the stated level. Given `reference`, the
    embeddings of unlabelled target rows, the ratio is estimated on the share set `aside`, and coverage is as good as
    that estimate.
    """

    reference: Floats | None = None
    aside: float = attrs.field(default=0.25, validator=[gt(0), lt(1)])

    @property
    def needs(self) -> tuple[str]:
        return ("weight",) if self.reference is None else ("embedding",)

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        refuse_privacy("weighted", private)
        check_reference(self.reference, schema)

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        rows, ratio = sample.reveal(outputs=False), None
        if self.reference is not None:
            source = rows.context["embedding"][rows.coins < self.aside]
            ratio = Ratio.between(source, self.reference.reshape(len(self.reference), -1))
            rows = rows.take(rows.coins >= self.aside)
        return Reweighted(Ranking.of(rows.scores, _weights(rows.context, ratio)), ratio)


@attrs.frozen(eq=False)
class Ratio:
    """A likelihood ratio, up to a factor: the odds of a logistic model on standardised values and their squares."""

    centre: Floats
    scale: Floats
    slopes: Floats

    @classmethod
    def between(cls, source: Floats, target: Floats) -> Self:
        from scipy.optimize import minimize
        from scipy.special import expit

        points = np.vstack([source[np.isfinite(source).all(axis=1)], target])
        sign = np.where(np.arange(len(points)) < len(points) - len(target), -1.0, 1.0)
        centre, scale = points.mean(axis=0), np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
        terms = _terms(points, centre, scale) * sign[:, None]

        def loss(slopes: Floats) -> tuple[float, Floats]:
            fit = terms @ slopes
            return np.logaddexp(0, -fit).sum() + slopes @ slopes / 2, slopes - expit(-fit) @ terms

        return cls(centre, scale, minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x)

    def at(self, points: Floats) -> Floats:
        # A missing value counts as the centre.
        logs: Floats = (np.nan_to_num(_terms(points, self.centre, self.scale)) * self.slopes).sum(axis=1)
        return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


@attrs.frozen(eq=False)
class Reweighted:
    """A threshold for each row, which rises with the row's own weight."""

    ranking: Ranking
    ratio: Ratio | None = None

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return np.reshape(self.ranking.quantile(promise, _weights(cases.context, self.ratio)), (-1, 1))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        return self.ranking.p_values(cases, scores, ties, _weights(cases.context, self.ratio)[:, None])

    def bounded(self, promise: Promise) -> bool:
        return Ranking(self.ranking.scores).bounded(promise)

    def counts(self) -> list[tuple[float, float]]:
        """The effective number of users (Kish 1965)."""
        weights = np.ones(len(self.ranking.scores)) if self.ranking.weights is None else self.ranking.weights
        return [(float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0, 0.0)]

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee(promise.alpha, over="weighted" if self.ratio is None else "estimated")


def _terms(points: Floats, centre: Floats, scale: Floats) -> Floats:
    standard = (points - centre) / scale
    return np.column_stack([np.ones(len(points)), standard, standard**2 / 2])


def _weights(context: dict[str, Array], ratio: Ratio | None) -> Floats:
    if ratio is not None:
        return ratio.at(context["embedding"])
    weights = np.asarray(context["weight"], np.float64)
    if len(weights) and not (weights.min() >= 0 and weights.max() < 1e200):
        fault = "NaN" if np.isnan(weights).any() else "negative" if weights.min() < 0 else "infinite"
        raise HedgerowError(f"a weight is {fault}; weights must be finite, and 0 or more")
    return weights
