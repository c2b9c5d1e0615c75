"""Bounding each user's part of a private sum. There is no other clipping that privacy rests on."""

from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Layout
from hedgerow_plugins.kernels import clipping, coded, lookup

MOST_GAIN = 16  # short codes let values past the bound, but only this far, so that they fit their integers
_CHUNK = 4096  # rows


def clip_users(
    values: Array, node: Indices, cells: Array | None, layout: Layout, starts: Ints | None, gains: Floats | None
) -> Ints:
    """The rows' packed steps, scaled so that no user moves the release by more than the layout's sensitivity.

    With codes, `gains` are the rows' `code_lengths`.
    """
    lanes = np.array(values.T, np.float64, order="C")
    if cells is None and starts is not None:
        clipping.merge_rows(lanes, node, layout.nodes, starts)
    lengths = clipping.row_lengths(lanes)
    if gains is not None:
        lengths *= gains
    if starts is not None and cells is not None and gains is not None and layout.nodes == 1:
        lengths = _coded_user_lengths(np.where(node == 0, lanes, 0), cells, layout, starts, lengths, gains)
    elif starts is not None:
        clipping.user_lengths(lengths, node, layout.nodes, starts)
    return clipping.clip(lanes, lengths, float(layout.bound), layout.resolution)


def code_lengths(cells: Array, layout: Layout) -> Floats:
    """For each row, the length of its cells' columns of the codes."""
    squares = np.concatenate([np.square(code / layout.CODE_STEPS).sum(axis=0) for code in layout.codes])
    squares = lookup.sum_entries(cells, lookup.offsets(layout.cells), squares[:, None])[:, 0]
    if layout.joint_code is not None:
        joint = _columns(layout.joint_code)
        for start in range(0, len(cells), _CHUNK):
            columns = lookup.sum_entries(cells[start : start + _CHUNK], lookup.offsets(layout.cells), joint)
            squares[start : start + _CHUNK] += np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.maximum(np.sqrt(squares), 1 / MOST_GAIN))


def _coded_user_lengths(
    lanes: Floats, cells: Array, layout: Layout, starts: Ints, lengths: Floats, gains: Floats
) -> Floats:
    """For each row, its user's length once their rows have cancelled."""
    longest, summed = np.maximum.reduceat(lengths, starts[:-1]), np.add.reduceat(lengths, starts[:-1])
    sizes, squares = np.diff(starts), np.full(len(summed), np.inf)
    # Only these users' lengths matter: a single row cancels nothing, and the others are not clipped anyway.
    users = np.flatnonzero((summed > layout.bound) & (sizes > 1))
    squares[users] = _summed_squares(lanes, cells, layout, starts[users], sizes[users])
    # Rounding moves each value by up to a step, and may undo some of the cancelling.
    room = 1 - np.add.reduceat(gains, starts[:-1]) * np.sqrt(layout.width) / layout.resolution
    exact = np.divide(np.sqrt(squares), room, out=np.full_like(room, np.inf), where=room > 0)
    return np.repeat(np.clip(exact, longest, summed), sizes)


def _summed_squares(lanes: Floats, cells: Array, layout: Layout, firsts: Ints, sizes: Ints) -> Floats:
    """The squared coded lengths of some users, a few thousand rows at a time so that the work stays in the cache."""
    tables = {j: _columns(code) for j, code in enumerate(layout.codes) if len(code)}
    joint = None if layout.joint_code is None else _columns(layout.joint_code)
    squares, ends = np.zeros(len(sizes)), np.append(0, sizes.cumsum())
    cuts = np.unique([*ends.searchsorted(np.arange(0, ends[-1], _CHUNK)), len(sizes)])
    for first, last in pairwise(cuts):
        starts = ends[first : last + 1] - ends[first]
        rows = np.arange(starts[-1]) + np.repeat(firsts[first:last] - starts[:-1], sizes[first:last])
        values, held = lanes.take(rows, axis=1), cells.take(rows, axis=0)
        for j, table in tables.items():
            squares[first:last] += coded.summed_squares(values, np.ascontiguousarray(held[:, j]), table, starts)
        if joint is not None:
            columns = lookup.sum_entries(held, lookup.offsets(layout.cells), joint)
            squares[first:last] += coded.summed_squares(values, np.arange(len(rows)), columns, starts)
    return squares


def _columns(code: Ints) -> Floats:
    return np.ascontiguousarray(code.T / Layout.CODE_STEPS)
