"""Bounding each user's part of a private sum. There is no other clipping that privacy rests on."""

import numpy as np

from hedgerow_core import Array, Indices, Ints, Layout
from hedgerow_plugins.backends.coding import Coding
from hedgerow_plugins.kernels import clipping


def clip_users(values: Array, node: Indices, layout: Layout, starts: Ints | None, coding: Coding | None) -> Ints:
    """The rows' packed steps, scaled so that no user moves the release by more than the layout's sensitivity."""
    lanes = np.array(values.T, np.float64, order="C")
    if not layout.cells and starts is not None:
        clipping.merge_rows(lanes, node, layout.nodes, starts)
    lengths = clipping.row_lengths(lanes)
    if coding:
        lengths *= coding.gains
    if starts is not None and coding and layout.nodes == 1:
        squares = coding.user_squares(lanes if node.min() == 0 else np.where(node == 0, lanes, 0), starts)
        clipping.cancelled_lengths(lengths, squares, coding.gains * (layout.width**0.5 / layout.resolution), starts)
    elif starts is not None:
        clipping.user_lengths(lengths, node, layout.nodes, starts)
    return clipping.clip(lanes, lengths, float(layout.bound), layout.resolution)


def unclipped(values: Array, layout: Layout, starts: Ints) -> Ints | None:
    """What `clip_users` gives for histograms without codes, whatever the rows' nodes. None if it might clip a user."""
    lanes = np.array(values.T, np.float64, order="C")
    lengths = clipping.row_lengths(lanes)
    clipping.user_lengths(lengths, np.zeros(len(lengths), np.int32), 1, starts)
    within = lengths.max() * (1 + 1e-9) <= layout.bound
    return clipping.clip(lanes, lengths, float(layout.bound), layout.resolution) if within else None
