"""One added row changes nothing but noisy sums, whatever form the table has and whichever way it comes in."""

import contextlib
import datetime
import gzip
from decimal import Decimal
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow import cli
from hedgerow.sklearn import HedgerowClassifier
from hedgerow.tables import Labelled, read_rows
from hedgerow_core import Column, Contribution, Layout, Query, Release, Schema, Sum
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.parts import clipped_sum

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")


def columns(records):
    return {name: [record[name] for record in records] for name in records[0]}


def as_csv(records, separator=",", name="table.csv", pack=bytes):
    lines = [records[0], *(record.values() for record in records)]
    text = "\n".join(separator.join("" if cell is None else f'"{cell}"' for cell in line) for line in lines)
    Path(name).write_bytes(pack(text.encode()))
    return name


def as_workbook(records):
    with xlsxwriter.Workbook("table.xlsx", {"nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for at, line in enumerate([records[0], *(record.values() for record in records)]):
            sheet.write_row(at, 0, list(line))
    return "table.xlsx"


def as_parquet(records):
    pl.DataFrame(columns(records), strict=False).write_parquet("table.parquet")
    return "table.parquet"


def as_rows(records):
    return Labelled([[record["x"], record["kind"]] for record in records], columns(records)["y"])


# These forms have no type for a column, or take the widest that its cells need.
UNTYPED = {
    "records": list,
    "dict": columns,
    "rows": as_rows,
    "pandas": pd.DataFrame,
    "csv": as_csv,
    "semicolons": lambda records: as_csv(records, ";"),
    "gzip": lambda records: as_csv(records, name="table.csv.gz", pack=gzip.compress),
    "xlsx": as_workbook,
}
# In these, a column's type is declared by whoever makes the table. Only whole numbers may widen to floats.
TYPED = {
    "polars": lambda records: pl.DataFrame(columns(records), strict=False),
    "arrow": lambda records: pa.table(columns(records)),
    "parquet": as_parquet,
    "array": lambda records: Labelled(np.array(as_rows(records).table, float), np.array(columns(records)["y"], float)),
}
DAY = datetime.datetime(2024, 1, 31)
USUAL = [(1, 2), (0, 1), (True, False), (0.1, 2.0), ("a", "B"), ("1", "007"), (DAY, DAY.replace(day=1))]
NUMBERS = [None, float("nan"), 1, 1.0, -0.0, 1.5, 2**40]
ODD = [*NUMBERS, True, "1", "A", "true", "?", "1,02", "1.02", "1,015", Decimal("1.00"), DAY.replace(microsecond=5000)]


def table(kinds, amounts=(1.015, 2), rows=66):
    return [{"x": amounts[at % 2], "kind": kinds[at % 2], "y": at % 2, "id": at // 2} for at in range(rows)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(form, records, keep):
    schema = Schema((Column("x"), Column("kind", "category")), Column("y", "category"))
    made = (UNTYPED | TYPED)[form](records)
    rows = read_rows(made, attrs.evolve(schema, user=None if isinstance(made, Labelled) else "id")).take(keep)
    labels = {name: [rows.labels[name][code] for code in codes] for name, codes in rows.codes.items()}
    return repr(
        (rows.features.tolist(), rows.target.tolist(), labels, isinstance(made, Labelled) or rows.user.tolist())
    )


@pytest.mark.parametrize("form", UNTYPED | TYPED)
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data(), first=st.booleans(), rows=st.sampled_from([4, 64]))
def test_an_added_row_is_refused_or_leaves_the_others_as_they_were(form, data, first, rows):
    untyped = form in UNTYPED
    kinds = data.draw(st.sampled_from(USUAL if untyped else USUAL[:2]))
    amounts = data.draw(st.sampled_from([(1.015, 2), ("1,015", 2), (1, 2)][:: 1 if untyped else 2]))
    records = table(kinds, amounts, rows)
    changed = data.draw(st.sampled_from(list(records[0])))
    added = [records[0] | {changed: data.draw(st.sampled_from(ODD if untyped else NUMBERS))}]
    with contextlib.suppress(hedgerow.HedgerowError):
        neighbour = encoded(form, added + records if first else records + added, slice(first, first + rows))
        assert neighbour == encoded(form, records, slice(None))


SPEC = """
[data]
target = "y"
features = { x = "number", kind = "category" }
[privacy]
epsilon = 50
noise_seed = 0
[model]
grower = "random"
trees = 2
[conformal]
"""


def through_python(form):
    def fit(records):
        hedgerow.build("spec.toml").fit((UNTYPED | TYPED)[form](records)).save("model.json")

    return fit


def through_command_line(records):
    assert cli.main(["fit", "spec.toml", as_csv(records), "-o", "model.json"]) == 0


def through_calibrate(records):
    hedgerow.build("spec.toml").fit(table((1, 2), rows=600)).calibrate(records, privacy={"epsilon": 50}).save(
        "model.json"
    )


def through_estimator(form):
    def fit(records):
        rows = as_rows(records)
        estimator = HedgerowClassifier(50, features={1: "category"}, grower="random", trees=2, noise_seed=0)
        estimator.fit(form(rows.table), rows.target).model_.save("model.json")

    return fit


INTERFACES = {form: through_python(form) for form in UNTYPED | TYPED}
INTERFACES |= {"command line": through_command_line, "calibrate": through_calibrate}
INTERFACES |= {"estimator": through_estimator(list), "estimator on pandas": through_estimator(pd.DataFrame)}


@pytest.mark.parametrize("name", INTERFACES)
def test_the_same_noisy_numbers_give_the_same_model_for_a_neighbour(name, monkeypatch):
    """The labels that pass the threshold are the neighbour's own, so their spelling shows, as in a checkpoint."""
    Path("spec.toml").write_text(SPEC)
    total, count_labels, numbers, models = Curator.total, Curator.count_labels, {}, []

    def same_sums(self, queries):
        sums = numbers.setdefault(len(asked), total(self, queries))
        asked.append(repr([query.release for query in queries]))
        return [Sum(each.steps.copy(), each.draws) for each in sums]

    def same_counts(self, queries):
        own = count_labels(self, queries)
        first = numbers.setdefault(len(asked), own)
        asked.append(repr([each.labels for each in own]))
        return [attrs.evolve(each, counts=earlier.counts) for each, earlier in zip(own, first, strict=True)]

    monkeypatch.setattr(Curator, "total", same_sums)
    monkeypatch.setattr(Curator, "count_labels", same_counts)
    records = table((True, False) if name in ("records", "dict", "rows", "pandas") else (1, 2), (1.5, 2), 600)
    for added in [], [{"x": None, "kind": None, "y": 1.0, "id": 0}], [{"x": 1e9, "kind": 1.5, "y": 0, "id": 0}]:
        asked = []
        INTERFACES[name](added + records)
        models.append((asked, Path("model.json").read_bytes()))
    assert len(asked) > 5 and models[0] == models[1] == models[2]


def test_no_sum_sees_the_codes_of_an_undeclared_category():
    seen = []

    class Spy:
        def layout(self):
            return Layout(1.0)

        def contribute(self, rows):
            seen.append(
                repr((rows.features[-2:], rows.target[-2:], rows.context["group"][-2:], rows.labels, rows.codes))
            )
            return Contribution(np.ones((len(rows), 1)))

    kind = Column("kind", "category")
    schema = Schema((kind,), Column("y", "category"), context={"group": (kind,)})
    for added in [], [{"kind": "a", "y": -1}]:
        rows = read_rows([*added, {"kind": "b", "y": 0}, {"kind": "c", "y": "many"}], schema)
        clipped_sum(rows, Query(Spy(), Release("spy", "train", 1.0), 0), Secret())
    assert seen[0] == seen[1]
