"""SAS, Stata and SPSS files. ReadStat turns their missing codes into nulls, and their dates into dates."""

from functools import partial
from pathlib import Path
from typing import Any

import attrs
import polars as pl

from hedgerow.files.limits import SMALL_CELLS
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import UNKNOWN, as_label, vocabulary
from hedgerow.tables.request import Request
from hedgerow_core import HedgerowError


def read_statistical(path: Path, form: str, request: Request) -> Frame:
    try:
        import pyreadstat
    except ImportError:
        raise HedgerowError(
            f"{path} is a SAS, Stata or SPSS file, which needs: pip install 'hedgerow[readstat]'"
        ) from None
    encoding = {"encoding": request.options.encoding} if request.options.encoding and form != "por" else {}
    read = partial(getattr(pyreadstat, f"read_{form}"), path, output_format="polars", **encoding)
    try:
        _, about = read(metadataonly=True)
        stored = {name: about.column_names[at] for name, at in request.places(about.column_names).items()}
        request.check_expansion(path.stat().st_size, (about.number_rows or 0) * len(stored), SMALL_CELLS, "values")
        table, about = read(usecols=list(stored.values()))
    except UnicodeError:
        raise HedgerowError(f"{path} has text in another encoding; name it with --encoding, such as cp1252") from None
    except HedgerowError:
        raise
    except Exception as error:  # A damaged file comes out as almost any exception.
        raise HedgerowError(f"cannot read {path}: {error}") from None
    columns = {}
    for name, own in stored.items():
        cells = table.get_column(own)
        if about.readstat_variable_types[own] == "float" and cells.dtype.is_float():  # The label 0.1 must stay 0.1.
            cells = cells.cast(pl.Float32)
        if name not in request.numeric:
            cells = _as_labels(cells, about.variable_value_labels.get(own, {}), name, request)
        columns[name] = cells
    return attrs.evolve(request.frame(columns, 0, typed=False), has_value_labels=bool(about.variable_value_labels))


def _as_labels(cells: pl.Series, labels: dict[Any, str], name: str, request: Request) -> pl.Series:
    """A category's value labels in place of its codes, unless the categories that are declared are the codes."""
    codes = cells.drop_nulls().unique().to_list() if labels else []
    declared = [column.categories for column in request.wanted if column.name == name and column.categories]
    by_code = any(all(vocabulary(each).code(label) == UNKNOWN for label in labels.values()) for each in declared)
    # For a starter spec, a column with only a few labelled values, such as 99 for "99 or older", is a number.
    if not codes or by_code or (request.others and not labels.keys() >= {*codes}):
        # These formats store most integers as floats, and an id should not be copied out as 7.0.
        whole = cells.cast(pl.Int64, strict=False) if cells.dtype.is_float() else cells
        return whole if whole.eq_missing(cells).all() else cells
    texts = [code if isinstance(code, str) else str(as_label(code)) for code in codes]
    texts = [
        text if text in request.options.missing else labels.get(code, text)
        for code, text in zip(codes, texts, strict=True)
    ]
    return cells.replace_strict(codes, texts, default=None, return_dtype=pl.String)
