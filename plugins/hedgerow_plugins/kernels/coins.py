"""Secret coins: SipHash-1-3 (Aumasson and Bernstein 2012) of each user's id.

A keyed hash gives a user the same coin however the rows are partitioned, which a stream of draws would not.
"""

import numpy as np

from hedgerow_core import Array, Bools
from hedgerow_plugins.kernels.jit import kernel

Word = np.uint64
State = tuple[Word, Word, Word, Word]


def toss(users: Array, key: bytes, chance: float) -> Bools:
    """Whether each user's coin, which lands heads with this chance, lands heads under this key."""
    first, second = np.frombuffer(key[:16], "<u8")
    heads: Bools = keyed_hashes(np.ascontiguousarray(users), first, second) < Word(min(int(chance * 2**64), 2**64 - 1))
    return heads


@kernel
def keyed_hashes(users: Array, first: Word, second: Word) -> Array:
    hashes = np.empty(len(users), np.uint64)
    length = Word(8 << 56)
    for i in range(len(users)):
        a, b = first ^ Word(0x736F6D6570736575), second ^ Word(0x646F72616E646F6D)
        c, d = first ^ Word(0x6C7967656E657261), second ^ Word(0x7465646279746573)
        a, b, c, d = _round(a, b, c, d ^ users[i])
        a, b, c, d = _round(a ^ users[i], b, c, d ^ length)
        a, b, c, d = _round(a ^ length, b, c ^ Word(0xFF), d)
        a, b, c, d = _round(a, b, c, d)
        a, b, c, d = _round(a, b, c, d)
        hashes[i] = a ^ b ^ c ^ d
    return hashes


@kernel
def _round(a: Word, b: Word, c: Word, d: Word) -> State:
    a, c = a + b, c + d
    b, d = _rotate(b, Word(13)) ^ a, _rotate(d, Word(16)) ^ c
    a, c = _rotate(a, Word(32)) + d, c + b
    return a, _rotate(b, Word(17)) ^ c, _rotate(c, Word(32)), _rotate(d, Word(21)) ^ a


@kernel
def _rotate(word: Word, bits: Word) -> Word:
    return (word << bits) | (word >> (Word(64) - bits))
