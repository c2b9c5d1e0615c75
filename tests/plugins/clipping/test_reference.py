"""What each clipping kernel computes, in plain NumPy, and a test that the kernel computes just that.

Integers must be equal. Lengths are floats that the kernels add in another order, so they may differ by rounding.
"""

import importlib
import pkgutil
from itertools import pairwise

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from hedgerow_core import Layout
from hedgerow_core.privacy.split import siphash
from hedgerow_plugins import clipping
from hedgerow_plugins.clipping import bounds, codes, histograms, products, users
from hedgerow_plugins.kernels.vectors import aligned, padded

# The references. Values are (width, N), and `starts` gives the first row of each user, then N.


def owners(starts):
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def pack(steps):
    """Two lanes to a word: the second in its upper half."""
    steps = np.vstack([steps, np.zeros((len(steps) % 2, steps.shape[1]))]).astype(np.int64)
    return steps[0::2] + (steps[1::2] << 32)


def row_lengths(values):
    return np.sqrt((values**2).sum(axis=0))


def merge_rows(values, node, starts):
    merged = values.copy()
    for user, place in {*zip(owners(starts)[node >= 0], node[node >= 0], strict=True)}:
        rows = np.flatnonzero((owners(starts) == user) & (node == place))
        merged[:, rows] = 0
        merged[:, rows[0]] = values[:, rows].sum(axis=1)
    return merged


def user_lengths(lengths, node, nodes, starts):
    in_node = np.zeros((len(starts) - 1, nodes))
    np.add.at(in_node, (owners(starts)[node >= 0], node[node >= 0]), lengths[node >= 0])
    return row_lengths(in_node.T)[owners(starts)]


def cancelled_lengths(lengths, squares, rounding, starts):
    summed, room = np.add.reduceat(lengths, starts[:-1]), 1 - np.add.reduceat(rounding, starts[:-1])
    exact, longest = np.sqrt(np.abs(squares)) / room, np.fmax.reduceat(lengths, starts[:-1])
    cancels = (room > 0) & (exact < summed) & (summed < np.inf)
    return np.where(cancels, np.maximum(exact, longest), summed)[owners(starts)]


def clip(values, lengths, bound, resolution):
    return pack(np.where(np.isfinite(lengths), np.trunc(values * (resolution / np.maximum(lengths, bound))), 0))


def round_off(values, scale):
    steps = np.where(np.isfinite(values * scale), values * scale, 0).clip(1 - 2**30, 2**30 - 1)
    return np.trunc(steps + np.copysign(0.499999, steps))


def summed_squares(values, columns, starts):
    """`columns` is (N, length of the code)."""
    return np.array([((values[:, a:b] @ columns[a:b]) ** 2).sum() for a, b in pairwise(starts)])


def pair_products(columns, starts, most):
    few = [(a, b) for a, b in pairwise(starts) if b - a <= most]
    return np.array([columns[i] @ columns[other] for a, b in few for i in range(a, b) for other in range(a, i)])


def squared_lengths(lanes, ends):
    return np.array([(lanes[a:b].astype(np.float64) ** 2).sum(axis=0) for a, b in pairwise(ends)])


def row_sizes(factor_squares, value_squares, kept, steps):
    lengths = np.sqrt((factor_squares * value_squares).sum(axis=0))
    lengths = np.where(kept & np.isfinite(lengths), lengths, 0)
    sizes = np.where(lengths > 0, np.sqrt(factor_squares), 0)
    return lengths, sizes, np.where(sizes > 0, steps / sizes, 0)


def scaled(lanes, scales):
    return np.where(scales > 0, lanes * scales, 0)


def add_products(factors, factor_scales, values, value_scales):
    return np.trunc(scaled(factors, factor_scales)) @ np.trunc(scaled(values, value_scales)).T


def user_squares(factors, scales, values, sizes, starts):
    return summed_squares(np.trunc(scaled(factors, scales)), scaled(values, sizes).T, starts)


def histogram(steps, node, nodes, cells, sizes):
    total = np.zeros((nodes, sum(sizes), len(steps)), np.int64)
    for column, offset in zip(cells.T, np.cumsum([0, *sizes[:-1]]), strict=True):
        np.add.at(total, (node[node >= 0], column[node >= 0] + offset), steps.T[node >= 0])
    return total


