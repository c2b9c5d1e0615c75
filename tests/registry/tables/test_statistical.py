import tomllib
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from hedgerow import cli
from hedgerow.tables import open_table, read_features, read_rows
from hedgerow_core import Column, HedgerowError, Schema

NAN = np.nan


def one(column):
    return Schema((column,), Column("y"))


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    """Each format has its own code for an answer that was refused."""
    path, refused = tmp_path / "survey", 9 if request.param == "sav" else "a"
    table = pd.DataFrame({"sex": [1, 2, refused, 1], "age": [30, 99, 41, 52], "id": [7.0, 8, 9, 10], "y": 0.5})
    labels = {"sex": {1: "male", 2: "female", refused: "refused"}, "age": {99: "99 or older"}}
    if request.param == "sav":
        pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges={"sex": [9]})
    else:
        pyreadstat.write_dta(table, path, variable_value_labels=labels, missing_user_values={"sex": ["a"]})
    return path


def test_a_category_has_its_value_labels_and_a_missing_code_is_missing(survey):
    rows = read_rows(survey, Schema((Column("sex", "category"), Column("age", "category")), Column("y")))
    assert rows.labels == {"sex": ["female", "male"], "age": [30, 41, 52, "99 or older"]}
    assert rows.codes["sex"].tolist() == [1, 0, -1, 1]


@pytest.mark.filterwarnings("error")
def test_categories_are_declared_by_label_or_by_code_and_a_number_keeps_its_codes(survey):
    table = open_table(survey)
    for categories in (("Female", "Male"), (2, 1)):
        assert_array_equal(
            read_features(table, one(Column("sex", "category", categories=categories))).T, [[1, 0, NAN, 1]]
        )
    assert read_features(table, one(Column("age")))[:, 0].tolist() == [30, 99, 41, 52]


@pytest.mark.parametrize("missing", [2, "female"])
def test_the_option_missing_takes_a_code_or_a_label(survey, missing):
    assert read_rows(open_table(survey, missing=missing), one(Column("sex", "category"))).labels["sex"] == ["male"]


def test_an_id_is_a_whole_number(survey):
    assert repr(open_table(survey).read([Column("id", "category")]).columns["id"].to_list()) == "[7, 8, 9, 10]"


def test_a_starter_spec_takes_only_a_fully_labelled_column_for_a_category(survey, capfd):
    assert cli.main(["init", str(survey), "--target", "y", "--public"]) == 0
    features = tomllib.loads(capfd.readouterr().out)["data"]["features"]
    assert features["sex"] == {"categories": ["female", "male"]} and features["age"]["max"] == 99


def test_statas_own_types_keep_their_values_or_are_refused(tmp_path):
    table = pd.DataFrame({"dose": np.float32([0.1]), "day": pd.to_datetime([date(2024, 1, 31)]), "y": 0})
    dates = {"day": "td", "month": "tm"}
    table.assign(month=table.day).to_stata(path := tmp_path / "a.dta", convert_dates=dates, write_index=False)
    assert read_rows(path, one(Column("dose", "category"))).labels["dose"] == [0.1]
    assert read_features(path, one(Column("day", date=True))) == 19_753
    with pytest.raises(HedgerowError, match="768 is not a date"):
        read_features(path, one(Column("month", date=True)))


def test_a_file_that_is_cut_short_is_refused(survey):
    survey.write_bytes(survey.read_bytes()[:300])
    with pytest.raises(HedgerowError, match="cannot read"):
        read_features(survey, one(Column("age")))
