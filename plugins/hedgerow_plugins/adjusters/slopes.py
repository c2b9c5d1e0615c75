"""Sums of the derivatives of any model's loss, in units that suit the rows."""

import math
from typing import Any, Literal

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    Contribution,
    Floats,
    Layout,
    Loss,
    Population,
    Predictor,
    Purpose,
    Rows,
    Schema,
    traits,
)
from hedgerow_plugins.adjusters.histograms import VALUES, Counted, Histogram, count, size_edges, value_edges, values_of
from hedgerow_plugins.adjusters.predictor import TINY, Link, link_of, margins_of
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.means import Poisson
from hedgerow_plugins.losses.values import Quantile, Squared
from hedgerow_plugins.statistics.counts import row_weights

_REACH = 1.0  # Under privacy, margins further from their centre than so many spreads weigh no more in the stretch.
_DAMPING = 0.8  # Amounts have errors nearly in proportion to their mean.


@attrs.frozen(eq=False)
class Slopes:
    """Derivatives of a `loss` once margins have moved by `shift`, and by `tilt` for each `spread` above their `centre`.

    Attributes:
        of: The sums that are wanted: "gradient" and "curvature" for a Newton step, or the "gap" with its variance and
            the predicted total. For a histogram, each row's "margin", "error" or "hessian" instead.
        error: Gradients are summed in this unit, and if `clipped` count as at most one.
        hessian: Second derivatives are summed in this unit.
        damping: A row weighs its prediction to minus this power, so that large amounts need less clipping.
    """

    predictor: Predictor
    loss: Loss
    link: Link
    shift: Floats
    of: Literal["gradient", "curvature", "gap", "margin", "error", "hessian"] = "gradient"
    tilt: float = 0.0
    centre: float = 0.0
    spread: float = 1.0
    error: float = 1.0
    hessian: float = 1.0
    clipped: bool = False
    damping: float = 0.0

    def layout(self) -> Layout:
        margins, gain = len(self.shift), 2 if self.link == "softmax" else 1
        if self.of == "gradient":
            return Layout(math.sqrt(gain + (gain * _REACH / 2) ** 2), margins + 1, resolution=2**20)
        if self.of == "gap":
            return Layout(math.sqrt(1.25 * gain), 3 * margins, resolution=2**20)
        return Layout(2.0, 3 * margins + 1, resolution=2**20) if self.of == "curvature" else VALUES

    def contribute(self, rows: Rows) -> Contribution:
        if rows.cache.get(__name__, (None,))[0] is not self.predictor:  # The model predicts once for all steps.
            rows.cache[__name__] = self.predictor, rows.map_features(self.predictor.predict)
        margins = margins_of(rows.cache[__name__][1], self.link)
        if self.of == "margin":
            return values_of(rows, margins[:, 0])
        across, weights = (margins - self.centre) / self.spread, np.exp(-self.damping * margins.clip(-80, 80))
        margins = margins + self.shift + self.tilt * across
        exposure, target = rows.context.get(EXPOSURE), rows.target
        if as_counts := traits.Predictor.of(self.predictor).as_counts:  # A time to event is a count with an exposure.
            exposure, target = as_counts(np.ones(len(rows)), target)
        if exposure is not None:
            margins += np.log(np.maximum(exposure, TINY))[:, None]
        # A class that is not listed says nothing of those that are.
        known = ~np.isnan(target.reshape(len(rows), -1)).any(axis=1)
        gradients, hessians = self.loss.gradients(margins, np.nan_to_num(target))
        if self.damping:
            gradients, hessians = gradients * weights, hessians * weights
        if self.of == "hessian":
            return values_of(rows, hessians[:, 0])
        if self.of == "error":
            # Under a log link most targets may be 0, and the rest must not be clipped away.
            empty = self.link == "log" and np.isclose(gradients[:, 0], hessians[:, 0], rtol=1e-6, atol=0)
            return values_of(rows, np.abs(gradients[:, 0]), np.where(empty, -1, 0))
        gradients = np.clip(gradients / self.error, -1, 1) if self.clipped else gradients / self.error
        columns = self._columns(margins, across, gradients, hessians)
        return Contribution(np.column_stack(columns) * (known * row_weights(rows, 1))[:, None])

    def _columns(self, margins: Floats, across: Floats, gradients: Floats, hessians: Floats) -> list[Floats]:
        classes, soft = self.link in ("logit", "softmax"), self.link == "softmax"
        prob = self.loss.link(margins)[:, -margins.shape[1] :] if classes and (soft or self.of == "gap") else hessians
        if self.of == "gap":
            return [gradients, gradients**2 / 3, prob / (1.0 if classes else self.hessian) / 3]
        if soft:  # What all classes share changes no probability.
            across = across - (prob * across).sum(axis=1, keepdims=True)
        lever = (np.clip(across, -_REACH, _REACH) if self.clipped else across) / 2
        if self.of == "gradient":
            return [gradients, (gradients * lever).sum(axis=1)]
        if soft:
            lever = lever - (prob * lever).sum(axis=1, keepdims=True)
        weights = prob / self.hessian
        return [hessians / self.hessian, weights * across / 2, weights * lever, (weights * lever * across).sum(axis=1)]

    def asked(self, of: Any) -> "Slopes":
        return attrs.evolve(self, of=of)


