"""Counting the users who hold each label of an undeclared category."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hedgerow_core import Floats, Label, LabelCounts, LabelQuery, Rows, Schema
from hedgerow_plugins.kernels.coins import keyed_hashes


def count_labels(rows: Rows, query: LabelQuery, schema: Schema) -> LabelCounts:
    """Under privacy each user counts for the label of one row, which a hash of their id picks."""
    codes = _codes(rows, query.column, schema)
    if query.release.noise_multiplier and rows.starts is not None:
        firsts, sizes = rows.starts[:-1], np.diff(rows.starts).astype(np.uint64)
        codes = codes[firsts + (keyed_hashes(rows.user[firsts], np.uint64(0), np.uint64(0)) % sizes).astype(np.int64)]
    held, counts = np.unique(codes[~np.isnan(codes)].astype(np.int64), return_counts=True)
    return LabelCounts(tuple(counts.tolist()), tuple(rows.labels[query.column][code] for code in held.tolist()))


def join_label_counts(label_counts: Iterable[LabelCounts]) -> LabelCounts:
    counts: Counter[Label] = Counter()
    label_counts = list(label_counts)
    for part in label_counts:
        counts.update(dict(zip(part.labels, part.counts, strict=True)))
    return LabelCounts(tuple(counts.values()), tuple(counts), all(part.noisy for part in label_counts))


def _codes(rows: Rows, name: str, schema: Schema) -> Floats:
    columns = {column.name: rows.features[:, j] for j, column in enumerate(schema.features)}
    columns |= {each[0].name: rows.context[role] for role, each in schema.context.items() if len(each) == 1}
    return (columns | {schema.target.name: rows.target})[name]
