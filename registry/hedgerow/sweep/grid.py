"""From one spec and a grid to a checked spec for each setting."""

import csv
import json
import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import attrs

from hedgerow.discovery.plain import expected, write_scalar
from hedgerow.discovery.registry import Registry
from hedgerow.fit.pipeline import Pipeline, build
from hedgerow_core import HedgerowError

MOST_RUNS = 10_000


@attrs.frozen
class Point:
    """One setting of the grid: its values as text, by key, and its spec."""

    labels: dict[str, str]
    pipeline: Pipeline

    def __str__(self) -> str:
        return _describe(self.labels)

    def repeat(self, index: int) -> Pipeline:
        """The pipeline with its seeds moved on, so that no two repeats make the same random choices."""
        spec, noise_seed = self.pipeline.spec, self.pipeline.spec.privacy.noise_seed
        privacy = attrs.evolve(spec.privacy, noise_seed=None if noise_seed is None else noise_seed + index)
        return attrs.evolve(self.pipeline, spec=attrs.evolve(spec, seed=spec.seed + index, privacy=privacy))


def points(spec: Any, grid: Mapping[str, Iterable[Any]], repeats: int, registry: Registry | None) -> list[Point]:
    if not isinstance(spec, Mapping):
        raise expected("a table as the spec", spec)
    choices = {key: _choices(key, values) for key, values in grid.items()}
    if (runs := repeats * math.prod(map(len, choices.values()))) > MOST_RUNS:
        raise HedgerowError(f"this sweep has {runs:,} runs; the limit is {MOST_RUNS:,}")
    paths = {key: next(csv.reader([key], delimiter=".")) for key in choices}
    found = []
    for chosen in product(*choices.values()):
        labels, changed = dict(zip(choices, chosen, strict=True)), spec
        # A table is set before the keys inside it.
        for key in sorted(choices, key=lambda key: len(paths[key])):
            changed = _with_value(changed, paths[key], choices[key][labels[key]])
        try:
            found.append(Point(labels, build(changed, registry)))
        except HedgerowError as error:
            raise HedgerowError(f"with {_describe(labels)}: {error}") from None
    return found


def _choices(key: str, values: Iterable[Any]) -> dict[str, Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise expected(f"a list of values for {key}", values)
    values = list(values)
    choices = {_label(value): value for value in values}
    if not values or len(choices) < len(values):
        raise HedgerowError(f"{key} needs at least one value, and each only once")
    return choices


def _label(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple | bool | None):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(write_scalar(value))


def _describe(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key} = {label}" for key, label in labels.items()) or "the spec as it is"


def _with_value(table: Any, path: list[str], value: Any) -> Any:
    """A copy with the value set. A plugin that is given by name becomes a table, so that it can take options."""
    if not path:
        return value
    if not isinstance(table, Mapping):
        table = {"use": table} if isinstance(table, str) else {}
    return {**table, path[0]: _with_value(table.get(path[0]), path[1:], value)}
