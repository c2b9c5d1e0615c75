"""Questions as JSON. Each carries the whole forest so far, so trees and grids are written once, and then by number."""

import functools
import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Floats, Forest, Tree
from hedgerow_core.privacy.store import Resolver
from hedgerow_plugins.trees.grid import Grid


@attrs.frozen
class Parcel:
    """A value, and the trees and grids that are numbered from `first` on."""

    body: str
    first: int
    parts: tuple[str, ...]

    @functools.cached_property
    def data(self) -> Any:
        """The body, parsed once for all the partitions of a worker."""
        return json.loads(self.body)


class Sender:
    """Writes parcels, and gives a number to each tree and grid in them."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._referring = resolver.by_reference((Forest, Grid), self._refer, lambda data, kind: None)
        self._numbers: dict[Tree | Grid, int] = {}
        self._parts: list[str] = []
        self._text = functools.cache(lambda part: to_json(resolver.dump(part, type(part))))

    def start_over(self) -> None:
        """Number from 0 again, so that the next parcel holds what it needs and no more."""
        self._numbers, self._parts = {}, []

    def pack(self, value: Any, kind: Any, whole: bool = False) -> Parcel:
        """A parcel for whoever got all the earlier ones or, if it is `whole`, for anyone."""
        first = 0 if whole else len(self._parts)
        body = to_json(self._referring.dump(value, kind))
        return Parcel(body, first, tuple(self._parts[first:]))

    def _refer(self, value: Forest | Grid) -> Any:
        if isinstance(value, Grid):
            return self._number(value)
        numbers = enumerate(map(self._number, value.trees))
        runs = [list(run) for _, run in groupby(numbers, lambda pair: pair[1] - pair[0])]
        return {
            "base": self._resolver.dump(value.base, Floats),
            "runs": [[run[0][1], run[-1][1] + 1] for run in runs],
        }

    def _number(self, part: Tree | Grid) -> int:
        if part not in self._numbers:
            self._numbers[part] = len(self._parts)
            self._parts.append(self._text(part))
        return self._numbers[part]


class Receiver:
    """Reads parcels. An equal tree, forest or grid becomes the same object, since rows cache work by identity."""

    def __init__(self, resolver: Resolver, parts: Sequence[str] = ()) -> None:
        self.parts = list(parts)
        self._resolver = resolver
        self._referring = resolver.by_reference((Forest, Grid), lambda value: None, self._look_up)
        self._decode = functools.cache(lambda text, kind: resolver.load(json.loads(text), kind))
        self._forest = functools.lru_cache(4)(lambda base, trees: Forest(np.array(base, np.float64), trees))

    def is_behind(self, parcel: Parcel) -> bool:
        return parcel.first > len(self.parts)

    def unpack(self, parcel: Parcel, kind: Any) -> Any:
        self.parts[parcel.first :] = parcel.parts
        return self._referring.load(parcel.data, kind)

    def _look_up(self, data: Any, kind: Any) -> Any:
        if kind is Grid:
            return self._decode(self.parts[data], Grid)
        trees = tuple(self._decode(text, Tree) for start, stop in data["runs"] for text in self.parts[start:stop])
        return self._forest(tuple(self._resolver.load(data["base"], Floats).tolist()), trees)


def to_json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))
