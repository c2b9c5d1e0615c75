"""What a worker holds and does."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import attrs
import numpy as np

from hedgerow_core import (
    Array,
    BackendContext,
    HedgerowError,
    HedgerowWarning,
    LabelQuery,
    Query,
    Rows,
    Stage,
    Statistic,
)
from hedgerow_core.schema import CLIPPED
from hedgerow_plugins.backends.dask.memory import MappedArrays, near_limit
from hedgerow_plugins.backends.fingerprint import MODULUS, fingerprint
from hedgerow_plugins.backends.wire import Parcel, Receiver
from hedgerow_plugins.clipping.sums import clipped_sum
from hedgerow_plugins.clipping.users import count_labels, cut_blocks, drop_other_work, split_stages
from hedgerow_plugins.statistics import progress

_LOW_MEMORY = (
    "the Dask workers lack the memory to keep all margins and gradients, so this fit is slower; the model is the same"
)
_ROOM_FOR_BINS = 0.7  # of the memory that a worker may fill


@attrs.frozen
class Batch:
    """One round trip's questions, all to one stage."""

    stage: Stage
    queries: tuple[Query, ...] = ()
    label_queries: tuple[LabelQuery, ...] = ()
    reveals: tuple[Statistic, ...] = ()


@attrs.define
class Answers:
    """The answers of some partitions. One that is `behind` was made anew, and lacks trees that were sent before."""

    fingerprint: int
    behind: bool = False
    sums: list[Array] = attrs.Factory(list)
    label_counts: list[list[Any]] = attrs.Factory(list)  # for each partition, the counts of each label query
    revealed: list[tuple[Array, Array]] = attrs.Factory(list)  # for each partition, user ids and values
    notes: list[Warning] = attrs.Factory(list)


# Bad input comes back as a value. Raised, it would make the worker log the task's arguments, which are rows.
Outcome: TypeAlias = Answers | HedgerowError


class Partition:
    """Some whole users, in one block for each stage. If all of them train, it keeps their `unclipped` target too."""

    def __init__(
        self,
        blocks: dict[Stage, Rows],
        context: BackendContext,
        digest: int,
        unclipped: Array | None,
        parts: Sequence[str] = (),
    ) -> None:
        self._mapped = MappedArrays()
        mapped = self._mapped.add
        self._unclipped = None if unclipped is None else mapped(unclipped)
        self._blocks = {
            stage: attrs.evolve(
                rows, features=mapped(rows.features), target=mapped(rows.target), user=mapped(rows.user)
            )
            for stage, rows in blocks.items()
        }
        self._context, self._fingerprint = context, digest
        self._receiver = Receiver(context.resolver, parts)
        self._busy = threading.Lock()
        self.notes: list[Warning] = []

    @classmethod
    def of(cls, rows: Rows, context: BackendContext) -> Self:
        by_user, unclipped = context.schema.user is not None, None
        if can_resplit(context):
            rows = split_stages(rows, attrs.evolve(context, holdouts={"all": 1.0}))["all"]  # This orders them by user.
            unclipped = rows.target
        blocks = {stage: cut_blocks(part, by_user, 1, 1)[0] for stage, part in split_stages(rows, context).items()}
        return cls(blocks, context, fingerprint(blocks.values(), context.schema), unclipped)

    def resplit(self, context: BackendContext) -> "Partition":
        """The same rows under other holdouts, without reading the table again."""
        rows = self._blocks["train"]
        roles = {role: values for role, values in rows.context.items() if role != CLIPPED}
        assert self._unclipped is not None
        return Partition.of(attrs.evolve(rows, target=self._unclipped, context=roles, starts=None), context)

    def answer(self, parcel: Parcel) -> Answers:
        with self._busy:  # a task that was cancelled may still be running
            reply = self._answer(parcel)
            self._mapped.release()
            for rows in self._blocks.values():
                if rows.cache and not self._make_room(rows):
                    reply.notes.append(HedgerowWarning(_LOW_MEMORY))
            return reply

    def _make_room(self, rows: Rows) -> bool:
        """As memory fills, bins move to files. False if that is not enough, and the rest of the work is dropped."""
        bins: dict[object, Any] = {
            key: rows.cache[key] for key in (progress.bins, progress.columns) if key in rows.cache
        }
        if not all(array in self._mapped for _, array in bins.values()) and near_limit(_ROOM_FOR_BINS):
            # The other work refers to the old arrays, and would keep them in memory.
            rows.cache.clear()
            for key, (grid, array) in bins.items():
                rows.cache[key] = grid, (moved := self._mapped.add(array))
                moved.flags.writeable = array.flags.writeable
        elif near_limit():
            rows.cache.clear()
            rows.cache.update(bins)
            return False
        return True

    def _answer(self, parcel: Parcel) -> Answers:
        if self._receiver.is_behind(parcel):
            return Answers(self._fingerprint, behind=True)
        request: Batch = self._receiver.unpack(parcel, Batch)
        rows, notes, self.notes = self._blocks[request.stage], self.notes, []
        drop_other_work(self._blocks.items(), request.stage)
        return Answers(
            self._fingerprint,
            sums=[clipped_sum(rows, query, self._context.noise_key) for query in request.queries],
            label_counts=[[count_labels(rows, query, self._context.schema) for query in request.label_queries]],
            revealed=[
                (rows.user.copy(), np.array(each.contribute(rows).values)) for each in request.reveals if len(rows)
            ],
            notes=notes,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask may spill or move a partition. What its statistics kept is left behind, and worked out again."""
        blocks = {stage: attrs.evolve(rows) for stage, rows in self._blocks.items()}
        return Partition, (blocks, self._context, self._fingerprint, self._unclipped, self._receiver.parts)


def can_resplit(context: BackendContext) -> bool:
    """Whether the training stage has every row. It lacks those whose class was too rare to be found."""
    return not (context.holdouts or any(column.found and column.categories for column in context.schema.targets))


def ask(parcel: Parcel, *partitions: Partition | HedgerowError) -> Outcome:
    try:
        return join(each if isinstance(each, HedgerowError) else each.answer(parcel) for each in partitions)
    except HedgerowError as error:
        return error


def join(outcomes: Iterable[Outcome]) -> Outcome:
    """All the replies as one, or the first error."""
    replies = []
    for outcome in outcomes:
        if isinstance(outcome, HedgerowError):
            return outcome
        replies.append(outcome)
    digest = sum(reply.fingerprint for reply in replies) % MODULUS
    if any(reply.behind for reply in replies):
        return Answers(digest, behind=True)
    return Answers(
        digest,
        sums=[sum(parts[1:], parts[0]) for parts in zip(*(reply.sums for reply in replies), strict=True)],
        label_counts=[each for reply in replies for each in reply.label_counts],
        revealed=[each for reply in replies for each in reply.revealed],
        notes=[each for reply in replies for each in reply.notes],
    )
