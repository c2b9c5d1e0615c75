"""Sums of outer products, such as a layer's gradients, clipped by user without forming any row's product.

A product's length is that of its factors times that of its values (Goodfellow 2015). Both are cut to whole steps, so
that their float64 matrix product is exact, in whatever order BLAS adds it up.
"""

from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Contribution, Floats, Ints, Layout, Rows
from hedgerow_plugins.backends.stages import cut_blocks
from hedgerow_plugins.kernels.products import squared_lengths, truncate, user_squares

_CHUNK = 3000  # rows whose factors and values stay in the processor's cache
_LONGEST_EXACT = 256  # in bounds: without privacy a row is cut only here, which keeps the sum exact


def chunks(rows: Rows) -> list[Rows]:
    """The block in short runs of whole users. They are kept, and with them the work that statistics did on them."""
    if chunks not in rows.cache:
        rows.cache[chunks] = cut_blocks(rows, rows.starts is not None, _CHUNK, len(rows))
    return list(rows.cache[chunks])


def fits_products(layout: Layout, rows: Rows, contribution: Contribution) -> bool:
    """The kernels trust their indices, so a statistic that strays from its layout stops here."""
    lanes, width = np.sum(layout.products, axis=0)
    return (
        contribution.factors is not None
        and contribution.factors.shape == (len(rows), lanes)
        and contribution.values.shape == (len(rows), width)
        and (layout.nodes, layout.width) == (1, width)
        and contribution.node is contribution.cells is None
        and not (layout.cells or layout.codes)
        and np.min(layout.products) >= 1
        and 0 < layout.bound < np.inf
        and 1 <= layout.resolution <= 2**16
    )


def sum_products(contribution: Contribution, kept: Array, layout: Layout, starts: Ints | None, private: bool) -> Ints:
    """The products of the `kept` rows, added up and laid end to end."""
    assert contribution.factors is not None
    factors, values = (np.ascontiguousarray(each.T, np.float32) for each in (contribution.factors, contribution.values))
    factor_ends, value_ends = np.ascontiguousarray(np.cumsum([(0, 0), *layout.products], axis=0).T)
    parts = [(slice(*a), slice(*b)) for a, b in zip(pairwise(factor_ends), pairwise(value_ends), strict=True)]
    with np.errstate(all="ignore"):
        squares = squared_lengths(factors, factor_ends)
        lengths = np.sqrt((squares * squared_lengths(values, value_ends)).sum(axis=0))
        kept = kept & (lengths < np.inf)
        lengths, sizes = np.where(kept, lengths, 0), np.where(kept, np.sqrt(squares), 0)
        # Factors become unit vectors, and the values take over their lengths.
        factor_steps, value_steps = np.empty(factors.shape), np.empty(values.shape)
        truncate(factors, factor_ends, np.where(sizes > 0, layout.CODE_STEPS / sizes, 0), factor_steps)
    if not private:
        lengths /= _LONGEST_EXACT
    elif starts is not None:
        values = np.where(kept, values, np.float32(0))
        pairs = [(factor_steps[a], values[b] * size) for (a, b), size in zip(parts, sizes, strict=True)]
        lengths = _user_lengths(pairs, lengths, layout, starts)
    truncate(values, value_ends, sizes * (layout.resolution / np.maximum(lengths, layout.bound)), value_steps)
    total = np.concatenate([(factor_steps[a] @ value_steps[b].T).ravel() for a, b in parts])
    return total.astype(np.int64).reshape(layout.shape)


def _user_lengths(pairs: list[tuple[Array, Array]], lengths: Floats, layout: Layout, starts: Ints) -> Floats:
    """For each row, its user's length once their rows have cancelled."""
    squares: Floats = np.zeros(len(starts) - 1)
    for pair in pairs:
        narrow, wide = (np.ascontiguousarray(each.T) for each in sorted(pair, key=len))
        squares += user_squares(narrow, wide, starts)
    # Rounding moves each value by up to a step, and may undo some of the cancelling.
    room = 1 - np.diff(starts) * np.sqrt(layout.width) / layout.resolution
    exact = np.divide(np.sqrt(squares) / layout.CODE_STEPS, room, out=np.full_like(room, np.inf), where=room > 0)
    longest, summed = np.maximum.reduceat(lengths, starts[:-1]), np.add.reduceat(lengths, starts[:-1])
    return np.repeat(np.clip(exact, longest, summed), np.diff(starts))
