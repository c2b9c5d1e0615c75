"""Pairs of made-up tables that differ in one user, the canary."""

import warnings
from collections.abc import Iterator
from typing import Any, Literal, get_args

import attrs
import numpy as np

from hedgerow.spec import Spec
from hedgerow.tables import read_rows
from hedgerow.tables.rows import has_event
from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, Array, Column, HedgerowError, Schema

Table = dict[str, Array]
Look = Literal["highest", "lowest", "missing", "scattered"]

_LABELS = ("a", "b", "c")  # of a category that the spec does not list
_RANGE = 0.0, 100.0  # likewise, of a number
_FAR = 1e6  # how far outside its range a canary's value lies, in ranges
_FAR_DAYS = 500_000  # from 1970, and still a date
_HEAVY = 300  # rows of a canary who tests the clipping


@attrs.frozen(eq=False)
class Neighbours:
    """The canary comes last, so that everybody else has the same id, and the same stage, in both tables."""

    canary: str
    canary_id: int
    tables: tuple[Table, Table]  # without the canary, and with


def neighbours(spec: Spec, users: int, seed: int) -> Iterator[Neighbours]:
    """The same crowd with each of several canaries, whose targets go against their features."""
    rng, user = np.random.default_rng(seed), spec.data.user
    *inputs, target = _columns(spec)
    schema = spec.first_schema()
    positive = [column.name for role in (EXPOSURE, SAMPLE_WEIGHT) for column in schema.context.get(role, ())]
    sizes = np.ones(users, np.int64) if user is None else rng.integers(1, 4, users)
    places = rng.random((len(inputs), sizes.sum()))
    outcome = np.clip(places[0] + rng.normal(0, 0.1, sizes.sum()), 0, 1)
    crowd = {column.name: _values(column, at) for column, at in zip([*inputs, target], [*places, outcome], strict=True)}
    if user is not None:
        crowd[user] = np.repeat(np.arange(users), sizes)
    for rows in (1,) if user is None else (1, _HEAVY):
        for look in get_args(Look):
            canary = {column.name: _extreme(column, look, rng.random(rows)) for column in inputs}
            opposite: Look = "lowest" if look == "highest" else "scattered" if look == "scattered" else "highest"
            canary[target.name] = _extreme(target, opposite, rng.random(rows), unheard=False)
            for name in positive:
                canary[name] = np.fmax(canary[name], 1 / _FAR)
            if has_event(schema):
                canary[target.name] = np.maximum(canary[target.name], 0)
            if user is not None:
                canary[user] = np.full(rows, users)
            both = {name: np.concatenate([values, canary[name]]) for name, values in crowd.items()}
            if _accepted(canary, schema):  # the guarantee is between tables that are both accepted
                yield Neighbours(f"{rows} row{'s' * (rows > 1)} of {look} values", users, (crowd, both))


def _accepted(table: Table, schema: Schema) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            read_rows(table, schema)
    except HedgerowError:
        return False
    return True


def _columns(spec: Spec) -> list[Column]:
    """The features, any other columns of calibration or of the target, then the target's first."""
    schema = spec.data.schema()
    if not spec.data.typed:
        try:
            spec.extend(schema)
        except HedgerowError:  # the loss or the score is for numbers
            schema = attrs.evolve(schema, target=Column(schema.target.name))
    context = [column for role in spec.extend(schema).context.values() for column in role]
    further = {column.name: column for column in context if column.name not in spec.data.features}
    return [*schema.features, *further.values(), *schema.further, schema.target]


def _values(column: Column, places: Array) -> Array:
    """The values at these places, from 0 to 1, in a column's range or categories."""
    if column.kind == "category":
        labels = np.array(column.categories or _LABELS, object)
        return labels.take((places * len(labels)).astype(np.intp), mode="clip")
    width = _RANGE[1] - _RANGE[0]
    low = column.min if column.min is not None else _RANGE[0] if column.max is None else column.max - width
    values: Array = low + places * (width if column.max is None else column.max - low)
    values = values.clip(-_FAR_DAYS, _FAR_DAYS) if column.date else values
    return values.round() if column.integer else values


def _extreme(column: Column, look: Look, draws: Array, unheard: bool = True) -> Array:
    blank: Any = None if column.kind == "category" else np.nan
    if look == "missing":
        return np.full(len(draws), blank)
    if look == "lowest" and unheard and column.kind == "category" and not column.declared:
        return np.full(len(draws), "(only the canary's)", object)  # sorts first, so other labels' codes move
    return _values(column, draws if look == "scattered" else np.full(len(draws), _FAR if look == "highest" else -_FAR))