# The tests.

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SIZES = (4, 1, 7, 3)


class Block:
    """Random rows of users of many sizes. With `wild`, some values are zero, huge or not finite."""

    def __init__(self, seed, wild):
        self.rng = rng = np.random.default_rng(seed)
        self.starts = np.cumsum([0, *rng.choice([1, 2, 5, 12, 13, 40], [1, 7, 60, 300][seed % 4])])
        self.count, self.width, self.nodes, self.wild = self.starts[-1], 1 + seed % 3, [1, 5][seed % 2], wild
        self.node = rng.integers(-1, self.nodes, self.count, dtype=np.int32)
        self.cells = rng.integers(SIZES, size=(self.count, len(SIZES))).astype(np.uint8)
        self.values = self.lanes(self.width)

    def lanes(self, width):
        values = self.rng.normal(size=(width, self.count))
        odd = self.rng.random(values.shape) < 0.02 * self.wild
        return np.where(odd, self.rng.choice([0, 1e15, -np.inf, np.nan], values.shape), values)


@pytest.fixture(params=range(12))
def block(request):
    return Block(request.param, wild=request.param >= 6)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def test_row_lengths(block):
    assert_close(bounds.row_lengths(block.values), row_lengths(block.values))


def test_merge_rows(block):
    expected = merge_rows(block.values, block.node, block.starts)
    bounds.merge_rows(block.values, block.node, block.nodes, block.starts)
    assert_close(block.values, expected)


def test_user_lengths(block):
    lengths = row_lengths(block.values)
    expected = user_lengths(lengths, block.node, block.nodes, block.starts)
    bounds.user_lengths(lengths, block.node, block.nodes, block.starts)
    assert_close(lengths, expected)


def test_cancelled_lengths(block):
    lengths, rounding = row_lengths(block.values), block.rng.random(block.count) / 10
    squares = summed_squares(block.values, np.ones((block.count, 1)), block.starts)
    expected = cancelled_lengths(lengths, squares, rounding, block.starts)
    bounds.cancelled_lengths(lengths, squares, rounding, block.starts)
    assert_close(lengths, expected)


@pytest.mark.parametrize("resolution", [2**16, 2**30])
def test_clip(block, resolution):
    arguments = block.values, row_lengths(block.values), 1.3, resolution
    assert np.array_equal(bounds.clip(*arguments), clip(*arguments))


def test_round_off(block):
    (words, largest), steps = bounds.round_off(block.values, 1000.0), round_off(block.values, 1000.0)
    # An odd last lane fills both halves of its word, and the upper one is never read.
    assert np.array_equal(words, pack(np.vstack([steps, steps[-1:]]) if block.width % 2 else steps))
    assert np.abs(steps).max() <= largest < 2 * np.abs(steps).max()


def test_summed_squares(block):
    table, cells = block.rng.normal(size=(SIZES[2], 11)), block.cells[:, 2].copy()
    expected = summed_squares(block.values, table[cells], block.starts)
    actual = codes.summed_squares(block.values, cells, padded(table), block.starts)
    assert_close(*(np.where(np.isfinite(each), each, np.inf) for each in (actual, expected)))


def coded(block):
    """The kernel's arguments for random codes, and each row's whole column."""
    own, joint = [block.rng.normal(size=(size, 3)) for size in SIZES], block.rng.normal(size=(sum(SIZES), 9))
    columns = [table[cells] for table, cells in zip(own, block.cells.T, strict=True)]
    columns.append(joint[block.cells + np.cumsum([0, *SIZES[:-1]])].sum(axis=1))
    tables = np.concatenate([(table @ table.T).ravel() for table in own])
    return (block.cells, block.starts, 12, np.array(SIZES), tables, padded(joint)), np.hstack(columns)


def test_pair_products(block):
    arguments, columns = coded(block)
    assert_close(codes.pair_products(*arguments), pair_products(columns, block.starts, 12))


def test_paired_squares(block):
    _, columns = coded(block)
    pairs = pair_products(columns, block.starts, 12)
    actual = codes.paired_squares(block.values, row_lengths(columns.T), block.starts, 12, pairs)
    expected = np.where(np.diff(block.starts) <= 12, summed_squares(block.values, columns, block.starts), np.inf)
    assert_close(*(np.where(np.isfinite(each), each, np.inf) for each in (actual, expected)))


