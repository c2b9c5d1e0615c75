"""Counting the users who hold each label of an undeclared category."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hedgerow_core import Label, LabelCounts, LabelQuery, Rows, Schema
from hedgerow_plugins.kernels.coins import keyed_hashes


def count_labels(rows: Rows, query: LabelQuery, schema: Schema) -> LabelCounts:
    """Under privacy each user counts for the label of one row, which a hash of their id picks."""
    codes, labels = rows.codes[query.column], rows.labels[query.column]
    if query.release.noise_multiplier and rows.starts is not None:
        firsts, sizes = rows.starts[:-1], np.diff(rows.starts).astype(np.uint64)
        codes = codes[firsts + (keyed_hashes(rows.user[firsts], np.uint64(0), np.uint64(0)) % sizes).astype(np.int64)]
    counts = np.bincount(codes + 1)[1:]
    held = np.flatnonzero(counts)
    return LabelCounts(tuple(counts[held].tolist()), tuple(labels[code] for code in held.tolist()))


def join_label_counts(label_counts: Iterable[LabelCounts]) -> LabelCounts:
    """True and 1 are counted apart. As one key, they would take the type of whichever came first."""
    counts: Counter[tuple[Label, type]] = Counter()
    parts = list(label_counts)
    for part in parts:
        counts.update({(label, type(label)): count for label, count in zip(part.labels, part.counts, strict=True)})
    return LabelCounts(tuple(counts.values()), tuple(label for label, _ in counts), all(part.noisy for part in parts))
