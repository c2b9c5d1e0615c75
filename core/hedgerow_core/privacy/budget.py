"""What a job may still spend."""

import itertools
import math
import warnings
from collections.abc import Sequence

import attrs

from hedgerow_core.errors import BudgetError, HedgerowWarning
from hedgerow_core.privacy.accountant import history_of
from hedgerow_core.privacy.history import NOT_PRIVATE, Job, Privacy, Release, Stage
from hedgerow_core.privacy.mechanism import Mechanism

ROUNDING = 1e-9  # This much is held back, so that shares which sum to 1 in floating point still fit.
RESERVE = 0.01  # This part of delta is kept for labels and cohorts.


@attrs.define
class Reserve:
    """The `delta` on which a job's searches for labels and plans of cohorts draw, since those can fail outright.

    Once it is `taken`, all of it is lost to the noise. Trading one for the other in the light of answers would
    overspend delta.
    """

    delta: float
    taken: bool = False

    @property
    def aside(self) -> float:
        """The part of the job's delta that the noise cannot use."""
        return self.delta * self.taken


class Budget:
    """What one `stage` may spend under a `mechanism`: all of `epsilon` and `delta`, as no other reads its users.

    The stages of a job share one `reserve`, by default a hundredth of delta. They all pay for the `earlier` releases,
    which came from a budget that was `shared`.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        epsilon: float,
        delta: float,
        stage: Stage,
        reserve: Reserve | None = None,
        earlier: Sequence[Release] = (),
        shared: bool = False,
    ) -> None:
        self.mechanism, self.epsilon, self.delta, self.stage = mechanism, epsilon, delta, stage
        self.private, self.reserve = math.isfinite(epsilon), reserve or Reserve(delta * RESERVE)
        self.shared, self._earlier = shared, sum(release.cost for release in earlier)
        self.credits_sampling = True
        self._capacities: dict[bool, float] = {}
        self.capacity = self._capacity(self.reserve.taken)
        self.releases: list[Release] = []
        self.serials = itertools.count(len(earlier))  # No two questions may share their noise.
        self._spent = 0.0
        self._warned = shared  # The job may yet lower its delta in the light of shared answers.

    @property
    def remaining(self) -> float:
        """The share of the budget that is left."""
        return max(self._capacity(self.reserve.taken) - self._spent, 0.0) / self.capacity

    @property
    def price_of_reserve(self) -> float:
        """The capacity that is lost by taking the reserve now."""
        return self._capacity(self.reserve.taken) - self._capacity(taken=True)

    def delta_for(self, cost: float) -> float:
        """The part of the reserve that goes with this `cost`. Both then run out together."""
        return self.reserve.delta * cost / self._capacity(taken=False) * self.private

    def charge(self, releases: Sequence[Release]) -> None:
        """Record all of the `releases`, or none."""
        spent = self._spent + sum(release.cost * release.count for release in releases)
        if self.private:
            for release in releases:
                # Such a release would be answered exactly, or would give budget back.
                if not (release.noise_multiplier > 0 and release.cost > 0):
                    raise BudgetError(f"{release.name} has no noise, or no cost")
            taken = self.reserve.taken or any(release.delta for release in releases)
            if not spent <= self._capacity(taken) * (1 + ROUNDING):
                asked = (spent - self._spent) / self.capacity
                raise BudgetError(
                    f"{releases[0].name} asks for {asked:.2%} of the budget; {self.remaining:.2%} is left"
                )
            self.reserve.taken = taken
            self.releases += releases
        self._spent = spent

    def check_delta(self, users: float) -> None:
        """Warn, once, if a declared delta would allow the rows of one of so many `users` to be given away."""
        if self.delta * users > 1 and not self._warned:
            self._warned, advised = True, 10.0 ** math.floor(-math.log10(10 * users))
            message = f"delta {self.delta:g} is too large for {users:,.0f} or more users: it should be well below one"
            warnings.warn(f"{message} in their number, so set privacy.delta to {advised:g}", HedgerowWarning, 2)

    def _capacity(self, taken: bool) -> float:
        if self.private and taken not in self._capacities:
            whole = self.mechanism.capacity(self.epsilon, self.delta - taken * self.reserve.delta)
            self._capacities[taken] = (whole - self._earlier) * (1 - 2 * ROUNDING)
        return self._capacities.get(taken, 1.0)


@attrs.define
class Account:
    """The budgets of one `job` under a `mechanism`. The job's epsilon and delta are the limit of each stage.

    If `seeded`, the noise protects nobody. A ledger may lower the `reserve` before the first question.
    """

    job: Job
    mechanism: Mechanism
    seeded: bool = False
    reserve: Reserve = attrs.Factory(lambda self: Reserve(self.job.delta * RESERVE), takes_self=True)
    _budgets: dict[Stage, Budget] = attrs.field(init=False, factory=dict)
    _shared: list[Release] = attrs.field(init=False, factory=list)

    def shared_budget(self, stage: Stage, delta: float) -> Budget:
        """A budget for first questions to a `stage`, whose shares are of the job's epsilon at this `delta`.

        Every stage pays for them, so the users may be split anew in the light of the answers.
        """
        if self._budgets or self._shared:
            raise BudgetError("shared questions must come before all others")
        budget = Budget(self.mechanism, self.job.epsilon, delta, stage, Reserve(0.0), shared=True)
        self._shared = budget.releases
        return budget

    def budget(self, stage: Stage) -> Budget:
        """The same budget each time that this `stage` is named."""
        if stage not in self._budgets:
            job = self.job
            self._budgets[stage] = Budget(self.mechanism, job.epsilon, job.delta, stage, self.reserve, self._shared)
            # A site sees one request at a time, so it charges for a cohort as if everyone answered.
            self._budgets[stage].credits_sampling = job.federation is None
        return self._budgets[stage]

    @property
    def planned(self) -> Privacy:
        """The most that the job can cost."""
        if math.isinf(self.job.epsilon):
            return NOT_PRIVATE
        job = attrs.evolve(self.job, aside=self.reserve.aside)
        return Privacy(job.epsilon, job.delta, not self.seeded, jobs=(job,))

    @property
    def spent(self) -> Privacy:
        """What it has cost so far."""
        if math.isinf(self.job.epsilon):
            return NOT_PRIVATE
        releases = itertools.chain(self._shared, *(budget.releases for budget in self._budgets.values()))
        return history_of(self.planned.jobs[0], releases, self.mechanism, not self.seeded)
