"""What a request costs a site, by its own reckoning."""

import math
from collections.abc import Sequence

import attrs

from hedgerow.ledger import Ledger, planned
from hedgerow.spec import PrivacySpec
from hedgerow_core import LABEL_RISK, BudgetError, HedgerowError, LabelQuery, Mechanism, Release, Schema


@attrs.frozen
class Budget:
    """A site's ledger, under its own limit. Each way to split its users is one job there."""

    ledger: Ledger
    limit: PrivacySpec

    @property
    def epsilon(self) -> float:
        return self.ledger.spent.epsilon

    def price(self, claimed: Release) -> Release:
        """The release at its cost here. Sampling earns nothing, since only a whole plan could be checked."""
        multiplier = claimed.noise_multiplier
        if not (0 <= multiplier < math.inf and 0 < claimed.sample_rate <= 1):
            raise HedgerowError("a release's noise or sample rate is out of range")
        if not multiplier:
            self.allow_exact()
        cost = _cost(self.limit.mechanism, multiplier) if multiplier else math.inf
        name, purpose = claimed.name[:100], claimed.purpose[:100]
        return Release(name, claimed.stage, multiplier, claimed.sample_rate, cost=cost, purpose=purpose)

    def price_labels(self, claimed: LabelQuery) -> LabelQuery:
        """The site says how much delta and risk go with the cost. A coordinator may only ask for less."""
        release = self.price(claimed.release)
        if not release.noise_multiplier:
            return attrs.evolve(claimed, release=release)
        if not (claimed.release.delta > 1e-100 and claimed.risk > 1e-100):
            raise HedgerowError("a search for labels must set some delta aside")
        if not self.ledger.limit.reserve:
            raise BudgetError("its ledger has no delta left to search for labels; declare them in the spec")
        delta = min(claimed.release.delta, self.ledger.reserve_for(release.cost))
        risk = min(claimed.risk, LABEL_RISK * self.ledger.share(release.cost))
        return attrs.evolve(claimed, release=attrs.evolve(release, delta=delta), risk=risk)

    def allow_exact(self) -> None:
        if self.limit.on:
            raise BudgetError("nothing leaves this site without noise, unless its own limit is epsilon = inf")

    def admit(self, split: str, budget: PrivacySpec, schema: Schema) -> None:
        """Refuse at its start a fit that would run out part way. What it has spent already is part of its plan."""
        if not budget.on:
            return self.allow_exact()
        if budget.mechanism != self.limit.mechanism:
            raise HedgerowError("privacy.mechanism must be the same in the spec and at the site")
        return self.ledger.admit({split: planned(budget, schema, self.ledger)}, f"a fit at epsilon {budget.epsilon:g}")

    def charge(self, split: str, title: str, releases: Sequence[Release]) -> None:
        ledger = self.ledger
        earlier = [release for entry in ledger.entries if entry.account == split for release in entry.history.releases]
        history = ledger.price(ledger.limit.job("fit"), [*earlier, *releases])
        sampled = any(release.sample_rate < 1 for release in releases)
        ledger.admit({split: history}, "this request" + " (a cohort is charged as if everyone answered)" * sampled)
        ledger.write(split, title, history)


def _cost(mechanism: Mechanism, multiplier: float) -> float:
    """The least cost that buys this little noise, by bisection."""
    low, high = 1e-60, 1e60
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if mechanism.noise_multiplier(middle) <= multiplier else (middle, high)
    return high
