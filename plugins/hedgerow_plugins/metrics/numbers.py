"""The metrics of a numeric target."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Array, Column, Floats, Predictor, traits
from hedgerow_plugins.metrics.draws import run_evidence, tail_starts
from hedgerow_plugins.metrics.inference import STEP, Bands, Figures, Inference, Survey, Table, band_edges, rising_knots
from hedgerow_plugins.metrics.ranking import Ranking, compared, defined
from hedgerow_plugins.metrics.sampling import Sampling

_VALUES = np.linspace(0, 1, 65) ** 4  # in the target's range. Costs and counts lie at its low end.
# The range may be far too loose or far too tight, so sizes are counted over 18 orders of magnitude around its width.
_SIZES = rising_knots(1e-13, STEP**24)
_SIGNS = np.array([-1.0, 0.0, 1.0])
_CLEAR = 4.3  # Noise alone reaches this many deviations at any of those sizes in about one table of 500.
_BELOW, _ABOVE = 20, 9  # the knots that are read to either side of the last clear one
_FOUND_ROOM = 16  # A range that was found leaves out values up to about this many of its widths away.


@attrs.frozen(eq=False)
class NumberMetrics:
    """The root mean squared error, the mean absolute error and the deviance."""

    target: Column
    predictor: Predictor

    def values(self, points: Floats, target: Floats, positive: int | None) -> dict[str, Array]:
        """The outcome is taken relative to the prediction, so that a sum of outcomes needs only a small bound."""
        side = np.sign(target - np.clip(target, *self.target.bounds))
        return {"predicted": points[:, 0], "outcome": target - points[:, 0], "side": side}

    def exact(
        self, points: Floats, target: Floats, weights: Floats, exposure: Floats, sampling: Sampling
    ) -> dict[str, Any]:
        weights, deviance = weights / weights.sum(), traits.Loss.of(traits.Predictor.of(self.predictor).loss).deviance

        def errors(prediction: Floats) -> dict[str, Floats]:
            error = prediction - target
            squared = error * error
            return {
                "rmse": squared,
                "mae": np.abs(error),
                "deviance": deviance(prediction, target) if deviance else squared,
            }

        figures: dict[str, Any] = {}
        for name, each in errors(points[:, 0]).items():
            found = sampling.mean(name, each, weights, 0)
            figures |= {key: np.sqrt(value).tolist() for key, value in found.items()} if name == "rmse" else found
        flat = errors(exposure * (weights @ target) / (weights @ exposure))
        constant = defined({name: (weights @ each) ** (0.5 if name == "rmse" else 1) for name, each in flat.items()})
        ranking = Ranking.of(np.nan_to_num(points[:, 0] / exposure), weights * exposure, weights * target, sampling)
        return figures | ranking.concentration() | ranking.calibration() | {"constant": constant}

    def survey(self) -> Survey:
        (low, _), sizes = self.target.bounds, self._width * _SIZES
        grid = low + self._width * _VALUES
        # Where that grid is coarse beside the values themselves, or has ended, powers of STEP squared fill it in.
        powers = np.r_[-sizes[::-2], 0, sizes[::-2]]
        coarse = np.diff(np.r_[-np.inf, grid, np.inf])[grid.searchsorted(powers)] > np.abs(powers)
        grid = np.unique(np.r_[grid, np.clip(powers[coarse], *self.target.limits)])
        means = {"outcome": (np.r_[-sizes[::-1], 0, sizes], 12), "side": (_SIGNS, 1)}
        return Survey(0.66, means, grid, np.r_[0, sizes])

    def bands(self, tables: Mapping[str, Table]) -> Bands:
        predictions, errors, knots = tables["predictions"], tables["outcome"], self._knots(tables, "outcome")
        grid, mass = predictions.bulk(0.7)
        inner, span = band_edges(grid, mass, np.ones(len(mass)), 1, predictions.answer.sigma), grid[-1] - grid[0]
        sizes, weights = (each[..., knots or slice(None)] for each in errors.by_sign(errors.weights[0]))
        cap = sizes[min(max(tail_starts(weights, errors.answer.sigma)) + 1, len(sizes) - 1)]
        edges = np.r_[grid[0] - max(span, cap), inner, grid[-1] + max(2 * span, cap)]
        # Many predictions may lie at a limit, and a band's mean is hard to measure at its very edge.
        low, high = self.target.limits
        edges = np.clip(edges, low - span / 4, high + span / 4)
        return Bands(edges, cap * _SIGNS)

    def estimate(self, inference: Inference) -> Figures:
        tables, widths = inference.tables, {}
        if "size" in tables and (knots := self._knots(tables, "size")):
            widths["interval_width"] = inference.mean_size(knots)
        if not (knots := self._knots(tables, "outcome")):
            return Figures(widths)
        total, banded, means = inference.total_weight(), tables["outcomes"].statistic, inference.predicted
        sizes, weights = inference.magnitudes("outcome", knots)
        over, under = (weights @ sizes).T / total
        # Linear binning adds this share to a mean square, on average.
        excess = math.log(STEP) ** 2 / 6 * inference.draws.between(0.5, 1.5)[:, 0]
        squared = weights.sum(axis=1) @ sizes**2 / total / (1 + excess)
        shares = inference.weights / inference.weights.sum(axis=-1, keepdims=True)
        predicted, signed = (shares * means).sum(axis=-1), self.target.bounds[0] < 0 or _beyond(tables)[0]
        observed = predicted + over - under
        figures = {"rmse": np.sqrt(np.maximum(squared, 0)), "mae": over + under}
        figures |= compared(predicted, observed if signed else np.maximum(observed, 0), signed)

        # The bands' errors were capped. What lies beyond goes to the bands that had errors of its sign.
        cap, capped = banded.knots[-1], inference.outcomes[..., ::-2]
        parts = np.maximum(capped, 1e-9) / np.maximum(capped, 1e-9).sum(axis=1, keepdims=True)
        errors = (cap * capped + parts * (weights @ np.maximum(sizes - cap, 0))[:, None]) @ [1, -1]
        constant = {}
        if EXPOSURE not in inference.schema.context:
            # Within a band, predictions are taken to reach about as far as its nearer edge.
            centred, reach = means - predicted[:, None], np.minimum(means - banded.edges[:-1], banded.edges[1:] - means)
            spread = (shares * (centred**2 + reach**2 * inference.draws.between(0.2, 1))).sum(axis=-1)
            # The target's variance follows from that of the errors, that of the predictions, and their covariance.
            covariance = (centred * errors).sum(axis=-1) / inference.weights.sum(axis=-1)
            constant["rmse"] = np.sqrt(np.maximum(squared - (over - under) ** 2 + 2 * covariance + spread, 0))
        limits = dict.fromkeys(("predicted", "observed"), (-math.inf if signed else 0, math.inf))
        return Figures(widths, figures, constant, inference.weights * means + errors, limits)

    @property
    def _width(self) -> float:
        return self.target.bounds[1] - self.target.bounds[0] or 1.0

    def _knots(self, tables: Mapping[str, Table], name: str) -> slice | None:
        """The knots around a table's weight, or None if the noise hides where that lies or it has no end.

        The others hold only noise, which would swamp any mean. The range is a limit only if targets keep to it.
        """
        (sizes, weights), sigma = tables[name].by_sign(tables[name].weights[0]), tables[name].answer.sigma
        clear = np.flatnonzero(run_evidence(weights.sum(axis=0)[None], sigma * len(weights) ** 0.5, 6)[0] > _CLEAR)
        if not len(clear) or clear[-1] == len(sizes) - 1:
            return None
        last, stop = int(clear[-1]), int(clear[-1]) + _ABOVE
        limit = int(sizes.searchsorted(0.999 * self._width * (_FOUND_ROOM if self.target.found else 1)))
        if last <= limit and (self.target.found or not _beyond(tables).any()):
            stop = min(stop, limit)
        return slice(max(last - _BELOW, 0), stop + 1)


def _beyond(tables: Mapping[str, Table]) -> Array:
    """Whether targets seem to lie below their range, and above it. A false yes only widens the intervals."""
    return np.asarray(tables["side"].weights[0, ::2] > 1.8 * tables["side"].answer.sigma + 0.01)
