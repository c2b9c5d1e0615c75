"""The page, top to bottom."""

import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import htpy as h
from markupsafe import Markup

from hedgerow import summary
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.files.documents import PathLike, replacing
from hedgerow.model import Model
from hedgerow.report.budget import budget
from hedgerow.report.coverage import coverage
from hedgerow.report.effects import effects
from hedgerow.report.evidence import Evidence
from hedgerow.report.markup import named, section
from hedgerow.report.promises import promises, published
from hedgerow.report.provenance import provenance
from hedgerow.report.quality import headline, reliability
from hedgerow.tables import TableFile, open_table
from hedgerow_core import HedgerowError

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # the page runs nothing, and fetches nothing
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def report(model: Model, table: Any = None, path: PathLike | None = None, *, by: Sequence[str] = ()) -> str:
    """One HTML page on a model, as text.

    Args:
        model: A trained model.
        table: A labelled table, which the page describes exactly. Without one, the page is a model card: it holds
            only what the model does, and is as private as that.
        path: A file to write the page to.
        by: The table's columns whose groups get their coverage shown.
    """
    if not isinstance(model, Model):
        raise HedgerowError(f"a report needs a trained model, not a {type(model).__name__}")
    if table is None:
        if by:
            raise HedgerowError("coverage by a column needs a table; a model card has no rows to group")
        page = _page(model, "model card", _card_notice(model), _private_results(model), effects(model, None))
    else:
        evidence = Evidence.of(model, table := open_table(table), [by] if isinstance(by, str) else by)
        moves = effects(model, evidence.outcomes.rows.features)
        page = _page(model, "model report", _table_notice(table), _exact_results(evidence), moves)
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(page, "utf-8")
    return page


def _page(model: Model, kind: str, notice: h.Node, results: h.Node, moves: h.Node) -> str:
    body = h.main[
        h.header[
            h.p(".eyebrow")[f"hedgerow {kind}"],
            h.h1["Predicting ", named(model.schema.target.name)],
            h.p[summary.trained(model)],
            provenance(model),
        ],
        [h.p(".notice.grave")[h.strong[f"{lead} "], text] for lead, text in summary.cautions(model).items()],
        notice,
        promises(model),
        results,
        budget(model.privacy),
        moves,
        section("What the model file shows", published(model)),
    ]
    head = h.head[
        h.meta(charset="utf-8"),
        h.meta(http_equiv="Content-Security-Policy", content=_POLICY),
        h.meta(name="viewport", content="width=device-width, initial-scale=1"),
        h.title[f"{kind.capitalize()}: {model.schema.target.name}"],
        h.style[Markup((resources.files(__package__) / "page.css").read_text("utf-8"))],
    ]
    return _UNPRINTABLE.sub("\ufffd", f"{h.html(lang='en')[head, h.body[body]]}\n")


def _table_notice(table: Any) -> h.Element:
    return h.p(".notice")[
        h.strong["This page is not private. "],
        "Its measurements describe ",
        named(Path(str(table)).name) if isinstance(table, TableFile) else "the given table",
        " exactly, with no noise. Share it only with people who may see that table.",
    ]


def _card_notice(model: Model) -> h.Element:
    if not model.privacy.private:
        advice = "It is made from the model file, which has no privacy guarantee. Guard it as you would the rows."
        return h.p(".notice")[h.strong["This page is not private. "], advice]
    return h.p(".notice.safe")[
        h.strong["This page is as private as the model. "],
        "It is made from the model file alone, so the guarantee below covers it, and publishing it costs no further "
        "budget. It also shows what the spec declares, which counts as public.",
    ]


def _exact_results(evidence: Evidence) -> h.Element:
    results, schema, rows = Evaluation.of_figures(evidence.figures), evidence.model.schema, evidence.outcomes.rows
    counted = f"{len(rows):,} rows" + (f" of {rows.user_count():,} users" if schema.user else "")
    return section(
        "How it does on this table",
        h.p[f"On {counted}. The figures are fair only if nobody in them helped to train or calibrate the model."],
        headline(results, schema),
        h.div(".flow")[reliability(results, schema), coverage(evidence)],
    )


def _private_results(model: Model) -> h.Element:
    results = model.evaluation
    if results is None or not results.metrics:
        advice = "Too few users were held out for any figure to show." if results else "The model holds no metrics."
        advice += " They come from [evaluation] in the spec, or from hedgerow evaluate --epsilon on a later table."
        return section("How it does", h.p[advice])
    jobs = [model.privacy.jobs[release.job] for release in model.privacy.releases if release.stage == "evaluate"]
    whose = "of a later table" if jobs and jobs[-1].kind != "fit" else "that were kept out of training and calibration"
    note = (
        f"On about {results.metrics['users'].value:,.0f} {'users' if model.schema.user else 'rows'} {whose}. "
        f"Each range is a 95% interval, which allows for {'the added noise and ' * bool(jobs)}who was measured."
    )
    charts = h.div(".flow")[reliability(results, model.schema)]
    return section("How it does", h.p[note], headline(results, model.schema), charts)
