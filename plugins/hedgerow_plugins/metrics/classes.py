"""The metrics of classes: exact ones from rows, and private ones from noisy tables with a leading axis of draws."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Label
from hedgerow_plugins.metrics.inference import UNIT, Bands, Figures, Inference, Survey, Table, band_edges, rising_knots
from hedgerow_plugins.metrics.ranking import Ranking, compared, defined
from hedgerow_plugins.metrics.sampling import Sampling

_LEAST_CHANCE = 1e-15  # This keeps the log loss finite.
_RARE = 0.25
_CHANCES = np.r_[0, 1 / (1 + np.exp(-np.linspace(-8, 8, 63))), 1]
_MOST_LOG_LOSS = 7  # beyond that of a uniform guess. A calibrated model is this wrong in under 0.1% of rows.
_FINER = 4  # Each cell of that grid is cut into so many, to follow the edges of bands.
_STEEPNESS = 0.1, 1.7
_LOSS_PER_BRIER = 2.45  # -ln(p) is at least this times (1 - p) squared.


@attrs.frozen(eq=False)
class ClassMetrics:
    """Accuracy, log loss, Brier's score and, for two classes, AUC and average precision."""

    classes: tuple[Label, ...]
    flagged: int | None = None  # The class that a decision flags.

    def values(self, points: Floats, target: Floats, positive: int | None) -> dict[str, Array]:
        """Without a positive class, the forecast is the chance that the best guess is right."""
        points = points if len(self.classes) > 1 else np.ones((len(points), 1))
        losses = _losses(points, target) | {"class": target}
        if positive is None:
            return losses | {"predicted": points.max(axis=1), "outcome": losses["accuracy"]}
        return losses | {"predicted": points[:, positive], "outcome": 1.0 * (target == positive)}

    def exact(self, points: Floats, target: Floats, weights: Floats, sampling: Sampling) -> dict[str, Any]:
        weights, known = weights / weights.sum(), ~np.isnan(target)
        chances, shares = (
            weights @ points,
            np.bincount(target[known].astype(np.intp), weights[known], len(self.classes)),
        )
        positive, figures = self._positive(chances[0]), dict[str, Any]()
        values = self.values(points, target, positive)
        ranking = Ranking.of(values["predicted"], weights, weights * values["outcome"], sampling, chances=True)
        if positive is not None:
            figures = {"positive": self.classes[positive], **ranking.discrimination()}
        accuracy = weights @ values["accuracy"]
        figures |= sampling.share("accuracy", accuracy, weights * (values["accuracy"] - accuracy), weights)
        for name in ("log_loss", "brier"):
            figures |= sampling.mean(name, values[name], weights, 0)
        figures |= ranking.calibration() | ({} if positive is None else {"net_benefit": ranking.net_benefit()})
        figures["constant"] = defined(_constant(shares.astype(np.float64), positive))
        if len(self.classes) > 2:
            pairs = zip(self.classes, chances, shares, strict=True)
            figures["class_shares"] = {label: defined(compared(chance, share)) for label, chance, share in pairs}
        return figures

    def survey(self) -> Survey:
        count = len(self.classes)
        means = {"accuracy": (UNIT, 1)}
        if count != 2:  # With two classes, the bands give all three of these with far less noise.
            means["log_loss"] = (_MOST_LOG_LOSS + np.log(count)) * UNIT, 2
            means |= {"brier": (2 * UNIT, 1), "class": (np.arange(count, dtype=np.float64), 1)}
        sizes = rising_knots(0.6, count) if count > 6 else [count]
        # With two classes the bands give the AUC, whose noise is the largest, since only the rarer class counts in it.
        return Survey(
            0.18 if count == 2 else 0.42, means, _CHANCES, np.r_[0.0, sizes], 1 if count == 2 else None, count
        )

    def bands(self, tables: Mapping[str, Table]) -> Bands:
        # Chances may well lie in several clusters, and the outer bands end at 0 and 1 whatever is seen.
        grid, mass = tables["predictions"].bulk(0.2)
        chances = (grid[1:] + grid[:-1]) / 2
        mean = float(np.average(chances, weights=mass))
        # Most bands follow the rarer outcome. A band that holds few of its users would add more noise than it tells.
        stress = chances / mean * (1 - mean) ** 0.5 + (1 - chances) / (1 - mean) * mean**0.5
        inner = band_edges(grid, mass, stress, min(5 * min(mean, 1 - mean), 1), tables["predictions"].answer.sigma)
        positive = self._positive(1 - mean)
        return Bands(1 - np.r_[0, inner, 1] if positive == 0 else np.r_[0, inner, 1], UNIT, positive)

    def estimate(self, inference: Inference) -> Figures:
        negatives, positives = np.moveaxis(inference.outcomes, -1, 0)
        figures, positive, draws = {}, inference.positive, inference.draws
        if positive is not None:
            within = _WithinBands.of(inference)
            tied = within.auc()
            figures["auc"] = _auc(negatives, positives, tied)
            # In some draws a band's predictions are partly equal, so that a cut-off flags more of it.
            equal = np.maximum(draws.between(-1.5, 1.2), 0).clip(max=1)
            ahead = [share + (1 - share) * equal for share in ((1 - tied) * draws.between(0.6, 1.2), 0.5)]
            figures["average_precision"] = _average_precision(negatives, positives, ahead)
            figures["log_loss"] = within.mean_loss(lambda chance: -np.log(chance))
            figures["brier"] = within.mean_loss(lambda chance: np.square(1 - chance))
        figures |= {name: inference.mean(name) for name in ("accuracy", "log_loss", "brier") if name not in figures}
        # The log loss has a wide bound, so its noise is large. Brier's score, which is far surer, bounds it from below.
        least = _LOSS_PER_BRIER * figures["brier"] / (1 if positive is not None else 2)
        figures["log_loss"] = np.maximum(figures["log_loss"], least)
        total = inference.weights.sum(axis=-1)
        predicted = (inference.weights * inference.predicted).sum(axis=-1) / total
        figures |= compared(predicted, np.maximum(positives.sum(axis=-1), 0) / total)
        if positive is None:
            by_class = inference.drawn("class")[:, 0]
        else:
            by_class = inference.outcomes.sum(axis=1)[:, :: 1 if positive else -1]
        shares = np.maximum(by_class, 0) / np.maximum(by_class, 0).sum(axis=-1, keepdims=True)
        # The constant's metrics are extreme at equal shares, which class weights aim for and no draw quite reaches.
        low, high = np.nanquantile(shares, [0.01, 0.99], axis=0)
        if ((low <= 1 / len(low)) & (1 / len(low) <= high)).all():
            shares[-len(shares) // 25 :] = 1 / len(low)
        limits = dict.fromkeys(("auc", "average_precision", "accuracy", "predicted", "observed"), (0.0, 1.0))
        limits["brier"] = 0, 1 if positive is not None else 2
        sizes = {"set_size": inference.mean_size()} if "size" in inference.tables else {}
        limits["set_size"] = 0, len(self.classes)
        label = None if positive is None else self.classes[positive]
        return Figures(sizes, figures, _constant(shares, positive), positives, limits, label)

    def _positive(self, first_chance: float) -> int | None:
        """Of two classes, the one that a decision flags, or else the second, unless the first is rare."""
        if len(self.classes) != 2:
            return None
        return int(first_chance >= _RARE) if self.flagged is None else self.flagged


def _losses(prob: Floats, target: Floats) -> dict[str, Array]:
    """Each row's part in the metrics that are plain means.

    A class that the model does not know has chance 0, but adds nothing to the log loss, which it would swamp. Brier's
    score is the squared error of the chances, summed over the classes, and halved if there are two.
    """
    chance = np.where(np.isnan(target), 0, prob[np.arange(len(prob)), np.nan_to_num(target).astype(np.intp)])
    return {
        "accuracy": (prob.argmax(axis=1) == target).astype(np.float64),
        "log_loss": np.where(np.isnan(target), 0, -np.log(np.maximum(chance, _LEAST_CHANCE))),
        "brier": (np.square(prob).sum(axis=1) - 2 * chance + 1) / (1 + (prob.shape[1] == 2)),
    }


def _constant(shares: Floats, positive: int | None) -> dict[str, Floats]:
    """The metrics of a model that gives every row the classes' overall `shares`."""
    metrics = {
        "accuracy": shares.max(axis=-1),
        "log_loss": -(shares * np.log(np.maximum(shares, _LEAST_CHANCE))).sum(axis=-1) + 0.0,
        "brier": (1 - np.square(shares).sum(axis=-1)) / (1 + (shares.shape[-1] == 2)),
    }
    if positive is None:
        return metrics
    return {"auc": np.full(shares.shape[:-1], 0.5), "average_precision": shares[..., positive], **metrics}


def _auc(negatives: Floats, positives: Floats, tied: Floats | float = 0.5) -> Floats:
    """The chance that a positive ranks above a negative, from their weights by rising score. Ties count as `tied`."""
    below = np.cumsum(negatives, axis=-1) - (1 - tied) * negatives
    area: Floats = (positives * below).sum(axis=-1) / (positives.sum(axis=-1) * negatives.sum(axis=-1))
    return area


@attrs.frozen(eq=False)
class _WithinBands:
    """How two classes lie within each band, which no sum shows.

    The model's own `chances` imply an order, from their `mass` in each band on a fine grid. Its `steepness` is scaled
    as the outcomes scale the order between bands, and then by a wide prior, since a model may be better at one end.
    """

    inference: Inference
    chances: Floats
    mass: Floats
    steepness: Floats

    @classmethod
    def of(cls, inference: Inference) -> Self:
        overall = inference.overall or inference
        grid, mass = overall.tables["predictions"].bulk(0.2)
        chances = np.interp((np.arange(_FINER * len(mass)) + 0.5) / _FINER, np.arange(len(grid)), grid)
        mass, edges = np.repeat(mass, _FINER), overall.tables["outcomes"].statistic.edges
        if inference.positive == 0:
            chances, mass = 1 - chances[::-1], mass[::-1]
        mass = mass * (edges[1:-1].searchsorted(chances) == np.arange(len(edges) - 1)[:, None])
        scale = _realised(overall)
        if inference.overall:
            # A subgroup that lies in a band or two shows little of its own scale.
            shares = np.maximum(inference.weights[0], 1e-9) / np.maximum(inference.weights[0], 1e-9).sum()
            scale += (_realised(inference) - scale) * (1 - shares @ shares)
        return cls(inference, chances, mass, scale[:, None] * inference.draws.between(*_STEEPNESS))

    def auc(self) -> Floats:
        """(draws, bands)."""
        implied = np.nan_to_num(_auc(self.mass * (1 - self.chances), self.mass * self.chances) - 0.5)
        return np.asarray(np.clip(0.5 + implied * self.steepness, 0, 1))

    def mean_loss(self, loss: Callable[[Floats], Floats]) -> Floats:
        """Draws of the mean of a `loss` of the chance that was given to the true class."""
        total, predicted = np.zeros(len(self.steepness)), self.inference.predicted
        for outcome, (fine, own) in enumerate([(1 - self.chances, 1 - predicted), (self.chances, predicted)]):
            mean, flat = self.mass @ fine / self.mass.sum(axis=1), self.mass @ loss(fine) / self.mass.sum(axis=1)
            ordered = self.mass @ (fine * loss(fine)) / (self.mass @ fine)
            # The band's measured mean gives the loss of equal chances, and the grid adds what their spread does.
            spread = np.nan_to_num(flat + (ordered - flat) * np.clip(self.steepness, -1, 2) - loss(mean))
            losses = np.maximum(loss(np.fmax(own, np.fmax(mean / 8, _CHANCES[1] / 8))) + spread, 0)
            total += (self.inference.outcomes[..., outcome] * losses).sum(axis=-1)
        weights = self.inference.weights.sum(axis=-1)
        return np.where(weights > 0, total / weights, np.nan)


def _realised(inference: Inference) -> Floats:
    """The AUC between bands above one half, as a multiple of that which the model's chances imply."""
    weights, chances = np.maximum(inference.weights[0], 1e-9), inference.predicted[0]
    implied = _auc(weights * (1 - chances), weights * chances) - 0.5
    seen = _auc(inference.outcomes[..., 0], inference.outcomes[..., 1]) - 0.5
    return np.asarray(np.clip(np.nan_to_num(seen / implied), -10, 10))


def _average_precision(negatives: Floats, positives: Floats, tied: Any) -> Floats:
    """The mean precision of the cut-offs at each positive, from the same weights as for `_auc`.

    `tied` is the share of the negatives, and of the positives, with an equal score that such a cut-off flags.
    """
    wrong, right = (
        np.maximum(np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1] - (1 - share) * weights, 0)
        for weights, share in zip((negatives, positives), tied, strict=True)
    )
    precision = np.divide(right, right + wrong, out=np.zeros_like(right), where=right > 0)
    mean: Floats = (positives * precision).sum(axis=-1) / positives.sum(axis=-1)
    return mean
