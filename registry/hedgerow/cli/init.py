"""`hedgerow init`."""

import sys

from hedgerow.cli.arguments import USUAL, Data, Reading, open_data


def init(
    data: Data, /, *, target: str, user: str | None = None, public: bool = False, reading: Reading = USUAL
) -> None:
    """Print a starter spec: the table's columns, and short lists of values that dozens of users hold each.

    Parameters
    ----------
    data
        A table: one or more files, a folder, a pattern or a database URL.
    target
        The column to predict.
    user
        The column that says whose row it is. Without it, each row is a user.
    public
        Print all ranges, categories and classes. They are then not private.
    """
    from hedgerow.spec.starter import starter_spec

    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(starter_spec(open_data(data, reading), target, user, public).encode())
