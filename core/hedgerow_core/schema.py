"""What is public about a table, and the private rows that it describes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self, TypeAlias

import attrs
import numpy as np

from hedgerow_core.arrays import Array, Floats, Ints, Singles

Label: TypeAlias = str | int | float | bool

# These roles of a schema's context are read in training.
EXPOSURE = "exposure"  # It multiplies a row's mean, as the years that a policy ran do.
SAMPLE_WEIGHT = "sample_weight"  # It says how much a row counts.
TRAINING_ROLES = (EXPOSURE, SAMPLE_WEIGHT)
CLIPPED = "clipped"  # It marks the rows whose target lay beyond its range.

CENSORED = "(censored)"  # As the first category of a target's further column, it stands for all unlisted labels.

_PART_CELLS, _PART_ROWS = 2**19, 2048  # about so many features stay in the cache, and are worth a call


@attrs.frozen
class Column:
    """A number with its bounds, or a category with its values. Either may be undeclared until a finder estimates it."""

    name: str
    kind: Literal["number", "category"] = "number"
    min: float | None = None
    max: float | None = None
    integer: bool = False
    categories: tuple[Label, ...] | None = None
    found: bool = False  # estimated privately, so rare categories and far values are left out
    monotone: Literal["increasing", "decreasing"] | None = None  # the only way that the prediction may go as it rises
    # A date is a number of days since 1970, in UTC, and so are its bounds. `day_first` says how to read 01/02/2024.
    date: bool = attrs.field(default=False, kw_only=True, metadata={"sparse": True})
    day_first: bool | None = attrs.field(default=None, kw_only=True, metadata={"sparse": True})
    # An entry that a sparse matrix leaves out is missing, as in XGBoost. Without this, it might as well be zero.
    gaps_missing: bool = attrs.field(default=False, kw_only=True, metadata={"sparse": True})

    @property
    def declared(self) -> bool:
        return self.categories is not None if self.kind == "category" else None not in (self.min, self.max)

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of a declared column's encoded values. A category is encoded as its position."""
        if self.categories is not None:
            return 0, max(len(self.categories) - 1, 0)
        assert self.min is not None and self.max is not None, f"{self.name} is not declared"
        return self.min, self.max

    @property
    def limits(self) -> tuple[float, float]:
        """The range that the spec declares. True values may lie beyond a range that was found, so that has none."""
        return self.bounds if self.declared and not self.found else (-np.inf, np.inf)

    def text(self, value: float) -> str:
        """An encoded number or date, for people to read."""
        return str(np.datetime64(int(value // 1), "D")) if self.date and abs(value) < 1e6 else f"{value:,.7g}"


@attrs.frozen
class Schema:
    """The columns that a model reads. `context` gives, by role, further columns for training or calibration.

    A target of several columns has its first in `target`, and the others in `further`.
    """

    features: tuple[Column, ...]
    target: Column
    user: str | None = None
    context: dict[str, tuple[Column, ...]] = attrs.Factory(dict)
    further: tuple[Column, ...] = attrs.field(default=(), kw_only=True, metadata={"sparse": True})

    @property
    def targets(self) -> tuple[Column, ...]:
        """All columns of the target."""
        return self.target, *self.further

    @property
    def context_columns(self) -> tuple[Column, ...]:
        """The columns of all roles."""
        return tuple(column for each in self.context.values() for column in each)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The features, then the target's columns, then those of all roles."""
        return *self.features, *self.targets, *self.context_columns

    @property
    def classes(self) -> tuple[Label, ...] | None:
        return self.target.categories

    @property
    def declared(self) -> bool:
        groups = (column for each in self.context.values() for column in each if column.kind == "category")
        return all(column.declared for column in (*self.features, *self.targets, *groups))


@attrs.frozen(eq=False)
class _Selection:
    """Some rows of a table's features, which are copied out only if they are wanted all at once."""

    table: Singles
    index: Array

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.table, self.index[index])

    def __reduce__(self) -> tuple[Any, ...]:
        """The other rows must not travel with these."""
        return np.asarray, (self.table.take(self.index, axis=0),)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.table.shape[1]

    @functools.cached_property
    def features(self) -> Singles:
        return self.table.take(self.index, axis=0)


@attrs.frozen(eq=False)
class Rows:
    """A block of private rows, encoded under a schema. Only backends and statistics see one."""

    _features: Singles | _Selection
    # (N,) class positions or values, or (N, T) for a target of several columns. Calibration sees them unclipped, and
    # NaN for a class that was not found.
    target: Floats
    user: Array  # (N,) uint64 ids; without a user column, each row's position in the whole table
    context: dict[str, Array] = attrs.Factory(dict)
    labels: dict[str, Sequence[Label]] = attrs.Factory(dict)  # what the codes of each undeclared category stand for
    starts: Ints | None = None  # where each user's rows start, then N; None if each row is a user
    # For each undeclared category, the rows' positions in `labels`, or -1. No sum sees these. It sees NaN for the
    # category or, if that is the target, for each label that is not a number.
    codes: dict[str, Array] = attrs.field(factory=dict, kw_only=True)
    cache: dict[object, Any] = attrs.field(init=False, factory=dict)  # work that statistics keep between releases

    def __len__(self) -> int:
        return len(self.target)

    @property
    def features(self) -> Singles:
        """(N, F), NaN where missing."""
        return self._features.features if isinstance(self._features, _Selection) else self._features

    def feature_parts(self) -> Iterator[tuple[slice, Singles]]:
        """Where a few rows at a time lie, and their features. Unlike `features`, this never copies them all."""
        step = max(_PART_CELLS // max(self._features.shape[1], 1), _PART_ROWS)
        for start in range(0, max(len(self), 1), step):
            part = self._features[start : start + step]
            yield slice(start, start + step), part.features if isinstance(part, _Selection) else part

    def map_features(self, function: Callable[[Singles], Array]) -> Array:
        """`function(features)`, from `feature_parts`. It must treat each row on its own."""
        return np.concatenate([function(features) for _, features in self.feature_parts()])

    def take(self, index: Array | slice, lazy: bool = False) -> Self:
        """Some of the rows.

        If `lazy`, their features are copied only once they are read, and keep the whole table alive. So it is with any
        rows that are taken from those.
        """
        features, context = self._features, {role: values[index] for role, values in self.context.items()}
        if lazy and not isinstance(features, _Selection):
            features = _Selection(features, np.arange(len(self), dtype=np.min_scalar_type(len(self))))
        codes = {name: values[index] for name, values in self.codes.items()}
        return type(self)(features[index], self.target[index], self.user[index], context, self.labels, codes=codes)

    def user_count(self) -> int:
        """How many users the rows have."""
        return len(np.unique_counts(self.user).counts)  # without counts numpy hashes, which is slow for many values

    def user_sizes(self) -> Ints:
        """For each row, how many rows its user has."""
        if self.starts is None:
            return np.ones(len(self), np.int64)
        sizes = np.diff(self.starts)
        return np.repeat(sizes, sizes)
