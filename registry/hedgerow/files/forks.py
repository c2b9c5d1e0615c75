"""Whether polars can be used. Its threads do not survive a fork, and in the child it waits for them for ever."""

import os
import sys

_forked_with_polars = False


def polars_hangs() -> bool:
    return _forked_with_polars


def _note_fork() -> None:
    global _forked_with_polars
    _forked_with_polars = "polars" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
