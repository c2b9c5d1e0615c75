"""The largest files that hedgerow reads. docs/reference/limits.md lists them."""

SPEC_BYTES = 2**23
YAML_BYTES = 2**20
MODEL_BYTES = 2**29
LINE_CHARACTERS = 2**24  # of a CSV file
WORKBOOK_BYTES = 2**31  # unpacked
SHEET_CELLS = 2**27  # rows x columns, empty ones too
SHEET_SPARSITY = 32  # cells that sheets may span for each filled one
XML_EXPANSION = 100  # unpacked bytes for each byte of a workbook
FILE_EXPANSION = 1024  # values, and bytes, for each byte of a binary table; gzip reaches about as much
SMALL_CELLS = 2**23  # allowed on top of these ratios, so that no small table is refused
SMALL_BYTES = 2**26
FILE_COLUMNS = 2**17  # of a CSV file
NESTING = 64
YAML_VALUES = 1_000_000  # with each alias counted as all that it stands for
SET_MEMBERS = 2**28  # splits on categories x categories, in all trees of an XGBoost model
