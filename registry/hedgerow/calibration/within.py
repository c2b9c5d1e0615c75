"""The steps that `within` takes before calibration: finding each column's groups, and fitting their offsets."""

import attrs
import numpy as np

from hedgerow.spec import ConformalSpec
from hedgerow.spec.calibration import calibrated_sides
from hedgerow_core import Column, Label, Population, Predictor, Purpose, Schema, Score, traits
from hedgerow_plugins.calibrators.groups import Everyone
from hedgerow_plugins.calibrators.offsets import NumberCounts, fit_offsets, survey
from hedgerow_plugins.calibrators.partitions import Partitioned
from hedgerow_plugins.calibrators.running import running_sums
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.subgroups import MOST_GROUPS, WITHIN, surveyed
from hedgerow_plugins.calibrators.within import Offsets
from hedgerow_plugins.finders.spellings import distinct_labels

# A search with this share of the budget names about every category that has enough users for a threshold.
_LABELS_SHARE, _MOST_LABELS_SHARE = 0.03, 0.2
_COUNT_SHARE, _SURVEY_SHARE = 0.01, 0.15
_MOST_CODES, _MOST_FRACTIONS = 30, 6  # More distinct numbers than this are quantities, and not codes for categories.
_LEAST_NAMED = 0.7  # So are numbers whose common values are held by less than this share of the users.
_SIGMAS = 4


def open_columns(schema: Schema) -> list[Column]:
    """The columns of `within` that are neither features nor declared."""
    features = {column.name for column in schema.features}
    columns = (each[0] for role, each in schema.context.items() if role.startswith(WITHIN))
    return [each for each in columns if each.kind == "category" and not each.declared and each.name not in features]


def find_groups(users: Population) -> Schema | None:
    """The schema in which each open column has its common categories or is a number; None if no column is open.

    The search reads no score, so the same users may go on to set thresholds.
    """
    if not (columns := open_columns(schema := users.schema)):
        return None
    left = users.remaining
    labels = users.frequent(
        [each.name for each in columns], left * min(_LABELS_SHARE * len(columns), _MOST_LABELS_SHARE)
    )
    counting = [(NumberCounts(WITHIN + each.name, np.zeros(1)), left * _COUNT_SHARE / len(columns)) for each in columns]
    found = {}
    for column, counts, answer in zip(columns, labels, users.ask_all(counting, "numbers", Purpose.RANGES), strict=True):
        _, (numeric,), sigma = running_sums(answer.total[..., 0], answer.sigma)
        found[WITHIN + column.name] = (_completed(column, counts, numeric, sigma),)
    return attrs.evolve(schema, context=schema.context | found)


def _completed(column: Column, counts: dict[Label, int], numeric: float, sigma: float) -> Column:
    """The column, given the `counts` of its common labels and how many users have a `numeric` one."""
    values = [label for label in counts if not isinstance(label, str | bool) and np.isfinite(label)]
    most = _MOST_CODES if all(value % 1 == 0 for value in values) else _MOST_FRACTIONS
    rare = sum(counts.values()) < _LEAST_NAMED * numeric - _SIGMAS * sigma
    if not any(isinstance(label, str | bool) for label in counts) and (rare or len(values) > most):
        low, high = (None, None) if rare else (float(min(values)), float(max(values)))
        return Column(column.name, min=low, max=high, found=True)
    labels = [label for label in distinct_labels(counts, column.name) if label not in (np.inf, -np.inf)][:MOST_GROUPS]
    listed = tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
    return attrs.evolve(column, categories=listed, found=True)


def side_of(score: Score) -> str:
    return traits.Score.of(score).side


def fitted_offsets(
    spec: ConformalSpec, scorer: Scorer, users: Population, predictor: Predictor | None
) -> dict[str, Offsets]:
    """The partitions of `within` with their offsets, for each side that is calibrated on its own."""
    schema, known = users.schema, traits.Predictor.of(predictor).distributions
    columns = [schema.context[by.role][0] for by in spec.within]
    seen = {column.name: surveyed(column.name, schema, known) for column in columns}
    pairs = list(zip(spec.within, columns, strict=True))
    # Where training saw only one heap of values, the range that it found may have hidden the others.
    unseen = [
        attrs.evolve(each, min=None, max=None) if seen[each.name] and each.found else each
        for by, each in pairs
        if each.kind == "number" and not (by.values or (seen[each.name] and by.partition(each, seen[each.name]).cuts))
    ]
    if unseen:
        counted = survey(users, unseen, _SURVEY_SHARE * users.remaining)
        seen |= zip((column.name for column in unseen), counted, strict=True)
    partitions = [by.partition(column, seen[column.name]) for by, column in pairs]
    own = spec.calibrator.grouping(schema) if isinstance(spec.calibrator, Partitioned) else Everyone()
    scores, promise = calibrated_sides(scorer.score), spec.promise(schema)
    promise = attrs.evolve(promise, alpha=promise.alpha / len(scores))
    offsets, share = {}, users.remaining / len(scores)
    for score in scores:
        sample = Sample.of(attrs.evolve(scorer, score=score), users.portion(share), predictor, promise)
        offsets[side_of(score)] = fit_offsets(sample, own, partitions, spec.non_empty == "likeliest")
    return offsets
