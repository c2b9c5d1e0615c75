"""A guarantee in plain words. The summary and the report say nothing else about coverage, risk or decisions."""

import math

from hedgerow.calibration.fitted import Calibration, some_groups
from hedgerow.tables.names import listed
from hedgerow_core import Decision, Guarantee, Schema
from hedgerow_core.calibration import MISCOVERAGE

UNLISTED = "(not listed)"  # stands in a set for every class that was too rare to be found

_OVER = {
    "exchangeable": "for new {0} like the calibration {0}",
    "weighted": "for new {0} as the weights describe them",
    "estimated": "for new {0} like the reference rows, as far as the estimated weights describe them",
    "sequence": "for any sequence of {0} whose labels go to `update`",
}
_GOALS = {
    "recall": "At least {level} of the rows that are {positive} are flagged",
    "specificity": "At least {level} of the rows that are not {positive} are left unflagged",
    "precision": "At least {level} of the flagged rows are {positive}",
}


def headline(guarantee: Guarantee, schema: Schema) -> str:
    """The guarantee in a few words."""
    answers = "intervals" if schema.classes is None else "sets"
    if guarantee.loss in _GOALS:
        return f"{guarantee.loss.capitalize()} of {_percent(1 - guarantee.alpha)} or more"
    if guarantee.loss != MISCOVERAGE:
        return f"The mean loss of {answers} is at most {guarantee.alpha:g}"
    when = " in the long run" if guarantee.over == "sequence" else ""
    return f"{_percent(1 - guarantee.alpha)} of {answers} hold the truth{when}"


def statement(guarantee: Guarantee, schema: Schema) -> str:
    """The guarantee of sets or intervals in full."""
    within = f" within each {guarantee.within}" if guarantee.within else ""
    if guarantee.within == "class" and schema.target.found:  # a class that was not found may always be missed
        within = " overall and within each listed class"
    columns = " and of ".join(map(repr, guarantee.columns))
    within += f"{', and' * bool(within)} within each group of {columns}" * bool(columns)
    if guarantee.loss != MISCOVERAGE:
        return _in_full(f"The mean of {guarantee.loss} is at most {guarantee.alpha:g}{within}", guarantee, schema)
    holds = "An interval holds the true value" if schema.classes is None else "A set holds the true class"
    if guarantee.cover == "user" and schema.user is not None:
        holds += " in all of a user's rows at once"
    if guarantee.alphas is None:
        return _in_full(f"{holds} at least {_percent(1 - guarantee.alpha)} of the time{within}", guarantee, schema)
    each = (
        f"{_percent(1 - alpha)} for {label!r}"
        for label, alpha in zip(schema.classes or (), guarantee.alphas, strict=True)
    )
    groups = f"; and {_percent(1 - guarantee.alpha)} within each group of {columns}" * bool(columns)
    return _in_full(f"{holds} at least this often: {', '.join(each)}{groups}", guarantee, schema)


def calibration_statement(calibration: Calibration, schema: Schema) -> str:
    """The calibration's guarantee, and what makes it of little use."""
    if calibration.guarantee is None:
        return f"None stated by the calibrator {calibration.calibrator!r}."
    claim = " ".join(filter(None, [statement(calibration.guarantee, schema), calibration.scorer.traits.assumption]))
    return claim + _groups(calibration) + _shortfall(calibration, schema)


def _groups(calibration: Calibration) -> str:
    """Where the bands of `within` start, and which of its groups had too few users."""
    text = ""
    for partition in calibration.partitions:
        if (column := partition.column).kind == "number":
            text += f" The bands of {column.name!r} are: {'; '.join(map(str, partition.labels[:-1]))}."
    columns = (partition.column for partition in calibration.partitions)
    if found := [repr(each.name) for each in columns if each.kind == "category" and each.found and calibration.noisy]:
        text += f" Nothing is ruled out for a value of {' or '.join(found)} that was too rare to be found."
    if short := calibration.short_groups:
        text += f" These groups had too few users, so next to nothing is ruled out for them: {some_groups(short)}."
    return text


def _shortfall(calibration: Calibration, schema: Schema) -> str:
    bounded = calibration.bounded
    if (classes := schema.classes) is None:
        return (
            "" if bounded else " But there were too few calibration users, so intervals may be infinite or very wide."
        )
    if len(classes) > 1 and (held := [classes[k] for k in calibration.always_held(len(classes))]):
        which = "every class" if len(held) == len(classes) else listed(held)
        text = f" But every set holds {which}, which can never be ruled out."
    else:
        text = "" if bounded else " But there were too few calibration users, so a class may never be ruled out."
    return text + " Sets may also hold every class that is not listed." * (calibration.open_classes and not bounded)


def decision_statement(decision: Decision, schema: Schema) -> str:
    """A decision's cut-off and guarantee in full."""
    if decision.attainable is not None:
        return unmet(decision)
    guarantee, positive = decision.guarantee, repr((schema.classes or ())[decision.positive])
    claim = _GOALS[guarantee.loss].format(level=_percent(1 - guarantee.alpha), positive=positive)
    rule = f"A row is flagged if its probability of {positive} is {_probability(decision.cutoff)} or more."
    return f"{rule} {_in_full(claim, guarantee, schema)}"


def unmet(decision: Decision) -> str:
    """What is done instead of a goal that could not be met, and what could be."""
    goal, flagged = decision.guarantee.loss, "no row" if decision.cutoff else "every row"
    best = f"the most that they can is {decision.attainable:g}" if decision.attainable else "they can show none"
    level = 1 - decision.guarantee.alpha
    return f"The calibration users cannot show a {goal} of {level:g}, so {flagged} is flagged; {best}."


def _in_full(claim: str, guarantee: Guarantee, schema: Schema) -> str:
    if guarantee.over == "sequence":
        sure = "That is in the long run, and says nothing of any one stretch."
    elif guarantee.confidence is None:
        sure = "That is an average over calibrations."
    else:
        parts = " or ".join(dict.fromkeys(filter(None, [guarantee.within, "group" * bool(guarantee.columns)])))
        apart = f", for each {parts} on its own" if parts else ""
        sure = f"That is true of at least {_percent(guarantee.confidence)} of calibrations{apart}."
    if schema.user is not None and guarantee.cover == "row":
        sure += " Each user weighs the same in that rate, however many rows they have."
    return f"{claim}, {_OVER[guarantee.over].format('rows' if schema.user is None else 'users')}. {sure}"


def _probability(value: float) -> str:
    """To three digits past any leading nines, so that one near 1 is not printed as 1."""
    text = f"{value:.{3 + int(-math.log10(max(1 - value, 1e-12)))}g}"
    return text if float(text) == value else f"about {text}"


def _percent(share: float) -> str:
    return f"{100 * share:.12g}%"
