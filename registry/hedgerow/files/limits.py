"""The largest files that hedgerow reads. docs/limits.md gives the reasons."""

SPEC_BYTES = 2**23
YAML_BYTES = 2**20
MODEL_BYTES = 2**29
LINE_CHARACTERS = 2**24  # of a CSV file
WORKBOOK_BYTES = 2**31  # unpacked
SHEET_CELLS = 2**27  # rows x columns, empty ones too
NESTING = 64
YAML_VALUES = 1_000_000  # with each alias counted as all that it stands for
SET_MEMBERS = 2**28  # splits on categories x categories, in all trees of an XGBoost model
