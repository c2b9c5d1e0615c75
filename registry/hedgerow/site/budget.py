"""What a site has spent, by its own reckoning."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hedgerow.site.terms import Terms
from hedgerow.spec import PrivacySpec
from hedgerow_core import (
    NOT_PRIVATE,
    BudgetError,
    HedgerowError,
    Mechanism,
    Privacy,
    Release,
    Resolver,
    compose,
    history_of,
)


class Budget:
    """Each way to split the users is one job."""

    def __init__(self, terms: Terms, charges: Iterable[tuple[str, Release]], resolver: Resolver) -> None:
        self._limit, self._resolver = terms.privacy, resolver
        self._job = terms.privacy.account("fit", terms.data.user, resolver).job
        releases = defaultdict(list)
        for split, release in charges:
            releases[split].append(release)
        self._spent = {split: self._history(each) for split, each in releases.items()}

    @property
    def epsilon(self) -> float:
        return compose([*self._spent.values()], self._resolver).epsilon

    def price(self, claimed: Release, delta: float) -> Release:
        """The release at its cost here. Sampling earns nothing, since only a whole plan could be checked."""
        multiplier = claimed.noise_multiplier
        if not (0 <= multiplier < math.inf and 0 < claimed.sample_rate <= 1 and 0 <= delta < 0.5):
            raise HedgerowError("a release's noise, sample rate or delta is out of range")
        if not multiplier:
            self.allow_exact()
        cost = _cost(self._limit.mechanism, multiplier) if multiplier else math.inf
        return Release(claimed.name[:100], claimed.stage, multiplier, claimed.sample_rate, cost=cost, delta=delta)

    def allow_exact(self) -> None:
        if self._limit.on:
            raise BudgetError("nothing leaves this site without noise, unless its own limit is epsilon = inf")

    def admit(self, split: str, planned: PrivacySpec) -> None:
        """Refuse at its start a fit that would run out part way. What it has spent already is part of its plan."""
        if not planned.on:
            return self.allow_exact()
        if planned.mechanism != self._limit.mechanism:
            raise HedgerowError("privacy.mechanism must be the same in the spec and at the site")
        plan = planned.account("fit", self._job.unit, self._resolver).planned
        return self._check(self._spent | {split: plan}, f"a fit at epsilon {planned.epsilon:g}")

    def charge(self, split: str, releases: Sequence[Release]) -> None:
        earlier = self._spent[split].releases if split in self._spent else ()
        spent = self._spent | {split: self._history([*earlier, *releases])}
        sampled = any(release.sample_rate < 1 for release in releases)
        self._check(spent, "this request" + " (a cohort is charged as if everyone answered)" * sampled)
        self._spent = spent

    def _history(self, releases: Sequence[Release]) -> Privacy:
        return history_of(self._job, releases, self._limit.mechanism, private=True) if self._limit.on else NOT_PRIVATE

    def _check(self, spent: dict[str, Privacy], what: str) -> None:
        limit, total = self._limit, compose([*spent.values()], self._resolver)
        if limit.on and not (total.epsilon < limit.epsilon + 1e-6 and total.delta <= limit.delta):
            raise BudgetError(
                f"{what} would pass its limit of epsilon {limit.epsilon:g} at delta {limit.delta:g}; "
                f"{self.epsilon:.4g} is spent"
            )


def _cost(mechanism: Mechanism, multiplier: float) -> float:
    """The least cost that buys this little noise, by bisection."""
    low, high = 1e-60, 1e60
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if mechanism.noise_multiplier(middle) <= multiplier else (middle, high)
    return high
