"""Telling whether rows have changed."""

import zlib
from collections.abc import Iterable

import numpy as np

from hedgerow_core import Array, Rows, Schema
from hedgerow_plugins.clipping.users import keyed_hashes

MODULUS = 2**64
_CHUNK = 2**14  # rows


def fingerprint(blocks: Iterable[Rows], schema: Schema) -> int:
    """A sum of the rows' hashes, so that it is the same however they are partitioned. It is as private as they are."""
    total = 0
    for rows in blocks:
        tables = [(schema.features, rows.features), (schema.targets, rows.target)]
        tables += [(each, rows.context[role]) for role, each in schema.context.items()]
        columns = {
            column.name: values.reshape(len(rows), len(each))[:, j]
            for each, values in tables
            for j, column in enumerate(each)
        }
        # The codes of an undeclared category differ between partitions; its labels do not.
        for name in columns.keys() & rows.labels.keys():
            by_code = np.array([*(zlib.crc32(repr(label).encode()) for label in rows.labels[name]), np.nan])
            columns[name] = by_code[rows.codes[name]]
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            total += _hash_sum(rows.user[part], [values[part] for values in columns.values()])
    return total % MODULUS


def _hash_sum(users: Array, columns: list[Array]) -> int:
    mixed = users.astype(np.uint64)
    for values in columns:
        # Adding zero makes -0.0 into 0.0, and `where` gives every NaN the same bits.
        bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
        mixed = mixed * np.uint64(0x9E3779B97F4A7C15) + (bits ^ (bits >> np.uint64(32)))
    return int(keyed_hashes(mixed, np.uint64(0), np.uint64(0)).sum())
