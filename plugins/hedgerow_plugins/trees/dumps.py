"""Between a tree's nodes and the nested dicts of XGBoost's JSON dump, whose test is `<` where ours is `<=`."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow_core import HedgerowError, Singles

# JSON has no infinity, but float32 reads both of these as one.
_ABOVE_FINITE, _ABOVE_ALL = 2.0**128, 1e39


class Fields(NamedTuple):
    """A node without its children. A leaf has no feature."""

    feature: int | str | None = None
    threshold: float | None = None
    value: Any = None
    missing_left: bool = False
    categories: Collection[int] | None = None


def single(values: Any) -> Singles:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def short(threshold: Any) -> float:
    """A float32 as a person would have written it: 0.3, not 0.30000001192092896."""
    rounded = float(f"{threshold:.6g}")
    return rounded if single(rounded) == threshold else float(threshold)


def process_xgboost_node(node: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """(feature, threshold, value) as a node of a dump has them. "f3" is feature 3; any other name stays a name."""
    if "leaf" in node:
        return None, None, node["leaf"]
    if "split" not in node:
        raise HedgerowError("a node of the dump has neither `leaf` nor `split`; dump with dump_format='json'")
    feature = node["split"]
    if "split_condition" not in node:
        raise HedgerowError(f"the dump leaves out the threshold of the indicator {feature!r}; use from_xgboost")
    if isinstance(feature, str) and re.fullmatch("f(0|[1-9][0-9]*)", feature):
        feature = int(feature[1:])
    return feature, node["split_condition"], None


def write(nodes: Sequence[Fields]) -> dict[str, Any]:
    """The dump of a finished tree, given layer by layer."""
    entries: list[dict[str, Any]] = [{"nodeid": at} for at in range(len(nodes))]
    layers = [0]
    for at, (node, entry) in enumerate(zip(nodes, entries, strict=True)):
        if node.feature is None:
            entry["leaf"] = np.asarray(node.value, np.float64).tolist()
            continue
        left = len(layers)
        layers += [layers[at] + 1] * 2
        entry.update(
            depth=layers[at],
            split=node.feature if isinstance(node.feature, str) else f"f{node.feature:.0f}",
            split_condition=_step_up(node.threshold) if node.categories is None else sorted(map(int, node.categories)),
            yes=left,
            no=left + 1,
            missing=left + (not node.missing_left),
            children=entries[left : left + 2],
        )
    return entries[0]


def read(tree: Mapping[str, Any]) -> list[Fields]:
    """The nodes of a dump, layer by layer."""
    entries, nodes = [tree], []
    try:
        for entry in entries:
            feature, condition, value = process_xgboost_node(entry)
            if feature is None:
                nodes.append(Fields(value=value))
                continue
            node = Fields(feature, missing_left=entry.get("missing") == entry["yes"])
            if isinstance(condition, list):
                nodes.append(node._replace(categories=list(condition)))
            else:
                by_pfl = "missing" not in entry and not isinstance(entry["split"], str)
                nodes.append(node._replace(threshold=float(condition) if by_pfl else _step_down(float(condition))))
            children = {child["nodeid"]: child for child in entry["children"]}
            entries += [children.pop(entry["yes"]), children.pop(entry["no"])]
    except KeyError as error:
        raise HedgerowError(f"a branch of the dump lacks the key or child {error}") from None
    except (TypeError, ValueError) as error:
        raise HedgerowError(f"cannot read this as one tree of a JSON dump, parsed to a dict: {error}") from None
    return nodes


def _step_up(threshold: float | None) -> float:
    if single(threshold) == math.inf:
        return _ABOVE_ALL
    with np.errstate(over="ignore"):
        return min(float(np.nextafter(single(threshold), np.float32(math.inf))), _ABOVE_FINITE)


def _step_down(condition: float) -> float:
    if condition == _ABOVE_ALL:
        return math.inf
    with np.errstate(over="ignore"):
        return short(np.nextafter(single(condition), np.float32(-math.inf)))
