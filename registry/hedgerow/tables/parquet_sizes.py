"""What decoding a Parquet file would take, read from its page headers. polars does not tell.

The field numbers are those of parquet.thrift, and the encoding is Thrift's compact protocol.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from hedgerow_core import HedgerowError

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_INTEGERS = (4, 5, 6)

_SCHEMA, _ROW_GROUPS = 2, 4  # FileMetaData
_TYPE, _TYPE_LENGTH = 1, 2  # SchemaElement
_CHUNKS, _ROWS = 1, 3  # RowGroup
_METADATA = 3  # ColumnChunk
_PATH, _LENGTH, _OFFSETS = 3, 7, (9, 11)  # ColumnMetaData
_UNPACKED, _PACKED, _DATA_HEADERS = 2, 3, (5, 8)  # PageHeader
_VALUES = 1  # DataPageHeader, of either version


def decoded_size(path: Path, columns: Collection[str]) -> tuple[int, int]:
    """How many values these columns hold, and how many bytes they take once unpacked."""
    with path.open("rb") as file:
        try:
            sizes = list(_chunk_sizes(file, columns))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise HedgerowError(f"cannot read {path}: it is not a whole Parquet file") from None
    return sum(values for values, _ in sizes), sum(unpacked for _, unpacked in sizes)


def _chunk_sizes(file: BinaryIO, columns: Collection[str]) -> Iterator[tuple[int, int]]:
    unread = file.seek(-8, os.SEEK_END)
    file.seek(-4 - int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
    footer = _struct(file)
    # A value of fixed length takes its room even where it is missing.
    widths = [abs(element.get(_TYPE_LENGTH, 0)) for element in footer[_SCHEMA] if _TYPE in element]
    for group in footer.get(_ROW_GROUPS, ()):
        for width, chunk in zip(widths, (each[_METADATA] for each in group[_CHUNKS]), strict=True):
            if chunk[_PATH][0].decode() not in columns:
                continue
            if (unread := unread - abs(chunk[_LENGTH])) < 0:
                raise ValueError
            start = min(filter(None, map(chunk.get, _OFFSETS)), default=0)
            pages = list(_pages(file, start, chunk[_LENGTH]))
            values = sum(abs(page[kind][_VALUES]) for page in pages for kind in _DATA_HEADERS if kind in page)
            values = max(values, group[_ROWS])
            yield values, values * width + sum(abs(page[_UNPACKED]) for page in pages)


def _pages(file: BinaryIO, start: int, length: int) -> Iterator[dict[int, Any]]:
    file.seek(start)
    while file.tell() < start + length:
        yield (header := _struct(file))
        file.seek(abs(header[_PACKED]), os.SEEK_CUR)


def _struct(file: BinaryIO) -> dict[int, Any]:
    fields, number = {}, 0
    while head := file.read(1)[0]:
        number = number + (head >> 4) if head >> 4 else _value(file, _INTEGERS[0])
        fields[number] = head & 15 == _TRUE if head & 15 in (_TRUE, _FALSE) else _value(file, head & 15)
    return fields


def _value(file: BinaryIO, kind: int) -> Any:
    if kind in _INTEGERS:
        return (zigzag := _varint(file)) >> 1 ^ -(zigzag & 1)
    if kind == _STRUCT:
        return _struct(file)
    if kind in (_LIST, _SET):
        head = file.read(1)[0]
        return [_value(file, head & 15) for _ in range(head >> 4 if head >> 4 < 15 else _varint(file))]
    length = _varint(file) if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    if len(data := file.read(min(length, 2**26))) < length:
        raise ValueError
    return data


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := file.read(1)[0]) & 127) << shift
        if byte < 128:
            return number
    raise ValueError
