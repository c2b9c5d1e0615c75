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
    NamedGrouping,
    Promise,
    Thresholds,
    is_bounded,
)

EVERY_OPTION = ("confidence", "cover")  # what thresholds by group can keep


@attrs.frozen(eq=False)
class ByGroup:
    """One threshold for each group. A row or class that is in no group is always let in."""

    grouping: Grouping
    parts: tuple[Thresholds, ...]

    def __attrs_post_init__(self) -> None:
        if len(self.parts) != self.grouping.count:
            raise HedgerowError("the calibration is damaged: its thresholds do not fit its groups")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        if promise not in self._tables:
            self._tables[promise] = np.array([*(part.thresholds(cases, promise).item() for part in self.parts), np.inf])
        return self._tables[promise][self._groups(cases)]

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        groups, ties = np.broadcast_to(self._groups(cases), scores.shape).ravel(), np.repeat(ties, scores.shape[1])
        flat, values = scores.ravel(), np.ones(scores.size)
        for part, members in zip(self.parts, split(groups, len(self.parts)), strict=True):
            values[members] = part.p_values(cases, flat[members], ties[members])
        return values.reshape(scores.shape)

    def bounded(self, promise: Promise) -> bool:
        return bool(self.parts) and all(is_bounded(part, promise) for part in self.parts)

    def guarantee(self, promise: Promise) -> Guarantee:
        within = self.grouping.within if isinstance(self.grouping, NamedGrouping) else "group"
        return Guarantee.of(promise, within=within)

    @functools.cached_property
    def _tables(self) -> dict[Promise, Floats]:
        return {}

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


@attrs.frozen
class Given:
    """The group that each row names."""

    count: int

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        return np.fmax(cases.context["group"], -1).astype(np.int64)[:, None]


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


def split(groups: Any, count: int) -> list[Ints]:
    """The positions of each group's members."""
    codes = (groups + 1).astype(np.min_scalar_type(count))  # numpy sorts small integers in linear time
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count + 1))[:-1])[1:]
