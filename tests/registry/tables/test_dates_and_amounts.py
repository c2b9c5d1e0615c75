import tomllib

import pandas as pd
import pytest

import hedgerow
from hedgerow.spec.starter import starter_spec
from samples import OFF

DAYS = ["2023-01-01", "2023-07-01"]


def visits():
    return pd.DataFrame({"day": pd.to_datetime(DAYS * 50), "age": range(100), "y": ["no", "yes"] * 50})


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_starter_spec_leaves_dates_out_in_every_format(tmp_path, form):
    getattr(visits(), f"to_{form}")(tmp_path / "table", index=False)
    text = starter_spec(hedgerow.open_table(tmp_path / "table"), "y", None, public=False)
    assert list(tomllib.loads(text)["data"]["features"]) == ["age"] and "day is left out: it holds dates" in text


@pytest.mark.parametrize("written", ["${}.50", "{}%", "{},50 €"])
def test_a_starter_spec_tells_of_amounts_that_it_takes_for_categories(tmp_path, written):
    visits().assign(fee=[written.format(n) for n in range(100)]).to_csv(tmp_path / "table", index=False)
    with pytest.warns(hedgerow.HedgerowWarning, match="'fee' is taken as a category.*without the sign"):
        starter_spec(hedgerow.open_table(tmp_path / "table"), "y", None, public=False)


def test_a_date_is_one_category_however_it_is_stored():
    table = visits()
    data = {"target": "y", "classes": ["no", "yes"], "features": {"day": {"categories": DAYS}}}
    model = hedgerow.build({"data": data, "privacy": OFF}).fit(table)
    for days in (table.day, table.day.dt.date, DAYS * 50, [f"{day} 00:00:00" for day in DAYS * 50]):
        assert (model.predict(table.assign(day=days)) == table.y).all()
