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


def decoded_size(path: Path, columns: Collection[str]) -> tuple[int, int]:
    """How many values these columns hold, and how many bytes their pages have once unpacked."""
    values = unpacked = 0
    with path.open("rb") as file:
        try:
            unread = file.seek(-8, os.SEEK_END)
            file.seek(-4 - int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
            for group in _struct(file).get(4, ()):
                for chunk in (each[3] for each in group[1] if each[3][3][0].decode() in columns):
                    if (unread := unread - abs(chunk[7])) < 0:
                        raise ValueError
                    pages = list(_pages(file, min(chunk[9] or chunk[11], chunk.get(11) or chunk[9]), chunk[7]))
                    values += max(
                        group[3], sum(abs(page[kind][1]) for page in pages for kind in (5, 8) if kind in page)
                    )
                    unpacked += sum(abs(page[2]) for page in pages)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise HedgerowError(f"cannot read {path}: it is not a whole Parquet file") from None
    return values, unpacked


def _pages(file: BinaryIO, start: int, length: int) -> Iterator[dict[int, Any]]:
    file.seek(start)
    while file.tell() < start + length:
        yield (header := _struct(file))
        file.seek(abs(header[3]), os.SEEK_CUR)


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
