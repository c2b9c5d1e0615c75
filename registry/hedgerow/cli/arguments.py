"""The arguments that several commands take: a table, a model, and a file to write."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from hedgerow.files.options import FileOptions

if TYPE_CHECKING:
    from hedgerow.model import Model
    from hedgerow.tables import TableFile

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Reading = Annotated[FileOptions, Parameter(name="*", group=Group("Reading the table", sort_key=1), show_default=False)]
USUAL = FileOptions()


def open_data(path: Path, options: FileOptions) -> "TableFile":
    """The table in a file, not yet read. "-" is standard input."""
    from hedgerow.tables import TableFile

    return TableFile(_source(path), options)


def open_model(path: Path) -> "Model":
    from hedgerow.model import Model, load
    from hedgerow_core import HedgerowError

    if not isinstance(model := load(path), Model):
        raise HedgerowError(f"{path} holds a calibration without a model; open it in Python, with hedgerow.load")
    return model


def check_output(output: Path, *inputs: Path | None, holds: str = "a model") -> None:
    """Refuse, before any work is done, a file that cannot be written, or whose writing would harm an input.

    `holds` is the kind of file, of those in `hedgerow.files.contents`, that the output may replace.
    """
    from hedgerow.files.contents import check_replaceable
    from hedgerow_core import HedgerowError

    try:
        if any(_is_part(output, _source(path)) for path in inputs if path):
            raise HedgerowError(f"cannot write {output}: it is also an input")
        if output.exists() and not output.is_file():
            raise HedgerowError(f"cannot write {output}: it is {'a folder' if output.is_dir() else 'not a plain file'}")
        check_replaceable(output, holds)
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise HedgerowError(f"cannot write {output}: {error.strerror}") from None


def _source(path: Path) -> Path:
    return Path("/dev/stdin") if str(path) == "-" else path


def _is_part(output: Path, source: Path) -> bool:
    """Whether the output is this input, or is or would become one of its Parquet files."""
    from hedgerow.files.parts import SUFFIXES, parquet_parts

    target = output.resolve()
    if target == source.resolve() or (target.is_relative_to(source.resolve()) and target.suffix.lower() in SUFFIXES):
        return True
    files = parquet_parts(source) if source.is_dir() else [source]
    return target.exists() and any(file.exists() and file.samefile(target) for file in files)
