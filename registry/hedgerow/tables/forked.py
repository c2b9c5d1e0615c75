"""Reading a file for a forked process, in which polars would hang: a fresh process does it, and sends back arrays."""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable

import attrs

from hedgerow.tables.cells import without_polars
from hedgerow.tables.frame import Frame
from hedgerow_core import HedgerowError


def in_fresh_process(read: Callable[[], Frame]) -> Frame:
    """What `read` returns, with its warnings and its error."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    done = subprocess.run(command, input=pickle.dumps(read), stdout=subprocess.PIPE, env=environment)
    if done.returncode:
        raise HedgerowError("the process that reads the file failed; its messages are above")
    result, said = pickle.loads(done.stdout)
    for warning in said:
        warnings.warn(warning, stacklevel=2)
    if not isinstance(result, Frame):
        raise result
    return result


def _answer(read: Callable[[], Frame]) -> Frame | HedgerowError:
    try:
        frame = read()
    except HedgerowError as error:
        return error
    return attrs.evolve(frame, columns={name: without_polars(cells) for name, cells in frame.columns.items()})


def _serve() -> None:
    with warnings.catch_warnings(record=True) as caught:
        answer = _answer(pickle.load(sys.stdin.buffer))
    pickle.dump((answer, [each.message for each in caught]), sys.stdout.buffer)
