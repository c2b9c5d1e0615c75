"""The contract of a noise mechanism."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Protocol

from hedgerow_core.arrays import Ints
from hedgerow_core.errors import HedgerowError


class Mechanism(Protocol):
    """Noise and its accounting, in a currency whose costs add up, also when they are chosen adaptively."""

    def capacity(self, epsilon: float, delta: float) -> float:
        """The largest total cost that is still (`epsilon`, `delta`)-private."""

    def epsilon(self, cost: float, delta: float) -> float:
        """The inverse of `capacity`."""

    def noise_multiplier(self, cost: float) -> float:
        """The noise, per unit of L2 sensitivity, of one release at this `cost`."""

    def plan(self, costs: Sequence[float], rates: Sequence[float], delta: float) -> list[float]:
        """Noise multipliers for releases on samples at these `rates`, that cost sum(costs) but with chance `delta`."""

    def tail(self, delta: float) -> float:
        """The multiple of its scale that one draw of noise exceeds with chance `delta`."""

    def noise(self, shape: tuple[int, ...], scale: float, key: bytes) -> Ints:
        """Whole numbers of noise at this `scale`, from a cryptographic generator under the secret `key`."""


def require_gaussian(mechanism: Mechanism) -> None:
    """Refuse a mechanism with heavier tails than the Gaussian, for which the margins of private thresholds are set."""
    if any(mechanism.tail(chance) > -1.001 * NormalDist().inv_cdf(chance) for chance in (0.1, 1e-2, 1e-4, 1e-8)):
        raise HedgerowError("private thresholds need Gaussian noise, and this mechanism's has heavier tails")
