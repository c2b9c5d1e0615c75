"""What every kind of check asks for."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow_core import Array
from hedgerow_core.privacy.store import Resolver


def require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def alike(one: Any, other: Any) -> bool:
    """Equal, but for the order in which floats were added."""
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-6, atol=1e-9, equal_nan=True)


def by_row(name: str, method: Callable[..., Any], *arrays: Array) -> Array:
    """What a method gives for these rows. It must leave them as they are, and treat each on its own."""
    given = [array.copy() for array in arrays]
    together = np.array(method(*given))
    require(all(map(alike, given, arrays)), f"{name} changes its arguments")
    require(together.shape[:1] == arrays[0].shape[:1], f"{name} has the shape {together.shape}, not a result per row")
    for row in range(0, len(together), max(len(together) // 12, 1)):
        alone = method(*(array[row : row + 1].copy() for array in arrays))
        require(alike(alone, together[row : row + 1]), f"{name} gives a row another result alone than in a batch")
    return together


def carried(value: Any, kind: Any, resolver: Resolver) -> Any:
    """A plugin as a worker or a model file gets it."""
    try:
        return resolver.load(json.loads(json.dumps(resolver.dump(value, kind), allow_nan=False)), kind)
    except (ValueError, TypeError) as error:
        raise AssertionError(f"{type(value).__name__} does not survive save and load: {error}") from error
