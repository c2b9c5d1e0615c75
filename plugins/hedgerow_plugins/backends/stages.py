"""From a table's rows to each stage's blocks of whole users."""

from itertools import pairwise

import attrs
import numpy as np

from hedgerow_core import BackendContext, Column, Rows, Stage, split_users
from hedgerow_plugins.kernels.threads import slices


def split_stages(rows: Rows, context: BackendContext) -> dict[Stage, Rows]:
    """The rows of each stage, with each user's rows side by side."""
    order = None if context.schema.user is None else np.argsort(rows.user, kind="stable")
    if 0 < context.holdout < 1:
        order = np.arange(len(rows)) if order is None else order
        calibrates = split_users(rows.user[order], [context.holdout], context.split) == 0
        train, calibrate = rows.take(order[~calibrates]), rows.take(order[calibrates])
    else:
        everyone, nobody = rows if order is None else rows.take(order), rows.take(slice(0))
        train, calibrate = (nobody, everyone) if context.holdout else (everyone, nobody)
    return {"train": _trainable(train, context.schema.target), "calibrate": calibrate}


def cut_blocks(rows: Rows, by_user: bool, least: int, most: int) -> list[Rows]:
    """Up to `most` blocks of about `least` rows or more, from a stage of `split_stages`. No user is cut in two."""
    parts = slices(len(rows), least, most)
    if not by_user or not len(rows):
        return [rows.take(part) for part in parts]
    starts = np.flatnonzero(np.r_[True, rows.user[1:] != rows.user[:-1], True])
    cuts = np.unique(np.searchsorted(starts, [0, *(part.stop for part in parts)]))
    return [
        attrs.evolve(rows.take(slice(starts[first], starts[last])), starts=starts[first : last + 1] - starts[first])
        for first, last in pairwise(cuts)
    ]


def _trainable(rows: Rows, target: Column) -> Rows:
    """Without unknown classes, and clipped to the target's range. Other stages must see the true targets."""
    if (unknown := np.isnan(rows.target)).any():
        rows = rows.take(~unknown)
    if target.kind == "number" and target.declared:
        return attrs.evolve(rows, target=np.clip(rows.target, *target.bounds))
    return rows
