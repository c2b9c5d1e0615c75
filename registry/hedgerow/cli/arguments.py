"""The arguments that several commands take: a table, a model, and a file to write."""

import tempfile
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from hedgerow.files.options import FileOptions

if TYPE_CHECKING:
    from hedgerow.model import Model
    from hedgerow.tables import TableFile

Data = list[str]  # As a Path, a URL would lose a slash.
Reading = Annotated[FileOptions, Parameter(name="*", group=Group("Reading the table", sort_key=1), show_default=False)]
USUAL = FileOptions()


def open_data(data: Data | Path, options: FileOptions) -> "TableFile":
    """The table that the arguments name, not yet read. "-" is standard input."""
    from hedgerow.tables import TableFile

    return TableFile(_sources(data), options)


def open_users(data: Data | None, options: FileOptions, backend: Path | None) -> dict[str, Any]:
    """The arguments that tell a model's later job where its rows are: in a table, or else at its sites."""
    from hedgerow.files.documents import read_document
    from hedgerow_core import HedgerowError

    if data and backend:
        raise HedgerowError("--backend is for a job at the sites, which takes no table")
    if backend is None:
        return {"table": open_data(data, options) if data else None}
    if not (isinstance(spec := read_document(backend), dict) and isinstance(spec.get("backend"), dict)):
        raise HedgerowError(f"--backend: {backend} has no [backend]")
    return {"table": None, "backend": spec["backend"]}


def partitions(arguments: list[str] | None) -> list[Any] | None:
    """Columns as a spec lists them. "age=40,65" cuts a number into bands, and "sex=F,M" declares categories."""

    def column(argument: str) -> Any:
        name, _, values = argument.partition("=")
        try:
            return {name: [float(value) for value in values.split(",")]} if values else argument
        except ValueError:
            return {name: values.split(",")}

    return arguments and [*map(column, arguments)]


def open_model(path: Path) -> "Model":
    from hedgerow.model import Model, load
    from hedgerow_core import HedgerowError

    if not isinstance(model := load(path), Model):
        raise HedgerowError(f"{path} holds a calibration without a model; open it in Python, with hedgerow.load")
    return model


def check_output(output: Path, *inputs: Data | Path | None, holds: str = "a model") -> None:
    """Refuse, before any work is done, a file that cannot be written, or whose writing would harm an input.

    `holds` is the kind of file, of those in `hedgerow.files.contents`, that the output may replace.
    """
    from hedgerow.files.contents import check_replaceable
    from hedgerow_core import HedgerowError

    try:
        sources = (open_data(each, USUAL).sources for each in inputs if each)
        if any(_is_part(output, path) for paths in sources if not isinstance(paths, str) for path in paths):
            raise HedgerowError(f"cannot write {output}: it is also an input")
        if output.exists() and not output.is_file():
            raise HedgerowError(f"cannot write {output}: it is {'a folder' if output.is_dir() else 'not a plain file'}")
        check_replaceable(output, holds)
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise HedgerowError(f"cannot write {output}: {error.strerror}") from None


def _sources(data: Data | Path) -> list[str]:
    return ["/dev/stdin" if name == "-" else name for name in (data if isinstance(data, list) else [str(data)])]


def _is_part(output: Path, source: Path) -> bool:
    """Whether the output is one of this input's files, or would become one."""
    from hedgerow.files.parts import SUFFIXES, is_pattern, table_files

    target, root = output.resolve(), source.resolve()
    if target == root or (target.is_relative_to(root) and target.suffix.lower() in SUFFIXES):
        return True
    if is_pattern(source) and fnmatch(str(target), str(root).replace("**/", "*")):
        return "**" in root.parts or len(target.parts) == len(root.parts)
    return target.exists() and any(file.exists() and file.samefile(target) for file in table_files([source]))
