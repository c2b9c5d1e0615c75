"""The clipped sum of a statistic over a block of whole users. Every backend computes its sums here.

Under privacy, the sum is all that depends on the rows. A row that lies outside the layout adds nothing, and neither
does a user whose values are not finite or on whose rows the statistic fails.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, HedgerowError, Indices, Ints, Layout, Query, Rows
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.clipping import histograms
from hedgerow_plugins.clipping.bounds import LARGEST_STEP, clip_users, round_off, unclipped
from hedgerow_plugins.clipping.codes import MOST_GAIN, Coding
from hedgerow_plugins.clipping.products import sum_products
from hedgerow_plugins.clipping.users import kept_parts, sample_users, take_users
from hedgerow_plugins.kernels import lookup

Result = TypeVar("Result")

_CHUNK = 8000  # rows whose factors and values stay in the processor's cache


def clipped_sum(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    """The query's exact sum over the block's part of its cohort, in fixed point."""
    _check_layout(query)
    if rows.codes:  # a label's code depends on which labels other users hold
        rows = attrs.evolve(rows, labels={}, codes={})
    if not query.private:
        return _sum(rows, query, noise_key)
    with suppress(Exception):
        return _sum(rows, query, noise_key)
    rows.cache.clear()  # the failure may have left it half updated
    dry_run(rows, query)
    return _sum_in_halves(rows, query, noise_key)


def dry_run(like: Rows, query: Query) -> None:
    """Raise the error of a statistic that is broken whatever the rows are. Of `like`, only the shapes are read.

    The blank rows come in several numbers, which exposes an array that only fits a block of one size.
    """
    _check_layout(query)
    for count in (1, 2, 3):
        features, target, *context = (
            np.zeros((count, *each.shape[1:]), each.dtype)
            for each in (like.take(slice(0)).features, like.target, *like.context.values())
        )
        users, starts = np.arange(count, dtype=np.uint64), None if like.starts is None else np.arange(count + 1)
        blank = Rows(features, target, users, dict(zip(like.context, context, strict=True)), starts=starts)
        _sum(blank, query, Secret())


def _sum_in_halves(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    """The sum of a block on which the statistic failed, without exactly those users on whom it fails alone."""
    users, total = len(rows) if rows.starts is None else len(rows.starts) - 1, np.zeros(query.layout.shape, np.int64)
    for first, last in [(0, users // 2), (users // 2, users)] if users > 1 else []:
        with suppress(Exception):
            total += _sum(take_users(rows, first, last), query, noise_key)
            continue
        total += _sum_in_halves(take_users(rows, first, last), query, noise_key)
    return total


@np.errstate(all="ignore")
def _sum(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    layout = query.layout
    if not len(rows):
        return np.zeros(layout.shape, np.int64)
    if layout.summed:
        own = query.statistic.contribute(rows).values / layout.unit
        return np.asarray(np.rint(own), np.int64).reshape(layout.shape)
    if layout.products:
        return np.asarray(sum(_product_sum(chunk, query, noise_key) for chunk in kept_parts(rows, _CHUNK, len(rows))))
    rows.cache.pop(kept_parts, None)  # products come in runs, and their parts hold a second copy of the bins
    contribution = _contribution(rows, query)
    node, cells = _places(rows, query, contribution)
    if query.release.sample_rate < 1:
        node = np.where(_cohort(rows, query, noise_key), node, np.int32(-1))

    words, largest = _to_fixed_point(rows, query, contribution.values, node, cells)
    if cells is None:
        padded = np.zeros((layout.nodes + 1, 2 * len(words)), np.int64)
        histograms.sum_by_node(words, node, padded)
        return padded[1:, None, : layout.width].copy()
    total, run = np.empty(layout.shape, np.int64), (2**31 - 1) // (largest + 1)
    if np.isfortran(cells) and layout.nodes * max(layout.cells) <= histograms.NEAR_CELLS:
        histograms.sum_by_column(words, node, cells.T, np.array(layout.cells), run, total)
    else:
        cells = np.ascontiguousarray(cells).view()
        cells.flags.writeable = False  # numba would compile the kernel again for an array that can be written to.
        histograms.sum_by_cell(words, node, cells, lookup.offsets(layout.cells), run, total)
    return total


def _product_sum(rows: Rows, query: Query, noise_key: Secret) -> Ints:
    kept = _cohort(rows, query, noise_key) if query.release.sample_rate < 1 else np.ones(len(rows), np.bool_)
    return sum_products(_contribution(rows, query), kept, query.layout, rows.starts, query.private)


def _cohort(rows: Rows, query: Query, noise_key: Secret) -> Array:
    return sample_users(
        rows.user, noise_key.derive("cohort", query.release.stage, query.index), query.release.sample_rate
    )


def _check_layout(query: Query) -> None:
    """Refuse a layout that the kernels cannot sum within its sensitivity."""
    layout, name = query.layout, query.release.name
    if query.private and (layout.exact_only or layout.summed):
        raise HedgerowError(f"the statistic {name} cannot be made private")
    sizes, finest = [layout.nodes, layout.width, layout.resolution, *layout.cells], LARGEST_STEP
    sound = 0 < layout.bound < np.inf and (layout.joint_code is None or bool(layout.codes))
    if layout.products:
        sizes, finest = [*sizes, *map(min, layout.products)], 2**16
        sound &= (layout.nodes, layout.width, layout.cells) == (1, sum(b for _, b in layout.products), ())
    if layout.codes:
        joint, finest = [] if layout.joint_code is None else [layout.joint_code], finest / MOST_GAIN
        expected = [(np.int64, size) for size in (*layout.cells, *[layout.shape[1]] * len(joint))]
        sound &= [(code.dtype, *code.shape[1:]) for code in (*layout.codes, *joint)] == expected
    if not (sound and min(sizes) >= 1 and layout.resolution <= finest):
        raise HedgerowError(f"the statistic {name} has a layout whose bound, sizes or codes are not valid")


def _contribution(rows: Rows, query: Query) -> Contribution:
    """The statistic's contribution, with its shapes checked, since the kernels trust them."""
    layout, given, count = query.layout, query.statistic.contribute(rows), len(rows)
    fits = given.values.shape == (count, layout.width) and (given.node is None or given.node.shape == (count,))
    if given.cells is None:
        fits &= not layout.cells
    else:
        fits &= bool(layout.cells) and given.cells.shape == (count, len(layout.cells)) and given.cells.dtype.kind == "u"
    if layout.products:
        lanes = sum(size for size, _ in layout.products)
        fits &= given.node is None and given.factors is not None and given.factors.shape == (count, lanes)
    if not fits:
        raise HedgerowError(f"the statistic {query.release.name} gave a contribution that does not fit its layout")
    return given


