"""Public randomness that follows a row: the same alone, in any batch and on any machine."""

import numpy as np

from hedgerow_core import Array, Floats
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import inner, kernel

Word = np.uint64
GOLDEN = Word(0x9E3779B97F4A7C15)


@inner
def mix(word: Word) -> Word:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    word = (word ^ (word >> Word(30))) * Word(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> Word(27))) * Word(0x94D049BB133111EB)
    return word ^ (word >> Word(31))


@kernel
def row_draws(values: Array, key: int, stream: int) -> Floats:
    """A uniform draw in (0, 1) for each row, as a hash of its values."""
    draws = empty(len(values))
    salt = mix(mix(Word(key)) + Word(stream))
    for i in range(len(values)):
        total = salt
        for j in range(values.shape[1]):
            # Equal values must hash alike: adding zero turns -0 into 0, and NaN has many bit patterns.
            value = np.float64(values[i, j]) + 0.0
            bits = np.float64(value).view(np.uint64) if value == value else GOLDEN
            total += mix(bits ^ (salt + Word(j) * GOLDEN))
        draws[i] = (np.int64(mix(total) >> Word(12)) + 0.5) * 2.0**-52
    return draws
