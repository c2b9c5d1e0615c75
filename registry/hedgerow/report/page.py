"""The page, top to bottom."""

import json
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import htpy as h
from markupsafe import Markup

from hedgerow.files.documents import PathLike, replacing
from hedgerow.model import Model, summary
from hedgerow.report.budget import budget
from hedgerow.report.coverage import coverage
from hedgerow.report.effects import effects
from hedgerow.report.evidence import Evidence
from hedgerow.report.markup import folded, named, section
from hedgerow.report.promises import promises, published
from hedgerow.report.quality import headline, reliability
from hedgerow.tables import TableFile, open_table
from hedgerow_core import HedgerowError

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # the page runs nothing, and fetches nothing
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def report(model: Model, table: Any, path: PathLike | None = None, *, by: Sequence[str] = ()) -> str:
    """The page for a model on a labelled table, also written to `path` if there is one. The page is not private.

    `by` names the columns whose groups get their coverage shown.
    """
    if not isinstance(model, Model):
        raise HedgerowError(f"a report needs a trained model, not a {type(model).__name__}")
    table = open_table(table)
    evidence = Evidence.of(model, table, [by] if isinstance(by, str) else by)
    source = named(table.path.name) if isinstance(table, TableFile) else "the given table"
    notice = (
        h.strong["This page is not private. "],
        "Its measurements describe ",
        source,
        " exactly, with no noise. Share it only with people who may see that table.",
    )
    body = h.main[
        h.header[
            h.p(".eyebrow")["hedgerow model report"],
            h.h1["Predicting ", named(model.schema.target.name)],
            h.p[summary.trained(model)],
        ],
        h.p(".notice")[notice],
        promises(model),
        budget(model.privacy),
        section(
            "How it does on this table",
            h.p["These figures are fair only if nobody in the table helped to train or calibrate the model."],
            headline(evidence),
            h.div(".flow")[coverage(evidence), reliability(evidence)],
        ),
        effects(evidence),
        section("What the model file shows", published(model), _spec(model)),
    ]
    head = h.head[
        h.meta(charset="utf-8"),
        h.meta(http_equiv="Content-Security-Policy", content=_POLICY),
        h.meta(name="viewport", content="width=device-width, initial-scale=1"),
        h.title[f"Model report: {model.schema.target.name}"],
        h.style[Markup((resources.files(__package__) / "page.css").read_text("utf-8"))],
    ]
    page = _UNPRINTABLE.sub("\ufffd", f"{h.html(lang='en')[head, h.body[body]]}\n")
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(page, "utf-8")
    return page


def _spec(model: Model) -> h.Element:
    return folded("The spec, in full", h.pre[json.dumps(model.spec, indent=2, ensure_ascii=False)])
