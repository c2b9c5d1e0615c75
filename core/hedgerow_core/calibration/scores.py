"""The contracts of scores."""

from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np

from hedgerow_core.arrays import Array, Bools, Floats, Ints

Head: TypeAlias = float | Literal["point", "spread"]


class Score(Protocol):
    """How badly a label fits a prediction: a `ClassScore` or, if it has `interval`, an `IntervalScore`.

    Higher fits worse, and each row's result depends on that row alone.
    """

    def nonconformity(self, outputs: Floats, values: Floats, /) -> Floats: ...


class ClassScore(Score, Protocol):
    """A score that gives sets of classes."""

    def nonconformity(self, prob: Floats, u: Floats, /) -> Floats:
        """(N, K) scores, from (N, K) probabilities and one uniform draw for each row."""


@runtime_checkable
class IntervalScore(Score, Protocol):
    """A score that gives intervals."""

    def nonconformity(self, prediction: Floats, y: Floats, /) -> Floats:
        """(N,) scores. Predictions are (N,), or have a column for each head of a `HeadedScore`."""

    def interval(self, prediction: Floats, threshold: Floats, /) -> Floats | tuple[Floats, Floats]:
        """The ends of the values whose score is within each row's threshold: (N, 2), or a pair of (N,)."""


@runtime_checkable
class HeadedScore(Protocol):
    """An interval score that reads more than the point prediction. A spec trains what it asks for."""

    def heads(self, alpha: float) -> tuple[Head, ...]:
        """What each column of a prediction holds: "point", "spread", or a quantile's level."""


@runtime_checkable
class ValidatingScore(Protocol):
    """A score with its own demands on the outputs. For classes, they replace the check that rows are probabilities."""

    def validate(self, outputs: Floats, /) -> None:
        """Raise a `HedgerowError` for outputs that it cannot read."""


@runtime_checkable
class LogitScore(Protocol):
    """A class score that may read logits."""

    @property
    def reads_logits(self) -> bool:
        """If true, a model that gives only probabilities gives their logarithms."""


@runtime_checkable
class RangedScore(Protocol):
    """A score with known bounds. Private thresholds then start from a finer grid."""

    @property
    def range(self) -> tuple[float, float]: ...


@runtime_checkable
class DrawlessScore(Protocol):
    """A class score that may do without draws."""

    @property
    def uses_draws(self) -> bool:
        """If false, none are computed, and `u` is empty."""


@runtime_checkable
class TrueClassScore(Protocol):
    """A class score with a faster way to the score of one class."""

    def true_class(self, prob: Floats, labels: Ints, u: Floats, /) -> Floats:
        """(N,): each row's entry of `nonconformity` for its label."""


@runtime_checkable
class SetScore(Protocol):
    """A class score with a faster way to its sets."""

    def sets(self, prob: Floats, u: Floats, thresholds: Floats, /) -> Bools:
        """(N, K): whether `nonconformity` is within each row's threshold."""


def score_heads(score: Score | None, alpha: float) -> tuple[Head, ...] | None:
    """What the columns of the score's predictions hold, if it says."""
    return score.heads(alpha) if isinstance(score, HeadedScore) else None


def reads_logits(score: Score | None) -> bool:
    """Whether the score reads logits in place of probabilities."""
    return isinstance(score, LogitScore) and score.reads_logits


def score_range(score: Score) -> tuple[float, float]:
    """The lowest and highest value that the score can take."""
    return score.range if isinstance(score, RangedScore) else (-np.inf, np.inf)


def uses_draws(score: Score) -> bool:
    """Whether the score reads `u`."""
    return score.uses_draws if isinstance(score, DrawlessScore) else True


def interval_ends(score: IntervalScore, prediction: Floats, thresholds: Floats) -> Array:
    """The score's intervals as (N, 2), in whichever form it gives them."""
    ends = score.interval(prediction, thresholds)
    return np.column_stack(ends) if isinstance(ends, tuple) else ends