def _places(rows: Rows, query: Query, contribution: Contribution) -> tuple[Indices, Array | None]:
    """Each row's node and cells, all within the layout. A row that lay outside it gets the node -1."""
    layout, node, cells = query.layout, contribution.node, contribution.cells
    outside: Any = None
    if node is None:
        node = np.zeros(len(rows), np.int32)
    elif not (node.min() >= -1 and node.max() < layout.nodes):
        outside = ~((node >= -1) & (node < layout.nodes))
    if cells is not None and not _reuse(rows, cells, ("cells", layout.cells), partial(_within, cells, layout.cells)):
        strays = cells >= np.array(layout.cells)
        outside, cells = strays.any(axis=1) | (False if outside is None else outside), cells * ~strays
    if outside is not None:
        if not query.private:
            raise HedgerowError(f"the statistic {query.release.name} gave a node or cell that does not fit its layout")
        node = np.where(outside, np.int64(-1), node)
    return np.ascontiguousarray(node, np.int32), cells


def _within(cells: Array, sizes: tuple[int, ...]) -> bool:
    return bool(cells.max() < min(sizes)) or bool((cells.max(axis=0) < sizes).all())


def _to_fixed_point(rows: Rows, query: Query, values: Array, node: Indices, cells: Array | None) -> tuple[Ints, int]:
    """The rows' packed steps, and a bound on their size."""
    layout, starts, key = query.layout, rows.starts, ("words", query.layout.bound, query.layout.resolution)
    if not query.private:
        return _reuse(rows, values, (*key, "exact"), lambda: _round_off(values, layout))
    if cells is not None and layout.codes:
        return clip_users(values, node, layout, starts, coding_of(rows, cells, layout)), layout.resolution * MOST_GAIN
    words = None
    if starts is None:
        words = _reuse(rows, values, key, lambda: clip_users(values, node, layout, None, None))
    elif cells is not None and not values.flags.writeable:
        words = _reuse(rows, values, key, lambda: unclipped(values, layout, starts))
    return clip_users(values, node, layout, starts, None) if words is None else words, layout.resolution


def _round_off(values: Array, layout: Layout) -> tuple[Ints, int]:
    lanes = np.ascontiguousarray(values.T, np.result_type(values, np.float32))
    return round_off(lanes, layout.resolution / layout.bound)


def coding_of(rows: Rows, cells: Array, layout: Layout) -> Coding:
    """The layout's codes at these cells. It is worked out once for as long as `cells` is the same read-only array."""
    codes = [(code.shape, code.tobytes()) for code in (*layout.codes, layout.joint_code) if code is not None]
    return _reuse(rows, cells, ("coding", codes), lambda: Coding(cells, layout))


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
