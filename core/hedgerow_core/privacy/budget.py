"""What a job may still spend."""

import itertools
import math
from collections.abc import Iterable

from hedgerow_core.errors import BudgetError
from hedgerow_core.privacy.accountant import history_of
from hedgerow_core.privacy.history import NOT_PRIVATE, Job, Privacy, Release, Stage
from hedgerow_core.privacy.mechanism import Mechanism

ROUNDING = 1e-9  # held back, so that shares which sum to 1 in floating point still fit


class Budget:
    """What one `stage` may spend under a `mechanism`: all of `epsilon` and `delta`, as no other reads its users."""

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
            if not spent <= available * (1 + ROUNDING):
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
        return self.mechanism.capacity(self.epsilon, self.delta - aside) * (1 - 2 * ROUNDING)


class Account:
    """The budgets of one `job`, whose epsilon and delta are its limit. If `seeded`, its noise protects nobody."""

    def __init__(self, job: Job, mechanism: Mechanism, seeded: bool = False) -> None:
        self.job, self.mechanism, self.private = job, mechanism, math.isfinite(job.epsilon) and not seeded
        self._budgets: dict[Stage, Budget] = {}

    def budget(self, stage: Stage) -> Budget:
        """The same budget each time that this `stage` is named."""
        return self._budgets.setdefault(stage, Budget(self.mechanism, self.job.epsilon, self.job.delta, stage))

    @property
    def planned(self) -> Privacy:
        """The most that the job can cost."""
        if math.isinf(self.job.epsilon):
            return NOT_PRIVATE
        return Privacy(self.job.epsilon, self.job.delta, self.private, jobs=(self.job,))

    @property
    def spent(self) -> Privacy:
        """What it has cost so far."""
        releases = (release for budget in self._budgets.values() for release in budget.releases)
        return (
            NOT_PRIVATE
            if math.isinf(self.job.epsilon)
            else history_of(self.job, releases, self.mechanism, self.private)
        )
