"""What a finder, learner or calibrator may ask of the users."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import attrs

from hedgerow_core.arrays import Array
from hedgerow_core.errors import BudgetError
from hedgerow_core.privacy.budget import ROUNDING
from hedgerow_core.privacy.history import Release
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.schema import Label, Schema
from hedgerow_core.statistic import Answer, Statistic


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

    def ask(self, statistic: Statistic, share: float | Ticket, name: str | None = None, purpose: str = "") -> Answer:
        """The noisy sum of a `statistic`, for a `share` of the budget.

        The history lists it under `name`, by default its class. A report groups releases by `purpose`.
        """
        return self.ask_all([(statistic, share)], name, purpose)[0]

    def ask_all(
        self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None, purpose: str = ""
    ) -> list[Answer]:
        """Several answers in one round trip. Each of the `questions` is a statistic and its share."""

    def plan(self, steps: Sequence[tuple[str, float, float]], purpose: str = "") -> list[Ticket]:
        """Pay at once for `steps`, each (name, share, sample rate), that ask Poisson samples of the users."""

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
        purpose: str = "",
    ) -> "Population":
        """A population that can spend only this `share`, so that one learner can run inside another.

        Its own shares start again at 1, and what it leaves unspent stays here. To show it other rows, such as
        residuals, give their `schema`, and a function `through` that wraps each statistic in one that changes the
        rows first. The names of its releases start with `prefix`, and a `purpose` replaces their own.
        """
        return Portion(self, share, schema or self.schema, through or (lambda statistic: statistic), prefix, purpose)


@attrs.define(eq=False)
class Portion(Population):
    """A share of another population's budget, with as large a part of the round trips that are left."""

    _whole: Population
    _share: float
    _schema: Schema
    _through: Callable[[Statistic], Statistic]
    _prefix: str
    _purpose: str
    _spent: float = attrs.field(init=False, default=0.0)  # in its own shares
    _kept_rounds: int = attrs.field(init=False)  # for what the whole has left afterwards

    def __attrs_post_init__(self) -> None:
        share, left = self._share, self._whole.remaining
        if self.private:
            if not (0 < share <= left + 2 * ROUNDING and left):
                raise BudgetError(f"a portion of {share:.2%} of the budget is asked for; {left:.2%} is left")
            self._share = min(share, left)
        part = share / left if share < left else 1.0
        self._kept_rounds = math.ceil((1 - part - ROUNDING) * (self._whole.rounds_left or 0))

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
        return max(min(1 - self._spent, self._whole.remaining / self._share if self.private else 1.0), 0.0)

    @property
    def rounds_left(self) -> int | None:
        rounds = self._whole.rounds_left
        return None if rounds is None else max(rounds - self._kept_rounds, 0)

    def noise_multiplier(self, share: float) -> float:
        return self._whole.noise_multiplier(share * self._share)

    def ask_all(
        self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None, purpose: str = ""
    ) -> list[Answer]:
        self._spend([pay for _, pay in questions if not isinstance(pay, Ticket)])
        name = name or " and ".join(dict.fromkeys(type(statistic).__name__ for statistic, _ in questions))
        scaled = [(self._through(s), pay if isinstance(pay, Ticket) else pay * self._share) for s, pay in questions]
        return self._whole.ask_all(scaled, self._prefix + name, self._purpose or purpose)

    def plan(self, steps: Sequence[tuple[str, float, float]], purpose: str = "") -> list[Ticket]:
        self._spend([share for _, share, _ in steps])
        scaled = [(self._prefix + name, share * self._share, rate) for name, share, rate in steps]
        return self._whole.plan(scaled, self._purpose or purpose)

    def frequent(self, columns: Sequence[str], share: float) -> list[dict[Label, int]]:
        self._spend([share])
        return self._whole.frequent(columns, share * self._share)

    def reveal(self, statistic: Statistic) -> Array:
        return self._whole.reveal(self._through(statistic))

    def _spend(self, shares: Sequence[float]) -> None:
        if self.private and not (all(share > 0 for share in shares) and sum(shares) <= self.remaining + ROUNDING):
            raise BudgetError(f"a release asks for {sum(shares):.2%} of its portion; {self.remaining:.2%} is left")
        self._spent += sum(shares)
