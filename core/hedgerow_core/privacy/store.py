"""The contract with whoever holds the rows."""

import functools
import hashlib
import math
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, Self

import attrs

from hedgerow_core import limits
from hedgerow_core.arrays import Array, Ints
from hedgerow_core.errors import HedgerowError
from hedgerow_core.privacy.history import Holdouts, Release, Stage
from hedgerow_core.schema import Label, Rows, Schema
from hedgerow_core.statistic import Layout, Statistic

LABEL_RISK = 1e-4  # the chance, over a whole budget, of naming any label that only one user holds


@attrs.frozen
class Secret:
    """A key that never reaches a model, a log or a message."""

    key: bytes = attrs.field(factory=lambda: secrets.token_bytes(32), repr=False)

    @classmethod
    def from_seed(cls, seed: int | None) -> Self:
        """A key that follows from the seed or, without one, a random one."""
        return cls() if seed is None else cls(hashlib.sha256(str(seed).encode()).digest())

    def derive(self, *purpose: str | int) -> bytes:
        """An independent key for each purpose."""
        return hashlib.blake2b(repr(purpose).encode(), key=self.key, digest_size=32).digest()


@attrs.define(eq=False)
class Query:
    """A statistic, with the release that it is charged as. `index` counts a stage's queries from 0."""

    statistic: Statistic
    release: Release
    index: int

    @functools.cached_property
    def layout(self) -> Layout:
        layout, name = self.statistic.layout(), self.release.name
        limits.check(math.prod(layout.shape), limits.SUM_VALUES, f"values in {name} (nodes x bins x outputs)")
        if self.private and not 1e-100 < layout.bound < 1e100:  # clipping squares it
            raise HedgerowError(f"the bound of {name} must be between 1e-100 and 1e100, not {layout.bound:g}")
        return layout

    @property
    def private(self) -> bool:
        return self.release.noise_multiplier > 0


@attrs.define(eq=False)
class Sum:
    """A sum in fixed point. `draws` is its noise variance, as a multiple of the release's; 0 means exact."""

    steps: Ints
    draws: float = 0
    pooled: bool = True  # false if several sites each added noise
    check: int = 0  # a masked zero, in a site's masked sum


@attrs.frozen
class LabelQuery:
    """A count of the users who hold each label of an undeclared category. A user counts for one label."""

    column: str
    release: Release
    index: int
    risk: float = LABEL_RISK  # the chance that the answer names any label which only one user holds


@attrs.frozen
class LabelCounts:
    """The answer to a label query. If it is `noisy`, rare labels have been dropped too."""

    counts: tuple[int, ...]
    labels: tuple[Label, ...]
    noisy: bool = False


class Store(Protocol):
    """Rows, split into each stage's users."""

    @property
    def rounds(self) -> int | None:
        """The most round trips that a fit may make, if there is a limit."""

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        """Each query's sum over a fresh cohort of its stage, with every user clipped if it is private."""

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        """For each query, how many users of its stage hold each label."""

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        """The statistic's raw values, row by row. Asked for only when privacy is off."""


class Resolver(Protocol):
    """Turns plugins into plain data and back, so that they travel without pickles."""

    def dump(self, value: Any, kind: Any) -> Any:
        """Plain data for a value of this type."""

    def load(self, data: Any, kind: Any) -> Any:
        """A value of this type from plain data."""

    def by_reference(
        self, kinds: Sequence[type], refer: Callable[[Any], Any], look_up: Callable[[Any, Any], Any]
    ) -> "Resolver":
        """A resolver that writes values of these classes as `refer(value)`, and reads `look_up(data, kind)`."""


@attrs.frozen
class FitSplit:
    """What sites call a fit, and its holdouts. With its own secret, each can then tell which of its users trained.

    The users of the stage that `adjusted` the model's predictions have trained it too.
    """

    name: str
    holdouts: Holdouts
    adjusted: Stage | None = attrs.field(default=None, metadata={"sparse": True})


@attrs.frozen
class LaterJob:
    """A job at sites for the model of an earlier `fit`. It reads a held-out `stage` of that fit, or new users."""

    kind: Literal["calibration", "evaluation"]
    fit: FitSplit | None
    stage: Stage | None


def job_name(split: Secret) -> str:
    """What sites call the job whose coordinator has this key. It is public, and tells nothing of the key."""
    return split.derive("fit").hex()[:32]


@attrs.frozen
class BackendContext:
    """What a backend needs to hold the rows of one fit."""

    schema: Schema
    holdouts: Holdouts
    split: Secret  # assigns each user to a stage
    noise_key: Secret  # draws cohorts and noise
    read: Callable[[Any, Schema], Rows]
    resolver: Resolver
    spec: dict[str, Any] = attrs.Factory(dict)  # as the model keeps it
    spec_class: type = dict  # a worker that can load `spec` as this has all the plugins that it names
    # The files of a Parquet table, for workers to read. Each has the lengths of its `row_groups`, and its
    # `read(start, stop)` gives those rows' wanted columns as a polars frame.
    parquet_files: Callable[[Any, Schema], Sequence[Any]] = lambda table, schema: ()
    later: LaterJob | None = None  # for sites, if the job is not a fit


class Backend(Protocol):
    """Where rows live and sums are computed."""

    def open(self, table: Any, context: BackendContext) -> AbstractContextManager[Store]:
        """The rows of `table` under the context's schema. A fit opens them again whenever its schema grows."""
