"""The clipped sums of a block of whole users. Every backend computes with these."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from hedgerow_core import Array, Contribution, HedgerowError, Indices, Ints, Layout, Query, Rows, Secret
from hedgerow_plugins.kernels import clipping, histogram, lookup
from hedgerow_plugins.kernels.coins import toss

Result = TypeVar("Result")

_MOST_GAIN = 16  # short codes let values past the bound, but only this far, so that they fit their integers


def clipped_sum(rows: Rows, query: Query, chance: Secret) -> Ints:
    """The query's exact sum over the block's part of its cohort, in fixed point."""
    layout = query.statistic.layout()
    total = np.zeros(layout.shape, np.int64)
    if not len(rows):
        return total
    contribution = query.statistic.contribute(rows)
    _check(contribution, layout, rows, query.release.name)
    node = (
        np.zeros(len(rows), np.int32) if contribution.node is None else contribution.node.astype(np.int32, copy=False)
    )
    if query.release.sample_rate < 1:
        key = chance.derive("cohort", query.release.stage, query.index)
        node = np.where(toss(rows.user, key, query.release.sample_rate), node, np.int32(-1))
    if query.private and (rows.starts is not None or layout.codes):
        steps = _clip_users(contribution, node, layout, rows.starts)
        largest = layout.resolution * (_MOST_GAIN if layout.codes else 1)
    else:
        steps, largest = _reuse(
            rows,
            contribution.values,
            ("steps", layout.bound, layout.resolution, query.private),
            lambda: _fix_rows(contribution.values, layout, query.private),
        )
    if contribution.cells is None:
        histogram.sum_by_node(steps, node, total)
    else:
        order, starts = histogram.sort_by_node(node, layout.nodes)
        offsets = np.cumsum((0, *layout.cells[:-1]), dtype=np.uint32)
        histogram.sum_by_cell(steps, order, starts, contribution.cells, offsets, (2**31 - 1) // (largest + 1), total)
    return total


def _fix_rows(values: Array, layout: Layout, private: bool) -> tuple[Indices, int]:
    lanes = np.ascontiguousarray(values.T, np.float64)
    if private:
        return clipping.clip(
            lanes, clipping.row_lengths(lanes), float(layout.bound), layout.resolution
        ), layout.resolution
    steps = clipping.round_off(lanes, layout.resolution / layout.bound)
    return steps, max(int(steps.max()), -int(steps.min()))


def _clip_users(contribution: Contribution, node: Indices, layout: Layout, starts: Ints | None) -> Indices:
    lanes = np.array(contribution.values.T, np.float64, order="C")
    if contribution.cells is None and starts is not None:
        clipping.merge_rows(lanes, node, layout.nodes, starts)
    lengths = clipping.row_lengths(lanes)
    if layout.codes and contribution.cells is not None:
        squares = np.concatenate([np.square(code / layout.CODE_STEPS).sum(axis=0) for code in layout.codes])
        offsets = np.cumsum((0, *layout.cells[:-1]), dtype=np.uint32)
        code_lengths = np.sqrt(lookup.sum_entries(contribution.cells, offsets, squares[:, None])[:, 0])
        lengths *= np.maximum(code_lengths, 1 / _MOST_GAIN)
    if starts is not None:
        clipping.user_lengths(lengths, node, layout.nodes, starts)
    return clipping.clip(lanes, lengths, float(layout.bound), layout.resolution)


def _check(contribution: Contribution, layout: Layout, rows: Rows, name: str) -> None:
    """The kernels trust their indices, so a statistic that strays from its layout stops here."""
    node, cells = contribution.node, contribution.cells
    fits = contribution.values.shape == (len(rows), layout.width) and 0 < layout.bound < np.inf
    fits = fits and layout.nodes >= 1 and 1 <= layout.resolution <= clipping.LARGEST_STEP
    if layout.codes:
        fits = fits and tuple(code.shape[1] for code in layout.codes) == layout.cells and layout.resolution <= 2**24
        fits = fits and all(code.dtype == np.int64 for code in layout.codes)
    if node is not None:
        fits = fits and node.shape == (len(rows),) and node.min() >= -1 and node.max() < layout.nodes
    if cells is None:
        fits = fits and not layout.cells and layout.strategy is None
    else:
        fits = fits and cells.shape == (len(rows), len(layout.cells)) and cells.dtype.kind == "u"
        fits = fits and _reuse(rows, cells, ("cells", layout.cells), lambda: (cells.max(axis=0) < layout.cells).all())
    if not fits:
        raise HedgerowError(f"the statistic {name} gave a contribution that does not fit its layout")


def _reuse(rows: Rows, array: Array, key: tuple[object, ...], work: Callable[[], Result]) -> Result:
    """Do the work once for as long as a statistic hands back the same read-only array."""
    if array.flags.writeable:
        return work()
    kept: tuple[Array, tuple[object, ...], Result] | None = rows.cache.get((__name__, key[0]))
    if kept is None or kept[0] is not array or kept[1] != key:
        kept = rows.cache[__name__, key[0]] = array, key, work()
    return kept[2]
