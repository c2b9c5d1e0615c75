"""Clipping each user's values to a bound, in fixed point.

Values are (width, N). They come out as whole steps, two to a 64-bit word, and rounded toward zero, which cannot
lengthen a vector. `starts` gives the first row of each user, then N.
"""

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Layout
from hedgerow_plugins.clipping.codes import Coding
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import inner, kernel

LARGEST_STEP = 2.0**30  # what fits half of a packed word, with room to add


def clip_users(values: Array, node: Indices, layout: Layout, starts: Ints | None, coding: Coding | None) -> Ints:
    """The rows' packed steps, scaled so that no user moves the release by more than the layout's sensitivity."""
    lanes = np.array(values.T, np.float64, order="C")
    if not layout.cells and starts is not None:
        merge_rows(lanes, node, layout.nodes, starts)
    lengths = row_lengths(lanes)
    if coding:
        lengths *= coding.gains
    if starts is not None and coding and layout.nodes == 1:
        squares = coding.user_squares(lanes if node.min() == 0 else np.where(node == 0, lanes, 0), starts)
        cancelled_lengths(lengths, squares, coding.gains * (layout.width**0.5 / layout.resolution), starts)
    elif starts is not None:
        user_lengths(lengths, node, layout.nodes, starts)
    return clip(lanes, lengths, float(layout.bound), layout.resolution)


def unclipped(values: Array, layout: Layout, starts: Ints) -> Ints | None:
    """What `clip_users` gives for histograms without codes, whatever the rows' nodes. None if it might clip a user."""
    lanes = np.array(values.T, np.float64, order="C")
    lengths = row_lengths(lanes)
    user_lengths(lengths, np.zeros(len(lengths), np.int32), 1, starts)
    within = lengths.max() * (1 + 1e-9) <= layout.bound
    return clip(lanes, lengths, float(layout.bound), layout.resolution) if within else None


@kernel
def row_lengths(values: Floats) -> Floats:
    squares = zeros(values.shape[1])
    for lane in range(values.shape[0]):
        for i in range(len(squares)):
            squares[i] += values[lane, i] * values[lane, i]
    for i in range(len(squares)):
        squares[i] = np.sqrt(squares[i])
    return squares


@kernel
def merge_rows(values: Floats, node: Indices, nodes: int, starts: Ints) -> None:
    """Move all that a user adds to one node onto the first such row, so that opposite values cancel."""
    first = np.full(nodes, -1, np.int64)
    for user in range(len(starts) - 1):
        for i in range(starts[user], starts[user + 1]):
            if node[i] < 0:
                continue
            # The first row moves onto itself, which spares a branch that cannot be foreseen.
            first[node[i]] = onto = i if first[node[i]] < starts[user] else first[node[i]]
            for lane in range(values.shape[0]):
                moved, values[lane, i] = values[lane, i], 0.0
                values[lane, onto] += moved


@kernel
def user_lengths(lengths: Floats, node: Indices, nodes: int, starts: Ints) -> None:
    """Replace each row's length by a bound on its user's: rows add up within a node, and nodes are orthogonal."""
    in_node = zeros(nodes)
    for user in range(len(starts) - 1):
        for i in range(starts[user], starts[user + 1]):
            if node[i] >= 0:
                in_node[node[i]] += lengths[i]
        square = 0.0
        for i in range(starts[user], starts[user + 1]):
            if node[i] >= 0:
                square += in_node[node[i]] * in_node[node[i]]
                in_node[node[i]] = 0.0
        for i in range(starts[user], starts[user + 1]):
            lengths[i] = np.sqrt(square)


@kernel
def cancelled_lengths(lengths: Floats, squares: Floats, rounding: Floats, starts: Ints) -> None:
    """Replace each row's length by its user's, given the `squares` of the users' sums, in which rows have cancelled.

    Rounding may undo some of that: it moves each row by up to its `rounding`, as a part of the bound.
    """
    for user in range(len(squares)):
        longest, summed, room = 0.0, 0.0, 1.0
        for i in range(starts[user], starts[user + 1]):
            longest, summed, room = max(longest, lengths[i]), summed + lengths[i], room - rounding[i]
        exact = np.sqrt(abs(squares[user])) / room
        length = max(exact, longest) if room > 0 and exact < summed < np.inf else summed
        for i in range(starts[user], starts[user + 1]):
            lengths[i] = length


@kernel
def clip(values: Floats, lengths: Floats, bound: float, resolution: int) -> Ints:
    """Packed steps, scaled so that no user is longer than `resolution`. A row of no finite length gives zeros."""
    words = zeros(((len(values) + 1) // 2, len(lengths)), np.int64)
    for lane in range(len(values)):
        source, packed, shift = values[lane], words[lane // 2], 32 * (lane % 2)
        for i in range(len(lengths)):
            step = source[i] * (resolution / max(lengths[i], bound)) if lengths[i] < np.inf else 0.0
            packed[i] += np.int64(np.int32(step)) << shift
    return words


@kernel
def round_off(values: Array, scale: float) -> tuple[Ints, int]:
    """Packed steps, unclipped, and a bound on their size that is less than twice the largest."""
    words = empty(((len(values) + 1) // 2, values.shape[1]), np.int64)
    largest = np.int32(0)
    for pair in range(len(words)):
        lows, highs, packed = values[2 * pair], values[min(2 * pair + 1, len(values) - 1)], words[pair]
        for i in range(len(packed)):
            low, high = _nearest(lows[i] * scale), _nearest(highs[i] * scale)
            packed[i] = (np.int64(high) << 32) + low
            largest |= np.int32(abs(low) | abs(high))
    return words, int(largest)


@inner
def _nearest(step: float) -> np.int32:
    capped = LARGEST_STEP - 1 if step >= LARGEST_STEP else 1 - LARGEST_STEP if step <= -LARGEST_STEP else step
    return np.int32(capped + np.copysign(0.499999, capped) if abs(step) < np.inf else 0.0)
