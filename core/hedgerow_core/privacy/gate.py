"""The privacy gate: the only way from private rows to a learner or calibrator."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hedgerow_core.arrays import Array
from hedgerow_core.errors import BudgetError, HedgerowError
from hedgerow_core.privacy.budget import Budget
from hedgerow_core.privacy.history import Purpose, Release
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.population import Population, Ticket
from hedgerow_core.privacy.store import LABEL_RISK, LabelQuery, Query, Store
from hedgerow_core.schema import Label, Schema
from hedgerow_core.statistic import Answer, Statistic

_CHECKED_SIZE = 4096  # larger sums are spread too thin to show how many users there are


class Gate(Population):
    """The users of one stage, in a `store` under a `schema`. Each answer is charged to the `budget`, then computed.

    `watch` is told the share that is spent after each round trip. `rounds` caps those, in place of the store's limit.
    """

    def __init__(
        self,
        schema: Schema,
        store: Store,
        budget: Budget,
        watch: Callable[[float], None] = lambda spent: None,
        rounds: int | None = None,
    ) -> None:
        self._schema, self._rounds = schema, store.rounds if rounds is None else rounds
        self._store, self._budget, self._watch = store, budget, watch
        self._tickets: set[Ticket] = set()

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def mechanism(self) -> Mechanism:
        return self._budget.mechanism

    @property
    def rounds_left(self) -> int | None:
        return self._rounds

    @property
    def private(self) -> bool:
        return self._budget.private

    @property
    def remaining(self) -> float:
        return self._budget.remaining

    def noise_multiplier(self, share: float) -> float:
        if not self.private:
            return 0.0
        if not (cost := share * self._budget.capacity) > 0:
            raise BudgetError(f"a share of the budget must be positive, not {share}")
        return self._budget.mechanism.noise_multiplier(cost)

    def ask_all(
        self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None, purpose: str = ""
    ) -> list[Answer]:
        self._count_trip()
        queries = [
            self._pay(statistic, share, name or type(statistic).__name__, purpose) for statistic, share in questions
        ]
        answers = []
        for query, sum_ in zip(queries, self._store.total(queries), strict=True):
            if query.private and not sum_.draws:
                raise BudgetError(f"{query.release.name} came back without noise")
            layout, unit = query.layout, query.layout.unit
            sigma = query.release.noise_multiplier * layout.sensitivity * math.sqrt(sum_.draws) * unit
            answers.append(Answer(sum_.steps, unit, sigma, sum_.pooled))
            if query.private and sum_.steps.size <= _CHECKED_SIZE:
                # Each user adds at most the sensitivity to the length of a sum.
                length = np.linalg.norm(sum_.steps) - (math.sqrt(sum_.steps.size) + 5) * sigma / unit
                self._budget.check_delta(float(length) / layout.sensitivity)
        self._watch(1 - self.remaining)
        return answers

    def plan(self, steps: Sequence[tuple[str, float, float]], purpose: str = "") -> list[Ticket]:
        budget = self._budget
        if not all(share > 0 and 0 < rate <= 1 for _, share, rate in steps):
            raise BudgetError("each step of a plan needs a positive share and a sample rate in (0, 1]")
        costs = [share * budget.capacity for _, share, _ in steps]
        multipliers, delta = [0.0] * len(steps), 0.0
        if self.private and steps:
            costs = [cost * (1 - budget.price_of_reserve / sum(costs)) for cost in costs]
            if not min(costs) > 0:
                raise BudgetError(f"the share of {steps[0][0]} is too small to pay for cohorts")
            delta = budget.delta_for(sum(costs))
            rates = [rate if delta and budget.credits_sampling else 1.0 for _, _, rate in steps]
            multipliers = budget.mechanism.plan(costs, rates, delta)
        releases = [
            Release(name, budget.stage, multiplier, rate, cost=cost, delta=delta / len(steps), purpose=str(purpose))
            for (name, _, rate), cost, multiplier in zip(steps, costs, multipliers, strict=True)
        ]
        budget.charge(releases)
        self._tickets.update(tickets := [Ticket(release) for release in releases])
        return tickets

    def frequent(self, columns: Sequence[str], share: float) -> list[dict[Label, int]]:
        self._count_trip()
        budget, share = self._budget, share / len(columns)
        multiplier, cost = self.noise_multiplier(share), share * budget.capacity
        delta = budget.delta_for(cost)
        if self.private and not delta:
            raise BudgetError("the ledger has no delta left to search for labels; declare them in the spec")
        releases = [
            Release(f"labels of {name}", budget.stage, multiplier, cost=cost, delta=delta, purpose=Purpose.LABELS.value)
            for name in columns
        ]
        budget.charge(releases)
        label_counts = self._store.count_labels(
            [
                LabelQuery(*query, next(budget.serials), LABEL_RISK * share)
                for query in zip(columns, releases, strict=True)
            ]
        )
        if self.private and not all(counted.noisy for counted in label_counts):
            raise BudgetError("labels came back without noise")
        return [dict(zip(counted.labels, counted.counts, strict=True)) for counted in label_counts]

    def reveal(self, statistic: Statistic) -> Array:
        if self.private:
            raise HedgerowError("raw values cannot leave the rows under privacy; this needs epsilon = inf")
        self._count_trip()
        return self._store.reveal(statistic, self._budget.stage)

    def _count_trip(self) -> None:
        if self._rounds is not None:
            if self._rounds < 1:
                raise HedgerowError("this fit needs more round trips than the backend's `rounds` allows")
            self._rounds -= 1

    def _pay(self, statistic: Statistic, share: float | Ticket, name: str, purpose: str) -> Query:
        if isinstance(share, Ticket):
            if share not in self._tickets:
                raise BudgetError(f"the ticket for {share.release.name} was used before, or was not issued here")
            self._tickets.remove(share)
            release = share.release
        else:
            budget, multiplier = self._budget, self.noise_multiplier(share)
            cost = share * budget.capacity
            release = Release(name, budget.stage, multiplier, cost=cost, purpose=str(purpose), shared=budget.shared)
            budget.charge([release])
        return Query(statistic, release, next(self._budget.serials))
