"""Dividing rows by user: into stages, cohorts and blocks, and to one label for each user.

Users are drawn by a keyed hash of their ids, so a user's lot does not depend on who else is there, or on partitions.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import attrs
import numpy as np

from hedgerow_core import Array, BackendContext, Bools, Column, Label, LabelCounts, LabelQuery, Rows, Schema, Stage
from hedgerow_core.privacy.split import held_stages, siphash, split_users
from hedgerow_core.schema import CLIPPED
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import inner, kernel
from hedgerow_plugins.kernels.threads import slices

_siphash = inner(siphash)
_FEW = 50_000  # numpy hashes this many ids in less time than it takes to load a kernel


def split_stages(rows: Rows, context: BackendContext) -> dict[Stage, Rows]:
    """The rows of each stage, with each user's rows side by side."""
    order = None if context.schema.user is None else _by_user(rows.user)
    held = held_stages(context.holdouts)
    shares = [context.holdouts[stage] for stage in held]
    parts: dict[Stage, Rows] = dict.fromkeys(("train", *context.holdouts), rows.take(np.arange(0)))
    if shares in ([], [1.0]):
        parts[held[0] if held else "train"] = rows if order is None else rows.take(order, lazy=True)
    else:
        order = np.arange(len(rows)) if order is None else order
        drawn = split_users(rows.user[order], shares, context.split, keyed_hashes if len(rows) > _FEW else None)
        parts |= {stage: rows.take(order[drawn == place], lazy=True) for place, stage in enumerate([*held, "train"])}
    return parts | {"train": _trainable(parts["train"], context.schema.targets)}


def cut_blocks(rows: Rows, by_user: bool, least: int, most: int) -> list[Rows]:
    """Up to `most` blocks of about `least` rows or more, from a stage of `split_stages`. No user is cut in two."""
    parts = slices(len(rows), least, most)
    if not by_user:
        return [rows.take(part) for part in parts]
    if not len(rows):
        return [attrs.evolve(rows, starts=np.zeros(1, np.int64))]
    starts = np.flatnonzero(np.r_[True, rows.user[1:] != rows.user[:-1], True])
    cuts, whole = (
        np.unique(np.searchsorted(starts, [0, *(part.stop for part in parts)])),
        attrs.evolve(rows, starts=starts),
    )
    return [take_users(whole, first, last) for first, last in pairwise(cuts)]


def take_users(block: Rows, first: int, last: int) -> Rows:
    """The rows of the block's users from position `first` up to `last`."""
    if (starts := block.starts) is None:
        return block.take(slice(first, last))
    return attrs.evolve(block.take(slice(starts[first], starts[last])), starts=starts[first : last + 1] - starts[first])


def drop_other_work(blocks: Iterable[tuple[Stage, Rows]], stage: Stage) -> None:
    """Clear the caches of the other stages' blocks, since a fit seldom goes back to a stage."""
    for own, rows in blocks:
        if own != stage:
            rows.cache.clear()


def kept_parts(block: Rows, least: int, most: int) -> list[Rows]:
    """Smaller blocks from this one. They are cached, and so is the work that statistics do on them."""
    sizes, parts = block.cache.get(kept_parts, (None, []))
    if sizes != (least, most):
        block.cache[kept_parts] = (least, most), (parts := cut_blocks(block, block.starts is not None, least, most))
    return list(parts)


def sample_users(users: Array, key: bytes, rate: float) -> Bools:
    """Whether each row's user is in the sample that this key draws, in which each user has the chance `rate`."""
    hashes = keyed_hashes(np.ascontiguousarray(users), *np.frombuffer(key[:16], "<u8"))
    return np.less(hashes, np.uint64(min(int(rate * 2**64), 2**64 - 1)))


def count_labels(rows: Rows, query: LabelQuery, schema: Schema) -> LabelCounts:
    """How many rows hold each label. Under privacy only one row of each user counts, which a hash picks."""
    codes, labels = rows.codes[query.column], rows.labels[query.column]
    if query.release.noise_multiplier and rows.starts is not None:
        firsts, sizes = rows.starts[:-1], np.diff(rows.starts).astype(np.uint64)
        codes = codes[firsts + (keyed_hashes(rows.user[firsts], np.uint64(0), np.uint64(0)) % sizes).astype(np.int64)]
    counts = np.bincount(codes + 1)[1:]
    held = np.flatnonzero(counts)
    return LabelCounts(tuple(counts[held].tolist()), tuple(labels[code] for code in held.tolist()))


def join_label_counts(label_counts: Iterable[LabelCounts]) -> LabelCounts:
    """The sum of several blocks' counts. True and 1 stay apart, or whichever came first would give its type."""
    counts: Counter[tuple[Label, type]] = Counter()
    parts = list(label_counts)
    for part in parts:
        counts.update({(label, type(label)): count for label, count in zip(part.labels, part.counts, strict=True)})
    return LabelCounts(tuple(counts.values()), tuple(label for label, _ in counts), all(part.noisy for part in parts))


@kernel
def keyed_hashes(users: Array, first: np.uint64, second: np.uint64) -> Array:
    hashes = empty(len(users), np.uint64)
    for i in range(len(users)):
        hashes[i] = _siphash(users[i], first, second)
    return hashes


def _by_user(users: Array) -> Array:
    """A stable argsort, from two of the unstable sorts that numpy has vector code for."""
    if (users[1:] >= users[:-1]).all():
        return np.arange(len(users))
    order = np.argsort(users)
    ranks = np.cumsum(np.diff(users[order], prepend=users[order[:1]]) != 0)
    return np.asarray(np.sort(ranks << 32 | order) & (2**32 - 1))


def _trainable(rows: Rows, targets: tuple[Column, ...]) -> Rows:
    """Without unknown classes, and clipped to the target's ranges. Other stages must see the true targets."""
    declared = [column.declared for column in targets]
    if (unknown := np.isnan(rows.target).reshape(-1, len(targets)) & declared).any():
        rows = rows.take(np.logical_not(unknown.any(axis=1)), lazy=True)
    ranges = [each.bounds if each.kind == "number" and each.declared else (-np.inf, np.inf) for each in targets]
    if not np.isfinite(ranges).any():
        return rows
    clipped = np.clip(rows.target, *np.transpose(ranges))
    return attrs.evolve(rows, target=clipped, context=rows.context | {CLIPPED: clipped != rows.target})
