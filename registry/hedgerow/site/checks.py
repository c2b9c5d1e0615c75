"""What a site refuses in a request, without a look at its rows or its ledger."""

import math
from collections.abc import Sequence

from hedgerow_core import HedgerowError, LabelQuery, Query, SiteFit

_MOST_NOISE = 2.0**46  # steps; far more would leave the low bits of a sum bare, or overflow
_MOST_ENTRIES = 2**25  # in the sums of one request


def check_sums(queries: Sequence[Query], fit: SiteFit) -> None:
    _check_alike(queries, fit)
    if sum(math.prod(query.layout.shape) for query in queries) > _MOST_ENTRIES:
        raise HedgerowError(f"one request may ask for at most {_MOST_ENTRIES:,} sums")
    for query in queries:
        _check_noise(query.release.noise_multiplier * query.layout.sensitivity)


def check_label_counts(queries: Sequence[LabelQuery], fit: SiteFit) -> None:
    _check_alike(queries, fit)
    columns = fit.schema.columns
    undeclared = {column.name for column in columns if column.kind == "category" and not column.declared}
    for query in queries:
        _check_noise(query.release.noise_multiplier)
        if query.column not in undeclared:
            raise HedgerowError("only an undeclared category has labels to count")


def _check_alike(questions: Sequence[Query | LabelQuery], fit: SiteFit) -> None:
    if not all(question.release.stage in ("train", *fit.holdouts) for question in questions):
        raise HedgerowError("a request can only read the training users, or one of its fit's holdouts")
    if len({question.release.stage for question in questions}) > 1:
        raise HedgerowError("one request cannot read two stages")
    if len({question.release.noise_multiplier > 0 for question in questions}) > 1:
        raise HedgerowError("one request cannot mix answers with and without noise")


def _check_noise(scale: float) -> None:
    if not 0 <= scale <= _MOST_NOISE:
        raise HedgerowError("a release's noise is out of range")
