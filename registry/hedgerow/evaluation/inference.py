"""From an evaluation's noisy tables to metrics with intervals, by working each out on many plausible true tables."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow.evaluation import metrics
from hedgerow.evaluation.draws import Draws
from hedgerow.evaluation.estimates import OF_DECISIONS, Band, Estimate, Evaluation
from hedgerow.evaluation.statistics import Source
from hedgerow_core import EXPOSURE, Answer, Floats, Schema

STEP = 1.6  # between the knots of an error or a width

_MOST_BANDS = 10
_CLEAR_BAND = 8  # standard deviations of the noise
_LOSS_PER_BRIER = 2.45  # -ln(p) is at least this times (1 - p) squared
_SHARES = "auc", "average_precision", "accuracy", "coverage", "positive_coverage", "risk", *OF_DECISIONS


@attrs.frozen(eq=False)
class Table:
    """One of an evaluation's statistics, and its noisy sum."""

    statistic: Any
    answer: Answer

    @property
    def weights(self) -> Floats:
        """(nodes, width)."""
        return self.answer.total[:, 0]

    def by_sign(self, weights: Floats) -> Floats:
        """Weights on the knots, as (..., signs, knots) by rising size. Positive knots come first, and 0 is left out."""
        zero = int(np.searchsorted(self.statistic.knots, 0))
        above, below = weights[..., zero + 1 :], weights[..., :zero][..., ::-1]
        return np.stack([above, below] if zero else [above], axis=-2)


