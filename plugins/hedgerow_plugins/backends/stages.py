"""From a table's rows to each stage's blocks of whole users."""

from collections.abc import Iterable
from itertools import pairwise

import attrs
import numpy as np

from hedgerow_core import Array, BackendContext, Column, Rows, Stage, split_users
from hedgerow_core.means import CLIPPED
from hedgerow_plugins.kernels.coins import keyed_hashes
from hedgerow_plugins.kernels.threads import slices

_FEW = 50_000  # so few ids are hashed by numpy in less time than it takes to load a kernel


def split_stages(rows: Rows, context: BackendContext) -> dict[Stage, Rows]:
    """The rows of each stage, with each user's rows side by side."""
    order = None if context.schema.user is None else _by_user(rows.user)
    # The order is fixed, so that one secret always gives one split.
    held = sorted((stage for stage, share in context.holdouts.items() if share), key=lambda s: (s == "evaluate", s))
    shares = [context.holdouts[stage] for stage in held]
    parts: dict[Stage, Rows] = dict.fromkeys(("train", *context.holdouts), rows.take(np.arange(0)))
    if shares in ([], [1.0]):
        parts[held[0] if held else "train"] = rows if order is None else rows.take(order, lazy=True)
    else:
        order = np.arange(len(rows)) if order is None else order
        drawn = split_users(rows.user[order], shares, context.split, keyed_hashes if len(rows) > _FEW else None)
        parts |= {stage: rows.take(order[drawn == place], lazy=True) for place, stage in enumerate([*held, "train"])}
    return parts | {"train": _trainable(parts["train"], context.schema.target)}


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
    """A fit seldom goes back to a stage, so only the blocks of the one that is asked keep their work."""
    for own, rows in blocks:
        if own != stage:
            rows.cache.clear()


def kept_parts(block: Rows, least: int, most: int) -> list[Rows]:
    """A block, cut further. The parts are kept, and with them the work that statistics do on them."""
    sizes, parts = block.cache.get(kept_parts, (None, []))
    if sizes != (least, most):
        block.cache[kept_parts] = (least, most), (parts := cut_blocks(block, block.starts is not None, least, most))
    return list(parts)


def _by_user(users: Array) -> Array:
    """A stable argsort, from two of the unstable sorts that numpy has vector code for."""
    if (users[1:] >= users[:-1]).all():
        return np.arange(len(users))
    order = np.argsort(users)
    ranks = np.cumsum(np.diff(users[order], prepend=users[order[:1]]) != 0)
    return np.asarray(np.sort(ranks << 32 | order) & (2**32 - 1))


def _trainable(rows: Rows, target: Column) -> Rows:
    """Without unknown classes, and clipped to the target's range. Other stages must see the true targets."""
    if target.declared and (unknown := np.isnan(rows.target).any(axis=tuple(range(1, rows.target.ndim)))).any():
        rows = rows.take(~unknown, lazy=True)
    if target.kind == "number" and target.declared:
        clipped = np.clip(rows.target, *target.bounds)
        return attrs.evolve(rows, target=clipped, context=rows.context | {CLIPPED: clipped != rows.target})
    return rows
