"""Running the schedules that observe training, beside any grower."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Answer,
    Boosting,
    Contribution,
    Forest,
    HedgerowError,
    Hyperparameters,
    Layout,
    Loss,
    ObservingSchedule,
    Rows,
    Statistic,
    TrainingPosition,
    traits,
)
from hedgerow_core.privacy.population import Portion, Ticket
from hedgerow_plugins.statistics import progress


@attrs.frozen
class ForestGradients:
    """Each row's gradients under a forest, as multiples of `unit`."""

    forest: Forest
    loss: Loss
    unit: float

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=len(self.forest.base))

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(self.loss.gradients(progress.margins(rows, self.forest), rows.target)[0] / self.unit)


def forest_gradients(boosting: Boosting, forest: Forest) -> Statistic:
    """What to `show` of a forest."""
    return ForestGradients(forest, boosting.loss, boosting.loss.scales(boosting.summary)[0])


def observers(options: Hyperparameters) -> dict[str, ObservingSchedule]:
    """The options that observe training, by name."""
    given = attrs.asdict(options, recurse=False)
    found = {name: value for name, value in given.items() if value and isinstance(value, ObservingSchedule)}
    if unknown := [name for name in found if name not in ("learning_rate", "clip", "second_order")]:
        raise HedgerowError(f"model.{unknown[0]} cannot observe training, since cohorts are paid for in advance")
    if not (all(each.share > 0 for each in found.values()) and sum(each.share for each in found.values()) < 1):
        raise HedgerowError(f"model.{' and '.join(found)}: each share must be above 0, and all of them below 1")
    return found


def with_observers(boosting: Boosting) -> Boosting:
    """The same, with less budget: each round trip now also asks the schedules' questions, and moves them on."""
    if not (schedules := observers(boosting.options)):
        return boosting
    floors = {"clip": traits.Loss.of(boosting.loss).least_clip}
    running = {name: _Running(schedule, schedule.share, floors.get(name)) for name, schedule in schedules.items()}
    whole = _Observed(boosting, list(running.values()))
    population = whole.portion(whole.growers_share)
    options = attrs.evolve(boosting.options, **dict[str, Any](running))
    return attrs.evolve(boosting, population=population, share=1.0, options=options, show=whole.show)


@attrs.define
class _Running:
    """What the grower reads: the schedule as its answers so far have left it."""

    schedule: ObservingSchedule
    share: float
    floor: float | None

    def current_value(self, model: TrainingPosition) -> Any:
        value = self.schedule.current_value(model)
        return np.maximum(value, self.floor) if self.floor else value


class _Observed(Portion):
    """Each schedule's question costs a fixed part of what the grower pays, so nobody need know how many there are."""

    def __init__(self, boosting: Boosting, running: list[_Running]) -> None:
        super().__init__(boosting.population, boosting.share, boosting.schema, lambda statistic: statistic, "", "")
        self.growers_share = 1 - sum(each.share for each in running)
        self._running, self._gradients = running, forest_gradients(boosting, boosting.start)
        self._prices: dict[Ticket, float] = {}

    def show(self, gradients: Statistic) -> None:
        self._gradients = gradients

    def plan(self, steps: Sequence[tuple[str, float, float]], purpose: str = "") -> list[Ticket]:
        tickets = super().plan(steps, purpose)
        self._prices.update(zip(tickets, (share for _, share, _ in steps), strict=True))
        return tickets

    def ask_all(
        self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None, purpose: str = ""
    ) -> list[Answer]:
        paid = sum(self._prices.get(pay, 0.0) if isinstance(pay, Ticket) else pay for _, pay in questions)
        running = self._running if questions else []
        further = [
            (each.schedule.question(self._gradients), each.share * paid / self.growers_share) for each in running
        ]
        answers = super().ask_all([*questions, *further], name, purpose)
        for each, answer in zip(running, answers[len(questions) :], strict=True):
            each.schedule = each.schedule.observe(answer)
        return answers[: len(questions)]
