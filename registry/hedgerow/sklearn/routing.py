"""Which of the arguments of a wrapper's `fit` go to the estimator within it, and which to its splitter."""

from collections.abc import Mapping, Sized
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing

from hedgerow.sklearn.base import BaseHedgerow
from hedgerow_core import Array, HedgerowError


def follows_conventions(estimator: Any) -> bool:
    """Whether this is a scikit-learn estimator. A fitted one that is wrapped need only predict."""
    return hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)


def private_parts(estimator: Any) -> list[tuple[str, BaseHedgerow]]:
    """hedgerow's estimators within one, each with the prefix that takes an argument of `fit` to it.

    Without metadata routing, a pipeline wants its step's name, and other meta-estimators pass arguments on as they are.
    """
    if isinstance(estimator, BaseHedgerow):
        return [("", estimator)]
    if isinstance(estimator, Pipeline):
        inner = [(f"{name}__", step) for name, step in estimator.steps]
    else:
        parameters = estimator.get_params() if follows_conventions(estimator) else {}
        inner = [("", part) for name, part in parameters.items() if "__" not in name]
    return [(outer + prefix, part) for outer, each in inner for prefix, part in private_parts(each)]


def route(wrapper: Any, arguments: dict[str, Any], user: Any, groups: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of the wrapped estimator's `fit`, and those of the splitter's `split`."""
    parts = private_parts(wrapper.estimator) if user is not None else []
    grouped = {} if groups is None else {"groups": groups}
    if not get_config()["enable_metadata_routing"]:
        return arguments | {f"{prefix}user": user for prefix, _ in parts}, grouped
    # With a number of folds there is no splitter yet to ask for groups.
    requested = arguments | ({} if user is None else {"user": user}) | ({} if isinstance(wrapper.cv, int) else grouped)
    routed = process_routing(wrapper, "fit", **requested)
    if parts and "user" not in routed.estimator.fit:
        raise HedgerowError("user is not routed to the hedgerow estimator; call set_fit_request(user=True) on it")
    return dict(routed.estimator.fit), grouped | dict(routed.splitter.split)


def take_rows(arguments: Mapping[str, Any], rows: Array, count: int) -> dict[str, Any]:
    """These `rows` of each argument that has `count` values. The others stay whole."""

    def taken(name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return take_rows(value, rows, count) if name == "within" else value
        per_row = isinstance(value, Sized) and not isinstance(value, str) and len(value) == count
        return _safe_indexing(value, rows) if per_row else value

    return {name: taken(name, value) for name, value in arguments.items()}