class Inference:
    """Every figure here has a leading axis of draws."""

    def __init__(self, source: Source, tables: Mapping[str, Table]) -> None:
        self._source, self._tables, self._draws = source, tables, Draws()
        self._users = self._draws.table(tables["users"].answer, sampled=False)[:, 0, 0]
        self._outcomes = self._draws.table(tables["outcomes"].answer)
        edges, positions = tables["outcomes"].statistic.edges, self._draws.table(tables["positions"].answer)
        within = np.nan_to_num(positions[..., 1] / np.maximum(positions.sum(axis=-1), 1e-9), nan=0.5)
        self._predicted = edges[:-1] + np.diff(edges) * np.clip(within, 0, 1)
        self._weights = self._outcomes.sum(axis=-1)

    def evaluation(self, schema: Schema) -> Evaluation:
        classes, positive = schema.classes, self._source.positive
        with np.errstate(divide="ignore", invalid="ignore"):
            figures, constant, sums = self._of_classes() if classes else self._of_numbers(schema)
            if self._source.model.calibration:
                size = "set_size" if classes else "interval_width"
                figures |= {"coverage": self._mean("coverage"), size: self._mean("size")}
                if positive is not None:
                    figures["positive_coverage"] = self._mean("coverage", slice(positive, positive + 1))
            if "risk" in self._tables:
                figures["risk"] = self._mean("risk")
            if "flagged" in self._tables:
                counts = metrics.decision_counts(self._draws.table(self._tables["flagged"].answer))
                figures |= {name: part / np.where(whole > 0, whole, np.nan) for name, (part, whole) in counts.items()}
            return Evaluation(
                self._estimates({"users": self._users, **figures}),
                self._estimates(constant),
                self._bands(sums),
                None if classes is None or positive is None else classes[positive],
            )

    def _of_classes(self) -> tuple[dict[str, Floats], dict[str, Floats], Floats]:
        """The model's metrics, the constant model's, and each band's sum of outcomes."""
        negatives, positives = np.moveaxis(self._outcomes, -1, 0)
        figures, positive = {}, self._source.positive
        if positive is not None:
            # Order within a band is not seen. With normal scores in equal bands, its AUC is about 0.5 + 1.4 * gain.
            pairs = (negatives * positives).sum(axis=-1) / (negatives.sum(axis=-1) * positives.sum(axis=-1))
            gain = (metrics.auc(negatives, positives) - 0.5) * np.clip(pairs, 1 / negatives.shape[1], 1)
            tied = np.clip(0.5 + gain[:, None] * self._draws.between(0.4, 2.8), 0, 1)
            figures["auc"] = metrics.auc(negatives, positives, tied)
            ahead = (1 - tied) * self._draws.between(0.6, 1.2), 0.5
            figures["average_precision"] = metrics.average_precision(negatives, positives, ahead)
        figures |= {name: self._mean(name) for name in ("accuracy", "log_loss", "brier")}
        # The log loss has a wide bound, so its noise is large. Brier's score, which is far surer, bounds it from below.
        least = _LOSS_PER_BRIER * figures["brier"] / (1 if positive is not None else 2)
        figures["log_loss"] = np.maximum(figures["log_loss"], least)
        total = self._weights.sum(axis=-1)
        predicted = (self._weights * self._predicted).sum(axis=-1) / total
        figures |= metrics.calibration_metrics(predicted, np.maximum(positives.sum(axis=-1), 0) / total)
        if positive is None:
            by_class = self._draws.table(self._tables["classes"].answer)[..., 0]
        else:
            by_class = self._outcomes.sum(axis=1)[:, :: 1 if positive else -1]
        shares = np.maximum(by_class, 0) / np.maximum(by_class, 0).sum(axis=-1, keepdims=True)
        return figures, metrics.constant_class_metrics(shares, positive), positives

    def _of_numbers(self, schema: Schema) -> tuple[dict[str, Floats], dict[str, Floats], Floats]:
        total = self._users
        if "weight" in self._tables:
            total = self._draws.table(self._tables["weight"].answer, sampled=False)[:, 0, 0]
        sizes, weights = self._magnitudes("error")
        over, under = (weights @ sizes).T / total
        # Linear binning adds this share to a mean square, on average.
        squared = weights.sum(axis=1) @ sizes**2 / total / (1 + math.log(STEP) ** 2 / 6 * self._uncertain())
        shares = self._weights / self._weights.sum(axis=-1, keepdims=True)
        predicted = (shares * self._predicted).sum(axis=-1)
        signed = schema.target.bounds[0] < 0
        observed = predicted + over - under
        figures = {"rmse": np.sqrt(np.maximum(squared, 0)), "mae": over + under}
        figures |= metrics.calibration_metrics(predicted, observed if signed else np.maximum(observed, 0), signed)

        # The bands' errors were capped. What lies beyond goes to the bands that had errors of its sign.
        cap, capped = self._tables["outcomes"].statistic.knots[-1], self._outcomes[..., ::-2]
        parts = np.maximum(capped, 1e-9) / np.maximum(capped, 1e-9).sum(axis=1, keepdims=True)
        errors = (cap * capped + parts * (weights @ np.maximum(sizes - cap, 0))[:, None]) @ [1, -1]
        sums = self._weights * self._predicted + errors
        if EXPOSURE in schema.context:
            return figures, {}, sums
        # The target's variance, from that of the errors, that of the predictions, and their covariance.
        centred = self._predicted - predicted[:, None]
        covariance = (centred * errors).sum(axis=-1) / self._weights.sum(axis=-1)
        variance = squared - (over - under) ** 2 + 2 * covariance + self._spread_of_predictions(shares, centred)
        return figures, {"rmse": np.sqrt(np.maximum(variance, 0))}, sums

    def _spread_of_predictions(self, shares: Floats, centred: Floats) -> Floats:
        """Their variance. Within a band, they are taken to reach about as far as its nearer edge."""
        edges = self._tables["outcomes"].statistic.edges
        reach = np.minimum(self._predicted - edges[:-1], edges[1:] - self._predicted)
        variance: Floats = (shares * (centred**2 + reach**2 * self._draws.between(0.2, 1))).sum(axis=-1)
        return variance

    def _uncertain(self) -> Floats:
        return self._draws.between(0.5, 1.5)[:, 0]

    def _magnitudes(self, name: str) -> tuple[Floats, Floats]:
        """A table's positive knots, and its weights on them by sign."""
        table = self._tables[name]
        weights = table.by_sign(self._draws.table(table.answer)[:, 0])
        return table.statistic.knots[-weights.shape[-1] :], self._draws.with_tails(weights, table.answer.sigma)

    def _mean(self, name: str, nodes: slice = slice(None)) -> Floats:
        table = self._tables[name]
        if len(table.statistic.knots) > 2:
            sizes, weights = self._magnitudes(name)
            return weights[:, 0] @ sizes / self._users
        weights = self._draws.table(table.answer)[:, nodes].sum(axis=1)
        mean: Floats = weights @ table.statistic.knots / np.where((total := weights.sum(axis=-1)) > 0, total, np.nan)
        return mean

    def _bands(self, sums: Floats) -> tuple[Band, ...]:
        """Neighbouring bands are joined until they are few, and each is clearly more than noise."""
        known, least = np.maximum(self._weights[0], 1e-9), _CLEAR_BAND * self._tables["outcomes"].answer.sigma
        starts = [0]
        for part in np.array_split(np.arange(len(known)), min(len(known), _MOST_BANDS))[1:]:
            if min(known[starts[-1] : part[0]].sum(), known[part[0] :].sum()) > least:
                starts.append(part[0])
        weights, sums = (np.add.reduceat(each, starts, axis=1) for each in (self._weights, sums))
        predicted = np.add.reduceat(known * self._predicted[0], starts) / np.add.reduceat(known, starts)
        return tuple(
            Band(float(weight[0] / weights[0].sum()), float(mean), observed)
            for weight, mean, total in zip(weights.T, predicted, sums.T, strict=True)
            for observed in self._estimates({"observed": total / np.where(weight > 0, weight, np.nan)}).values()
        )

    def _estimates(self, figures: Mapping[str, Floats]) -> dict[str, Estimate]:
        """Those that the noise leaves bounded."""
        found = {name: Estimate.of(values, *self._limits(name)) for name, values in figures.items()}
        return {name: each for name, each in found.items() if np.isfinite(attrs.astuple(each)).all()}

    def _limits(self, name: str) -> tuple[float, float]:
        target = self._source.model.target
        if name in _SHARES or (name in ("predicted", "observed") and target.categories):
            return 0, 1
        if name == "set_size":
            return 0, len(target.categories or ())
        return -math.inf if name in ("predicted", "observed") and target.bounds[0] < 0 else 0, math.inf
