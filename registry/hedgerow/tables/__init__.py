"""From users' tables to encoded rows."""

from hedgerow.tables.files import TableFile, open_table
from hedgerow.tables.rows import Labelled, parquet_files, read_context, read_features, read_rows

__all__ = ["Labelled", "TableFile", "open_table", "parquet_files", "read_context", "read_features", "read_rows"]
