"""Boosted trees under differential privacy, with conformal sets and intervals, composed from one spec."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow.files import forks as _forks  # noqa: F401 (it must be there before any fork)

if TYPE_CHECKING:
    from hedgerow.discovery.registry import Registry as Registry
    from hedgerow.fit.pipeline import build as build
    from hedgerow.model import Model as Model
    from hedgerow.model import conformal as conformal
    from hedgerow.model import decision as decision
    from hedgerow.model import from_xgboost as from_xgboost
    from hedgerow.model import load as load
    from hedgerow.tables import open_table as open_table
    from hedgerow_core import HedgerowError as HedgerowError
    from hedgerow_core import HedgerowWarning as HedgerowWarning

# Imported on first use, so that `import hedgerow` and `--help` need not wait for numpy.
_HOMES = {
    "HedgerowError": "hedgerow_core",
    "HedgerowWarning": "hedgerow_core",
    "Model": "hedgerow.model",
    "Registry": "hedgerow.discovery.registry",
    "build": "hedgerow.fit.pipeline",
    "conformal": "hedgerow.model",
    "decision": "hedgerow.model",
    "from_xgboost": "hedgerow.model",
    "load": "hedgerow.model",
    "open_table": "hedgerow.tables",
}
_MODULES = ("audit", "kit", "report", "scores", "sklearn", "sweep", "tree")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"hedgerow.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
