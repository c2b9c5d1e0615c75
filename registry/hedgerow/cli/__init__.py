"""The command line. Each command is a module with a function of its name, imported only when it is run."""

import atexit
import gc
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import metadata

from cyclopts import App, Parameter

from hedgerow.cli.terminal import say

COMMANDS = {
    "demo": "Train and test a private model on generated data.",
    "init": "Print a starter spec for a table.",
    "fit": "Train a model from a spec and a table.",
    "predict": "Write predictions, with their sets or intervals.",
    "explain": "Write the main reasons for each prediction.",
    "calibrate": "Calibrate a model's sets or intervals on a new table.",
    "evaluate": "Measure a model on a labelled table.",
    "drift": "Test whether a table differs from the rows that a model was trained on.",
    "report": "Write an HTML page on a model's promises and results.",
    "sweep": "Compare settings over a grid of spec keys.",
    "budget": "Show what a ledger has spent, and what is left.",
    "audit": "Attack a spec's privacy, and give a lower bound on its epsilon.",
    "export": "Write a model for ONNX runtimes or XGBoost, or as a tariff.",
    "site": "Run one site, which answers a coordinator's questions with noisy sums.",
    "keys": "Make a site's keys, and print its public key for the other sites.",
    "plugins": "List the plugins that a spec can name, or show the options of one.",
    "new": "Start a plugin package.",
    "schema": "Print the JSON Schema of specs, for editors.",
}
# These commands give their verdict by exiting with 1, so their errors must not.
_WITH_VERDICT = "drift", "audit"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        # Most objects of this process belong to modules and never die, so looking for cycles wastes time.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        arguments = sys.argv[1:]
    refused = 2 if arguments and arguments[0] in _WITH_VERDICT else 1
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            status = _app()(arguments)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            # Python flushes standard output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except SystemExit as stop:
            if not isinstance(stop.code, int):
                raise
            return refused if stop.code == 1 else stop.code
        except Exception as error:
            from hedgerow_core import HedgerowError

            if not isinstance(error, HedgerowError | OSError | MemoryError | UnicodeError):
                say(traceback.format_exc().rstrip())
                return 2
            say(f"error: {'out of memory' if isinstance(error, MemoryError) else error}")
            return refused
    return status if isinstance(status, int) else 0


def _app() -> App:
    app = App(
        name="hedgerow",
        help="Boosted trees under differential privacy, with conformal sets and intervals.",
        version=lambda: metadata.version("hedgerow"),
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for place, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"hedgerow.cli.{name}:{name}", name=name, help=summary, sort_key=place)
    return app
