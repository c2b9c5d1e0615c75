"""Which files make up a Parquet table."""

import os
from pathlib import Path

from hedgerow_core import HedgerowError

SUFFIXES = (".parquet", ".parq", ".pq")


def parquet_parts(path: Path) -> list[Path]:
    """A Parquet file, or each of a folder's once and in order. Empty for any other file.

    As in Spark and Arrow, names that start with a dot or an underscore are no part of the table.
    """
    if not path.is_dir():
        return [path.resolve()] if _starts_as_parquet(path) else []
    parts, visited = [], set()
    for folder, folders, files in os.walk(path.resolve(), onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        if {"_delta_log", ".hoodie"} & {*folders} or any(name.endswith(".metadata.json") for name in files):
            raise HedgerowError(f"{path} is a table with versions, whose files hold deleted rows; export it to Parquet")
        folders[:] = sorted(filter(_is_visible, folders))
        visible = (Path(folder, name) for name in filter(_is_visible, files))
        parts += [file for file in visible if file.suffix.lower() in SUFFIXES or _starts_as_parquet(file)]
    if not parts:
        raise HedgerowError(f"{path} is a folder without Parquet files")
    return list({file.resolve(): file for file in sorted(parts)}.values())


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_")) or (name.startswith("_") and "=" in name)  # a partition such as _year=2024


def _starts_as_parquet(path: Path) -> bool:
    if not path.is_file():  # reading a pipe would use it up
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _refuse(error: OSError) -> None:
    raise error
