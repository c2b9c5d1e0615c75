"""Bounding each user's part of a private sum. There is no other clipping that privacy rests on."""

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Layout
from hedgerow_plugins.kernels import clipping, coded, lookup

MOST_GAIN = 16  # short codes let values past the bound, but only this far, so that they fit their integers


def clip_users(values: Array, node: Indices, cells: Array | None, layout: Layout, starts: Ints | None) -> Ints:
    """The rows' packed steps, scaled so that no user moves the release by more than the layout's sensitivity."""
    lanes = np.array(values.T, np.float64, order="C")
    if cells is None and starts is not None:
        clipping.merge_rows(lanes, node, layout.nodes, starts)
    lengths = clipping.row_lengths(lanes)
    if cells is not None and layout.codes:
        code_lengths = _code_lengths(cells, layout)
        lengths *= code_lengths
    if starts is not None and cells is not None and layout.codes and layout.nodes == 1:
        lengths = _coded_user_lengths(np.where(node == 0, lanes, 0), cells, layout, starts, lengths, code_lengths)
    elif starts is not None:
        clipping.user_lengths(lengths, node, layout.nodes, starts)
    return clipping.clip(lanes, lengths, float(layout.bound), layout.resolution)


def _code_lengths(cells: Array, layout: Layout) -> Floats:
    squares = np.concatenate([np.square(code / layout.CODE_STEPS).sum(axis=0) for code in layout.codes])
    lengths = np.sqrt(lookup.sum_entries(cells, lookup.offsets(layout.cells), squares[:, None])[:, 0])
    return np.maximum(lengths, 1 / MOST_GAIN)


def _coded_user_lengths(
    lanes: Floats, cells: Array, layout: Layout, starts: Ints, lengths: Floats, code_lengths: Floats
) -> Floats:
    """For each row, its user's length once their rows have cancelled."""
    longest, summed = np.maximum.reduceat(lengths, starts[:-1]), np.add.reduceat(lengths, starts[:-1])
    if (summed <= layout.bound).all():  # nobody needs clipping, whatever cancels
        return lengths
    squares = np.zeros(len(starts) - 1)
    for code, column in zip(layout.codes, cells.T, strict=True):
        if len(code):
            columns = np.ascontiguousarray(code.T / layout.CODE_STEPS)
            squares += coded.summed_squares(lanes, np.ascontiguousarray(column), columns, starts)
    # Rounding moves each value by up to a step, and may undo some of the cancelling.
    room = 1 - np.add.reduceat(code_lengths, starts[:-1]) * np.sqrt(layout.width) / layout.resolution
    exact = np.divide(np.sqrt(squares), room, out=np.full_like(room, np.inf), where=room > 0)
    return np.repeat(np.clip(exact, longest, summed), np.diff(starts))
