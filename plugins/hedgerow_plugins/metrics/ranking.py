"""Exact figures that follow from the order of the predictions, for classes and numbers alike."""

import functools
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import attrs
import numpy as np

from hedgerow_core import Array, Floats
from hedgerow_plugins.metrics.sampling import Sampling, named

_DECILES = 10
_CUTOFFS = np.r_[1, 2, 5, 10:100:10, 100:1000:50] / 1000
_SUREST = 1e-12  # This keeps the log odds finite.
_BLOCKS, _STEPS, _SETTLED = 1024, 30, 1e-3


@attrs.frozen(eq=False)
class Ranking:
    """Rows by rising predicted `rates`, each with its weighted exposure (`mass`) and weighted outcome (`seen`).

    For `chances`, every outcome is 0 or 1.
    """

    rates: Floats
    mass: Floats
    seen: Floats
    sampling: Sampling
    chances: bool

    @classmethod
    def of(cls, rates: Floats, mass: Floats, seen: Floats, sampling: Sampling, chances: bool = False) -> Self:
        order = np.argsort(rates)
        return cls(rates[order], mass[order], seen[order], sampling[order], chances)

    def calibration(self) -> dict[str, Any]:
        """Mean predictions beside mean outcomes, overall and by decile, and the line that would mend them."""
        overall, total = self._means(slice(None)), self.mass.sum()
        tenths = {
            k: {
                "rows": part.stop - part.start,
                "share": float(self.mass[part].sum() / total),
                **self._means(part, False),
            }
            for k, part in self._tenths.items()
        }
        return overall | (self._logistic_line() if self.chances else self._line()) | {"by_decile": tenths}

    def discrimination(self) -> dict[str, Any]:
        """For two classes, the AUC with DeLong's variance, and the average precision."""
        others, cases = self.mass - self.seen, self.seen
        figures = self.sampling.share(
            "auc", *self._concordance(others), cases if cases.sum() < others.sum() else others
        )
        tied, caught, flagged = self._tied(cases), *(_from_top(self._tied(each)) for each in (cases, self.mass))
        precision, pull = np.nan_to_num(caught / flagged), np.nan_to_num(tied / flagged)
        mean = tied @ precision / tied.sum()
        # A row also enters the precision of every case that is ranked no higher.
        as_case, as_flagged = self._each(precision - mean + np.cumsum(pull)), self._each(np.cumsum(pull * precision))
        influence = (cases * as_case - self.mass * as_flagged) / tied.sum()
        return figures | self.sampling.share("average_precision", mean, influence, cases)

    def net_benefit(self) -> dict[float, dict[str, float]]:
        """True cases less false alarms per row, at each cut-off, whose odds are a false alarm's cost.

        This is the decision curve of Vickers and Elkin (2006). Flagging nobody has a net benefit of 0.
        """
        first = self.rates.searchsorted(np.r_[0, _CUTOFFS])
        caught, flagged = (np.r_[_from_top(each), 0][first] / self.mass.sum() for each in (self.seen, self.mass))
        odds = _CUTOFFS / (1 - _CUTOFFS)
        model, everyone = (caught[at] - (flagged[at] - caught[at]) * odds for at in (slice(1, None), 0))
        rows = np.column_stack([_CUTOFFS, model, everyone, flagged[1:]]).tolist()
        return {cutoff: dict(zip(("model", "flag_all", "flagged"), rest, strict=True)) for cutoff, *rest in rows}

    def concentration(self) -> dict[str, Any]:
        """For amounts, the Gini index of the Lorenz curve by predicted rate, and the highest decile's lift."""
        if self._signed or not self.seen.any():
            return {}
        area, influence = self._concordance(self.mass)
        top = np.arange(len(self.rates)) >= self._tenths[max(self._tenths)].start
        amount, exposure = (each / each.sum() for each in (self.seen, self.mass))
        part, size = amount @ top, exposure @ top
        of_lift = (amount * (top - part) - part / size * exposure * (top - size)) / size
        gini = self.sampling.figure("gini", 2 * area - 1, 2 * influence, -1)
        return gini | self.sampling.figure("lift", part / size, of_lift, 0)

    @functools.cached_property
    def _signed(self) -> bool:
        return bool(self.seen.min() < 0)

    @functools.cached_property
    def _starts(self) -> Array:
        """Where each run of equal predictions starts."""
        return np.flatnonzero(np.r_[True, self.rates[1:] != self.rates[:-1]])

    @functools.cached_property
    def _tenths(self) -> dict[int, slice]:
        """The rows in each tenth of the mass. Equal predictions stay together, so some tenths may be absent."""
        below = np.cumsum(self.mass)
        last = below.searchsorted(below[-1] * (np.arange(1, _DECILES) / _DECILES - 1e-12))
        parts = pairwise([0, *self.rates.searchsorted(self.rates[last], "right").tolist(), len(below)])
        return {k: slice(start, end) for k, (start, end) in enumerate(parts, 1) if self.mass[start:end].any()}

    def _tied(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts)

    def _each(self, of_runs: Floats) -> Floats:
        return np.repeat(of_runs, np.diff(self._starts, append=len(self.rates)))

    def _concordance(self, others: Floats) -> tuple[float, Floats]:
        """The chance that a unit of the outcome ranks above one of `others`, and each row's influence on that."""
        lower, upper = others / others.sum(), self.seen / self.seen.sum()
        low, high = self._tied(lower), self._tied(upper)
        below, above = np.cumsum(low) - low / 2, _from_top(high) - high / 2
        area = float(high @ below)
        return area, upper * self._each(below - area) + lower * self._each(above - area)

    def _means(self, part: slice, whole: bool = True) -> dict[str, Any]:
        """The means of some rows. For less than the `whole` table, only the outcome gets an interval."""
        mass, seen, sampling = self.mass[part], self.seen[part], self.sampling[part]
        total, said = mass.sum(), mass * self.rates[part]
        predicted, observed = said.sum() / total, seen.sum() / total
        figures, influence = defined(compared(predicted, observed, self._signed)), (seen - observed * mass) / total
        if self.chances:
            figures |= sampling.share("observed", observed, influence, mass)
        else:
            figures |= sampling.figure("observed", observed, influence, -math.inf if self._signed else 0)
        if whole:
            figures |= sampling.figure("predicted", predicted, (said - predicted * mass) / total)
        if whole and not self._signed and min(predicted, observed) > 0:
            # The outcomes vary far more than the predictions, so the interval is that of the inverse ratio.
            inverse = observed / predicted
            ends = sampling.figure("", inverse, (seen - inverse * said) / said.sum(), 0).get("_interval", [np.nan] * 2)
            figures |= named("predicted_over_observed", predicted / observed, *1 / np.array(ends[::-1]))
        return figures

    def _line(self) -> dict[str, Any]:
        """The least-squares slope of outcomes on predictions, and the intercept if the slope is held at 1."""
        mass, seen = self.mass / self.mass.sum(), self.seen / self.mass.sum()
        centred, errors = self.rates - mass @ self.rates, seen - mass * self.rates
        figures = self.sampling.figure("calibration_intercept", errors.sum(), errors - mass * errors.sum())
        if self.rates[0] == self.rates[-1]:
            return figures
        slope = seen @ centred / (spread := mass @ centred**2)
        influence = centred * (seen - mass * (seen.sum() + slope * centred)) / spread
        return self.sampling.figure("calibration_slope", slope, influence) | figures

    def _logistic_line(self) -> dict[str, Any]:
        """The same by logistic regression on the log odds (Cox 1958), as Van Calster et al. (2016) define the two."""
        if not 0 < self.seen.sum() < self.mass.sum():
            return {}
        chances = np.clip(self.rates, _SUREST, 1 - _SUREST)
        rows = np.log(chances / (1 - chances)), self.mass, self.seen
        # The fit starts from one on blocks of neighbouring rows, so that few steps have to read them all.
        starts = np.arange(0, len(chances), max(len(chances) // _BLOCKS, 1))
        odds, mass, seen = (np.add.reduceat(each, starts) for each in (rows[0] * self.mass, *rows[1:]))
        blocks, figures = (np.nan_to_num(odds / mass), mass, seen), dict[str, Any]()
        for name, free in ("calibration_slope", 2), ("calibration_intercept", 1):
            rough = _newton(*blocks, np.array([0.0, 1.0]), free)
            if rough and (fit := _newton(*rows, rough[0], free)):
                figures |= self.sampling.figure(name, fit[0][free - 1], fit[1])
        return figures


def compared(predicted: Any, observed: Any, signed: bool = False) -> dict[str, Any]:
    """The mean prediction beside the mean outcome. Their ratio is left out if outcomes are `signed`."""
    means = {"predicted": predicted, "observed": observed}
    return means if signed else means | {"predicted_over_observed": predicted / observed}


def defined(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Exact metrics as plain numbers, without those that these rows leave undefined."""
    return {name: float(value) for name, value in metrics.items() if not np.isnan(value)}


def _from_top(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]


def _newton(odds: Floats, mass: Floats, seen: Floats, line: Floats, free: int) -> tuple[Floats, Floats] | None:
    """The intercept and slope, of which the first `free` are fitted, and each row's influence on the last of those.

    None means that there is no best line, as when the predictions are all equal or separate the classes.
    """
    line, largest = line.copy(), 1.0
    for _ in range(_STEPS):
        chances = 0.5 + 0.5 * np.tanh((line[0] + line[1] * odds) / 2)
        errors, curvature = seen - mass * chances, mass * chances * (1 - chances)
        first = curvature * odds
        hessian = np.array([[curvature.sum(), first.sum()], [first.sum(), first @ odds]])[:free, :free]
        if not np.linalg.det(hessian) > 1e-10 * hessian.diagonal().prod():
            return None
        inverse = np.linalg.inv(hessian)
        step = inverse @ np.array([errors.sum(), errors @ odds])[:free]
        if (length := np.abs(step).max()) < _SETTLED:
            line[:free] += step
            return line, errors * (inverse[-1, 0] + (inverse[1, 1] * odds if free > 1 else 0))
        # A step is halved until it improves the fit, since a full one overshoots on predictions that are far too sure.
        before, step = _misfit(line, odds, mass, seen), np.pad(step * min(largest / length, 1), (0, 2 - free))
        while _misfit(line + step, odds, mass, seen) > before:
            step /= 2
        line, largest = line + step, 2 * largest
    return None


def _misfit(line: Floats, odds: Floats, mass: Floats, seen: Floats) -> float:
    margins = line[0] + line[1] * odds
    return float(mass @ np.logaddexp(0, margins) - seen @ margins)
