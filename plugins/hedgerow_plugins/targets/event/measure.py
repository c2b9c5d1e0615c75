"""Private metrics of a time to event, from a life table for each band of risk.

One round trip finds the bands, and a second counts their rows. Intervals come from tables that are drawn around the
noisy one.
"""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Answer, Contribution, Floats, Layout, Population, Predictor, Rows
from hedgerow_plugins.statistics.counts import row_weights
from hedgerow_plugins.summaries.weights import weighing
from hedgerow_plugins.targets.event.exact import ratio
from hedgerow_plugins.targets.event.hazards import Hazards, hazards_of
from hedgerow_plugins.targets.event.metrics import CURVES, chosen_time
from hedgerow_plugins.targets.event.statistics import log_hazards, observed

_PURPOSE = "Measuring the model"
_GRID = np.array([-7, -5, -4, -3, -2.5, *np.arange(-2, 2, 0.25), 2, 2.5, 3, 4, 6])  # Log hazards are counted on these.
_BANDS_SHARE, _RISKS_PART = 0.12, 0.3
_FINER = 500, 2000, 8000  # Each of these numbers of users per deviation of noise adds to the bands and intervals.
_DRAWS = 400


@attrs.frozen(eq=False)
class BandRisks:
    """The users in each band of log hazards, divided between their risk `at` a time and its complement."""

    predictor: Predictor
    edges: Floats
    at: float

    def layout(self) -> Layout:
        return Layout(1.0, width=2, nodes=len(self.edges) + 1)

    def contribute(self, rows: Rows) -> Contribution:
        logs = log_hazards(rows, self.predictor)
        risks = hazards_of(self.predictor).risk(np.exp(logs), self.at)
        lanes = np.column_stack([risks, 1 - risks]) * row_weights(rows, 1)[:, None]
        return Contribution(lanes, np.searchsorted(self.edges, logs))


@attrs.frozen(eq=False)
class LifeTable:
    """The users of each band of log hazards whose time is up to each of the `knots`, and beyond the last.

    They are in three parts: events, and the censored by how much of their interval they missed and saw.
    """

    predictor: Predictor
    edges: Floats
    knots: Floats

    def layout(self) -> Layout:
        return Layout(1.0, width=3, nodes=(len(self.edges) + 1) * (len(self.knots) + 1))

    def contribute(self, rows: Rows) -> Contribution:
        (times, events), count = observed(rows), len(self.knots) + 1
        interval, end = np.searchsorted(self.knots, times), hazards_of(self.predictor).baseline.end
        ends = np.array([0.0, *self.knots, max(end, self.knots[-1])])
        seen = 1 - ratio(ends[interval + 1] - times, np.diff(ends)[interval]).clip(0, 1)
        lanes = np.column_stack([events, ~events * (1 - seen), ~events * seen]) * row_weights(rows, 1)[:, None]
        return Contribution(lanes, np.searchsorted(self.edges, log_hazards(rows, self.predictor)) * count + interval)


def measure(population: Population, predictor: Predictor, users: Answer, at: Any = None, **_: Any) -> dict[str, Any]:
    """The trait `measure` of a time to event."""
    (model := hazards_of(predictor)).require_baseline()
    at, through = chosen_time(model, at), weighing(population, model)
    first = through(BandRisks(model, _GRID, at))
    answer = population.ask(first, _BANDS_SHARE * population.remaining, "metrics", _PURPOSE)
    counts = answer.total.sum(axis=(1, 2))
    detail = int(np.searchsorted(_FINER, counts.sum() / answer.sigma / _BANDS_SHARE**0.5))
    below = np.cumsum(np.where(counts > answer.sigma, counts, 0) + 1e-9)
    bands, step = CURVES * (1 + detail), 8 >> min(detail, 2)
    edges = np.interp(np.arange(1, bands) / bands, below[:-1] / below[-1], _GRID)
    knots = np.union1d(model.follow_up[step:-1:step], [at])
    questions = {
        "table": (through(LifeTable(model, edges, knots)), 1 - _RISKS_PART),
        "risks": (through(BandRisks(model, edges, at)), _RISKS_PART),
    }
    asked = [(statistic, part * population.remaining) for statistic, part in questions.values()]
    tables = _Tables(
        model, edges, knots, at, dict(zip(questions, population.ask_all(asked, "metrics", _PURPOSE), strict=True))
    )
    constant = {"concordance": (0.5, 0.5, 0.5), "brier": _summary(tables.observed * (1 - tables.observed))}
    by = questions, lambda answers, users: _Tables(model, edges, knots, at, answers).metrics()
    return {"metrics": tables.metrics(), "constant": constant, "curves": tables.curves(), "by": by}


