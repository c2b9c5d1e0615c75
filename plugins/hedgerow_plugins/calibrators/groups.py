"""Groups, and thresholds that go by group."""

import functools
from typing import Any, ClassVar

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
    Thresholds,
    onnx_of,
    onnx_op,
    traits,
)

EVERY_OPTION = ("confidence", "cover")  # what thresholds by group can keep


@attrs.frozen(eq=False)
class ByGroup:
    """One threshold for each group. A row or class that is in no group is always included."""

    grouping: Grouping
    parts: tuple[Thresholds, ...]

    def __attrs_post_init__(self) -> None:
        if len(self.parts) != self.grouping.count:
            raise HedgerowError("the calibration is damaged: its thresholds do not fit its groups")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return self._table(promise)[self._groups(cases)]

    def to_onnx(self, cases: OnnxCases, promise: Promise) -> Tensor:
        return onnx_op("Gather", self._table(promise), onnx_of(self.grouping, cases))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        groups, ties = np.broadcast_to(self._groups(cases), scores.shape).ravel(), np.repeat(ties, scores.shape[1])
        flat, values = scores.ravel(), np.ones(scores.size)
        for part, members in zip(self.parts, split(groups, len(self.parts)), strict=True):
            values[members] = part.p_values(cases, flat[members], ties[members])
        return values.reshape(scores.shape)

    def bounded(self, promise: Promise) -> bool:
        parts = map(traits.Thresholds.of, self.parts)
        return bool(self.parts) and all(part.bounded(promise.for_class(k)) for k, part in enumerate(parts))

    def counts(self) -> list[tuple[float, float]]:
        return [count for part in self.parts for count in traits.Thresholds.of(part).counts()]

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee.of(promise, within=traits.Grouping.of(self.grouping).within)

    @functools.cached_property
    def _tables(self) -> dict[Promise, Floats]:
        return {}

    def _table(self, promise: Promise) -> Floats:
        """Each group's threshold, which is the same for any of its rows, and last that of no group."""
        if promise not in self._tables:
            row = Cases(np.zeros((1, 1)), np.zeros((1, 1)), 0)
            limits = [part.thresholds(row, promise.for_class(k)).item() for k, part in enumerate(self.parts)]
            self._tables[promise] = np.array([*limits, np.inf])
        return self._tables[promise]

    def _groups(self, cases: Cases) -> Ints:
        return self.grouping.assign(cases, np.arange(cases.outputs.shape[1])[None])


@attrs.frozen
class Everyone:
    """One group."""

    within: ClassVar = None

    @property
    def count(self) -> int:
        return 1

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        return np.zeros((1, 1), np.int64)

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        return onnx_op("Identity", np.zeros((1, 1), np.int64))


@attrs.frozen(eq=False)
class OfClass:
    """The group of each class."""

    groups: Ints

    @property
    def within(self) -> str:
        return "class" if self.count == len(self.groups) else "cluster of classes"

    @property
    def count(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        return np.append(self.groups, -1)[np.minimum(labels, len(self.groups))]

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        return onnx_op("Identity", self.groups[None])


@attrs.frozen
class Given:
    """The group that each row names."""

    count: int

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        return np.fmax(cases.context["group"], -1).astype(np.int64)[:, None]

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        group = cases.context["group"]
        return onnx_op("CastLike", onnx_op("Where", group >= 0, group, -1.0), [0])


@attrs.frozen(eq=False)
class Nearest:
    """The centre that is nearest to each row's embedding. A row with a missing value has none."""

    centres: Floats
    within: ClassVar = "cluster"

    @property
    def count(self) -> int:
        return len(self.centres)

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        from scipy.spatial.distance import cdist

        if not self.count:
            return np.full((1, 1), -1)
        distances = cdist(cases.context["embedding"], self.centres, "sqeuclidean")
        return np.where(np.isfinite(distances[:, :1]), distances.argmin(axis=1, keepdims=True), -1)

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        if not self.count:
            return onnx_op("Identity", np.full((1, 1), -1))
        gaps = onnx_op("Unsqueeze", cases.context["embedding"], [1]) - self.centres
        distances = onnx_op("ReduceSum", gaps * gaps, [2], keepdims=0)
        return onnx_op("Where", distances.columns(0) < np.inf, onnx_op("ArgMin", distances, axis=1), [-1])


def split(groups: Any, count: int) -> list[Ints]:
    """The positions of each group's members."""
    codes = (groups + 1).astype(np.min_scalar_type(count))  # numpy sorts small integers in linear time
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count + 1))[:-1])[1:]
