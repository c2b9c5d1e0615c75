"""The clipped sums of a block of whole users. Every backend computes with these."""

from collections.abc import Callable
from typing import TypeVar

import attrs
import numpy as np

from hedgerow_core import Array, HedgerowError, Indices, Ints, Layout, Query, Rows, Secret
from hedgerow_plugins.backends.clip import clip_users, unclipped
from hedgerow_plugins.backends.coding import MOST_GAIN, Coding
from hedgerow_plugins.backends.products import chunks, fits_products, sum_products
from hedgerow_plugins.backends.stages import kept_parts
from hedgerow_plugins.kernels import clipping, histogram, lookup
from hedgerow_plugins.kernels.coins import toss

Result = TypeVar("Result")


def clipped_sum(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    """The query's exact sum over the block's part of its cohort, in fixed point."""
    layout = query.layout
    if query.private and layout.exact_only:
        raise HedgerowError(f"the statistic {query.release.name} cannot be made private")
    if not len(rows):
        return np.zeros(layout.shape, np.int64)
    if rows.codes:  # a label's code depends on which labels other users hold
        rows = attrs.evolve(rows, labels={}, codes={})
    if layout.products:
        return np.asarray(sum(_product_sum(chunk, query, noise_key) for chunk in chunks(rows)))
    rows.cache.pop(kept_parts, None)  # products come in runs, and their parts hold a second copy of the bins
    contribution = query.statistic.contribute(rows)
    cells = contribution.cells
    node = np.zeros(len(rows), np.int32) if contribution.node is None else contribution.node
    node = np.ascontiguousarray(node, np.int32)
    if not _fits(layout, rows, contribution.values, node, cells):
        raise _layout_error(query)
    if query.release.sample_rate < 1:
        node = np.where(_cohort(rows, query, noise_key), node, np.int32(-1))

    words, largest = _to_fixed_point(rows, query, contribution.values, node, cells)
    if cells is None:
        padded = np.zeros((layout.nodes + 1, 2 * len(words)), np.int64)
        summed, total = histogram.sum_by_node(words, node, padded), padded[1:, None, : layout.width].copy()
    else:
        total, run = np.empty(layout.shape, np.int64), (2**31 - 1) // (largest + 1)
        if np.isfortran(cells) and layout.nodes * max(layout.cells) <= histogram.NEAR_CELLS:
            summed = histogram.sum_by_column(words, node, cells.T, np.array(layout.cells), run, total)
        else:
            offsets = lookup.offsets(layout.cells)
            summed = histogram.sum_by_cell(words, node, np.ascontiguousarray(cells), offsets, run, total)
    if not summed:
        raise _layout_error(query)
    return total


def _to_fixed_point(rows: Rows, query: Query, values: Array, node: Indices, cells: Array | None) -> tuple[Ints, int]:
    """The rows' packed steps, and a bound on their size."""
    layout, starts, key = query.layout, rows.starts, ("words", query.layout.bound, query.layout.resolution)
    if not query.private:
        return _reuse(rows, values, (*key, "exact"), lambda: _round_off(values, layout))
    if cells is not None and layout.codes:
        return clip_users(values, node, layout, starts, _coding(rows, cells, layout)), layout.resolution * MOST_GAIN
    words = None
    if starts is None:
        words = _reuse(rows, values, key, lambda: clip_users(values, node, layout, None, None))
    elif cells is not None and not values.flags.writeable:
        words = _reuse(rows, values, key, lambda: unclipped(values, layout, starts))
    return clip_users(values, node, layout, starts, None) if words is None else words, layout.resolution


def _round_off(values: Array, layout: Layout) -> tuple[Ints, int]:
    lanes = np.ascontiguousarray(values.T, np.result_type(values, np.float32))
    return clipping.round_off(lanes, layout.resolution / layout.bound)


def _product_sum(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    contribution = query.statistic.contribute(rows)
    if not fits_products(query.layout, rows, contribution):
        raise _layout_error(query)
    kept = _cohort(rows, query, noise_key) if query.release.sample_rate < 1 else np.ones(len(rows), np.bool_)
    return sum_products(contribution, kept, query.layout, rows.starts, query.private)


def _cohort(rows: Rows, query: Query, noise_key: Secret) -> Array:
    return toss(rows.user, noise_key.derive("cohort", query.release.stage, query.index), query.release.sample_rate)


def _coding(rows: Rows, cells: Array, layout: Layout) -> Coding:
    codes = [(code.shape, code.tobytes()) for code in (*layout.codes, layout.joint_code) if code is not None]
    return _reuse(rows, cells, ("coding", codes), lambda: Coding(cells, layout))


def _layout_error(query: Query) -> HedgerowError:
    return HedgerowError(f"the statistic {query.release.name} gave a contribution that does not fit its layout")


def _fits(layout: Layout, rows: Rows, values: Array, node: Indices, cells: Array | None) -> bool:
    """The kernels trust their indices, so a statistic that strays from its layout stops here."""
    most = clipping.LARGEST_STEP / (MOST_GAIN if layout.codes else 1)
    if not (
        values.shape == (len(rows), layout.width)
        and node.shape == (len(rows),)
        and layout.nodes >= 1
        and (rows.starts is None or -1 <= node.min() <= node.max() < layout.nodes)  # clipping reads by node
        and 0 < layout.bound < np.inf
        and 1 <= layout.resolution <= most
    ):
        return False
    if layout.codes and [(code.dtype, *code.shape[1:]) for code in layout.codes] != [
        (np.int64, n) for n in layout.cells
    ]:
        return False
    joint = layout.joint_code
    if joint is not None and not (layout.codes and joint.dtype == np.int64 and joint.shape[1:] == (layout.shape[1],)):
        return False
    if cells is None:
        return not layout.cells
    if cells.shape != (len(rows), len(layout.cells)) or cells.dtype.kind != "u" or not layout.cells:
        return False

    def within() -> bool:
        return bool(cells.max() < min(layout.cells)) or not histogram.count_strays(cells, np.array(layout.cells))

    return _reuse(rows, cells, ("cells", layout.cells), within)


def _reuse(rows: Rows, array: Array, key: tuple[object, ...], work: Callable[[], Result]) -> Result:
    """Do the work once for as long as a statistic hands back the same read-only array."""
    if array.flags.writeable:
        return work()
    kept: tuple[Array, tuple[object, ...], Result] | None = rows.cache.pop((__name__, key[0]), None)
    if kept is None or kept[0] is not array or kept[1] != key:
        del kept  # or the old result and the new would be held at once
        kept = array, key, work()
    rows.cache[__name__, key[0]] = kept
    return kept[2]
