"""`hedgerow budget`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.terminal import columns, printable

if TYPE_CHECKING:
    from hedgerow.ledger import Ledger


def budget(
    ledger: Path, /, *, limit: float | None = None, as_json: Annotated[bool, Parameter(name="--json")] = False
) -> None:
    """Show what was spent on the people of a ledger, when and on what, and what is left.

    Parameters
    ----------
    ledger
        The ledger file that a spec or a site's terms name.
    limit
        Change the limit to this epsilon. What was spent stays. A site takes its limit from its terms instead.
    as_json
        Print JSON, with null for an epsilon that is infinite or unknown.
    """
    from hedgerow.ledger import Ledger
    from hedgerow.spec import PrivacySpec

    with Ledger.open(ledger) as opened, opened.journal.transaction(keep=limit is not None):
        # A ledger of version 1 holds no limit, so it is read under the default delta and mechanism.
        known = opened.limit if opened.has_limit else None
        if limit is not None or known is None:
            terms = {"delta": known.delta, "mechanism": known.mechanism} if known else {}
            asked = {"epsilon": math.inf if limit is None else limit, **terms}
            opened.set_limit(opened.journal.registry.load(asked, PrivacySpec, "limit"), known.unit if known else None)
        facts = _facts(opened) | ({} if known or limit else {"limit": None, "left": None})
    if as_json:
        print(json.dumps(json.loads(json.dumps(facts), parse_constant=lambda _: None), indent=2))
    else:
        print(_text(facts))


def _facts(ledger: "Ledger") -> dict[str, Any]:
    entries, limit = ledger.entries, ledger.limit
    jobs = [
        {
            "time": entry.time,
            "job": entry.title,
            "epsilon": ledger.total([entry.history]).epsilon,
            "total": ledger.total([each.history for each in entries[:count]]).epsilon,
            "finished": bool(entry.history.releases),
            "private": entry.history.private,
        }
        for count, entry in enumerate(entries, 1)
    ]
    spent = {"spent": ledger.spent.epsilon, "left": ledger.left}
    return {"limit": limit.epsilon, "delta": limit.delta, "unit": limit.unit, **spent, "jobs": jobs}


def _text(facts: dict[str, Any]) -> str:
    from hedgerow.ledger.wording import rounded_down, unit_name

    rows = [("when (UTC)", "what", "epsilon", "in all", "")]
    for job in facts["jobs"]:
        note = "not private" if not job["private"] else "" if job["finished"] else "under way or cut short"
        rows.append((job["time"] or "not kept", job["job"], f"{job['epsilon']:.4g}", f"{job['total']:.4g}", note))
    lines = [columns(rows), ""] if facts["jobs"] else []
    lines.append(f"Spent  epsilon {facts['spent']:.4g} at delta {facts['delta']:g}")
    if facts["limit"] is None:
        lines.append("Limit  not in this ledger until its site is next started")
    else:
        lines.append(f"Limit  epsilon {facts['limit']:g}, for {unit_name(facts['unit'])}")
        lines.append(f"Left   one more job of epsilon {rounded_down(facts['left']):g}")
    return printable("\n".join(lines))
