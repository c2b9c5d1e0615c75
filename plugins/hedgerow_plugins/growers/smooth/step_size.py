"""How far to step. Correlated features all step the same way, so a full step for each would overshoot."""

import attrs
import numpy as np

from hedgerow_core import Floats

_AIM = 0.7  # for the rate times the curvature along the last move
_GROWTH = 1.1


@attrs.frozen(eq=False)
class Measurement:
    """For each shape, the Newton step that would suit it alone."""

    steps: Floats  # (shapes, outputs); zero if the shape was not measured
    noise: Floats  # (shapes, 1): the variance of its steps; zero likewise
    shrinkage: Floats  # (shapes, 1): the part of its coefficient that the prior lets stand

    @property
    def variance(self) -> float:
        """What the steps would add to the margins if the shapes were uncorrelated, less the noise."""
        return float((self.shrinkage * (self.steps**2 - self.noise)).sum())


class StepSize:
    """Nesterov's momentum, at a rate that changes only when two measurements differ by more than their noise."""

    def __init__(self, momentum: float) -> None:
        self._momentum, self._rate, self._velocity = momentum, 1.0, np.zeros(1)
        self._last: tuple[Measurement, Floats] | None = None

    def begin(self, first: Measurement, explained: float) -> None:
        """Guess the rate. Shapes that together seem to explain more than everything must overlap."""
        self._rate = 1 / (1.5 + 2 * explained + 0.05 * float(first.shrinkage.sum()))

    def move(self, coefficients: Floats, measurement: Measurement, longest: float) -> Floats:
        if self._last:
            self._adapt(*self._last, measurement)
        step = self._rate * (measurement.shrinkage * (coefficients + measurement.steps) - coefficients)
        step *= longest / max(float(np.linalg.norm(step)), longest)
        self._velocity = self._momentum * self._velocity + step
        move = self._momentum * self._velocity + step
        self._last = measurement, move
        return move

    def _adapt(self, before: Measurement, move: Floats, after: Measurement) -> None:
        both, squares = (before.noise > 0) & (after.noise > 0), move**2
        length = float((squares / np.maximum(after.shrinkage, 1e-3)).sum())
        # The move followed the first measurement's noise, which would pass for curvature.
        bias = np.broadcast_to(both * self._rate * (1 + self._momentum) * before.shrinkage * before.noise, move.shape)
        curvature = (both * (before.steps - after.steps) * move).sum() - bias.sum() + length - squares.sum()
        error = 2 * np.sqrt((both * squares * (before.noise + after.noise)).sum() + 2 * (bias**2).sum())
        if self._rate * (curvature - error) > _AIM * length:
            self._rate = max(self._rate / 2, _AIM * length / (curvature - error))
        elif self._rate * (curvature + error) < _AIM * length / 2:
            self._rate = min(self._rate * _GROWTH, 1.0)
