"""The most that hedgerow takes on. docs/limits.md gives the reasons."""

from hedgerow_core.errors import HedgerowError

SPEC_BYTES = 2**23
YAML_BYTES = 2**20
MODEL_BYTES = 2**29
LINE_CHARACTERS = 2**24  # of a CSV file
WORKBOOK_BYTES = 2**31  # unpacked
SHEET_CELLS = 2**27  # rows x columns, empty ones too
NESTING = 64
YAML_VALUES = 1_000_000  # with each alias counted as all that it stands for

FEATURES = 100_000
CLASSES = 10_000
CATEGORIES = 65_000  # of one column, so that a bin fits 16 bits
ROUNDS = 100_000
DEPTH = 16  # in training; a loaded tree may be of any depth
TREES = 1_000_000
LEAF_VALUES = 2**26
SUM_VALUES = 2**28
SET_MEMBERS = 2**28  # splits on categories x categories, in all trees of an XGBoost model

LEAST_EPSILON, MOST_EPSILON = 1e-6, 1e12
LEAST_DELTA = 1e-30


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise HedgerowError(f"too many {what}: {count:,}, and the limit is {limit:,}")
