"""What was released, and what is left to spend."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, TypeAlias

import attrs

from hedgerow_core.arrays import Ints
from hedgerow_core.errors import BudgetError

Stage: TypeAlias = Literal["train", "calibrate"]

_ROUNDING = 1e-9  # held back, so that shares which sum to 1 in floating point still fit


@attrs.frozen
class Release:
    """`count` equal releases. Each takes `cost` of the mechanism's capacity, and sets `delta` aside."""

    name: str
    stage: Stage
    noise_multiplier: float
    sample_rate: float = 1.0
    count: int = 1
    cost: float = 0.0
    delta: float = 0.0


class Mechanism(Protocol):
    """Noise and its accounting, in a currency whose costs add up, also when they are chosen adaptively."""

    def capacity(self, epsilon: float, delta: float) -> float: ...

    def epsilon(self, cost: float, delta: float) -> float: ...

    def noise_multiplier(self, cost: float) -> float: ...

    def plan(self, costs: Sequence[float], rates: Sequence[float], delta: float) -> list[float]:
        """Noise multipliers for sampled releases that together cost no more than sum(costs), but for `delta`."""

    def tail(self, delta: float) -> float:
        """The multiple of its scale that one draw of noise exceeds with chance `delta`."""

    def noise(self, shape: tuple[int, ...], scale: float, key: bytes) -> Ints: ...


class Ledger:
    """The budget of one stage. Stages read disjoint users, so each may spend all of it."""

    def __init__(self, mechanism: Mechanism, epsilon: float, delta: float, stage: Stage) -> None:
        self.mechanism, self.epsilon, self.delta, self.stage = mechanism, epsilon, delta, stage
        self.private = math.isfinite(epsilon)
        self.capacity = self._capacity(0.0)
        self.releases: list[Release] = []
        self.serials = itertools.count()  # no two questions may share their noise
        self._available, self._spent, self._aside = self.capacity, 0.0, 0.0

    @property
    def remaining(self) -> float:
        """The share of the budget that is left."""
        return max(self._available - self._spent, 0.0) / self.capacity

    def price(self, delta: float) -> float:
        """The capacity that is lost by setting this much more of delta aside."""
        return self._available - self._capacity(self._aside + delta)

    def charge(self, releases: Iterable[Release]) -> None:
        """Record all of the releases, or none."""
        releases = list(releases)
        spent, aside = self._spent, self._aside
        for release in releases:
            # Such a release would be answered exactly, or would give budget back.
            if self.private and not (release.noise_multiplier > 0 and release.cost > 0 and release.delta >= 0):
                raise BudgetError(f"{release.name} has no noise, or no cost")
            spent += release.cost * release.count
            aside += release.delta * release.count
        if self.private:
            available = self._available if aside == self._aside else self._capacity(aside)
            if not spent <= available * (1 + _ROUNDING):
                asked = (spent - self._spent) / self.capacity
                raise BudgetError(
                    f"{releases[0].name} asks for {asked:.2%} of the budget; {self.remaining:.2%} is left"
                )
            self._available = available
            self.releases += releases
        self._spent, self._aside = spent, aside

    def _capacity(self, aside: float) -> float:
        if not self.private:
            return 1.0
        if aside >= self.delta:
            raise BudgetError("all of delta is spent: each plan of cohorts and each search for labels takes a part")
        return self.mechanism.capacity(self.epsilon, self.delta - aside) * (1 - 2 * _ROUNDING)


@attrs.frozen
class Privacy:
    """What a result cost. `private` is false without noise, and when the noise came from a known seed."""

    epsilon: float
    delta: float
    private: bool
    releases: tuple[Release, ...] = ()

    @classmethod
    def of(cls, releases: Iterable[Release], mechanism: Mechanism, delta: float, private: bool) -> "Privacy":
        counts: dict[Release, int] = defaultdict(int)
        cost: dict[Stage, float] = defaultdict(float)
        aside: dict[Stage, float] = defaultdict(float)
        for release in releases:
            counts[attrs.evolve(release, count=1)] += release.count
            cost[release.stage] += release.cost * release.count
            aside[release.stage] += release.delta * release.count
        epsilon = max((mechanism.epsilon(cost[stage], delta - aside[stage]) for stage in cost), default=0.0)
        merged = tuple(attrs.evolve(release, count=count) for release, count in counts.items())
        return cls(math.ceil(epsilon * 1e6) / 1e6, delta, private, merged)


NOT_PRIVATE = Privacy(math.inf, 0.0, private=False)
