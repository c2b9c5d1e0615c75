"""What a person reads: columns of text, messages and progress."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAGES = {"train": "Training", "calibrate": "Calibrating", "tune": "Tuning", "evaluate": "Evaluating"}


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a label cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def columns(rows: Sequence[Sequence[object]]) -> str:
    """The rows as lines, with their cells aligned."""
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress_bar(first: str = "Reading") -> Iterator[Callable[[str, float], None]]:
    """A function of the stage and the share of it that is done. It shows a bar only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first, total=None)
        # A bar that is full stops its clock, and another stage may follow.
        yield lambda stage, done: bar.update(
            task, description=_STAGES.get(stage, stage), completed=min(done, 0.999), total=1
        )
