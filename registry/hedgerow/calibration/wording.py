"""A guarantee in plain words. The summary and the report say nothing else about coverage."""

from hedgerow_core import Guarantee, Schema

_OVER = {
    "exchangeable": "for new {0} like the calibration {0}",
    "weighted": "for new {0} as the weights describe them",
    "estimated": "for new {0} like the reference rows, as far as the estimated weights describe them",
}


def headline(guarantee: Guarantee, schema: Schema) -> str:
    """The guarantee in a few words."""
    return f"{_percent(1 - guarantee.alpha)} of {'intervals' if schema.classes is None else 'sets'} hold the truth"


def statement(guarantee: Guarantee, schema: Schema) -> str:
    """The guarantee in full."""
    unit = "rows" if schema.user is None else "users"
    holds = "An interval holds the true value" if schema.classes is None else "A set holds the true class"
    whole = " in all of a user's rows at once" if guarantee.cover == "user" and unit == "users" else ""
    within = f" within each {guarantee.within}" if guarantee.within else ""
    if guarantee.confidence is None:
        sure = "That is an average over calibrations."
    else:
        sure = f"That is true of at least {_percent(guarantee.confidence)} of calibrations."
    over = _OVER[guarantee.over].format(unit)
    return f"{holds}{whole} at least {_percent(1 - guarantee.alpha)} of the time{within}, {over}. {sure}"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
