"""Checking that a backend's optional dependencies are installed."""

from importlib.util import find_spec

from hedgerow_core import HedgerowError


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise HedgerowError(f"the {extra} backend needs {missing[0]}: pip install 'hedgerow[{extra}]'")
