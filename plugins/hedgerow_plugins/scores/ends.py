"""Intervals with a threshold for each end."""

from collections.abc import Callable

import attrs
import numpy as np

from hedgerow_core import (
    Cases,
    Floats,
    Guarantee,
    HedgerowError,
    OnnxCases,
    Promise,
    Tensor,
    Thresholds,
    onnx_of,
    onnx_op,
    traits,
)


@attrs.frozen(eq=False)
class Ends:
    """Thresholds for the `lower` and the `upper` end of an interval, each of which may miss half of alpha."""

    lower: Thresholds
    upper: Thresholds

    def __attrs_post_init__(self) -> None:
        if traits.Thresholds.of(self.upper).update:
            raise HedgerowError("the score 'signed' cannot be updated on both sides; choose one `side`, or 'absolute'")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        ends = (end.thresholds(cases, halved(promise)) for end in (self.lower, self.upper))
        return np.hstack(np.broadcast_arrays(*ends))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        # A value beyond the target's range has an infinite score at both ends.
        lower = self.lower.p_values(cases, np.where(scores == np.inf, np.inf, -scores), 1 - ties % 1)
        return np.asarray(np.minimum(2 * np.minimum(lower, self.upper.p_values(cases, scores, ties)), 1))

    def bounded(self, promise: Promise) -> bool:
        return all(traits.Thresholds.of(end).bounded(halved(promise)) for end in (self.lower, self.upper))

    def counts(self) -> list[tuple[float, float]]:
        """Each end may miss half as much, so it is as if it had half of the users."""
        return [(users / 2, sigma) for users, sigma in traits.Thresholds.of(self.upper).counts()]

    def short_groups(self, promise: Promise) -> list[str]:
        ends = map(traits.Thresholds.of, (self.lower, self.upper))
        return list(dict.fromkeys(name for end in ends for name in end.short_groups(halved(promise))))

    @property
    def guarantee(self) -> Callable[[Promise], Guarantee] | None:
        return traits.Thresholds.of(self.upper).guarantee

    def to_onnx(self, cases: OnnxCases, promise: Promise) -> Tensor:
        return onnx_op("Concat", *(onnx_of(end, cases, halved(promise)) for end in (self.lower, self.upper)), axis=1)


def halved(promise: Promise) -> Promise:
    """What each end must keep, for both together to keep the promise."""
    return attrs.evolve(
        promise, alpha=promise.alpha / 2, confidence=promise.confidence and (1 + promise.confidence) / 2
    )
