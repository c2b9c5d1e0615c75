"""The most that hedgerow takes on. docs/reference/limits.md gives the reasons."""

from hedgerow_core.errors import HedgerowError

FEATURES = 100_000
CLASSES = 10_000
CATEGORIES = 65_000  # of one column, so that a bin fits 16 bits
ROUNDS = 100_000
DEPTH = 16  # in training; a loaded tree may be of any depth
TREES = 1_000_000
LEAF_VALUES = 2**26
SUM_VALUES = 2**28

LEAST_EPSILON, MOST_EPSILON = 1e-6, 1e12
LEAST_DELTA = 1e-15


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise HedgerowError(f"too many {what}: {count:,}, and the limit is {limit:,}")