def test_squared_lengths(block):
    lanes, ends = block.lanes(8).astype(np.float32), np.array([0, 1, 4, 8])
    assert_close(products.squared_lengths(lanes, ends), squared_lengths(lanes, ends))


def test_row_sizes(block):
    arguments = block.lanes(2) ** 2, block.lanes(2) ** 2, block.node >= 0, 4096
    for actual, expected in zip(products.row_sizes(*arguments), row_sizes(*arguments), strict=True):
        assert_close(actual, expected)


def one_product(block):
    """Factors and values, with the scales that clipping gives them."""
    factors, values = (block.lanes(size).astype(np.float32) for size in (5, 4 * block.width - 2))
    squares = (squared_lengths(each, [0, len(each)]) for each in (factors, values))
    lengths, (sizes,), (scales,) = row_sizes(*squares, block.node >= 0, 4096)
    return factors, scales, values, sizes * 2**16 / np.maximum(lengths, 1)


def test_add_products(block):
    arguments = one_product(block)
    expected, room = add_products(*arguments), aligned(2, 13, products.TILE)
    products.add_products(*arguments, room, actual := np.zeros(expected.shape))
    assert np.array_equal(actual, expected)


def test_user_squares(block):
    arguments = *one_product(block), block.starts
    assert_close(products.user_squares(*arguments), user_squares(*arguments))


def steps_of(block, largest):
    return block.rng.integers(-largest, largest + 1, (block.width, block.count))


def test_sum_by_node(block):
    steps = steps_of(block, 2**30)
    total = np.zeros((block.nodes + 1, 2 * len(pack(steps))), np.int64)
    histograms.sum_by_node(pack(steps), block.node, total)
    expected = histogram(steps, block.node, block.nodes, np.zeros((block.count, 1), int), [1])
    assert np.array_equal(total[1:, None, : block.width], expected)


@pytest.mark.parametrize("largest", [2**16, 2**29])
def test_sum_by_cell(block, largest):
    steps, offsets = steps_of(block, largest), np.cumsum([0, *SIZES[:-1]], dtype=np.uint32)
    total, run = np.full((block.nodes, sum(SIZES), block.width), 99), (2**31 - 1) // (largest + 1)
    histograms.sum_by_cell(pack(steps), block.node, block.cells, offsets, run, total)
    assert np.array_equal(total, histogram(steps, block.node, block.nodes, block.cells, SIZES))


@pytest.mark.parametrize("largest", [2**16, 2**29])
def test_sum_by_column(block, largest):
    steps, columns = steps_of(block, largest), np.ascontiguousarray(block.cells.T)
    total, run = np.full((block.nodes, sum(SIZES), block.width), 99), (2**31 - 1) // (largest + 1)
    histograms.sum_by_column(pack(steps), block.node, columns, np.array(SIZES), run, total)
    assert np.array_equal(total, histogram(steps, block.node, block.nodes, block.cells, SIZES))


def test_keyed_hashes(block):
    ids, keys = (block.rng.integers(2**64, size=size, dtype=np.uint64) for size in (block.count, 2))
    assert np.array_equal(users.keyed_hashes(ids, *keys), siphash(ids, keys[:1], keys[1:]))


def test_the_codes_gains_are_the_lengths_of_the_released_columns(block):
    matrices = [block.rng.integers(-9000, 9000, shape) for shape in (*((3, size) for size in SIZES), (9, sum(SIZES)))]
    layout = Layout(1.0, cells=SIZES, codes=tuple(matrices[:-1]), joint_code=matrices[-1])
    indicators = np.hstack([np.eye(size, dtype=int)[cells] for size, cells in zip(SIZES, block.cells.T, strict=True)])
    expected = row_lengths(layout.encode(indicators[:, :, None])[:, :, 0].T / Layout.CODE_STEPS)
    assert_close(codes.Coding(block.cells, layout).gains, expected)


def test_every_kernel_has_a_reference():
    for found in pkgutil.iter_modules(clipping.__path__):
        module = importlib.import_module(f"{clipping.__name__}.{found.name}")
        for name, value in vars(module).items():
            if isinstance(value, Dispatcher) and value.__module__ == module.__name__ and not name.startswith("_"):
                assert f"test_{name}" in globals()
