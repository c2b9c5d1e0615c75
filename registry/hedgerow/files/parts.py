"""Which files make up a table."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from hedgerow.files.contents import format_of, start_of
from hedgerow.files.documents import PathLike, as_path
from hedgerow_core import HedgerowError

SUFFIXES = (".parquet", ".parq", ".pq")


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[\w+]{2,}://", source))


def is_pattern(path: Path) -> bool:
    """Whether the path has wildcards. A file that is really named so comes first."""
    return bool(re.search(r"[*?\[]", str(path))) and not os.path.lexists(path)


def table_files(sources: Iterable[PathLike]) -> list[Path]:
    """The files that these paths, Parquet folders and patterns stand for, in order and each once."""
    files = []
    for source in map(as_path, sources):
        matches = [source]
        if is_pattern(source):
            found = sorted(map(Path, glob.glob(str(source), recursive=True)))
            if not (matches := [path for path in found if _is_visible(path.name)]):
                raise HedgerowError(f"no file matches {source}")
        for path in matches:
            files += _parquet_files(path) if path.is_dir() else [path]
    return list({os.path.realpath(file): file for file in files}.values())


def is_parquet(file: Path) -> bool:
    """A file that is named as Parquet counts too, so that one cut short to nothing is not skipped."""
    start = start_of(file)
    return format_of(start) == "parquet" or (file.suffix.lower() in SUFFIXES and file.is_file() and not start)


def _parquet_files(path: Path) -> list[Path]:
    parts, visited = [], set()
    for folder, folders, files in os.walk(path, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        if {"_delta_log", ".hoodie"} & {*folders} or any(name.endswith(".metadata.json") for name in files):
            raise HedgerowError(f"{path} is a table with versions, whose files hold deleted rows; export it to Parquet")
        folders[:] = sorted(filter(_is_visible, folders))
        visible = (Path(folder, name) for name in filter(_is_visible, files))
        parts += [file for file in visible if file.suffix.lower() in SUFFIXES or is_parquet(file)]
    if not parts:
        raise HedgerowError(f"{path} is a folder without Parquet files; name other files by a pattern, such as *.csv")
    return sorted(parts)


def _is_visible(name: str) -> bool:
    """As in Spark and Arrow, a leading dot or underscore hides a name, unless it is a partition like _year=2024."""
    return not name.startswith((".", "_")) or (name.startswith("_") and "=" in name)


def _refuse(error: OSError) -> None:
    raise error
