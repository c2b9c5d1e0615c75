"""Splitting users by a keyed hash of their ids, so that a user's part does not depend on who else is there."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from hedgerow_core.arrays import Array
from hedgerow_core.privacy.history import Holdouts, Stage
from hedgerow_core.privacy.store import Secret

_BLOCK = 8192  # ids hashed at a time, so that the intermediate arrays stay in the cache


def held_stages(holdouts: Holdouts) -> list[Stage]:
    """The stages that have a share, in a fixed order, so that one secret always gives one split."""
    return sorted((stage for stage, share in holdouts.items() if share), key=lambda stage: (stage == "evaluate", stage))


def split_users(
    users: Array, shares: Sequence[float], secret: Secret, hashes: Callable[[Array, Any, Any], Array] | None = None
) -> Array:
    """Each row's part: k with chance `shares[k]`, and otherwise `len(shares)`. A user's rows stay together.

    `hashes` may be a compiled form of `siphash`, for speed.
    """
    first, second = np.frombuffer(secret.derive("split")[:16], "<u8")
    drawn = (hashes or _hashes)(np.ascontiguousarray(users, np.uint64), first, second)
    parts = np.zeros(len(users), np.min_scalar_type(len(shares)))
    for end in accumulate(shares):
        parts += drawn >= np.uint64(min(int(end * 2**64), 2**64 - 1))
    return parts


def _hashes(users: Array, first: Any, second: Any) -> Array:
    blocks = np.array_split(users, len(users) // _BLOCK + 1)
    # numpy warns when a lone integer wraps around, but not when an array's do.
    return np.concatenate([siphash(block, np.array([first]), np.array([second])) for block in blocks])


def siphash(word: Any, first: Any, second: Any) -> Any:
    """SipHash-1-3 (Aumasson and Bernstein 2012) of a uint64 under a key of two. numpy and numba can both run it."""

    def rotate(value: Any, bits: int) -> Any:
        return (value << np.uint64(bits)) | (value >> np.uint64(64 - bits))

    def mix(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
        a, c = a + b, c + d
        b, d = rotate(b, 13) ^ a, rotate(d, 16) ^ c
        a, c = rotate(a, 32) + d, c + b
        return a, rotate(b, 17) ^ c, rotate(c, 32), rotate(d, 21) ^ a

    length = np.uint64(8 << 56)
    a, b = first ^ np.uint64(0x736F6D6570736575), second ^ np.uint64(0x646F72616E646F6D)
    c, d = first ^ np.uint64(0x6C7967656E657261), second ^ np.uint64(0x7465646279746573)
    a, b, c, d = mix(a, b, c, d ^ word)
    a, b, c, d = mix(a ^ word, b, c, d ^ length)
    a, b, c, d = mix(a ^ length, b, c ^ np.uint64(0xFF), d)
    a, b, c, d = mix(a, b, c, d)
    a, b, c, d = mix(a, b, c, d)
    return a ^ b ^ c ^ d
