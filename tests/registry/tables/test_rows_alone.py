"""A row's answer depends on nothing but the row and the model. Other rows can only get it refused."""

import csv
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow_core import HedgerowError
from samples import OFF

CELLS = {
    "x": "1.125|1,125|2.5|2,5|1.125,5|1,125.5|1 125|7|$1,125|$2.5|$1.125|1.125 €|1,125 €|2,5 €|(7)|1e3|NA|true|",
    "day": "01/12/2024|03/04/2024|25/12/2024|12/25/2024|01.12.2024|2024-06-30|2024-06-30 12:00:00|3 Apr 24|20240201|",
    "code": "250|250.0|250.00|0250|V45|v45| V45|2,5|2.5|NA|",
}
CAUSES = "decimal mark in doubt|another currency|the day or the month first"
pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    x, day, code = 2000 * rng.random(3000) ** 4, rng.integers(0, 366, 3000), rng.integers(0, 4, 3000)
    codes = [250, "250.00", "V45", 2.5]
    table = {"x": x, "day": 19_723 + day, "code": [codes[at] for at in code], "y": np.log1p(x) + day / 50 + code}
    features = {"x": "number", "day": {"min": "2024-01-01", "max": "2024-12-31"}, "code": {"categories": codes}}
    return hedgerow.build({"data": {"target": "y", "features": features}, "privacy": OFF}).fit(table)


@pytest.mark.parametrize("form", [",", ";", "parquet", "polars", "lists"])
@pytest.mark.parametrize("name", CELLS)
def test_a_row_gets_one_answer_in_every_batch_or_a_refusal_that_names_the_cause(model, tmp_path, form, name):
    answers = {}

    @settings(derandomize=True, max_examples=60, deadline=None)
    @given(st.lists(st.sampled_from(CELLS[name].split("|")), min_size=1, max_size=4), st.sampled_from([1, 40]))
    def check(cells, copies):
        columns = {"x": "7", "day": "2024-02-01", "code": "V45"}
        columns = {key: (cells if key == name else [cell] * len(cells)) * copies for key, cell in columns.items()}
        table = {"lists": columns, "polars": pl.DataFrame(columns)}.get(form, tmp_path / "table")
        if form == "parquet":
            pl.DataFrame(columns).write_parquet(table)
        elif form in ",;":
            with table.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, delimiter=form).writerows([columns, *zip(*columns.values(), strict=True)])
        try:
            predictions = model.predict(table)
        except HedgerowError as error:
            assert re.search(f"column {name!r}, row .*({CAUSES})", str(error))
            return
        for cell, prediction in zip(cells * copies, predictions, strict=True):
            assert answers.setdefault(cell, prediction) == prediction, cell

    check()
    assert len(set(answers.values())) >= 4


def test_codes_that_are_equal_as_numbers_keep_their_own_predictions_in_a_csv_file(tmp_path):
    codes = ["250.0", "250.00", "345.1", "345.10", "V45"]
    pl.DataFrame({"code": codes * 40, "y": [0.5, 10, 20, 30, 40] * 40}, strict=False).write_csv(tmp_path / "a.csv")
    model = hedgerow.build({"data": {"target": "y", "features": {"code": "category"}}, "privacy": OFF})
    assert model.fit(tmp_path / "a.csv").predict(tmp_path / "a.csv")[:5] == pytest.approx([0.5, 10, 20, 30, 40], abs=1)
