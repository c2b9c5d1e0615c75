"""`hedgerow schema`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import check_output


def schema(*, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> None:
    """Print a JSON Schema of the spec, with every installed plugin, for an editor to complete and check specs by.

    Parameters
    ----------
    output
        A file to write. Default: standard output.
    """
    from hedgerow.files.documents import replacing
    from hedgerow.kit import json_schema

    text = json.dumps(json_schema(), indent=2, allow_nan=False)
    if output is None:
        print(text)
        return
    check_output(output)
    with replacing(output) as scratch:
        scratch.write_text(text + "\n", "utf-8")
