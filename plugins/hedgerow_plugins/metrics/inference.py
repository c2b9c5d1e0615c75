"""From an evaluation's noisy tables to metrics with intervals, by working each out on many plausible true tables."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Answer, Floats, Label, Schema
from hedgerow_plugins.metrics.draws import Draws, non_negative, visible

STEP = 1.6  # the ratio of neighbouring knots of an error or a size
UNIT = np.array([0.0, 1.0])

_BANDS, _SHOWN_BANDS = (4, 30), 10
_FEWEST_IN_BAND, _CLEAR_BAND = 10, 8  # in standard deviations of the noise
_GAP = 0.5  # the most that a gap holds, as a part of either cell beside it

Interval = tuple[float, float, float]  # a value, and the ends of its 95% interval


@attrs.frozen(eq=False)
class Survey:
    """The first questions of a private evaluation."""

    share: float  # of the budget
    means: Mapping[str, tuple[Floats, float]]  # for each of a row's values, its knots and its part of the share
    grid: Floats  # on which predictions are counted
    sizes: Floats  # the knots of a set's size or an interval's width
    positive: int | None = None
    strata: int = 1  # Sample weights may follow the target, so they are counted for each of this many of its values.


@attrs.frozen(eq=False)
class Bands:
    """The last questions: predictions are cut at these `edges`, and each band's outcomes counted on the `knots`."""

    edges: Floats
    knots: Floats
    positive: int | None = None


@attrs.frozen(eq=False)
class Figures:
    """Draws of the sets' `sizes`, the model's `metrics`, the `constant` model's, and each band's sum of `outcomes`."""

    sizes: Mapping[str, Floats]
    metrics: Mapping[str, Floats] = attrs.Factory(dict)
    constant: Mapping[str, Floats] = attrs.Factory(dict)
    outcomes: Floats | None = None
    limits: Mapping[str, tuple[float, float]] = attrs.Factory(dict)  # Any other metric lies between 0 and infinity.
    positive: Label | None = None


@attrs.frozen(eq=False)
class Table:
    """One of an evaluation's statistics, and its noisy sum."""

    statistic: Any
    answer: Answer

    @property
    def weights(self) -> Floats:
        """(nodes, width)."""
        return self.answer.total[:, 0]

    def by_sign(self, weights: Floats) -> tuple[Floats, Floats]:
        """The positive knots, and the weights on them as (..., signs, knots). The positive sign comes first."""
        zero = int(np.searchsorted(self.statistic.knots, 0))
        above, below = weights[..., zero + 1 :], weights[..., :zero][..., ::-1]
        return self.statistic.knots[zero + 1 :], np.stack([above, below] if zero else [above], axis=-2)

    def bulk(self, floor: float) -> tuple[Floats, Floats]:
        """The edges and weights of the run of bands that stands out from `floor` times the noise."""
        seen = visible(self.weights[:, 0], floor * self.answer.sigma)
        return self.statistic.edges[seen.start : seen.stop + 1], non_negative(self.weights[seen, 0])


