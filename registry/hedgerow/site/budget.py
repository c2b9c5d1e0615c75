"""What a site refuses in a request, and what it charges for the rest. It takes no cost on trust."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import attrs

from hedgerow.ledger import Ledger, planned
from hedgerow.spec import PrivacySpec
from hedgerow_core import BudgetError, HedgerowError, LabelQuery, Mechanism, Query, Release, Schema, SiteFit
from hedgerow_core.privacy.store import LABEL_RISK

_log = logging.getLogger("hedgerow")
_MOST_NOISE = 2.0**46  # steps; far more would leave the low bits of a sum bare, or overflow
_MOST_ENTRIES = 2**25  # in the sums of one request


def check_request(questions: Sequence[Query | LabelQuery], fit: SiteFit) -> None:
    """Refuse questions that are unsound whatever the rows and the ledger hold."""
    stages = {question.release.stage for question in questions}
    if len(stages) > 1:
        raise HedgerowError("one request cannot read two stages")
    if not stages <= {"train", *fit.holdouts}:
        raise HedgerowError("a request can only read the training users, or one of its fit's holdouts")
    if len({question.release.noise_multiplier > 0 for question in questions}) > 1:
        raise HedgerowError("one request cannot mix answers with and without noise")
    if sum(math.prod(each.layout.shape) for each in questions if isinstance(each, Query)) > _MOST_ENTRIES:
        raise HedgerowError(f"one request may ask for at most {_MOST_ENTRIES:,} sums")
    undeclared = {column.name for column in fit.schema.columns if column.kind == "category" and not column.declared}
    for question in questions:
        release = question.release
        scale = release.noise_multiplier * (question.layout.sensitivity if isinstance(question, Query) else 1)
        if not (release.noise_multiplier >= 0 and scale <= _MOST_NOISE and 0 < release.sample_rate <= 1):
            raise HedgerowError("a release's noise or sample rate is out of range")
        if isinstance(question, LabelQuery) and question.column not in undeclared:
            raise HedgerowError("only an undeclared category has labels to count")


@attrs.frozen
class SiteBudget:
    """A site's ledger, under its own limit. Each way to split its users is one job there."""

    ledger: Ledger
    limit: PrivacySpec

    @property
    def epsilon(self) -> float:
        return self.ledger.spent.epsilon

    def price(self, question: Any, index: int) -> Any:
        """The question at the cost of its noise. Sampling earns nothing, since only a whole plan could be checked."""
        claimed, multiplier = question.release, question.release.noise_multiplier
        if not multiplier:
            self.allow_exact()
        cost = _cost(self.limit.mechanism, multiplier) if multiplier else math.inf
        name, purpose = claimed.name[:100], claimed.purpose[:100]
        release = Release(name, claimed.stage, multiplier, claimed.sample_rate, cost=cost, purpose=purpose)
        if not (multiplier and isinstance(question, LabelQuery)):
            return attrs.evolve(question, release=release, index=index)
        # The site decides how much delta and risk go with a search for labels. A coordinator may only ask for less.
        if not (claimed.delta > 1e-100 and question.risk > 1e-100):
            raise HedgerowError("a search for labels needs some delta")
        if not self.ledger.limit.reserve:
            raise BudgetError("its ledger has no delta left to search for labels; declare them in the spec")
        release = attrs.evolve(release, delta=min(claimed.delta, self.ledger.reserve_for(cost)))
        return LabelQuery(question.column, release, index, min(question.risk, LABEL_RISK * self.ledger.share(cost)))

    def allow_exact(self) -> None:
        if self.limit.on:
            raise BudgetError("nothing leaves this site without noise, unless its own limit is epsilon = inf")

    def admit(self, account: str, kind: str, budget: PrivacySpec, schema: Schema) -> None:
        """Refuse at its start a job that would run out part way. What it has spent already is part of its plan."""
        if not budget.on:
            return self.allow_exact()
        if budget.mechanism != self.limit.mechanism:
            raise HedgerowError("privacy.mechanism must be the same in the spec and at the site")
        what = f"{'an' if kind == 'evaluation' else 'a'} {kind} at epsilon {budget.epsilon:g}"
        return self.ledger.admit({account: planned(budget, schema, self.ledger)}, what)

    def charge(self, account: str, kind: str, title: str, request: str, releases: Sequence[Release]) -> None:
        ledger = self.ledger
        earlier = [
            release for entry in ledger.entries if entry.account == account for release in entry.history.releases
        ]
        history = ledger.price(ledger.limit.job(kind), [*earlier, *releases])
        sampled = any(release.sample_rate < 1 for release in releases)
        ledger.admit({account: history}, "this request" + " (a cohort is charged as if everyone answered)" * sampled)
        ledger.write(account, title, history)
        ledger.journal.record(request, account, releases)
        _log.info("Charged for %r, in the %s; epsilon %.4g is spent.", releases[0].name, title, self.epsilon)


def _cost(mechanism: Mechanism, multiplier: float) -> float:
    """The least cost at which the noise is this small, by bisection."""
    low, high = 1e-60, 1e60
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if mechanism.noise_multiplier(middle) <= multiplier else (middle, high)
    return high
