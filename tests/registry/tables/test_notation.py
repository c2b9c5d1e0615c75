import csv
import io

import pandas as pd
import polars as pl
import pytest

from hedgerow.tables import open_table, read_features
from hedgerow.tables.notation import are_numbers
from hedgerow_core import Column, HedgerowError, Schema

SCHEMA = Schema((Column("x"),), Column("y"))


@pytest.fixture(params=["list", "pandas", "polars", "csv", "parquet", "xlsx"])
def read(request, tmp_path):
    def numbers(*cells):
        frame, path = pl.DataFrame({"x": cells, "y": 0}), tmp_path / f"table.{request.param}"
        if request.param in ("csv", "parquet", "xlsx"):
            getattr(frame, f"write_{request.param.replace('xlsx', 'excel')}")(path)
        table = {"list": {"x": list(cells)}, "pandas": pd.DataFrame({"x": cells}), "polars": frame}
        return read_features(table.get(request.param, path), SCHEMA)[:, 0].tolist()

    return numbers


@pytest.mark.parametrize(
    "values",
    [
        {"$1,200": 1200, "$950": 950, "-$5": -5, "$-6": -6, "($1,300)": -1300, "$ (7)": -7},
        {"1.200,50 €": 1200.5, "1.300 €": 1300, "-0,25\xa0€": -0.25, "7": 7},
        {"1.300 €": 1300},
        {"£1,234,567": 1234567, "£1,200": 1200},
        {"CHF 1'200.50": 1200.5, "20 CHF": 20},
        {"₹1,23,456": 123456},
        {"1,5": 1.5, "2,5-": -2.5, "1 234,25": 1234.25},
    ],
)
def test_amounts_are_numbers_in_any_table(read, values):
    assert read(*values) == list(values.values())
    assert are_numbers(pl.Series([*values, "5 kg", "12%", "$"])).to_list() == [True] * len(values) + [False] * 3


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "€5"], "row 2: '€5' is in another currency"),
        (["$5", "$ -"], "row 2: '. -' is not a number"),
        (["7", "1,234"], "row 2: '1,234' leaves the decimal mark in doubt"),
        (["1.234", "2,5"], "row 1: '1.234' leaves the decimal mark in doubt"),
        (["€1.200"], "decimal mark in doubt"),
        (["1,799 €"], "decimal mark in doubt"),
        (["1.799 €", "2.5 €"], "decimal mark in doubt"),
    ],
)
def test_a_doubtful_amount_is_refused_with_its_row(read, cells, message):
    with pytest.raises(HedgerowError, match=message):
        read(*cells)


def test_between_semicolons_a_point_sets_off_thousands_only_for_an_integer_or_if_the_user_says_so(tmp_path):
    def first(*cells, integer=False, **options):
        csv.writer(text := io.StringIO(), delimiter=";").writerows([("x", "y"), *((cell, 0) for cell in cells)])
        (tmp_path / "table.csv").write_text(text.getvalue())
        schema = Schema((Column("x", integer=integer),), SCHEMA.target)
        return read_features(open_table(tmp_path / "table.csv", **options), schema)[0, 0]

    assert first("1.125", "2.5") == 1.125 and first("1.125", "2,5", decimal=",") == 1125
    with pytest.raises(HedgerowError, match="--decimal"):
        first("1.125", "2,5")
    assert first("1.125", "2,0", integer=True) == 1125
    with pytest.raises(HedgerowError, match="--decimal"):
        first("1.125", "2.0", integer=True)
