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

    return TableFile(Path("/dev/stdin") if str(path) == "-" else path, options)


def open_model(path: Path) -> "Model":
    from hedgerow.model import Model, load
    from hedgerow_core import HedgerowError

    if not isinstance(model := load(path), Model):
        raise HedgerowError(f"{path} holds a calibration without a model; open it in Python, with hedgerow.load")
    return model


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    from hedgerow_core import HedgerowError

    try:
        for path in filter(None, inputs):
            if path.resolve() == output.resolve() or (path.exists() and output.exists() and path.samefile(output)):
                raise HedgerowError(f"cannot write {output}: it is also an input")
        if output.exists() and not output.is_file():
            raise HedgerowError(f"cannot write {output}: it is {'a folder' if output.is_dir() else 'not a plain file'}")
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise HedgerowError(f"cannot write {output}: {error.strerror}") from None
