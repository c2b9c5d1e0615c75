"""How far to step. Correlated features all pull the same way, so a full step for each would overshoot."""

import attrs
import numpy as np

from hedgerow_core import Floats

_AIM = 0.7  # for the rate times the curvature along the last move
_GROWTH = 1.1


@attrs.frozen(eq=False)
class Reading:
    """For each shape, the Newton step that would suit it alone."""

    steps: Floats  # (shapes, outputs); zero if the shape was not measured
    noise: Floats  # (shapes, 1): the variance of its steps; zero likewise
    trust: Floats  # (shapes, 1): the part of its coefficient that the prior lets stand

    @property
    def variance(self) -> float:
        """What the steps would add to the margins if the shapes were uncorrelated, less the noise."""
        return float((self.trust * (self.steps**2 - self.noise)).sum())


class Stride:
    """Nesterov's momentum, at a rate that changes only when two readings show, beyond their noise, that it should."""

    def __init__(self, momentum: float) -> None:
        self._momentum, self._rate, self._velocity = momentum, 1.0, np.zeros(1)
        self._last: tuple[Reading, Floats] | None = None

    def begin(self, first: Reading, explained: float) -> None:
        """Guess the rate. Shapes that together seem to explain more than everything must overlap."""
        self._rate = 1 / (1.5 + 2 * explained + 0.05 * float(first.trust.sum()))

    def move(self, coefficients: Floats, reading: Reading, longest: float) -> Floats:
        if self._last:
            self._adapt(*self._last, reading)
        pull = self._rate * (reading.trust * (coefficients + reading.steps) - coefficients)
        pull *= longest / max(float(np.linalg.norm(pull)), longest)
        self._velocity = self._momentum * self._velocity + pull
        move = self._momentum * self._velocity + pull
        self._last = reading, move
        return move

    def _adapt(self, before: Reading, move: Floats, after: Reading) -> None:
        both, squares = (before.noise > 0) & (after.noise > 0), move**2
        length = float((squares / np.maximum(after.trust, 1e-3)).sum())
        # The move followed the first reading's noise, which would pass for curvature.
        echo = np.broadcast_to(both * self._rate * (1 + self._momentum) * before.trust * before.noise, move.shape)
        bend = (both * (before.steps - after.steps) * move).sum() - echo.sum() + length - squares.sum()
        doubt = 2 * np.sqrt((both * squares * (before.noise + after.noise)).sum() + 2 * (echo**2).sum())
        if self._rate * (bend - doubt) > _AIM * length:
            self._rate = max(self._rate / 2, _AIM * length / (bend - doubt))
        elif self._rate * (bend + doubt) < _AIM * length / 2:
            self._rate = min(self._rate * _GROWTH, 1.0)
