"""The contracts of scores."""

from typing import Protocol, runtime_checkable

from hedgerow_core.arrays import Floats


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
        """(N,) scores. Predictions are (N,), or have a column for each of its `heads`."""

    def interval(self, prediction: Floats, threshold: Floats, /) -> Floats | tuple[Floats, Floats]:
        """The ends of the values whose score is within each row's threshold: (N, 2), or a pair of (N,)."""
