"""What a job may still spend."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence

import attrs

from hedgerow_core.errors import BudgetError, HedgerowWarning
from hedgerow_core.privacy.accountant import history_of
from hedgerow_core.privacy.history import NOT_PRIVATE, Job, Privacy, Release, Stage
from hedgerow_core.privacy.mechanism import Mechanism

ROUNDING = 1e-9  # held back, so that shares which sum to 1 in floating point still fit
RESERVE = 0.01  # the part of delta that is kept for labels and cohorts


class Budget:
    """What one `stage` may spend under a `mechanism`: all of `epsilon` and `delta`, as no other reads its users.

    Searches for labels and plans of cohorts draw on a `reserve` of delta, by default a hundredth of it. All of the
    reserve is set `aside` at once, since trading delta against noise in the light of answers would overspend delta.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        epsilon: float,
        delta: float,
        stage: Stage,
        reserve: float | None = None,
        aside: bool = False,
    ) -> None:
        self.mechanism, self.epsilon, self.delta, self.stage = mechanism, epsilon, delta, stage
        self.private = math.isfinite(epsilon)
        self.reserve, self.aside = (delta * RESERVE if reserve is None else reserve) * self.private, aside
        self.capacity = self._available = self._capacity(aside)
        self.releases: list[Release] = []
        self.serials = itertools.count()  # no two questions may share their noise
        self._spent, self._warned = 0.0, False

    @property
    def remaining(self) -> float:
        """The share of the budget that is left."""
        return max(self._available - self._spent, 0.0) / self.capacity

    @property
    def price_of_reserve(self) -> float:
        """The capacity that is lost by setting the reserve aside now."""
        return self._available - self._capacity(aside=True)

    def delta_for(self, cost: float) -> float:
        """The part of the reserve that goes with this `cost`. Both then run out together."""
        return self.reserve * cost / self._capacity(aside=False)

    def charge(self, releases: Sequence[Release]) -> None:
        """Record all of the `releases`, or none."""
        spent = self._spent + sum(release.cost * release.count for release in releases)
        if self.private:
            for release in releases:
                # Such a release would be answered exactly, or would give budget back.
                if not (release.noise_multiplier > 0 and release.cost > 0):
                    raise BudgetError(f"{release.name} has no noise, or no cost")
            aside = self.aside or any(release.delta for release in releases)
            available = self._available if aside == self.aside else self._capacity(aside)
            if not spent <= available * (1 + ROUNDING):
                asked = (spent - self._spent) / self.capacity
                raise BudgetError(
                    f"{releases[0].name} asks for {asked:.2%} of the budget; {self.remaining:.2%} is left"
                )
            self._available, self.aside = available, aside
            self.releases += releases
        self._spent = spent

    def check_delta(self, users: float) -> None:
        """Warn, once, if delta would allow the rows of one of so many `users` to be given away."""
        if self.delta * users > 1 and not self._warned:
            self._warned, advised = True, 10.0 ** math.floor(-math.log10(10 * users))
            message = f"delta {self.delta:g} is too large for {users:,.0f} or more users: it should be well below one"
            warnings.warn(f"{message} in their number, so set privacy.delta to {advised:g}", HedgerowWarning, 2)

    def _capacity(self, aside: bool) -> float:
        if not self.private:
            return 1.0
        return self.mechanism.capacity(self.epsilon, self.delta - aside * self.reserve) * (1 - 2 * ROUNDING)


@attrs.define
class Account:
    """The budgets of one `job` under a `mechanism`. The job's epsilon and delta are the limit of each stage.

    If `seeded`, the noise protects nobody. `reserve` is that of each `Budget`.
    """

    job: Job
    mechanism: Mechanism
    seeded: bool = False
    reserve: float = attrs.field(default=attrs.Factory(lambda self: self.job.delta * RESERVE, takes_self=True))
    _budgets: dict[Stage, Budget] = attrs.field(init=False, factory=dict)

    def budget(self, stage: Stage) -> Budget:
        """The same budget each time that this `stage` is named."""
        if stage not in self._budgets:
            job, aside = self.job, any(budget.aside for budget in self._budgets.values())
            self._budgets[stage] = Budget(
                self.mechanism, job.epsilon, job.delta, stage, self.reserve, aside or job.aside > 0
            )
        return self._budgets[stage]

    @property
    def planned(self) -> Privacy:
        """The most that the job can cost."""
        if math.isinf(self.job.epsilon):
            return NOT_PRIVATE
        return Privacy(self.job.epsilon, self.job.delta, not self.seeded, jobs=(self.job,))

    @property
    def spent(self) -> Privacy:
        """What it has cost so far."""
        return self.cost_of(release for budget in self._budgets.values() for release in budget.releases)

    def cost_of(self, releases: Iterable[Release]) -> Privacy:
        """The job's history, had it made these `releases`."""
        if math.isinf(self.job.epsilon):
            return NOT_PRIVATE
        releases = list(releases)
        job = attrs.evolve(self.job, aside=self.reserve) if any(release.delta for release in releases) else self.job
        return history_of(job, releases, self.mechanism, not self.seeded)
