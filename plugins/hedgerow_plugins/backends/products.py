"""Sums of outer products, such as a layer's gradients, clipped by user without forming any row's product.

A product's length is that of its factors times that of its values (Goodfellow 2015). Both are cut to whole steps, so
that their float64 matrix product is exact, in whatever order it is added up.
"""

import functools
from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Contribution, Ints, Layout, Rows
from hedgerow_plugins.backends.stages import kept_parts
from hedgerow_plugins.kernels.clipping import cancelled_lengths
from hedgerow_plugins.kernels.products import TILE, add_products, row_sizes, squared_lengths, user_squares
from hedgerow_plugins.kernels.vectors import aligned

_CHUNK = 8000  # rows whose factors and values stay in the processor's cache
_LONGEST_EXACT = 256  # in bounds: without privacy a row is cut only here, which keeps the sum exact


def chunks(rows: Rows) -> list[Rows]:
    return kept_parts(rows, _CHUNK, len(rows))


def sum_products(contribution: Contribution, kept: Array, layout: Layout, starts: Ints | None, private: bool) -> Ints:
    """The products of the `kept` rows, added up and laid end to end."""
    assert contribution.factors is not None
    factors, values = (np.ascontiguousarray(each.T, np.float32) for each in (contribution.factors, contribution.values))
    factor_ends, value_ends = _ends(layout.products)
    parts = [(factors[a:b], values[c:d]) for (a, c), (b, d) in pairwise(zip(factor_ends, value_ends, strict=True))]
    # Factors become unit vectors, and the values take over their lengths.
    squares = squared_lengths(factors, factor_ends), squared_lengths(values, value_ends)
    lengths, sizes, scales = row_sizes(*squares, kept, layout.CODE_STEPS)
    if not private:
        lengths /= _LONGEST_EXACT
    elif starts is not None:
        summed = sum(user_squares(a, scales[p], b, sizes[p], starts) for p, (a, b) in enumerate(parts))
        rounding = np.full(len(lengths), layout.width**0.5 / layout.resolution)
        cancelled_lengths(lengths, np.divide(summed, layout.CODE_STEPS**2), rounding, starts)
    sizes *= layout.resolution / np.maximum(lengths, layout.bound)
    room, totals = aligned(2, max(map(max, layout.products)) + 3, TILE), [np.zeros(each) for each in layout.products]
    for p, (a, b) in enumerate(parts):
        add_products(a, scales[p], b, sizes[p], room, totals[p])
    return np.concatenate(totals, axis=None).astype(np.int64).reshape(layout.shape)


@functools.lru_cache
def _ends(products: tuple[tuple[int, int], ...]) -> Ints:
    """Where each product's factors end, and where its values do, after a first 0."""
    return np.ascontiguousarray(np.cumsum([(0, 0), *products], axis=0).T)
