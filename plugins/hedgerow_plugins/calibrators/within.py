"""Coverage within the groups of several partitions at once.

Each partition is calibrated on its own, and a row gets the highest of its groups' thresholds. Its set is then the union
of its sets under each partition, so it keeps the guarantee of each. A union covers more than it must, so the score is
first shifted by offsets that leave the groups' thresholds about equal. They come from users who set no threshold, so
they bear on the size of sets and never on their coverage.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Cases,
    Floats,
    Grouping,
    Guarantee,
    HedgerowError,
    Ints,
    OnnxCases,
    Promise,
    Tensor,
    onnx_of,
    onnx_op,
    traits,
)
from hedgerow_plugins.calibrators.groups import ByGroup
from hedgerow_plugins.calibrators.subgroups import Partition

_ROUNDING = 1e-14  # A score that ties with its threshold must stay within it when both are shifted.
_SIGMAS = 3  # Missing values are taken to occur if their count stands this far above its noise.


def _numpy_op(operator: str, *inputs: Any) -> Any:
    return {"Max": np.maximum, "Min": np.minimum, "Exp": np.exp}[operator](*inputs)


@attrs.frozen(eq=False)
class Offsets:
    """For each grouping, the `values` of its groups. A row's offset is the sum over the groups that it is in.

    Offsets add on the scale of `link`, so a shifted score stays within the score's range, from `low` to `high`.
    If every set holds the `likeliest` class, the groups of a column count that class as covered at any threshold.
    """

    groupings: tuple[Grouping, ...]
    values: tuple[Floats, ...]
    low: float
    high: float
    likeliest: bool = False

    def __attrs_post_init__(self) -> None:
        fits = [each.shape for each in self.values] == [(each.count,) for each in self.groupings]
        if not (fits and all(np.isfinite(each).all() for each in self.values) and self.low < self.high):
            raise HedgerowError("the calibration is damaged: its offsets do not fit its groups")

    @property
    def partitions(self) -> tuple[Partition, ...]:
        return tuple(each for each in self.groupings if isinstance(each, Partition))

    def of(self, cases: Cases, labels: Ints) -> Floats:
        """The offset of each row with (N, 1) or (1, K) labels, shaped (N or 1, K or 1)."""
        pairs = zip(self.groupings, self.values, strict=True)
        return sum((np.append(values, 0.0)[each.assign(cases, labels)] for each, values in pairs), np.zeros((1, 1)))

    def shifted(self, scores: Floats, cases: Cases, labels: Ints, grouping: Grouping) -> Floats:
        """The (N, 1 or K) scores of these labels, as the thresholds of a `grouping` see them."""
        scores = np.asarray(self.shift(scores, -self.of(cases, labels)))
        if self.likeliest and isinstance(grouping, Partition):
            # A class that is not listed stands in the place of the likeliest, and keeps its infinite score.
            return np.where((labels == cases.outputs.argmax(axis=1)[:, None]) & (scores < np.inf), -np.inf, scores)
        return scores

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        pairs = zip(self.groupings, self.values, strict=True)
        terms = (onnx_op("Gather", np.append(values, 0.0), onnx_of(each, cases)) for each, values in pairs)
        return functools.reduce(Tensor.__add__, terms)

    def link(self, scores: Floats) -> Floats:
        """The logit of a score between two ends, the logarithm of one above an end, or else the score itself."""
        if math.isinf(self.low):
            return scores
        below = np.maximum(self.high - scores, 1e-12) if math.isfinite(self.high) else 1.0
        return np.asarray(np.log(np.maximum(scores - self.low, 1e-12) / below))

    def shift(self, scores: Any, by: Any, op: Callable[..., Any] = _numpy_op) -> Any:
        """The scores whose `link` is higher `by` so much. With `onnx_op` for `op`, it works on tensors."""
        low, high = self.low, self.high
        if math.isinf(low):
            return scores + by
        inside = op("Min", op("Max", scores, low), high)
        raised = (inside - low) * op("Exp", by)
        if math.isinf(high):
            return raised + op("Min", scores, low)
        return low + (high - low) * raised / (raised + (high - inside)) + (scores - inside)


@attrs.frozen(eq=False)
class Within:
    """The highest threshold of any of the `parts`, which were set on scores less their `offsets`."""

    offsets: Offsets
    parts: tuple[ByGroup, ...] = attrs.field(validator=attrs.validators.min_len(1))

    @property
    def partitions(self) -> tuple[Partition, ...]:
        return self.offsets.partitions

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        highest = functools.reduce(np.maximum, (part.thresholds(cases, asked) for part, asked in self._asked(promise)))
        offsets = self.offsets.of(cases, np.arange(cases.outputs.shape[1])[None])
        return self._raised(self.offsets.shift(self._raised(highest), offsets), offsets)

    def to_onnx(self, cases: OnnxCases, promise: Promise) -> Tensor:
        highest = onnx_op("Max", *(part.to_onnx(cases, asked) for part, asked in self._asked(promise)))
        shifted: Tensor = self.offsets.shift(highest, self.offsets.to_onnx(cases), onnx_op)
        return shifted

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        shifted = functools.partial(self.offsets.shifted, scores, cases, np.arange(scores.shape[1])[None])
        return functools.reduce(np.maximum, (part.p_values(cases, shifted(part.grouping), ties) for part in self.parts))

    def guarantee(self, promise: Promise) -> Guarantee:
        own = None if self._own is None else self._own.guarantee(promise).within
        return Guarantee.of(promise, within=own, columns=tuple(each.column.name for each in self.partitions))

    def bounded(self, promise: Promise) -> bool:
        """Whether the calibrator's own thresholds are finite. `short_groups` tells of the others."""
        return self._own is None or self._own.bounded(promise)

    def counts(self) -> list[tuple[float, float]]:
        counts = self.parts[0].counts()
        return counts if self._own else [(sum(users for users, _ in counts), math.hypot(*(sd for _, sd in counts)))]

    def short_groups(self, promise: Promise) -> list[str]:
        """The groups that have too few users to rule anything out. Missing values are one only if they occur."""
        names = []
        for part, asked in self._asked(promise):
            if isinstance(partition := part.grouping, Partition):
                names += [partition.describe(-1)] * (partition.count == 1)  # None of its categories was found.
                for place, group in enumerate(map(traits.Thresholds.of, part.parts)):
                    ((users, sigma),) = group.counts()
                    if not group.bounded(asked) and (place < partition.count - 1 or users > _SIGMAS * sigma):
                        names.append(partition.describe(place))
        return names

    @property
    def _own(self) -> ByGroup | None:
        """The part that the calibrator asked for, unless the partitions imply it."""
        return None if isinstance(self.parts[0].grouping, Partition) else self.parts[0]

    def _asked(self, promise: Promise) -> list[tuple[ByGroup, Promise]]:
        return [(part, asked_of(part.grouping, promise)) for part in self.parts]

    def _raised(self, limits: Floats, offsets: Floats | float = 0.0) -> Floats:
        """The thresholds, raised by more than the rounding error of a shift."""
        scale = np.abs(offsets if math.isinf(self.offsets.low) else self.offsets.low)
        return np.asarray(limits * (1 + _ROUNDING * np.sign(limits)) + _ROUNDING * scale)


def asked_of(grouping: Grouping, promise: Promise) -> Promise:
    """The groups of a column hold all classes, so where each class has an alpha of its own they get the largest."""
    return attrs.evolve(promise, alphas=None) if isinstance(grouping, Partition) else promise
