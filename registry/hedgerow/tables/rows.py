"""From a table to the rows of a schema."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow.files.options import FileOptions
from hedgerow.tables import encoding
from hedgerow.tables.cells import as_column
from hedgerow.tables.dates import dates
from hedgerow.tables.files import TableFile, open_table
from hedgerow.tables.frame import Frame, as_frame
from hedgerow_core import EXPOSURE, Array, Column, Floats, HedgerowError, Label, Rows, Schema, Singles
from hedgerow_core.schema import CENSORED, TRAINING_ROLES

_WITHIN = "within:"  # This leads the role of a column whose groups are each covered.
_PLAIN = (np.ndarray, np.memmap)
_SINGLE = np.dtype(np.float32)
_BLOCK_CELLS = 1 << 17  # Columns are transposed a block at a time, so that the block stays in the cache.


@attrs.frozen(eq=False)
class Labelled:
    """Features and targets, given apart and matched by position."""

    table: Any
    target: Any


def read_features(table: Any, schema: Schema) -> Singles:
    """Encode the features as (N, F) in C order, with NaN for missing. An array that is already so is not copied."""
    if (features := _numeric_matrix(table, schema)) is None:
        features = _features(frame := read_frame(table, schema, schema.features), schema)
    else:
        frame = Frame({}, len(features))
    encoding.warn_of_bounds(frame, features, schema)
    return features


def read_context(table: Any, schema: Schema) -> dict[str, Array]:
    """Encode the further columns that a calibrator needs, by role: (N, D) for the embedding, else (N,)."""
    return _context(read_frame(table, schema, schema.context_columns), schema) if schema.context else {}


def read_rows(table: Any, schema: Schema) -> Rows:
    """Encode all that training and calibration read: the features, target, user and context."""
    labelled = isinstance(table, Labelled)
    source = open_table(table.table if labelled else table)
    frame = read_frame(source, schema, _inputs(schema) if labelled else [*_inputs(schema), *schema.targets])
    if isinstance(source, TableFile) and not len(frame):
        raise HedgerowError(f"{source} has a header, but no rows")
    if labelled:
        frame = _with_target(frame, table.target, schema.targets)
    features = _numeric_matrix(source, schema)
    labels: dict[str, Sequence[Label]] = {}
    codes = {}
    for column in (*schema.features, *schema.context_columns, *schema.targets):
        if column.kind == "category" and not column.declared:
            codes[column.name], labels[column.name] = encoding.open_categories(frame, column.name)
    targets = [_target(frame, column, labels, codes) for column in schema.targets]
    context = _context(frame, schema)
    for role, (first, *_) in schema.context.items():
        if role.startswith(_WITHIN) and first.kind == "category" and not first.declared:
            context[role] = encoding.label_numbers(codes[first.name], labels[first.name])
    rows = Rows(
        _features(frame, schema, whole_table=True) if features is None else features,
        np.stack(targets, axis=1) if schema.further else targets[0],
        np.arange(len(frame), dtype=np.uint64) if schema.user is None else encoding.users(frame, schema.user),
        context,
        labels,
        codes=codes,
    )
    if EXPOSURE in rows.context and (impossible := (rows.context[EXPOSURE] == 0) & (targets[0] > 0)).any():
        place = frame.place(schema.context[EXPOSURE][0].name, int(impossible.argmax()))
        raise HedgerowError(f"{place}: the exposure is 0, but the target is not; correct it, or remove such rows")
    if has_event(schema) and (wrong := (targets[0] < 0) | np.isinf(targets[0])).any():
        place = frame.place(schema.target.name, int(wrong.argmax()))
        raise HedgerowError(f"{place}: a time to event must be finite, and not negative")
    return rows


def has_event(schema: Schema) -> bool:
    """Whether the target is a time, with a column that says if it was censored."""
    return any(map(_is_event, schema.further))


def _is_event(column: Column) -> bool:
    return (column.categories or ())[:1] == (CENSORED,)


def read_frame(table: Any, schema: Schema, wanted: Sequence[Column]) -> Frame:
    """The wanted columns of any table, not yet encoded."""
    table = open_table(table.table if isinstance(table, Labelled) else table)
    if isinstance(table, TableFile):
        return table.read(wanted)
    return as_frame(table, list(dict.fromkeys([column.name for column in wanted])), schema.features)


def has_columns(table: Any, schema: Schema, columns: Sequence[Column]) -> bool:
    try:
        read_frame(table, schema, columns)
    except HedgerowError:
        return False
    return True


def parquet_files(table: Any, schema: Schema) -> Sequence[Any]:
    """The files of a Parquet table that needs no option to be read. Empty for any other table."""
    if isinstance(table := open_table(table), TableFile) and table.options == FileOptions():
        return table.parquet_files([*_inputs(schema), *schema.targets])
    return []


def _inputs(schema: Schema) -> list[Column]:
    user = [] if schema.user is None else [Column(schema.user, "category")]
    return [*schema.features, *schema.context_columns, *user]


def prediction_schema(schema: Schema, roles: Sequence[str]) -> Schema:
    """The schema with only the context that a prediction reads: any exposure, and these further roles."""
    return attrs.evolve(schema, context={r: each for r, each in schema.context.items() if r in (EXPOSURE, *roles)})


def _numeric_matrix(table: Any, schema: Schema) -> Singles | None:
    if type(table) not in _PLAIN or table.shape[1:] != (len(schema.features),) or table.dtype.kind not in "biuf":
        return None
    for column in schema.features:
        if column.kind != "number" or column.date:
            return None
    if table.dtype is _SINGLE:
        return np.ascontiguousarray(table)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(table, np.float32)


def _features(frame: Frame, schema: Schema, whole_table: bool = False) -> Singles:
    features = np.empty((len(frame), len(schema.features)), np.float32)
    step = max(_BLOCK_CELLS // max(len(schema.features), 1), 1024)
    with np.errstate(over="ignore"):
        columns = [_encode(frame, column, whole_table) for column in schema.features]
        for start in range(0, len(frame) if columns else 0, step):
            features[start : start + step] = np.array([column[start : start + step] for column in columns], _SINGLE).T
    return features


def _context(frame: Frame, schema: Schema) -> dict[str, Array]:
    context = {}
    for role, columns in schema.context.items():
        encoded = [_encode(frame, column, keep_unknown=role.startswith(_WITHIN)) for column in columns]
        values = np.stack(encoded, axis=1, dtype=np.float64)
        context[role] = values if role == "embedding" or len(columns) > 1 else values[:, 0]
        if role in TRAINING_ROLES:
            encoding.require(frame, columns[0].name, np.isnan(context[role]), role)
            if (wrong := (context[role] < 0) | np.isinf(context[role])).any():
                place = frame.place(columns[0].name, int(wrong.argmax()))
                raise HedgerowError(f"{place}: the {role} must be finite, and not negative")
    return context


def _with_target(frame: Frame, values: Any, columns: Sequence[Column]) -> Frame:
    """The frame with a target that was given apart. Several columns are found by name or, in an array, by position."""
    names = [column.name for column in columns]
    target = {names[0]: as_column(values, names[0])} if len(columns) == 1 else as_frame(values, names, columns).columns
    if (count := len(target[names[0]])) != len(frame):
        raise HedgerowError(f"there are {len(frame):,} rows but {count:,} targets")
    return attrs.evolve(frame, columns=frame.columns | target)


def _target(frame: Frame, column: Column, labels: dict[str, Sequence[Label]], codes: dict[str, Array]) -> Floats:
    """Encode a target column as positions of classes, or as numbers. An undeclared label that is text gives NaN."""
    if column.categories is not None:
        return (encoding.events if _is_event(column) else encoding.classes)(frame, column)
    if column.name in codes:
        encoding.require(frame, column.name, codes[column.name] < 0, "target")
        return encoding.label_numbers(codes[column.name], labels[column.name])
    target = np.ascontiguousarray(encoding.numbers(frame, column.name), np.float64)
    encoding.require(frame, column.name, np.isnan(target), "target")
    return target


def _encode(frame: Frame, column: Column, whole_table: bool = False, keep_unknown: bool = False) -> Array:
    if column.date:
        return dates(frame, column, whole_table)
    if column.kind == "number":
        return encoding.numbers(frame, column.name)
    if column.categories is not None:
        return encoding.categories(frame, column, keep_unknown)
    return np.broadcast_to(np.float32("nan"), len(frame))