class Inference:
    """Draws of each band's `outcomes`, `weights` and mean `predicted`, and of any other of the `tables`.

    That of a subgroup also has the `overall` one.
    """

    def __init__(
        self,
        schema: Schema,
        tables: Mapping[str, Table],
        users: Answer,
        positive: int | None,
        overall: "Inference | None" = None,
    ) -> None:
        self.schema, self.tables, self.positive, self.overall, self.draws = schema, tables, positive, overall, Draws()
        self.users = self.draws.table(users, sampled=False)[:, 0, 0]
        self.outcomes, positions = self.drawn("outcomes"), self.drawn("positions")
        within = np.nan_to_num(positions[..., 1] / np.maximum(positions.sum(axis=-1), 1e-9), nan=0.5)
        edges = tables["outcomes"].statistic.edges
        self.predicted = edges[:-1] + np.diff(edges) * np.clip(within, 0, 1)
        self.weights = self.outcomes.sum(axis=-1)

    def drawn(self, name: str, sampled: bool = True) -> Floats:
        """(draws, nodes, width)."""
        return self.draws.table(self.tables[name].answer, sampled)

    def total_weight(self) -> Floats:
        return _positive(self.drawn("weight", sampled=False)[:, 0, 0]) if "weight" in self.tables else self.users

    def magnitudes(self, name: str, knots: slice = slice(None)) -> tuple[Floats, Floats]:
        """Some of a table's positive `knots`, and draws of its weights on them by sign."""
        sizes, weights = self.tables[name].by_sign(self.drawn(name)[:, 0])
        seen, sigma = weights[..., knots], self.tables[name].answer.sigma
        weights = self.draws.with_tails(seen, sigma)
        if self.overall and name == "outcome":
            scaled = self.overall.magnitudes(name, knots)[1] * self.users[0] / self.overall.users[0]
            weights = self.draws.with_tails_of(scaled, weights, seen[0], sigma)
        return sizes[knots], weights

    def mean_size(self, knots: slice = slice(None)) -> Floats:
        """The mean size of the sets or intervals."""
        if len(self.tables["size"].statistic.knots) == 2:
            return self.mean("size")
        sizes, weights = self.magnitudes("size", knots)
        return weights[:, 0] @ sizes / self.users

    def mean(self, name: str) -> Floats:
        weights = self.drawn(name)[:, 0]
        return np.asarray(weights @ self.tables[name].statistic.knots / _positive(weights.sum(axis=-1)))

    def summary(self, figures: Figures) -> dict[str, Any]:
        """The figures as the trait `measure` gives them."""
        return {
            "metrics": _intervals({**figures.metrics, **figures.sizes}, figures.limits),
            "constant": _intervals(figures.constant, figures.limits),
            "bands": [] if figures.outcomes is None else self._bands(figures.outcomes, figures.limits),
            "positive": figures.positive,
        }

    def _bands(self, sums: Floats, limits: Mapping[str, tuple[float, float]]) -> list[tuple[float, float, Interval]]:
        """Neighbouring bands are joined until they are few, and each is clearly more than noise."""
        known, least = np.maximum(self.weights[0], 1e-9), _CLEAR_BAND * self.tables["outcomes"].answer.sigma
        starts = [0]
        for part in np.array_split(np.arange(len(known)), min(len(known), _SHOWN_BANDS))[1:]:
            if min(known[starts[-1] : part[0]].sum(), known[part[0] :].sum()) > least:
                starts.append(part[0])
        weights, sums = (np.add.reduceat(each, starts, axis=1) for each in (self.weights, sums))
        predicted = np.add.reduceat(known * self.predicted[0], starts) / np.add.reduceat(known, starts)
        return [
            (float(weight[0] / weights[0].sum()), float(mean), observed)
            for weight, mean, total in zip(weights.T, predicted, sums.T, strict=True)
            for observed in _intervals({"observed": total / _positive(weight)}, limits).values()
        ]


def rising_knots(least: float, most: float) -> Floats:
    """Knots that grow by a constant factor, from above `least` up to `most`."""
    return np.asarray(most * STEP ** np.arange(-math.floor(math.log(most / least, STEP)), 1.0))


def band_edges(grid: Floats, mass: Floats, stress: Floats, informative: float, sigma: float) -> Floats:
    """Inner edges that cut `mass` times `stress` equally, into more bands the more of the mass is `informative`."""

    def quantiles(weights: Floats, levels: Floats) -> Floats:
        return np.interp(levels, np.r_[0, np.cumsum(weights)] / weights.sum(), grid)

    count = int(np.clip(np.sqrt(informative * mass.sum() / (sigma / 2 + 1)) / 2, *_BANDS))
    least = min(_FEWEST_IN_BAND * sigma / mass.sum(), 1 / count)
    lowest, highest = quantiles(mass, np.array([least, 1 - least]))
    inner = np.clip(quantiles(mass * stress, np.arange(1, count) / count), lowest, highest)
    # A band that reaches across a gap is cut in two, since the clusters to either side could both lie in it.
    cells = np.clip(grid.searchsorted(inner, "right") - 1, 0, len(mass) - 1)
    gaps = [
        (grid[low + 1] + grid[high]) / 2
        for low, high in pairwise(cells.tolist())
        if high - low > 1 and mass[low + 1 : high].sum() < _GAP * min(mass[low], mass[high])
    ]
    return np.sort(np.r_[inner, gaps])


def _positive(totals: Floats) -> Floats:
    """A draw without weight says nothing, and NaN stands for that."""
    return np.where(totals > 0, totals, np.nan)


def _intervals(figures: Mapping[str, Floats], limits: Mapping[str, tuple[float, float]]) -> dict[str, Interval]:
    """The intervals that the noise leaves bounded. A draw that is NaN could be anything within the limits."""
    found = {}
    for name, draws in figures.items():
        least, most = limits.get(name, (0, math.inf))
        low = np.quantile(np.clip(np.where(np.isnan(draws), least, draws), least, most), 0.025, method="lower")
        high = np.quantile(np.clip(np.where(np.isnan(draws), most, draws), least, most), 0.975, method="higher")
        value = (low + high) / 2 if (low, high) == (least, most) else draws[0]  # Noise alone would often give an end.
        found[name] = float(np.clip(value, low, high)), float(low), float(high)
    return {name: each for name, each in found.items() if np.isfinite(each).all()}
