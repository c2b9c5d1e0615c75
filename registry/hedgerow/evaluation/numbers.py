"""The metrics of a numeric target."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow.evaluation.draws import tail_starts
from hedgerow.evaluation.inference import STEP, Bands, Figures, Inference, Survey, Table, band_edges, rising_knots
from hedgerow.evaluation.means import by_decile, compared, defined
from hedgerow_core import EXPOSURE, Array, Column, Floats, Predictor, deviance

_VALUES = np.linspace(0, 1, 65) ** 4  # in the target's range. Costs and counts lie at its low end.


@attrs.frozen(eq=False)
class NumberMetrics:
    """The root mean squared error, the mean absolute error and the deviance."""

    target: Column
    predictor: Predictor

    def points(self, outputs: Floats) -> Floats:
        return outputs[:, :1]

    def values(self, points: Floats, target: Floats, positive: int | None) -> dict[str, Array]:
        """The outcome is taken relative to the prediction, so that a sum of outcomes needs only a small bound."""
        return {"predicted": points[:, 0], "outcome": target - points[:, 0]}

    def exact(self, points: Floats, target: Floats, weights: Floats, exposure: Floats) -> dict[str, Any]:
        weights = weights / weights.sum()

        def errors(prediction: Floats) -> dict[str, float]:
            error, misfit = prediction - target, deviance(self.predictor, prediction, target)
            rmse, mae = np.sqrt(weights @ error**2), weights @ np.abs(error)
            return defined({"rmse": rmse, "mae": mae, "deviance": weights @ misfit})

        constant = errors(exposure * (weights @ target) / (weights @ exposure))
        return errors(points[:, 0]) | by_decile(points[:, 0], target, weights, exposure) | {"constant": constant}

    def survey(self) -> Survey:
        low, high = self.target.bounds
        # A range that was found leaves out the far values.
        largest = (high - low or 1) * (16 if self.target.found else 1)
        sizes = rising_knots(1e-6 * largest, largest)
        means = {"outcome": (np.r_[-sizes[::-1], 0, sizes], 12)}
        return Survey(0.7, means, low + (high - low or 1) * _VALUES, np.r_[0, sizes], needs_weight=True)

    def bands(self, tables: Mapping[str, Table]) -> Bands:
        predictions, errors = tables["predictions"], tables["outcome"]
        grid, mass = predictions.bulk(0.7)
        inner, span = band_edges(grid, mass, np.ones(len(mass)), 1, predictions.answer.sigma), grid[-1] - grid[0]
        sizes, weights = errors.by_sign(errors.weights[0])
        cap = sizes[min(max(tail_starts(weights, errors.answer.sigma)) + 1, len(sizes) - 1)]
        edges = np.r_[max(grid[0] - span, predictions.statistic.edges[0]), inner, grid[-1] + 2 * span]
        return Bands(edges, cap * np.array([-1, 0, 1]))

    def estimate(self, inference: Inference) -> Figures:
        total, banded, means = inference.total_weight(), inference.tables["outcomes"].statistic, inference.predicted
        sizes, weights = inference.magnitudes("outcome")
        over, under = (weights @ sizes).T / total
        # Linear binning adds this share to a mean square, on average.
        excess = math.log(STEP) ** 2 / 6 * inference.draws.between(0.5, 1.5)[:, 0]
        squared = weights.sum(axis=1) @ sizes**2 / total / (1 + excess)
        shares = inference.weights / inference.weights.sum(axis=-1, keepdims=True)
        predicted, signed = (shares * means).sum(axis=-1), self.target.bounds[0] < 0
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
        return Figures(figures, constant, inference.weights * means + errors, "interval_width", limits)
