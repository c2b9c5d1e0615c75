"""From noisy tables of weights to plausible true ones, whose metrics give the intervals.

The first draw is always the likeliest. The draws are seeded, so equal answers give equal intervals.
"""

import numpy as np

from hedgerow_core import Answer, Floats

_DRAWS = 2000
_CANDIDATES = 10 * _DRAWS
_SURE = 3.8  # Noise alone seldom reaches so many standard deviations in any of a table's cells.
_DOUBTFUL, _DOUBTFUL_DRAWS = 2.4, 0.2
_BORROWING_DRAWS = 0.4
# A tail's weight falls by a rate from knot to knot, and the rate by a bend. Light tails are like those of normal and
# gamma errors, and heavy ones like those of costs. Each kind is given half of the prior.
_LIGHT_BENDS, _HEAVY_BENDS, _HEAVY_RATES = (0.3, 0.9), (0.92, 1.0), (0.5, 1.0)


class Draws:
    """A source of plausible values."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def table(self, answer: Answer, sampled: bool = True) -> Floats:
        """(draws, nodes, width). A user adds at most 1, so sampling adds at most a cell's weight to its variance.

        Negative weights are kept, since moving them to 0 would bias every sum.
        """
        weights = answer.total[:, 0]
        errors = self._rng.standard_normal((_DRAWS, *weights.shape))
        errors[0] = 0
        variance = answer.sigma**2 + sampled * (np.maximum(weights, 0) + np.minimum(answer.sigma + 0.5, 2))
        drawn: Floats = weights + np.sqrt(variance) * errors
        return drawn

    def between(self, low: float, high: float) -> Floats:
        """(draws, 1), uniform. This stands for what the sums cannot show."""
        shares = self._rng.random((_DRAWS, 1))
        shares[0] = 0.5
        return low + (high - low) * shares

    def with_tails(self, weights: Floats, sigma: float) -> Floats:
        """(draws, signs, knots) weights by rising size, with smooth tails where the noise hides them.

        Some draws also take at face value far weights that only may be real, such as those of a few large claims.
        """
        sure, doubtful = (
            np.stack([self._with_tail(weights[:, sign], sigma, start) for sign, start in enumerate(starts)], axis=1)
            for starts in (tail_starts(weights[0], sigma), tail_starts(weights[0], sigma, _DOUBTFUL))
        )
        return np.where(self.between(0, 1)[..., None] < _DOUBTFUL_DRAWS, doubtful, sure)

    def with_tails_of(self, others: Floats, weights: Floats, seen: Floats, sigma: float) -> Floats:
        """A subgroup's `weights`, of which some draws take the tails of `others` as far as the `seen` counts allow.

        A long tail that shows among all users can drown in the noise of a few of them.
        """
        beyond = np.arange(seen.shape[1]) > np.array(tail_starts(seen, sigma))[:, None]
        taken = np.minimum(others * 3 ** self.between(-1, 1)[..., None], np.maximum(seen + _DOUBTFUL * sigma, 0))
        return np.where(
            beyond & (self.between(0, 1)[..., None] < _BORROWING_DRAWS), np.maximum(weights, taken), weights
        )

    def _with_tail(self, weights: Floats, sigma: float, start: int) -> Floats:
        """(draws, knots) weights on knots that grow by a constant factor, with a smooth tail from `start` on.

        Noise on the far knots would swamp any mean. So log-normal tails are drawn through the first two knots, and
        kept as often as they fit the noisy weights of the others (sampling-importance-resampling, Rubin 1987).
        """
        seen = weights[0, start:]
        if len(seen) < 3:
            return weights
        spreads = np.sqrt(sigma**2 + np.maximum(seen, 0) + 0.25)
        first, second = np.maximum(seen[:2] + spreads[:2] * self._rng.standard_normal((_CANDIDATES, 2)), 1e-9).T
        heavy = self._rng.random(_CANDIDATES) < 0.5
        light_bends, heavy_bends, heavy_rates = (
            self._rng.uniform(*ends, _CANDIDATES) for ends in (_LIGHT_BENDS, _HEAVY_BENDS, _HEAVY_RATES)
        )
        # Even a heavy tail does not follow a steep fall with a slow one.
        fall = second / np.maximum(first, weights[0, max(start - 2, 0) : start + 1].max())
        rates = np.where(heavy, np.minimum(heavy_rates, np.cbrt(fall)), np.minimum(second / first, 1.5))[:, None]
        bends = np.where(heavy, heavy_bends, light_bends)[:, None] ** np.arange(1, len(seen) - 1)
        rest = second[:, None] * np.cumprod(rates * bends, axis=1)
        misfit = np.square((rest - seen[2:]) / spreads[2:]).sum(axis=1) / 2
        odds = np.exp(misfit.min() - misfit)
        tails = self._rng.choice(np.column_stack([first, second, rest]), _DRAWS, p=odds / odds.sum())
        tails[0] = np.median(tails, axis=0)
        return np.column_stack([weights[:, :start], tails])


def tail_starts(weights: Floats, sigma: float, least: float = _SURE) -> list[int]:
    """For each sign's weights by rising size, the last knot that starts a run of at `least` so many deviations.

    A sign that has no such run gets the other's knot.
    """
    evidence = run_evidence(weights, sigma)
    lasts = [int(np.flatnonzero(np.r_[True, row > least])[-1]) - 1 for row in evidence]
    fallback = max(lasts) if max(lasts) >= 0 else int(evidence.sum(axis=0).argmax())
    return [last if last >= 0 else fallback for last in lasts]


def run_evidence(weights: Floats, sigma: float, longest: int = 4) -> Floats:
    """For each cell of (rows, cells) weights, the most deviations of noise that a run which starts there holds."""
    sums, count = np.cumsum(np.pad(weights, ((0, 0), (1, longest - 1))), axis=1), weights.shape[1]
    runs = [(sums[:, length : length + count] - sums[:, :count]) / length**0.5 for length in range(1, longest + 1)]
    evidence: Floats = np.max(runs, axis=0) / np.hypot(sigma, 1)
    return evidence


def visible(weights: Floats, floor: float) -> slice:
    """The run of cells whose weights, each less the `floor` that noise might give, have the largest sum."""
    sums = np.r_[0, np.cumsum(weights - max(floor, 1e-3))]
    stop = int(np.argmax(sums[1:] - np.minimum.accumulate(sums[:-1]))) + 1
    return slice(int(np.argmin(sums[:stop])), stop)


def non_negative(weights: Floats) -> Floats:
    """Positive weights with nearly the same running sums. Raising each negative one to 0 would add weight."""
    sums = np.cumsum(weights)
    rising = (np.maximum.accumulate(sums) + np.minimum.accumulate(sums[::-1])[::-1]) / 2
    steps: Floats = np.maximum(np.diff(np.clip(rising, 0, max(sums[-1], 0)), prepend=0), 1e-9)
    return steps
