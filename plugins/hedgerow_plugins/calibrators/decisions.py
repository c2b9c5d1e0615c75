"""Cut-offs on the probability of the positive class, with a guaranteed recall, specificity or precision."""

import bisect
import functools
from collections.abc import Callable

import attrs
import numpy as np

from hedgerow_core import (
    CalibrationSample,
    Cases,
    Contribution,
    Decision,
    Floats,
    Guarantee,
    Layout,
    Population,
    Purpose,
    Rows,
)
from hedgerow_core.privacy.mechanism import require_gaussian
from hedgerow_plugins.calibrators.bounds import Weighting, p_value
from hedgerow_plugins.calibrators.groups import OfClass
from hedgerow_plugins.calibrators.running import code, running_sums

_ROUNDING = 2.0**-51  # more than a probability can lose on its way to a score and back
_PRECISION_CONFIDENCE = 0.9
_NEAR = np.geomspace(1e-7, 4e-3, 24)
_CUTOFFS = np.concatenate([[0.0], _NEAR, np.arange(1, 200) / 200, 1 - _NEAR[::-1]])
_ZOOMS, _WINDOW = 3, 8  # the most times that the grid is refined, and the steps that are refined each time
_ZOOM_SHARE = 0.04  # of the budget, to find each window
_ZOOM_FAILURE = 0.03  # of the chance of failure, for all windows of one depth together


@attrs.frozen
class Recall:
    """The highest cut-off that flags 1 - alpha of the positive rows. All of the budget goes to that class."""

    def decide(self, sample: CalibrationSample) -> Decision:
        threshold, attainable = _threshold_of_class(sample, 1)
        return Decision(max(1 - threshold - _ROUNDING, 0.0), Guarantee.of(sample.promise, loss="recall"), attainable)


@attrs.frozen
class Specificity:
    """The lowest cut-off that leaves 1 - alpha of the other rows unflagged."""

    def decide(self, sample: CalibrationSample) -> Decision:
        threshold, attainable = _threshold_of_class(sample, 0)
        return Decision(threshold + _ROUNDING, Guarantee.of(sample.promise, loss="specificity"), attainable)


@attrs.frozen
class Precision:
    """The lowest cut-off at which 1 - alpha of the flagged rows are positive.

    Precision can fall as the cut-off rises, so each cut-off on a public grid is tested: Learn then Test
    (Angelopoulos et al. 2021). That needs a confidence, which is 0.9 unless one is given. Where most probabilities
    lie within a few steps of the grid, that window gets a finer one. The rows choose the window, so the chance of
    failure is shared among all that they could have chosen.
    """

    def decide(self, sample: CalibrationSample) -> Decision:
        population, confidence = sample.population, sample.promise.confidence or _PRECISION_CONFIDENCE
        if population.private:
            require_gaussian(population.mechanism)
        grids, cutoffs, (negative, positive), sigma = _count_flagged(population)
        shares = [1 - _ZOOMS * _ZOOM_FAILURE, *(_ZOOM_FAILURE / len(_CUTOFFS) ** d for d in range(1, len(grids)))]
        weighting: Weighting = "whole" if population.schema.user is None else "partial"

        @functools.cache
        def lowest(alpha: float) -> float:
            values = p_value(negative + positive, negative, alpha, weighting, sigma)
            return min(
                _lowest_passing(grid, values[np.searchsorted(cutoffs, grid)], share * (1 - confidence))
                for grid, share in zip(grids, shares, strict=True)
            )

        alpha = sample.promise.alpha
        guarantee = Guarantee(alpha, confidence, loss="precision")
        return Decision(lowest(alpha), guarantee, _attainable(lambda alpha: lowest(alpha) < np.inf, alpha))


@attrs.frozen(eq=False)
class FlaggedCounts:
    """The users of each class between neighbouring `cutoffs`, from the highest down. The first cut-off is 0."""

    cutoffs: Floats = attrs.Factory(lambda: _CUTOFFS)

    def layout(self) -> Layout:
        cells = len(self.cutoffs)
        return Layout(1.0, 1, 2, (cells,), 2**20, codes=(code(cells),))

    def contribute(self, rows: Rows) -> Contribution:
        cells = len(self.cutoffs) - np.searchsorted(self.cutoffs, rows.context["outputs"][:, 1:], "right")
        return Contribution(1 / rows.user_sizes()[:, None], rows.target.astype(np.int32), cells.astype(np.uint16))


def _count_flagged(population: Population) -> tuple[list[Floats], Floats, Floats, float]:
    """Ever finer grids; all their cut-offs; the users of each class that each of those flags; and the noise."""

    def count(share: float) -> tuple[Floats, Floats, float]:
        cutoffs = functools.reduce(np.union1d, grids)
        answer = population.ask(FlaggedCounts(cutoffs), share, "flagged rows", Purpose.THRESHOLDS)
        above, users, sigma = running_sums(answer.total[:, :, 0], answer.sigma)
        return cutoffs, np.column_stack([users, above]), sigma

    grids = [_CUTOFFS]
    while len(grids) <= _ZOOMS and population.rounds_left != 1:
        cutoffs, counts, sigma = count(_ZOOM_SHARE * population.remaining)
        flagged = counts.sum(axis=0)[np.searchsorted(cutoffs, grids[-1])]
        within = flagged[:-_WINDOW] - flagged[_WINDOW:]
        if within[start := int(within.argmax())] <= max(counts[:, 0].sum() / 2, 4 * sigma):
            if not population.private:  # exact counts need no second asking
                return grids, cutoffs, counts, sigma
            break
        grids.append(np.linspace(grids[-1][start], grids[-1][start + _WINDOW], len(_CUTOFFS)))
    return grids, *count(population.remaining)


def _threshold_of_class(sample: CalibrationSample, label: int) -> tuple[float, float | None]:
    """The threshold that covers one of the two classes; and, if it includes every row, the level that would not."""
    fitted = sample.by(OfClass(np.where(np.arange(2) == label, 0, -1)))
    anyone = Cases(np.full((1, 2), 0.5), np.zeros((1, 1)), 0)

    @functools.cache
    def threshold(alpha: float) -> float:
        promise = attrs.evolve(sample.promise, alpha=alpha)
        found = float(fitted.thresholds(anyone, promise)[0, label])
        return found if found < 1 else np.inf

    alpha = sample.promise.alpha
    return threshold(alpha), _attainable(lambda alpha: threshold(alpha) < np.inf, alpha)


def _lowest_passing(cutoffs: Floats, p_values: Floats, failure: float) -> float:
    """The fallback procedure (Wiens 2003): cut-offs share the chance of failure, and one that passes hands its on."""
    lowest, level = np.inf, 0.0
    for cutoff, value in zip(cutoffs[::-1].tolist(), p_values[::-1].tolist(), strict=True):
        level += failure / len(cutoffs)
        lowest, level = (cutoff, level) if value <= level else (lowest, 0.0)
    return lowest


def _attainable(met: Callable[[float], bool], alpha: float) -> float | None:
    """None if the goal is met. Otherwise the highest level in hundredths that is, or 0."""
    if met(alpha):
        return None
    return (100 - bisect.bisect_left(range(100), True, int(100 * alpha) + 1, key=lambda step: met(step / 100))) / 100
