"""Each row's main reasons, as a table."""

from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from hedgerow.model.explanation import Explainer, centred
from hedgerow.model.model import Model
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import listed
from hedgerow_core import Floats, HedgerowError, Ints

_DIRECTIONS = "low", "high"
_ROUNDING = 1e-9  # A part below this share of a row's largest is taken for none.


class Adverse(NamedTuple):
    """The unwanted outcome, as its `position` among the classes or else among low and high, and in words."""

    position: int
    text: str


def adverse_outcome(model: Model, against: str | None = None) -> Adverse:
    """The outcome that is named or, failing that, the class that the spec calls positive, or an event.

    Nothing else is guessed, since a letter with the wrong reasons would look like one with the right ones.
    """
    name, classes, data = model.schema.target.name, model.schema.classes, model.spec.get("data", {})
    event = model._registry.name_of("target", model.kind) == "event"
    if classes is None:
        if (against := against or "high" * event) not in _DIRECTIONS:
            raise HedgerowError(
                f"say whether a high or a low {'risk' if event else repr(name)} is unwanted: --against high, or low"
            )
        return Adverse(_DIRECTIONS.index(against), f"a {against} {'risk of the event' if event else repr(name)}")
    named = {
        str(label)
        for label in (model.decision and classes[model.decision.positive], data.get("positive"))
        if label is not None
    }
    texts = [str(label) for label in classes]
    if against is None and len(named) == 1:
        against = named.pop()
    if against not in texts or len(classes) < 2:
        raise HedgerowError(f"say which class of {name!r} is unwanted, with --against and one of {listed(classes)}")
    return Adverse(texts.index(against), f"{name!r} being {classes[texts.index(against)]!r}")


def reason_table(
    model: Model, explainer: Explainer, frame: Frame, top: int, adverse: Adverse | None = None
) -> pl.DataFrame:
    """`prediction`, then `reason_1`, `value_1`, `contribution_1` and so on, for each row's `top` largest parts.

    With over two classes, they are parts of the likeliest class's margin, less the mean of all classes' margins.
    With an `adverse` outcome they are only those that push towards it, and any other places are empty.
    """
    parts = explainer.explain(frame)
    if adverse:
        parts = _towards(parts, adverse.position)
    elif parts.ndim == 3:
        parts = centred(parts)[np.arange(len(parts)), :, parts.sum(axis=1).argmax(axis=1)]
    predictions, names, parts = model.predict(frame), explainer.parts[:-1], parts[:, :-1]
    least = _ROUNDING * np.abs(parts).max(axis=1) if adverse else -np.inf
    columns = {"prediction": pl.Series(predictions.astype(str) if predictions.dtype == object else predictions)}
    for rank, chosen in enumerate(np.argsort(-(parts if adverse else np.abs(parts)), axis=1, kind="stable").T[:top], 1):
        sizes = parts[np.arange(len(parts)), chosen]
        found = {
            "reason": pl.Series(names).gather(chosen),
            "value": _cells(frame, names, chosen),
            "contribution": pl.Series(sizes),
        }
        columns |= {f"{key}_{rank}": cells.set(pl.Series(sizes <= least), None) for key, cells in found.items()}
    return pl.DataFrame(columns)


def _towards(parts: Floats, position: int) -> Floats:
    """(N, parts) contributions to one outcome's log odds. Of several other classes, each counts by its chance."""
    if parts.ndim == 2:
        return parts if position else -parts
    others = np.delete(parts, position, axis=2)
    return np.asarray(
        parts[..., position] - (others * scipy.special.softmax(others.sum(axis=1), axis=1)[:, None]).sum(axis=2)
    )


def _cells(frame: Frame, names: list[str], chosen: Ints) -> pl.Series:
    """As text, each row's cell in its chosen column. A part that is no column has none."""
    cells = pl.repeat(None, len(chosen), dtype=pl.String, eager=True)
    for at in np.unique(chosen):
        if names[at] in frame.columns:
            rows = np.flatnonzero(chosen == at)
            held = pl.Series(frame.columns[names[at]]).gather(rows)
            text = held.cast(pl.String)
            cells.scatter(rows, text.str.strip_suffix(".0") if held.dtype.is_float() else text)
    return cells
