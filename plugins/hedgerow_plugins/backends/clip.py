"""Bounding each user's part of a private sum. There is no other clipping that privacy rests on."""

from collections.abc import Iterator

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Layout
from hedgerow_plugins.kernels import clipping, coded, lookup

MOST_GAIN = 16  # short codes let values past the bound, but only this far, so that they fit their integers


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
    for start, columns in _joint_columns(cells, layout):
        squares[start : start + len(columns)] += np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.maximum(np.sqrt(squares), 1 / MOST_GAIN))


def _joint_columns(cells: Array, layout: Layout, size: int = 2048) -> Iterator[tuple[int, Floats]]:
    """Each row's columns of the joint code added up, for `size` rows at a time."""
    if layout.joint_code is not None:
        table = np.ascontiguousarray(layout.joint_code.T / layout.CODE_STEPS)
        for start in range(0, len(cells), size):
            yield start, lookup.sum_entries(cells[start : start + size], lookup.offsets(layout.cells), table)


def _coded_user_lengths(
    lanes: Floats, cells: Array, layout: Layout, starts: Ints, lengths: Floats, gains: Floats
) -> Floats:
    """For each row, its user's length once their rows have cancelled."""
    longest, summed = np.maximum.reduceat(lengths, starts[:-1]), np.add.reduceat(lengths, starts[:-1])
    if (summed <= layout.bound).all():  # nobody needs clipping, whatever cancels
        return lengths
    squares: Floats = np.zeros(len(starts) - 1)
    for code, column in zip(layout.codes, cells.T, strict=True):
        if len(code):
            columns = np.ascontiguousarray(code.T / layout.CODE_STEPS)
            squares += coded.summed_squares(lanes, np.ascontiguousarray(column), columns, starts)
    for _, joint in _joint_columns(cells, layout, len(cells)):
        squares += coded.summed_squares(lanes, np.arange(len(cells)), joint, starts)
    # Rounding moves each value by up to a step, and may undo some of the cancelling.
    room = 1 - np.add.reduceat(gains, starts[:-1]) * np.sqrt(layout.width) / layout.resolution
    exact = np.divide(np.sqrt(squares), room, out=np.full_like(room, np.inf), where=room > 0)
    return np.repeat(np.clip(exact, longest, summed), np.diff(starts))