class _Tables:
    """The noisy tables, followed along a first axis by others that noise and sampling could have given."""

    def __init__(self, model: Hazards, edges: Floats, knots: Floats, at: float, answers: Mapping[str, Answer]) -> None:
        self._model, self._knots, self._at, self._last = model, knots, at, int(np.searchsorted(knots, at))
        self._limits = np.array([0.0, *model.risk(np.exp(edges), at), 1.0])
        errors = np.random.default_rng(0).standard_normal
        table, risks = answers["table"].total.reshape(-1, len(knots) + 1, 3), answers["risks"].total[:, 0]
        others = np.arange(_DRAWS)[:, None, None] > 0
        spread = np.sqrt(answers["table"].sigma ** 2 + table.clip(0) + 0.5 / table[..., 0].size)
        self._table = table + others[..., None] * spread * errors((_DRAWS, *table.shape))
        # Sampling moves both parts of a band together.
        sampled = 1 + errors((_DRAWS, len(risks), 1)) / np.sqrt(risks.sum(axis=1, keepdims=True).clip(1))
        self._risks = np.where(others, risks * sampled + answers["risks"].sigma * errors((_DRAWS, *risks.shape)), risks)
        self.observed = 1 - _survival(self._table.sum(axis=1))[:, self._last]

    def metrics(self) -> dict[str, tuple[float, float, float]]:
        sizes = self._table.sum(axis=(2, 3))
        predicted = ratio((sizes * self._band_risks()).sum(axis=1), sizes.sum(axis=1))
        figures = {"concordance": self._concordance(), "brier": self._brier(), "predicted": predicted}
        found = {name: _summary(draws) for name, draws in (figures | {"observed": self.observed}).items()}
        return found | {"at": (self._at,) * 3}

    def curves(self) -> list[dict[str, list[float]]]:
        """Predicted and observed survival in a few bands. Those that noise would swamp are left out."""
        sizes, baseline, curves = self._table.sum(axis=(2, 3)), self._model.baseline, []
        survivals = (1 - self._band_risks()[0, :, None]) ** ratio(baseline.at(self._knots), baseline.at(self._at))
        for bands in np.split(np.arange(sizes.shape[1]), CURVES):
            if (size := sizes[:, bands].sum(axis=1))[0] > 3 * size.std():
                value, low, high = np.array([_summary(each) for each in _survival(self._table[:, bands].sum(1)).T]).T
                predicted = np.average(survivals[bands], axis=0, weights=sizes[0, bands].clip(1e-9))
                lines = {"predicted": predicted, "observed": value[:-1], "low": low[:-1], "high": high[:-1]}
                curve = {name: [1.0, *values.tolist()] for name, values in lines.items()}
                curves.append(
                    curve | {"times": [0.0, *self._knots.tolist()], "share": [float(size[0] / sizes[0].sum())]}
                )
        return curves

    def _band_risks(self) -> Floats:
        """Each band's mean risk, which must lie between the risks at its edges."""
        return ratio(self._risks[..., 0], self._risks.sum(axis=2)).clip(self._limits[:-1], self._limits[1:])

    def _concordance(self) -> Floats:
        """Pairs within one band are ordered a third as well as those of neighbouring bands, as a smooth trend gives."""
        events, _, seen = np.moveaxis(self._table, -1, 0)
        outlasting = _at_risk(self._table) - self._table.sum(axis=-1) + seen + events / 2
        pairs = events @ outlasting.transpose(0, 2, 1)
        right, within, wrong = (np.trace(pairs, offset, 1, 2) for offset in (-1, 0, 1))
        tied = 0.5 + (ratio(right, right + wrong).clip(0, 1) - 0.5) / 3
        return ratio(np.tril(pairs, -1).sum(axis=(1, 2)) + tied * within, pairs.sum(axis=(1, 2)))

    def _brier(self) -> Floats:
        """Each band's events are scaled up to those that all bands would have had without censoring."""
        pooled, risks = self._table.sum(axis=1), self._band_risks()
        before = np.column_stack([np.ones(_DRAWS), _survival(pooled)[:, :-1]])
        scales = ratio(before, _at_risk(pooled) - pooled[..., 1])
        cases = (self._table[..., 0] * scales[:, None])[..., : self._last + 1].sum(axis=2)
        shares = ratio(self._table.sum(axis=(2, 3)), pooled.sum(axis=(1, 2))[:, None])
        return np.asarray((cases * (1 - 2 * risks) + shares * risks**2).sum(axis=1))


def _at_risk(table: Floats) -> Floats:
    """The users at the start of each interval of a (..., intervals, 3) table."""
    return np.cumsum(table.sum(axis=-1)[..., ::-1], axis=-1)[..., ::-1]


def _survival(table: Floats) -> Floats:
    """The actuarial estimate at the end of each interval. Noise may make it rise, since a floor would bias it."""
    return np.cumprod(1 - ratio(table[..., 0], _at_risk(table) - table[..., 1]).clip(-1, 1), axis=-1)


def _summary(draws: Floats) -> tuple[float, float, float]:
    """The first draw and the 95% interval of all, for a figure from 0 to 1."""
    value, (low, high) = float(draws[0].clip(0, 1)), np.quantile(draws.clip(0, 1), [0.025, 0.975]).tolist()
    return value, min(low, value), max(high, value)