def slopes_of(schema: Schema, predictor: Predictor, private: bool) -> Slopes | None:
    """The loss and link to fit under. A model of a mean gets those that make its predicted total the observed one."""
    loss = traits.Predictor.of(predictor).loss
    if traits.Predictor.of(predictor).as_counts:
        return Slopes(predictor, Poisson(), "log", np.zeros(1), clipped=private)
    width = predictor.predict(np.zeros((1, len(schema.features)), np.float32)).shape[1]
    if schema.classes is not None and not schema.further:
        if width == 2 and not isinstance(loss, Softmax):
            return Slopes(predictor, Logistic(), "logit", np.zeros(1), hessian=0.25, clipped=private)
        return Slopes(predictor, Softmax(), "softmax", np.zeros(width), spread=1.5, hessian=0.35, clipped=private)
    link = None if schema.further and width > 1 else link_of(loss)
    if schema.further and link is None:
        return None
    if EXPOSURE in schema.context and link != "log":
        link, loss = "log", Poisson()
    if link is None or (traits.Loss.of(loss).deviance and not schema.further):
        damping = _DAMPING * (private and link == "log" and not isinstance(loss, Poisson))
        loss = Poisson() if link == "log" else Squared()
        return Slopes(predictor, loss, link or "identity", np.zeros(1), clipped=private, damping=damping)
    return Slopes(predictor, loss, link, np.zeros(1), clipped=private)


def measured(population: Population, slopes: Slopes, share: float, locate: bool) -> Slopes | None:
    """The slopes with the units of a number's derivatives and, if asked to `locate` them, with the margins' place.

    None means that noise hides the users of a number, whose units are then unknown.
    """
    target, pinball = population.schema.target, isinstance(slopes.loss, Quantile)
    plain, wanted = attrs.evolve(slopes, loss=Squared()) if pinball else slopes, {}
    if locate and slopes.link != "softmax":
        reach = 16 if slopes.link == "logit" else 64
        wanted["margin"] = (
            value_edges(target) if slopes.link == "identity" else np.linspace(-reach, reach, 8 * reach - 1)
        )
    if slopes.link in ("identity", "log"):
        bundled = isinstance(plain.loss, Squared | Poisson) and not slopes.damping
        wanted["error"] = size_edges(target) if bundled else np.geomspace(1e-15, 1e15, 255)
        if not isinstance(plain.loss, Squared):
            wanted["hessian"] = wanted["error"]
    if not wanted:
        return slopes
    histograms = [Histogram(plain.asked(of), edges) for of, edges in wanted.items()]
    found = dict(
        zip(
            wanted, count(population, histograms, share, "sizes of margins and errors", Purpose.CORRECTION), strict=True
        )
    )
    if "error" in found and all(each.users < max(4 * each.sigma, 2) for each in found.values()):
        return None
    if margins := found.get("margin"):
        low, centre, high = margins.quantiles([0.25, 0.55, 0.75]).tolist()
        if margins.users < 4 * margins.sigma and slopes.link == "logit":
            low, centre, high = -1.0, 0.0, 1.0
        slopes = attrs.evolve(slopes, centre=centre, spread=max((high - low) / 1.35, abs(centre) * 1e-6, TINY))
    if hessians := found.get("hessian"):
        slopes = attrs.evolve(slopes, hessian=_upper_size(hessians))
    if isinstance(slopes.loss, Quantile):
        loss = attrs.evolve(slopes.loss, scale=1.5 * found["error"].quantiles([0.5]).item())
        largest = 0.5 / min(loss.level, 1 - loss.level)
        return attrs.evolve(slopes, loss=loss, error=largest * (loss.scale or 1), hessian=largest)
    if (errors := found.get("error")) is None:
        return slopes
    if hessians is None or slopes.link != "log":
        return attrs.evolve(slopes, error=_upper_size(errors))
    # Where few targets are above 0, noise hides their sizes. But they must make up the predicted total between them.
    typical = hessians.quantiles([0.6]).item() * max(hessians.users / max(errors.users, errors.sigma, 1.0), 1.0)
    seen = errors.users > 6 * errors.sigma
    return attrs.evolve(slopes, error=max(_upper_size(errors), 1.5 * typical) if seen else 2.5 * typical)


def _upper_size(sizes: Counted) -> float:
    """A size that few values exceed, and by little. Noise hides the largest, so it lies beyond the last sure one."""
    tail = np.clip(2 * sizes.sigma / max(sizes.users, 1.0), 0.002, 0.35)
    high, surer = sizes.quantiles([1 - tail, 1 - 2.2 * tail])
    return float((1.6 + 4 * tail) * min(high, 3 * surer))
