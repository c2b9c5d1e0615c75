"""The page, top to bottom."""

import re
from importlib import resources
from pathlib import Path
from typing import Any

import htpy as h
from markupsafe import Markup

from hedgerow import summary
from hedgerow.files.documents import PathLike, replacing
from hedgerow.model import Model
from hedgerow.report.budget import budget
from hedgerow.report.coefficients import coefficients
from hedgerow.report.coverage import coverage, worst_slice
from hedgerow.report.effects import effects, missing
from hedgerow.report.evidence import Evidence
from hedgerow.report.markup import named, section
from hedgerow.report.promises import promises, published, verdicts
from hedgerow.report.provenance import provenance
from hedgerow.report.quality import all_figures, decision_curve, headline, lorenz_curve, reliability
from hedgerow.report.subgroups import subgroups
from hedgerow.tables import TableFile, open_table
from hedgerow_core import HedgerowError, Singles

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # The page runs nothing, and fetches nothing.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def report(model: Model, table: Any = None, path: PathLike | None = None, *, by: Any = ()) -> str:
    """One HTML page on a model, as text.

    Args:
        model: A trained model.
        table: A labelled table, which the page describes exactly. Without one, the page is a model card: it holds
            only what the model does, and is as private as that.
        path: A file to write the page to.
        by: The table's columns whose categories or bands get their own figures, as for `Model.evaluate`.
    """
    if not isinstance(model, Model):
        raise HedgerowError(f"a report needs a trained model, not a {type(model).__name__}")
    if table is None:
        if by:
            raise HedgerowError("by: this needs a table; a model card shows the groups that [evaluation] measured")
        page = _page(model, "model card", _card_notice(model), _private_results(model), None)
    else:
        evidence = Evidence.of(model, table := open_table(table), by)
        page = _page(
            model, "model report", _table_notice(table), _exact_results(evidence), evidence.outcomes.rows.features
        )
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(page, "utf-8")
    return page


def _page(model: Model, kind: str, notice: h.Node, results: h.Node, features: Singles | None) -> str:
    body = h.main[
        h.header[
            h.p(".eyebrow")[f"hedgerow {kind}"],
            h.h1["Predicting ", named(model.schema.target.name)],
            h.p[summary.trained(model)],
        ],
        [h.p(".notice.grave")[h.strong[f"{lead} "], text] for lead, text in summary.cautions(model).items()],
        notice,
        verdicts(model),
        results,
        coefficients(model),
        effects(model, features),
        missing(model, features),
        promises(model),
        budget(model.privacy),
        section("What the model file shows", published(model)),
        h.footer[provenance(model)],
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
        "It is made from the model file and its public spec alone, so publishing it costs no further budget.",
    ]


def _exact_results(evidence: Evidence) -> h.Node:
    results, schema, rows = evidence.results, evidence.model.schema, evidence.outcomes.rows
    counted = f"{len(rows):,} rows" + (f" of {rows.user_count():,} users" if schema.user else "")
    charts = reliability(results, schema), decision_curve(evidence.figures.get("net_benefit")), lorenz_curve(results)
    overall = section(
        "How it does on this table",
        headline(results, schema),
        h.p[f"On {counted}. The figures are fair only if nobody in them helped to train or calibrate the model."],
        worst_slice(evidence),
        all_figures(results),
        h.div(".flow")[charts, coverage(evidence)],
    )
    return overall, subgroups(evidence.model, results)


def _private_results(model: Model) -> h.Node:
    results = model.evaluation
    if results is None or not results.metrics:
        advice = "Too few users were held out for any figure to show." if results else "The model holds no metrics."
        advice += " They come from [evaluation] in the spec, or from hedgerow evaluate --epsilon on a later table."
        return section("How it does", h.p[advice])
    jobs = [model.privacy.jobs[release.job] for release in model.privacy.releases if release.stage == "evaluate"]
    whose = "that were kept out of training and calibration"
    if jobs and jobs[-1].kind != "fit":
        whose = "at the sites that were kept out of training" if jobs[-1].federation else "of a later table"
    note = (
        f"On about {results.metrics['users'].value:,.0f} {'users' if model.schema.user else 'rows'} {whose}. "
        f"Each range is a 95% interval, which allows for {'the added noise and ' * bool(jobs)}who was measured."
    )
    charts = h.div(".flow")[reliability(results, model.schema)]
    overall = section("How it does", headline(results, model.schema), h.p[note], all_figures(results), charts)
    return overall, subgroups(model, results)
