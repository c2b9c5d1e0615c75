"""The privacy gate: the only way from private rows to a learner or calibrator."""

import math
from collections.abc import Callable, Sequence

from hedgerow_core.arrays import Array
from hedgerow_core.errors import BudgetError, HedgerowError
from hedgerow_core.privacy.ledger import Ledger, Mechanism, Release
from hedgerow_core.privacy.population import Population, Ticket
from hedgerow_core.privacy.store import LabelQuery, Query, Store
from hedgerow_core.schema import Label, Schema
from hedgerow_core.statistic import Answer, Statistic

_PLAN_DELTA = 0.01  # the part of delta that a plan of cohorts sets aside
_LABEL_DELTA = 0.05  # the same, for a search for labels


class Gate(Population):
    """The users of one stage. Every answer is charged to the ledger before it is computed."""

    def __init__(
        self,
        schema: Schema,
        store: Store,
        ledger: Ledger,
        watch: Callable[[float], None] = lambda spent: None,
        rounds: int | None = None,
    ) -> None:
        self._schema, self._rounds = schema, store.rounds if rounds is None else rounds
        self._store, self._ledger, self._watch = store, ledger, watch
        self._tickets: set[Ticket] = set()

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def mechanism(self) -> Mechanism:
        return self._ledger.mechanism

    @property
    def rounds_left(self) -> int | None:
        return self._rounds

    @property
    def private(self) -> bool:
        return self._ledger.private

    @property
    def remaining(self) -> float:
        return self._ledger.remaining

    def noise_multiplier(self, share: float) -> float:
        if not self.private:
            return 0.0
        if not (cost := share * self._ledger.capacity) > 0:
            raise BudgetError(f"a share of the budget must be positive, not {share}")
        return self._ledger.mechanism.noise_multiplier(cost)

    def ask_all(self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None) -> list[Answer]:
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
        self._travel()
        ledger, share = self._ledger, share / len(columns)
        delta = ledger.delta * _LABEL_DELTA / len(columns) if self.private else 0.0
        multiplier, cost = self.noise_multiplier(share), share * ledger.capacity
        releases = [Release(f"labels of {name}", ledger.stage, multiplier, cost=cost, delta=delta) for name in columns]
        ledger.charge(releases)
        label_counts = self._store.count_labels(
            [LabelQuery(*query, next(ledger.serials)) for query in zip(columns, releases, strict=True)]
        )
        if self.private and not all(counted.noisy for counted in label_counts):
            raise BudgetError("labels came back without noise")
        return [dict(zip(counted.labels, counted.counts, strict=True)) for counted in label_counts]

    def reveal(self, statistic: Statistic) -> Array:
        if self.private:
            raise HedgerowError("raw values cannot leave the rows under privacy; this needs epsilon = inf")
        self._travel()
        return self._store.reveal(statistic, self._ledger.stage)

    def _travel(self) -> None:
        if self._rounds is not None:
            if self._rounds < 1:
                raise HedgerowError("this fit needs more round trips than the backend's `rounds` allows")
            self._rounds -= 1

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
