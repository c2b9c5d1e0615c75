"""What a finder, learner or calibrator may ask of the users."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import attrs

from hedgerow_core.arrays import Array
from hedgerow_core.errors import BudgetError
from hedgerow_core.privacy.ledger import Mechanism, Release
from hedgerow_core.schema import Label, Schema
from hedgerow_core.statistic import Answer, Statistic

_ROUNDING = 1e-9  # so that shares which sum to 1 in floating point still fit


@attrs.frozen(eq=False)
class Ticket:
    """A release that a plan has paid for. It is good for one question, to the population that issued it."""

    release: Release


class Population(Protocol):
    """The users of one stage, who answer only with noisy sums. Each answer takes a share of the budget."""

    @property
    def schema(self) -> Schema:
        """The columns of the users' rows."""

    @property
    def private(self) -> bool:
        """False if epsilon is infinite. Answers are then exact, and a share may be 0."""

    @property
    def mechanism(self) -> Mechanism:
        """What draws the noise."""

    @property
    def remaining(self) -> float:
        """The share of the budget that is left. Shares add up: this starts at 1."""

    @property
    def rounds_left(self) -> int | None:
        """How many more round trips the backend allows, if it sets a limit."""

    def noise_multiplier(self, share: float) -> float:
        """The noise, per unit of sensitivity, that one holder of rows adds to a release of this share."""

    def ask(self, statistic: Statistic, share: float | Ticket, name: str | None = None) -> Answer:
        """The noisy sum of a statistic, for a share of the budget. `name` is what the ledger calls it."""
        return self.ask_all([(statistic, share)], name)[0]

    def ask_all(self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None) -> list[Answer]:
        """Several answers in one round trip."""

    def plan(self, steps: Sequence[tuple[str, float, float]]) -> list[Ticket]:
        """Pay at once for releases, each (name, share, sample rate), that ask Poisson samples of the users."""

    def frequent(self, columns: Sequence[str], share: float) -> list[dict[Label, int]]:
        """For each undeclared category, the labels that many users hold, with their noisy counts."""

    def reveal(self, statistic: Statistic) -> Array:
        """A statistic's raw values, row by row. Refused under privacy."""

    def portion(
        self,
        share: float,
        schema: Schema | None = None,
        through: Callable[[Statistic], Statistic] | None = None,
        prefix: str = "",
    ) -> "Population":
        """A population that can spend only this share, so that one learner can run inside another.

        Its own shares start again at 1, and what it leaves unspent stays here. To show it other rows, such as
        residuals, give their `schema`, and a function that wraps each statistic in one that changes the rows first.
        `prefix` goes before the names of its releases.
        """
        return Portion(self, share, schema or self.schema, through or (lambda statistic: statistic), prefix)


class Portion(Population):
    """A share of another population's budget, with as large a part of the round trips that are left."""

    def __init__(
        self, whole: Population, share: float, schema: Schema, through: Callable[[Statistic], Statistic], prefix: str
    ) -> None:
        if not 0 < share <= whole.remaining + 2 * _ROUNDING:
            raise BudgetError(f"a portion of {share:.2%} of the budget is asked for; {whole.remaining:.2%} is left")
        self._whole, self._schema, self._through, self._prefix = whole, schema, through, prefix
        self._share, self._spent = min(share, whole.remaining), 0.0
        self._kept_rounds = math.ceil((1 - self._share / whole.remaining - _ROUNDING) * (whole.rounds_left or 0))

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def private(self) -> bool:
        return self._whole.private

    @property
    def mechanism(self) -> Mechanism:
        return self._whole.mechanism

    @property
    def remaining(self) -> float:
        return max(min(self._share - self._spent, self._whole.remaining), 0.0) / self._share

    @property
    def rounds_left(self) -> int | None:
        rounds = self._whole.rounds_left
        return None if rounds is None else rounds - self._kept_rounds

    def noise_multiplier(self, share: float) -> float:
        return self._whole.noise_multiplier(share * self._share)

    def ask_all(self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None) -> list[Answer]:
        scaled = [(self._through(s), pay if isinstance(pay, Ticket) else pay * self._share) for s, pay in questions]
        with self._spending(sum(pay for _, pay in questions if not isinstance(pay, Ticket))):
            return self._whole.ask_all(scaled, self._prefix + (name or "sums") if self._prefix else name)

    def plan(self, steps: Sequence[tuple[str, float, float]]) -> list[Ticket]:
        with self._spending(sum(share for _, share, _ in steps)):
            return self._whole.plan([(self._prefix + name, share * self._share, rate) for name, share, rate in steps])

    def frequent(self, columns: Sequence[str], share: float) -> list[dict[Label, int]]:
        with self._spending(share):
            return self._whole.frequent(columns, share * self._share)

    def reveal(self, statistic: Statistic) -> Array:
        return self._whole.reveal(self._through(statistic))

    @contextmanager
    def _spending(self, share: float) -> Iterator[None]:
        if self.private and not share <= self.remaining + _ROUNDING:
            raise BudgetError(f"a release asks for {share:.2%} of its portion; {self.remaining:.2%} is left")
        before = self._whole.remaining
        try:
            yield
        finally:
            self._spent += before - self._whole.remaining
