"""The bins of each feature."""

import functools
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Array, HedgerowError, Ints, Singles
from hedgerow_plugins.kernels.binning import find_bins, transpose


@attrs.frozen(eq=False)
class Grid:
    """Feature j's increasing edges are edges[starts[j]:starts[j + 1]].

    Bin b holds the values up to edge b. One more holds those above the last edge, and the last bin missing values.
    """

    edges: Singles
    starts: Ints

    def __attrs_post_init__(self) -> None:
        """A grid may come over the wire, and the kernels trust it."""
        sound = self.edges.ndim == self.starts.ndim == 1 and len(self.starts) and self.starts[0] == 0
        if not (sound and self.starts[-1] == len(self.edges) and min(self.cells, default=2) >= 2):
            raise HedgerowError("a grid is damaged: its starts do not fit its edges")

    @classmethod
    def of(cls, edges: Sequence[Array]) -> Self:
        return cls(np.concatenate([[], *edges]).astype(np.float32), np.cumsum([0, *map(len, edges)], dtype=np.int64))

    def __getitem__(self, feature: int) -> Singles:
        return self.edges[self.starts[feature] : self.starts[feature + 1]]

    @functools.cached_property
    def cells(self) -> tuple[int, ...]:
        """How many bins each feature has."""
        return tuple((np.diff(self.starts) + 2).tolist())

    @functools.cached_property
    def key(self) -> tuple[bytes, bytes]:
        return self.edges.tobytes(), self.starts.tobytes()

    @functools.cached_property
    def dtype(self) -> type:
        return np.uint8 if max(self.cells, default=0) <= 256 else np.uint16

    def by_feature(self, cells: Array) -> list[Array]:
        """Each feature's part of an array that runs over the bins of all features."""
        return [cells[start:end] for start, end in pairwise(accumulate(self.cells, initial=0))]

    def bins(self, features: Singles) -> Array:
        """(F, N) bins of (N, F) values."""
        if features.shape[1] != len(self.cells):
            raise HedgerowError(f"a grid of {len(self.cells)} features cannot bin {features.shape[1]}")
        bins: Array = np.empty(features.shape[::-1], self.dtype)
        find_bins(np.ascontiguousarray(features, np.float32), self.edges, self.starts, bins)
        return bins

    def bins_by_row(self, features: Singles) -> Array:
        """(N, F) bins."""
        bins = self.bins(features)
        bins.flags.writeable = False  # So are its other inputs, which spares compiling the kernel twice.
        return transpose(bins)
