"""The attack on whatever bypasses the gate: given the same noisy answers, any table must give the same model."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import attrs

from hedgerow.audit.neighbours import Table
from hedgerow.audit.trial import trial
from hedgerow.discovery.registry import Registry
from hedgerow.fit.pipeline import Pipeline
from hedgerow.model import Model
from hedgerow_core import Array, BackendContext, HedgerowError, LabelCounts, LabelQuery, Query, Stage, Statistic, Sum
from hedgerow_core.privacy.noise import Curator


@attrs.define
class Tape:
    """Notes a fit's questions and answers. Given an `earlier` tape, it plays that one's answers back."""

    registry: Registry
    earlier: "Tape | None" = None
    questions: list[str] = attrs.Factory(list)
    answers: list[Any] = attrs.Factory(list)
    model: Model | None = None
    outcome: str = ""
    _curator: Curator = attrs.field(init=False)

    @classmethod
    def of(cls, pipeline: Pipeline, table: Table, noise_seed: int, earlier: "Tape | None" = None) -> Self:
        tape = cls(pipeline.registry, earlier)
        result = trial(pipeline, table, noise_seed, tape.tap)
        tape.model = result if isinstance(result, Model) else None
        tape.outcome = tape._text(result, Model) if tape.model else str(result)
        return tape

    def matches(self, other: "Tape") -> bool:
        return (self.questions, self.outcome) == (other.questions, other.outcome)

    @contextmanager
    def tap(self, curator: Curator, context: BackendContext) -> Iterator[Self]:
        self._curator = curator
        yield self

    @property
    def rounds(self) -> int | None:
        return self._curator.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        asked = [(self._text(query.statistic, Statistic), query.release) for query in queries]
        sums: list[Sum] = self._answer(repr(asked), self._curator.total(queries))
        return [Sum(each.steps.copy(), each.draws) for each in sums]  # a grower may write on its answer

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        label_counts: list[LabelCounts] = self._answer(repr(queries), self._curator.count_labels(queries))
        return label_counts

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return self._curator.reveal(statistic, stage)

    def _answer(self, question: str, own: Any) -> Any:
        """The rows have answered in any case, so that a statistic which keeps what it saw shows it."""
        at, earlier = len(self.questions), self.earlier
        self.questions.append(question)
        self.answers.append(earlier.answers[at] if earlier and earlier.questions[at : at + 1] == [question] else own)
        return self.answers[-1]

    def _text(self, value: Any, kind: Any) -> str:
        try:
            return json.dumps(self.registry.dump(value, kind))
        except (HedgerowError, TypeError):  # no hook returns it, so it can neither travel nor be saved
            return type(value).__name__
