"""Questions that ignore the data."""

import abc
from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import ge, le, optional

from hedgerow_core import Population

MOST_QUESTIONS = 4096


@attrs.define(eq=False, slots=False)  # not frozen, so that a plain subclass may have its own __init__
class QuestionGenerator(abc.ABC):
    """Candidate split points within a range. Without a `count`, the grower chooses how many."""

    count: int | None = attrs.field(default=None, kw_only=True, validator=optional([ge(1), le(MOST_QUESTIONS)]))

    @abc.abstractmethod
    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        """An increasing list of thresholds."""


@attrs.frozen
class Uniform(QuestionGenerator):
    """Evenly spaced inside the range."""

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        if not min_val < max_val:
            return []
        return [min_val + (max_val - min_val) * step / (num_questions + 1) for step in range(1, num_questions + 1)]


@attrs.frozen
class Random(QuestionGenerator):
    """Drawn uniformly from the range, with the spec's seed."""

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        return _draw(min_val, max_val, num_questions, np.random.default_rng())

    def propose(
        self,
        features: Sequence[int],
        num_questions: int,
        population: Population,
        share: float,
        rng: np.random.Generator,
    ) -> list[list[float]]:
        return [_draw(*population.schema.features[j].bounds, num_questions, rng) for j in features]


def _draw(low: float, high: float, count: int, rng: np.random.Generator) -> list[float]:
    return sorted(set(rng.uniform(low, high, count).tolist())) if low < high else []
