"""The contract of a noise mechanism."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from hedgerow_core.arrays import Ints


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


@runtime_checkable
class DivisibleMechanism(Protocol):
    """A mechanism whose noise several sites can add in parts, for secure aggregation."""

    def noise_part(self, scale: float, parts: int) -> float:
        """The share of the variance that each site must add, so that any so many `parts` are as good as one draw."""
