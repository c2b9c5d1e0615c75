"""The privacy gate: the only way from private rows to a learner or calibrator."""

import math
from collections.abc import Callable, Sequence

import attrs

from hedgerow_core.arrays import Array
from hedgerow_core.errors import BudgetError, HedgerowError
from hedgerow_core.ledger import Ledger, Release
from hedgerow_core.schema import Label, Schema
from hedgerow_core.statistic import Answer, Statistic
from hedgerow_core.store import Poll, Query, Store

_PLAN_DELTA = 0.01  # the part of delta that a plan of cohorts sets aside
_POLL_DELTA = 0.05  # the same, for a search for labels


@attrs.frozen(eq=False)
class Ticket:
    """A release that a plan has paid for. It is good for one question, to the population that issued it."""

    release: Release


class Population:
    """The users of one stage. Every answer is charged to the ledger before it is computed."""

    def __init__(
        self, schema: Schema, store: Store, ledger: Ledger, watch: Callable[[float], None] = lambda spent: None
    ) -> None:
        self.schema = schema
        self.rounds_left = store.rounds
        self._store, self._ledger, self._watch = store, ledger, watch
        self._tickets: set[Ticket] = set()

    @property
    def private(self) -> bool:
        return self._ledger.private

    @property
    def remaining(self) -> float:
        """The share of the budget that is left. Shares add up: this starts at 1."""
        return self._ledger.remaining

    def noise_multiplier(self, share: float) -> float:
        """The noise, per unit of sensitivity, that one holder of rows adds to a release of this share."""
        if not self.private:
            return 0.0
        if not (cost := share * self._ledger.capacity) > 0:
            raise BudgetError(f"a share of the budget must be positive, not {share}")
        return self._ledger.mechanism.noise_multiplier(cost)

    def ask(self, statistic: Statistic, share: float | Ticket, name: str | None = None) -> Answer:
        """The noisy sum of a statistic, for a share of the budget. `name` is what the ledger calls it."""
        return self.ask_all([(statistic, share)], name)[0]

    def ask_all(self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None) -> list[Answer]:
        """Several answers in one round trip."""
        self._travel()
        queries = [self._pay(statistic, share, name or type(statistic).__name__) for statistic, share in questions]
        answers = []
        for query, sum_ in zip(queries, self._store.total(queries), strict=True):
            if query.private and not sum_.draws:
                raise BudgetError(f"{query.release.name} came back without noise")
            layout, unit = query.layout, query.layout.unit
            sigma = query.release.noise_multiplier * layout.sensitivity * math.sqrt(sum_.draws) * unit
            answers.append(Answer(sum_.steps, unit, sigma))
        self._watch(1 - self.remaining)
        return answers

    def plan(self, steps: Sequence[tuple[str, float, float]]) -> list[Ticket]:
        """Pay at once for releases, each (name, share, sample rate), that ask Poisson samples of the users."""
        ledger = self._ledger
        if not all(share > 0 and 0 < rate <= 1 for _, share, rate in steps):
            raise BudgetError("each step of a plan needs a positive share and a sample rate in (0, 1]")
        costs = [share * ledger.capacity for _, share, _ in steps]
        multipliers, delta = [0.0] * len(steps), 0.0
        if self.private and steps:
            delta = ledger.delta * _PLAN_DELTA
            costs = [cost * (1 - ledger.price(delta) / sum(costs)) for cost in costs]
            if not min(costs) > 0:
                raise BudgetError(f"the share of {steps[0][0]} is too small to pay for cohorts")
            multipliers = ledger.mechanism.plan(costs, [rate for _, _, rate in steps], delta)
        releases = [
            Release(name, ledger.stage, multiplier, rate, cost=cost, delta=delta / len(steps))
            for (name, _, rate), cost, multiplier in zip(steps, costs, multipliers, strict=True)
        ]
        ledger.charge(releases)
        self._tickets.update(tickets := [Ticket(release) for release in releases])
        return tickets

    def frequent(self, columns: Sequence[str], share: float) -> list[dict[Label, int]]:
        """For each undeclared category, the labels that many users hold, with their noisy counts."""
        self._travel()
        ledger, share = self._ledger, share / len(columns)
        delta = ledger.delta * _POLL_DELTA / len(columns) if self.private else 0.0
        multiplier, cost = self.noise_multiplier(share), share * ledger.capacity
        releases = [Release(f"labels of {name}", ledger.stage, multiplier, cost=cost, delta=delta) for name in columns]
        ledger.charge(releases)
        tallies = self._store.tally([Poll(*poll, next(ledger.serials)) for poll in zip(columns, releases, strict=True)])
        if self.private and not all(tally.noisy for tally in tallies):
            raise BudgetError("labels came back without noise")
        return [dict(zip(tally.labels, tally.counts, strict=True)) for tally in tallies]

    def reveal(self, statistic: Statistic) -> Array:
        """A statistic's raw values, row by row. Refused under privacy."""
        if self.private:
            raise HedgerowError("raw values cannot leave the rows under privacy; this needs epsilon = inf")
        self._travel()
        return self._store.reveal(statistic, self._ledger.stage)

    def _travel(self) -> None:
        if self.rounds_left is not None:
            if self.rounds_left < 1:
                raise HedgerowError("this fit needs more round trips than the backend's `rounds` allows")
            self.rounds_left -= 1

    def _pay(self, statistic: Statistic, share: float | Ticket, name: str) -> Query:
        if isinstance(share, Ticket):
            if share not in self._tickets:
                raise BudgetError(f"the ticket for {share.release.name} was used before, or was not issued here")
            self._tickets.remove(share)
            release = share.release
        else:
            cost = share * self._ledger.capacity
            release = Release(name, self._ledger.stage, self.noise_multiplier(share), cost=cost)
            self._ledger.charge([release])
        return Query(statistic, release, next(self._ledger.serials))
