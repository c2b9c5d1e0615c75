"""Secret coins: SipHash-1-3 (Aumasson and Bernstein 2012) of each user's id.

A keyed hash gives a user the same coin however the rows are partitioned, which a stream of draws would not.
"""

import numpy as np

from hedgerow_core import Array, Bools, siphash
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import inner, kernel

Word = np.uint64
_siphash = inner(siphash)


def toss(users: Array, key: bytes, probability: float) -> Bools:
    """Whether each user's coin, which lands heads with this probability, does so under this key."""
    first, second = np.frombuffer(key[:16], "<u8")
    threshold = min(int(probability * 2**64), 2**64 - 1)
    heads: Bools = keyed_hashes(np.ascontiguousarray(users), first, second) < Word(threshold)
    return heads


@kernel
def keyed_hashes(users: Array, first: Word, second: Word) -> Array:
    hashes = empty(len(users), np.uint64)
    for i in range(len(users)):
        hashes[i] = _siphash(users[i], first, second)
    return hashes
