"""`hedgerow init`."""

import sys

from hedgerow.cli.arguments import USUAL, Data, Reading, open_data


def init(
    data: Data,
    /,
    *,
    target: str,
    event: str | None = None,
    user: str | None = None,
    public: bool = False,
    reading: Reading = USUAL,
) -> None:
    """Print a starter spec: the table's columns, and short lists of values that dozens of users hold each.

    Parameters
    ----------
    data
        A table: one or more files, a folder, a pattern or a database URL.
    target
        The column to predict.
    event
        The column that says whether the event happened at the target's time: 1 or true. For other values, list those
        that mean an event, as in status=dead,transplant.
    user
        The column that says whose row it is. Without it, each row is a user.
    public
        Copy every range, category and class from the table into the spec. Privacy does not cover them.
    """
    from hedgerow.spec.starter import starter_spec

    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(starter_spec(open_data(data, reading), target, user, public, event).encode())
