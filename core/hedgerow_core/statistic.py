"""The one kind of question that may be put to private rows: a sum with a bound on each user's part."""

import functools
import math
from itertools import accumulate, pairwise
from typing import ClassVar, Protocol

import attrs
import numpy as np

from hedgerow_core.arrays import Array, Floats, Ints
from hedgerow_core.schema import Rows


@attrs.frozen(eq=False)
class Layout:
    """The public shape of a sum, (nodes, all cells, width), and the most that one user may add to it."""

    bound: float  # on the L2 norm of a user's values; they count once for each entry of `cells`
    width: int = 1
    nodes: int = 1
    cells: tuple[int, ...] = ()  # the sizes of histograms that lie side by side in each node
    resolution: int = 2**16  # fixed-point steps in `bound`
    # Release a matrix times each histogram (the matrix mechanism, Li et al. 2015). `bound` is then on a user's
    # values times their cells' columns.
    codes: tuple[Ints, ...] = ()
    joint_code: Ints | None = None  # with `codes`: a further matrix, released after them, over all histograms at once
    # Sum outer products instead, such as a network's gradients. Each (a, b) takes a row's next a factors and next b
    # of its `width` values, and the sums are laid end to end. `bound` is then on all of a user's products together.
    products: tuple[tuple[int, int], ...] = ()
    exact_only: bool = False  # a part depends on more than its user's rows, so privacy refuses the sum
    summed: bool = False  # `values` is the block's own total, of `width` numbers, so privacy refuses it too
    CODE_STEPS: ClassVar[int] = 2**12  # fixed-point steps in a code of 1

    @functools.cached_property
    def shape(self) -> tuple[int, int, int]:
        return self.nodes, sum(self.cells) or 1, sum(map(math.prod, self.products)) or self.width

    @functools.cached_property
    def unit(self) -> float:
        """What one step of the released integers stands for."""
        return self.bound / self.resolution / (self.CODE_STEPS if self.codes or self.products else 1)

    def encode(self, steps: Ints) -> Ints:
        """The integers to release, from a sum by cell."""
        if self.codes:
            spans = pairwise(accumulate(self.cells, initial=0))
            coded = [code @ steps[:, start:end] for code, (start, end) in zip(self.codes, spans, strict=True)]
            return np.concatenate(coded if self.joint_code is None else [*coded, self.joint_code @ steps], axis=1)
        return steps

    @functools.cached_property
    def sensitivity(self) -> float:
        """How far one user can move the released integers in L2 norm. One extra step covers float error."""
        gain = self.CODE_STEPS if self.codes or self.products else math.sqrt(len(self.cells) or 1)
        return (self.resolution + 1) * gain

    @property
    def signature(self) -> str:
        """What must agree between parties whose sums are added up."""
        return f"shape {self.shape}, unit {self.unit:.10g}, sensitivity {self.sensitivity:.10g}"


@attrs.frozen(eq=False)
class Contribution:
    """What each row adds, and where. If the same read-only array is given again, its clipping is reused."""

    values: Array  # (N, width)
    node: Array | None = None  # (N,); -1 leaves the row out. Under privacy, so does any node or cell out of range
    cells: Array | None = None  # (N, len(layout.cells)) unsigned: the row's cell in each histogram
    factors: Array | None = None  # (N, the first sizes of layout.products together)


class Statistic(Protocol):
    """What each user contributes to a sum. A user's contribution may depend on that user's rows alone."""

    def layout(self) -> Layout:
        """The public shape of the sum, and the bound on one user's part."""

    def contribute(self, rows: Rows) -> Contribution:
        """What each of these rows adds, and where. It must also work on a few rows that are all zeros."""


@attrs.frozen(eq=False)
class Answer:
    """A noisy sum, as `steps` of size `unit`, and the standard deviation of each entry's noise."""

    steps: Ints
    unit: float
    sigma: float
    pooled: bool = True  # false across sites that each hide their own rare labels

    @property
    def total(self) -> Floats:
        return self.steps * self.unit
