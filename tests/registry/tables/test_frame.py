import subprocess
import sys
import warnings

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hedgerow.tables import Labelled, read_context, read_features, read_rows
from hedgerow_core import Column, HedgerowError, HedgerowWarning, Schema

NAN = np.nan
TARGET = Column("y", "category", categories=("no", "yes"))
SCHEMA = Schema((Column("age"), Column("job", "category", categories=("a", "b", "c"))), TARGET)
NUMERIC = Schema((Column("p"), Column("q")), TARGET)
FORMS = {
    "dict": dict,
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas categorical": lambda columns: pd.DataFrame(columns).astype("category"),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars categorical": lambda columns: pl.DataFrame(columns).with_columns(pl.col(pl.String).cast(pl.Categorical)),
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
sizes = pytest.mark.parametrize("copies", [1, 50])  # short and long columns are read by different code


def one(column):
    return Schema((column,), TARGET)


@forms
@sizes
def test_columns_match_by_name_and_categories_by_value(form, copies):
    columns = {"extra": [1, 2, 3], " JOB": ["c", None, " B "], "y": ["yes", "No", "no"], "Age ": [30, 40, None]}
    rows = read_rows(form({name: cells * copies for name, cells in columns.items()}), SCHEMA)
    assert_array_equal(rows.features, [[30, 2], [40, NAN], [NAN, 1]] * copies)
    assert rows.features.dtype == np.float32 and rows.features.flags.c_contiguous
    assert rows.target.tolist() == [1, 0, 0] * copies
    assert rows.user.tolist() == list(range(3 * copies))


@forms
@sizes
def test_an_unknown_category_is_missing_and_the_holder_is_told(form, copies):
    with pytest.warns(HedgerowWarning, match=f"'job'.* in {copies} of {2 * copies} rows, starting at row 1;") as said:
        features = read_features(form({"age": [1, 2] * copies, "job": ["zebra", "b"] * copies}), SCHEMA)
    assert_array_equal(features[:, 1], [NAN, 1] * copies)
    assert "zebra" not in str(said[0].message)


@forms
@sizes
@pytest.mark.parametrize(
    ("declared", "cells"),
    [
        ((5, 7), [7.0, None, 5.0]),
        ((5, 7), ["7", "NA", "5.0"]),
        (("5", "7"), [7, None, 5]),
        ((False, True), ["TRUE", "", "false"]),
        (("false", "true"), [True, None, False]),
        (("01", "1"), ["1", None, "01"]),
        (("a", "A"), ["A ", None, "a"]),
        (("ZA", "NA"), ["NA", "", "za"]),
        (("K", "Na"), ["Na", "NA", "K"]),
        (("tea", "caf\xe9"), ["cafe\u0301", None, "tea"]),
    ],
)
def test_other_spellings_of_a_category_match(form, copies, declared, cells):
    features = read_features(form({"x": cells * copies}), one(Column("x", "category", categories=declared)))
    assert_array_equal(features[:, 0], [1, NAN, 0] * copies)


@sizes
@pytest.mark.parametrize("series", [np.asarray, pd.Series, pl.Series])
def test_a_float32_cell_matches_the_category_that_it_stands_for(series, copies):
    table = {"x": series(np.float32([0.2, 0.1] * copies))}
    assert read_features(table, one(Column("x", "category", categories=(0.1, 0.2))))[:2, 0].tolist() == [1, 0]


@forms
@sizes
def test_numbers_in_text_are_read_and_other_text_is_refused(form, copies):
    cells = [" 1.5", "NA", "?", "\N{MINUS SIGN}2\N{FULLWIDTH FULL STOP}0", "1e400", "True"] * copies
    assert_array_equal(read_features(form({"x": cells}), one(Column("x")))[:6, 0], [1.5, NAN, NAN, -2, np.inf, 1])
    with pytest.raises(HedgerowError, match=f"column 'x', row {len(cells) + 1}: '5 kg' is not a number"):
        read_features(form({"x": [*cells, "5 kg"]}), one(Column("x")))


@forms
@sizes
def test_digits_with_an_underscore_are_not_a_number(form, copies):
    with pytest.raises(HedgerowError, match="'2023_01' is not a number"):
        read_features(form({"x": ["2023_01", "5"] * copies}), one(Column("x")))


@pytest.mark.parametrize("cells", [np.array([1], "M8[ns]"), np.array([1], "m8[ns]"), np.array([1j])])
def test_times_and_complex_values_are_not_numbers(cells):
    with pytest.raises(HedgerowError, match="is not a number"):
        read_features(pd.DataFrame({"x": cells}), one(Column("x")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"age": [1], "jobs": ["a"]}), "no column 'job'; is 'jobs' meant"),
        (pd.DataFrame([[1, "a", "b"]], columns=["age", "job", "job"]), "2 columns named 'job'"),
        (pl.DataFrame({"age": [1], "Job": ["a"], "JOB": ["b"]}), "2 columns named 'job'"),
        ({"age": [1], "job": ["a", "b"]}, "different lengths"),
        ([[1, "a"], [2]], "different lengths"),
        (np.zeros((4, 3)), r"shape \(rows, 2\)"),
        (np.zeros(2), r"shape \(rows, 2\)"),
        (None, "there is no table"),
        (7, "got int"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message):
    with pytest.raises(HedgerowError, match=message):
        read_features(table, SCHEMA)


