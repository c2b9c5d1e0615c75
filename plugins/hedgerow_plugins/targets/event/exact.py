"""The classical estimators for censored times, from rows that are seen exactly."""

import functools

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.targets.event.hazards import Baseline

_MOST_KNOTS = 256
_STEPS, _CONVERGED = 30, 1e-9


class RiskSets:
    """Weighted rows, grouped by their distinct `times`. A row is at risk at all times up to its own."""

    def __init__(self, times: Floats, events: Bools, weights: Floats) -> None:
        self.times, self.place = np.unique(times, return_inverse=True)
        self.events, self.weights = events, weights
        self.failed = self.total(events)

    def total(self, values: Array | float) -> Floats:
        """At each time, the weighted sum of the values of the rows that end there."""
        return np.asarray(np.bincount(self.place, self.weights * values, len(self.times)), np.float64)

    def at_risk(self, values: Array | float = 1.0) -> Floats:
        """At each time, the weighted sum of the values of the rows that are at risk."""
        return np.cumsum(self.total(values)[::-1])[::-1]

    def until(self, steps: Floats, at: Floats | float, first: float) -> Floats:
        """A step function with these values from each time on, and `first` before them."""
        return np.asarray(np.append(first, steps)[np.searchsorted(self.times, at, "right")])

    @functools.cached_property
    def survival(self) -> Floats:
        """The estimate of Kaplan and Meier (1958) at each time."""
        return np.cumprod(1 - ratio(self.failed, self.at_risk()).clip(0, 1))

    @functools.cached_property
    def uncensored(self) -> Floats:
        """The same for the time of censoring. Of tied times, events come first."""
        return np.cumprod(1 - ratio(self.total(~self.events), self.at_risk() - self.failed).clip(0, 1))

    def breslow(self, hazards: Floats) -> Baseline:
        """The baseline under which Poisson's likelihood is Cox's (Breslow 1974).

        It rises a little at every time, so that it keeps their order.
        """
        increments = ratio(self.failed, self.at_risk(hazards))
        return Baseline.of(np.append(-1.0, self.times), increments + 1e-6 * increments.mean())

    def baseline(self, hazards: Floats) -> Baseline:
        """A baseline to predict with, at a limited number of times.

        The rows that fail at a time count as half at risk there, which keeps risks right where many times are tied.
        """
        cumulative = np.cumsum(ratio(self.failed, self.at_risk(hazards) - self.total(hazards * self.events) / 2))
        steps = np.flatnonzero(self.failed)
        kept = steps[np.linspace(0, len(steps) - 1, _MOST_KNOTS).round().astype(np.int64)] if len(steps) else steps
        kept = np.union1d(kept, [len(self.times) - 1])
        start = -1.0 if self.times[kept[0]] == 0 else 0.0
        return Baseline(np.append(start, self.times[kept]), np.append(0.0, cumulative[kept]))

    def slope(self, logs: Floats) -> float:
        """Cox's coefficient for these log hazards: 1 if they are right, and below if they are too far apart."""
        slope, logs = 1.0, logs - logs.mean()
        for _ in range(_STEPS):
            hazards = np.exp(slope * logs - (slope * logs).max())
            size, first, second = (self.at_risk(hazards * logs**power) for power in range(3))
            mean = ratio(first, size)
            curvature = float(self.failed @ (ratio(second, size) - mean**2))
            if curvature <= _CONVERGED * self.failed.sum():
                break
            step = float(self.weights @ (self.events * logs) - self.failed @ mean) / curvature
            if abs(step) < _CONVERGED:
                return slope
            slope += float(np.clip(step, -1 / logs.std(), 1 / logs.std()))
        return np.nan

    def concordance(self, hazards: Floats) -> float:
        """Harrell's C: of the pairs in which one row is known to fail first, the share where its hazard is higher."""
        ranks = np.unique(hazards, return_inverse=True)[1]
        turns = 2 * self.place + ~self.events
        order = np.argsort(-turns)
        pairs = float(self.failed @ (self.at_risk() - self.failed))
        return _concordant(turns[order], ranks[order], self.weights[order]) / pairs if pairs > 0 else np.nan

    def brier(self, risks: Floats, at: float) -> float:
        """The mean squared error of risks by a time, with weights that undo censoring (Graf et al. 1999)."""
        later = self.times[self.place] > at
        chances = np.where(later, self.until(self.uncensored, at, 1.0), self.uncensored[self.place])
        errors = np.where(later, risks**2, self.events * (1 - risks) ** 2)
        return float(np.average(ratio(errors, chances), weights=self.weights))


def ratio(part: Floats, whole: Floats) -> Floats:
    """The quotient, or 0 where there is nothing to divide by."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.broadcast(part, whole).shape), where=whole > 0))


@kernel
def _concordant(turns: Ints, ranks: Ints, weights: Floats) -> float:
    """The weight of the concordant pairs, and half that of the tied. Turns fall, and those of events are even."""
    tree, tied = np.zeros(len(ranks) + 1), np.zeros(len(ranks))  # Fenwick's tree sums the later rows by rank.
    total, added = 0.0, 0
    for i in range(len(turns)):
        while turns[added] > turns[i]:
            tied[ranks[added]] += weights[added]
            node = ranks[added] + 1
            while node < len(tree):
                tree[node] += weights[added]
                node += node & -node
            added += 1
        if turns[i] % 2 == 0:
            below, node = tied[ranks[i]] / 2, ranks[i]
            while node > 0:
                below += tree[node]
                node -= node & -node
            total += weights[i] * below
    return total
