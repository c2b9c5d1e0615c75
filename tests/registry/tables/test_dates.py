import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import hedgerow
from hedgerow.tables import open_table, read_features, read_rows
from hedgerow_core import Column, HedgerowError, HedgerowWarning, Schema
from samples import OFF, private

DAY = 19_753  # 2024-01-31
DAYS = ["2023-01-01", "2023-07-01"]


def read(cells, **options):
    table = {"day": cells} if isinstance(cells, list | np.ndarray | pd.Series | pl.Series) else cells
    return read_features(table, Schema((Column("day", date=True, **options),), Column("y")))[:, 0]


@pytest.mark.parametrize("series", [list, pl.Series])
@pytest.mark.parametrize(
    ("hours", "spellings"),
    [
        (0, "2024-01-31|2024/1/31|2024.01.31|20240131|31.01.2024|31. 1. 2024|31/01/2024|1/31/2024|31-01-2024"),
        (0, "31 Jan 2024|31-JAN-2024|31JAN2024|January 31st, 2024|Jan. 31 2024|Wednesday, 31 January 2024|2024-Jan-31"),
        (-720, "2024-01|2024/01|Jan 2024"),
        (14.5, "2024-01-31 14:30:00|2024-01-31T14:30:00.000Z|2024-01-31T15:30+01:00|2024-01-31 14:30:00 UTC"),
        (14.5, "1/31/2024 2:30 PM|31.01.2024 14:30|31JAN2024:14:30:00|Wed, 31 Jan 2024 09:30:00 -0500"),
        (0.5, "1/31/2024 12:30:00 AM"),
    ],
)
def test_every_spelling_gives_the_same_moment(series, hours, spellings):
    for spelling in spellings.split("|"):
        assert_array_equal(read(series([spelling, None])), np.float32([DAY + hours / 24, np.nan]), spelling)


@pytest.mark.parametrize("copies", [1, 50])
def test_every_type_of_date_gives_the_same_moment(copies, tmp_path):
    days = [datetime.date(2024, 1, 31), None] * copies
    stamps = pd.Series(pd.to_datetime(days))
    pd.DataFrame({"day": stamps, "y": 1}).to_excel(tmp_path / "book.xlsx", index=False)
    for cells in (
        days,
        np.array(days, "M8[D]"),
        stamps,
        stamps.astype("category"),
        stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pd.Series(days, dtype=pd.ArrowDtype(pa.date32())),
        pl.Series(days),
        pl.Series(stamps).dt.convert_time_zone("Asia/Tokyo"),
        pd.Series([20240131, None] * copies),
        np.array([DAY, np.nan] * copies),
        tmp_path / "book.xlsx",
    ):
        assert_array_equal(read(cells), [DAY, np.nan] * copies)


def test_a_fit_takes_the_order_of_day_and_month_from_other_rows_and_asks_for_it_to_be_declared():
    schema = Schema((Column("day", date=True),), Column("y"))
    for cells, order in ((["01/02/2024", "31/01/2024"], "true"), (["02/01/2024", "01/31/2024"], "false")):
        with pytest.warns(HedgerowWarning, match=f"day_first = {order}"):
            assert read_rows({"day": cells, "y": [0, 0]}, schema).features[0, 0] == DAY + 1
    with pytest.raises(HedgerowError, match="the day or the month first"):
        read_rows({"day": ["01/02/2024", "31/01/2024", "01/31/2024"], "y": [0, 0, 0]}, schema)


def test_a_files_own_order_comes_before_the_features(tmp_path):
    (path := tmp_path / "days.csv").write_text("day\n02/01/2024\n")
    assert read(open_table(path, date_order="mdy"), day_first=True) == DAY + 1
    assert read(open_table(path, date_order="dmy")) == DAY - 29


def test_a_prediction_takes_the_order_of_day_and_month_from_the_feature():
    assert read(["01/02/2024"], day_first=True) == read(["02/01/2024"], day_first=False) == DAY + 1
    assert read(["31/01/2024", "01/31/2024"]).tolist() == [DAY, DAY]
    assert read(["01.02.2024"]) == read(["02.01.2024"], day_first=False) == read(["02/02/2024"]) - 1 == DAY + 1


def test_the_range_gives_the_century():
    assert read(["31-Jan-24"], min=10_000, max=20_000) == DAY
    assert read(["31-Jan-24"], min=-20_000, max=0) == DAY - 36_525


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["2024-01-31", "01/02/2024"], {}, "row 2: '01/02/2024' may have the day or the month first.*day_first"),
        (["01/02/2024", "31/01/2024"], {}, "the day or the month first"),
        (["01.02.2024", "01.31.2024"], {}, "row 2: .*day_first"),
        (["01/31/2024"], {"day_first": True}, "does not fit day_first = true"),
        (["1/31/24"], {}, "century in doubt"),
        (["2024-02-30"], {}, "is not a date"),
        (["31 Foo 2024"], {}, "is not a date"),
        (["45322"], {}, "is not a date"),
        ([1_706_659_200], {}, "is not a date"),
    ],
)
def test_a_doubtful_date_is_refused_by_name(cells, options, message):
    with pytest.raises(HedgerowError, match=f"column 'day', .*{message}"):
        read(cells, **options)


@pytest.mark.parametrize("feature", ['"date"', "{ min = 2015-01-01, max = 2025-01-01 }", '{ min = "2015-01-01" }'])
def test_a_model_learns_from_dates_and_keeps_them_in_its_file(tmp_path, feature):
    days = np.datetime64("2015-01-01") + np.random.default_rng(0).integers(0, 3650, 8000)
    table = pl.DataFrame({"day": days, "y": 1 * (days > np.datetime64("2021-06-01"))})
    table.write_csv(tmp_path / "rows.csv", date_format="%d/%m/%Y")
    text = f'[data]\ntarget = "y"\nfeatures = {{ day = {feature} }}\n[privacy]\nepsilon = 1\nnoise_seed = 0'
    (tmp_path / "spec.toml").write_text(text)
    hedgerow.build(tmp_path / "spec.toml").fit(tmp_path / "rows.csv").save(tmp_path / "model.json")
    assert (hedgerow.load(tmp_path / "model.json").predict(table) == table["y"].to_numpy()).mean() > 0.97


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"type": "date", "min": 2015}, "bounds are dates too"),
        ({"min": 0, "max": "2024-01-31"}, "bounds are dates too"),
        ({"min": "01/02/2024"}, "a date such as 2024-01-31"),
        ({"min": "2025-01-01", "max": "2024-01-01"}, "the range is empty"),
        ({"type": "date", "categories": DAYS}, "not both"),
    ],
)
def test_a_bad_date_feature_is_refused(feature, message):
    with pytest.raises(HedgerowError, match=f"data.features.day: .*{message}"):
        hedgerow.build({"data": {"target": "y", "features": {"day": feature}}, "privacy": private()})


def test_a_date_is_one_category_however_it_is_stored():
    table = pd.DataFrame({"day": pd.to_datetime(DAYS * 50), "y": ["no", "yes"] * 50})
    data = {"target": "y", "classes": ["no", "yes"], "features": {"day": {"categories": DAYS}}}
    model = hedgerow.build({"data": data, "privacy": OFF}).fit(table)
    for days in (table.day, table.day.dt.date, DAYS * 50, [f"{day} 00:00:00" for day in DAYS * 50]):
        assert (model.predict(table.assign(day=days)) == table.y).all()