@forms
def test_a_category_may_first_appear_far_down(form):
    features = read_features(form({"age": [1] * 5003, "job": ["b"] * 5000 + ["c", None, "a"]}), SCHEMA)
    assert_array_equal(features[-4:, 1], [1, 2, NAN, 0])


def test_names_that_differ_only_in_case_stay_apart():
    schema = Schema((Column("x"), Column("X")), TARGET)
    assert read_features({"X": [1], "x": [2]}, schema).tolist() == [[2, 1]]
    with pytest.raises(HedgerowError, match="no column 'X'"):
        read_features({"x": [2]}, schema)


@pytest.mark.parametrize("form", [list, lambda rows: np.array(rows, object), pd.DataFrame])
def test_arrays_hold_the_features_in_order_and_targets_are_read_by_position(form):
    targets = pd.Series(["yes", "no", "no"], index=[2, 0, 1])
    rows = read_rows(Labelled(form([[1, "c"], [None, "a"], [3.5, None]]), targets), SCHEMA)
    assert_array_equal(rows.features, [[1, 2], [NAN, 0], [3.5, NAN]])
    assert rows.target.tolist() == [1, 0, 0]


def test_a_float32_array_is_not_copied():
    array = np.ones((5, 2), np.float32)
    assert read_features(array, NUMERIC) is array
    assert read_rows(Labelled(array, [["no"]] * 5), NUMERIC).features is array


def test_masked_cells_are_missing_and_huge_ones_infinite():
    assert_array_equal(read_features(np.ma.array([[1, 2]], mask=[[0, 1]]), NUMERIC), [[1, NAN]])
    with warnings.catch_warnings(action="error"):
        assert read_features(np.array([[1e300, -np.inf]]), NUMERIC).tolist() == [[np.inf, -np.inf]]


