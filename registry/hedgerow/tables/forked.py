"""Reading a file for a forked process, in which polars would hang.

A fresh process reads it. multiprocessing cannot start one, since a pool's workers may have no children.
"""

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
    """Call `read` in a new process, and pass on its result as arrays, its warnings and its error."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    done = subprocess.run(command, input=pickle.dumps(read), stdout=subprocess.PIPE, env=environment, check=True)
    result, said = pickle.loads(done.stdout)
    for warning in said:
        warnings.warn(warning, stacklevel=2)
    if not isinstance(result, Frame):
        raise result
    return result


def _serve() -> None:
    with warnings.catch_warnings(record=True) as caught:
        try:
            answer = pickle.load(sys.stdin.buffer)()
            answer = attrs.evolve(answer, columns={name: without_polars(each) for name, each in answer.columns.items()})
        except HedgerowError as error:
            answer = error
    pickle.dump((answer, [each.message for each in caught]), sys.stdout.buffer)
