"""What a model promises and what its file shows, in plain words. Nothing here comes from the table."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import htpy as h

from hedgerow import summary
from hedgerow.calibration import wording
from hedgerow.model import Model
from hedgerow.report.markup import folded, listed, named, section, table
from hedgerow_core import Column, Guarantee
from hedgerow_core.calibration import MISCOVERAGE

_WEAK = 10  # An epsilon above this bounds next to nothing.


class _Promise(NamedTuple):
    subject: str
    verdict: str
    text: str
    limits: str
    style: str = ""


def promises(model: Model) -> h.Element:
    cards = [
        h.article(class_=each.style)[
            h.p(".eyebrow")[each.subject], h.h3(".verdict")[each.verdict], h.p[each.text], h.p[each.limits]
        ]
        for each in _promises(model)
    ]
    return section("What is promised", h.div(".cards")[cards])


def verdicts(model: Model) -> h.Element:
    """Each promise in a line, for the first screen."""
    return h.dl(".verdicts")[
        [h.div(class_=each.style)[h.dt[each.subject], h.dd[each.verdict]] for each in _promises(model)]
    ]


def published(model: Model) -> list[h.Element]:
    schema = model.schema
    columns = {column.name: column for column in schema.context_columns}
    columns |= {column.name: column for column in schema.features}
    rows = [[named(column.name), _values(column), _origin(column)] for column in (*schema.targets, *columns.values())]
    note = (
        "Besides the trained model and the spec, the file holds the names, ranges and categories of its columns. "
        "Whatever the spec declares counts as public, and is not protected."
    )
    return [h.p[note], folded("The columns", table(["Column", "Values", "Source"], rows, "plain")), _spec(model.spec)]


def _spec(spec: Mapping[str, Any]) -> h.Element:
    """A ledger's folder may name a person or a machine, so only its file's name is shown."""
    if ledger := spec.get("privacy", {}).get("ledger"):
        spec = {**spec, "privacy": spec["privacy"] | {"ledger": {"file": Path(ledger["file"]).name}}}
    return folded("The spec, in full", h.pre[json.dumps(spec, indent=2, ensure_ascii=False)], appendix=True)


def _promises(model: Model) -> list[_Promise]:
    return [each for each in (_privacy(model), _decision(model), _coverage(model)) if each]


def _privacy(model: Model) -> _Promise:
    privacy, promise = model.privacy, summary.privacy(model)
    if not privacy.private:
        advice = "Guard the model file and its predictions as you would the rows that made it."
        return _Promise("Privacy", "No privacy is promised", promise, advice, "void")
    units = {job.unit for job in privacy.jobs}
    unit = "row" if None in units else "user"
    verdict = f"Each {unit} is protected, at epsilon {privacy.epsilon:g}"
    limits = (
        "That limits what the model can give away about any one. It does not hide what is true of people in general."
    )
    if weak := privacy.epsilon > _WEAK or privacy.delta > 1e-3:
        verdict = f"Weak protection: epsilon {privacy.epsilon:g}, delta {privacy.delta:g}"
        limits = "A bound this wide rules out little."
    if len(units) > 1:
        verdict = f"Protection depends on a person's rows, at best epsilon {privacy.epsilon:g}"
    if None in units:
        limits += " Someone with several rows is protected less."
    return _Promise("Privacy", verdict, promise, limits, "void" * weak)


def _decision(model: Model) -> _Promise | None:
    if (decision := model.decision) is None:
        return None
    promise = wording.decision_statement(decision, model.schema)
    if decision.attainable is not None:
        return _Promise(
            "Decision", "The goal could not be met", promise, "Set a lower goal, or use more users.", "void"
        )
    return _Promise(
        "Decision", wording.headline(decision.guarantee, model.schema), promise, _limits(decision.guarantee)
    )


def _coverage(model: Model) -> _Promise | None:
    if model.calibration is None or (guarantee := model.calibration.guarantee) is None:
        limits = "The model gives its best guess, with no bound on how often that is wrong."
        card = _Promise("Coverage", "No coverage is promised", summary.coverage(model), limits, "absent")
        return None if model.decision and not model.calibration else card
    each = "a range of values" if model.calibration.for_numbers else "a set of possible classes"
    subject, verdict = (
        "Coverage" if guarantee.loss == MISCOVERAGE else "Risk",
        wording.headline(guarantee, model.schema),
    )
    return _Promise(subject, verdict, summary.coverage(model), f"Each answer is {each}. {_limits(guarantee)}")


def _limits(guarantee: Guarantee) -> str:
    lapses = "the labels stop coming" if guarantee.over == "sequence" else "the data drifts"
    return f"The promise is about a rate, not about any one person, and lapses if {lapses}."


def _values(column: Column) -> h.Node:
    if column.categories is not None:
        return h.span[listed(column.categories, 30)]
    low, high = -math.inf if column.min is None else column.min, math.inf if column.max is None else column.max
    return "any number" if (low, high) == (-math.inf, math.inf) else f"{column.text(low)} to {column.text(high)}"


def _origin(column: Column) -> str:
    return "found in the training rows" if column.found else "declared"