def test_arrays_are_read_without_polars():
    script = """
import sys, numpy as np
from hedgerow.tables import Labelled, read_rows
from hedgerow_core import Column
from hedgerow_core import Schema
schema = Schema((Column("age"), Column("job", "category")), Column("y", "category", categories=("no",)))
read_rows(Labelled(np.array([[1, "a"]] * 100, object), ["no"] * 100), schema)
sys.exit("polars" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["no", "maybe"], "row 2: found 'maybe', but the declared classes are 'no', 'yes'"),
        (["no", None], "row 2: the target is missing"),
        (["no"], "2 rows but 1 targets"),
        ([["no", "no"]] * 2, "one value for each row"),
    ],
)
def test_a_bad_target_is_refused(targets, message):
    with pytest.raises(HedgerowError, match=message):
        read_rows(Labelled(np.zeros((2, 2)), targets), NUMERIC)


def test_each_column_of_a_target_is_encoded_on_its_own(tmp_path):
    schema, features = attrs.evolve(one(Column("x")), further=(Column("days"),)), np.zeros((2, 1))
    (table := pl.DataFrame({"days": [5, 7.5], "x": 0, "y": ["yes", "no"]}, strict=False)).write_csv(tmp_path / "a.csv")
    apart = (table, table.to_pandas(), [["yes", 5], ["no", 7.5]], table.to_numpy(structured=True))
    for source in (table, tmp_path / "a.csv", *(Labelled(features, target) for target in apart)):
        assert read_rows(source, schema).target.tolist() == [[1, 5], [0, 7.5]]
    with pytest.raises(HedgerowError, match=r"shape \(rows, 2\) holding 'y', 'days'"):
        read_rows(Labelled(features, ["yes", "no"]), schema)
    with pytest.raises(HedgerowError, match="column 'days', row 2: the target is missing"):
        read_rows(Labelled(features, [["yes", 5], ["no", None]]), schema)


def test_a_label_outside_found_classes_is_nan_and_a_value_is_not_clipped():
    found = attrs.evolve(NUMERIC, target=attrs.evolve(TARGET, found=True))
    with pytest.warns(HedgerowWarning, match="class that was not found in 1 of 2 rows, starting at row 2"):
        assert_array_equal(read_rows(Labelled(np.zeros((2, 2)), ["yes", "rare"]), found).target, [1, NAN])
    with pytest.warns(HedgerowWarning, match="in another case or spelling in 1 of 2 rows, starting at row 1"):
        assert_array_equal(read_rows(Labelled(np.zeros((2, 2)), ["Yes", "no"]), found).target, [1, 0])
    ranged = attrs.evolve(NUMERIC, target=Column("y", min=0, max=1))
    assert read_rows(Labelled(np.zeros((2, 2)), [-5, np.inf]), ranged).target.tolist() == [-5, np.inf]


@forms
@sizes
@pytest.mark.parametrize(
    ("cells", "labels"),
    [(["b", " b", "B"], ["b", "b", "B"]), ([3, 3, 1], [3, 3, 1]), ([0.5, 0.5, 1.5], [0.5, 0.5, 1.5])],
)
def test_an_undeclared_category_keeps_its_spellings_and_type(form, copies, cells, labels):
    rows = read_rows(form({"x": cells * copies, "y": ["no"] * 3 * copies}), one(Column("x", "category")))
    assert repr([rows.labels["x"][code] for code in rows.codes["x"][:3]]) == repr(labels)


@sizes
@pytest.mark.parametrize("intruder", [True, 1.0, "1", [1]])
def test_one_row_cannot_change_how_the_others_are_labelled(intruder, copies):
    cells = pd.Series([intruder, *[1, 1] * copies], dtype=object)
    rows = read_rows({"x": cells, "y": ["no"] * len(cells)}, one(Column("x", "category")))
    assert repr(rows.labels["x"][rows.codes["x"][-1]]) == "1"


def user_ids(form, labels):
    table = form({"x": [0] * len(labels), "y": ["no"] * len(labels), "who": labels})
    return read_rows(table, Schema((Column("x"),), TARGET, "who")).user.tolist()


@forms
@sizes
def test_a_user_has_one_id_in_any_spelling_and_any_table(form, copies):
    ann, seven = user_ids(dict, ["ann"])[0], user_ids(dict, [7])[0]
    assert user_ids(form, ["ann", " ann ", "007", "7.0"] * copies) == [ann, ann, seven, seven] * copies
    assert user_ids(form, [7.0] * 2 * copies)[0] == user_ids(form, ["7"] * 2 * copies)[0] == seven != ann
    assert len(set(user_ids(form, [2**60, 2**60 + 1, -1] * copies))) == 3


@forms
@sizes
def test_ids_that_differ_only_in_case_or_notation_are_different_users(form, copies):
    with pytest.warns(HedgerowWarning, match="'who' has ids that differ only in letter case"):
        assert len(set(user_ids(form, ["aB", "Ab", "ab", "1e3", "1E3", "1000", "true", "1"] * copies))) == 8


@forms
@sizes
@pytest.mark.parametrize("labels", [["ann", None], ["ann", " "], ["7", "NA"], [7, None]])
def test_a_missing_user_is_refused(form, copies, labels):
    with pytest.raises(HedgerowError, match="row 2: the user is missing"):
        user_ids(form, labels * copies)


def test_an_array_cannot_stand_in_for_a_table_with_users():
    with pytest.raises(HedgerowError, match="data frame with the column 'who'"):
        read_rows(Labelled(np.zeros((1, 2)), ["no"]), attrs.evolve(NUMERIC, user="who"))


def test_context_has_a_value_or_a_vector_for_each_row():
    roles = {"group": (SCHEMA.features[1],), "weight": (Column("w"),), "embedding": (Column("age"),)}
    context = read_context({"job": ["c", None], "w": [0.1, 2], "age": [3, 4]}, attrs.evolve(SCHEMA, context=roles))
    assert_array_equal(context["group"], [2, NAN])
    assert context["weight"].tolist() == [0.1, 2] and context["embedding"].tolist() == [[3], [4]]


@pytest.mark.parametrize("library", [pd, pl])
def test_an_empty_table_gives_no_rows(library):
    table = library.DataFrame({"age": [1], "job": ["a"], "y": ["no"], "who": ["ann"]}).head(0)
    assert read_rows(table, attrs.evolve(SCHEMA, user="who")).features.shape == (0, 2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("aAbN 017.,e-", max_size=4) | st.none(), min_size=1, max_size=6), st.sampled_from([*FORMS]))
@pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
def test_a_row_is_encoded_the_same_alone_and_in_any_batch(cells, form):
    schema = one(Column("x", "category", categories=("a", "A", "b", 1, "07", 0.1)))
    alone = [read_features({"x": [cell]}, schema)[0, 0] for cell in cells]
    assert_array_equal(read_features(FORMS[form]({"x": cells * 70}), schema)[: len(cells), 0], alone)


@pytest.mark.parametrize("form", [lambda ages: ages[:, None], lambda ages: {"age": ages}])
@pytest.mark.parametrize("rows", [5, 5000])
def test_many_values_out_of_range_get_a_warning_and_a_few_do_not(form, rows):
    schema, ages = one(Column("age", min=18, max=90)), np.linspace(20, 95, rows)
    with warnings.catch_warnings(action="error"):
        read_features(form(ages), schema)
    with pytest.warns(HedgerowWarning, match=f"'age' .* outside the model's range in {rows:,} of {rows:,} rows"):
        read_features(form(12 * ages), schema)
