import io
import math
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.sklearn import HedgerowClassifier
from hedgerow.sklearn.columns import describe_features

AGES = np.random.default_rng(0).integers(18, 90, 1500).tolist()
LABELS = [int(age > 50) for age in AGES]


def kind(cells, private=True, frame=pd.DataFrame, **given):
    return describe_features(frame({"x": cells}), ["x"], given.get("features"), given.get("bounds"), private)["x"]


def types_seen(X, y):
    """All that a private fit takes from the types of its input, or None if it is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            fitted = HedgerowClassifier(5, grower="random", trees=1, noise_seed=0).fit(X, y)
    except HedgerowError:
        return None
    return repr((fitted.model_.spec["data"], fitted.model_.classes, fitted.classes_))


@pytest.mark.parametrize(("age", "label"), [(40.5, 1), (math.nan, 1), (40, 1.0), (40, "unknown"), (True, 1)])
@pytest.mark.parametrize("form", [list, np.array])
def test_one_row_of_a_list_or_array_decides_no_type(form, age, label):
    X = [[each] for each in AGES]
    assert types_seen(form([*X, [age]]), form([*LABELS, label])) in (types_seen(form(X), form(LABELS)), None)


@pytest.mark.parametrize("kind", [int, bool, float])
@pytest.mark.parametrize("label", ["unknown", 1, 1.0, True, 7])
def test_one_label_of_a_list_decides_no_type(kind, label):
    X, y = [[each] for each in AGES], [*map(kind, LABELS)]
    assert types_seen([*X, [40]], [*y, label]) == types_seen(X, y) is not None


@pytest.mark.parametrize("row", [",True,1", "?,True,1", "old,True,1", "4,,1", "4,2,1", "4,True,1.0", "4,True,unknown"])
def test_one_row_of_a_parsed_file_decides_no_type(row):
    text = "age,smoker,y\n" + "".join(f"{age},{age % 2 == 0},{y}\n" for age, y in zip(AGES, LABELS, strict=True))
    without, added = (pd.read_csv(io.StringIO(each)) for each in (text, text + row))
    expected = types_seen(without[["age", "smoker"]], without.y)
    assert expected is not None
    assert types_seen(added[["age", "smoker"]], added.y) in (expected, None)


@pytest.mark.filterwarnings("error")
def test_objects_are_typed_by_what_they_hold():
    assert kind(pd.Series([1.5, None, Decimal("2.25"), 7], dtype=object)) == "number"
    assert kind([True, None, False]) == "boolean"
    assert kind(["york", "ely", "7"]) == kind(["007", "012"]) == kind([None, None], private=False) == "category"
    assert kind(pd.Categorical([1, 2])) == "category"
    assert (kind([1, 2]), kind([1, 2], private=False)) == ("number", "integer")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_doubtful_column_of_text_is_named(frame):
    with pytest.warns(HedgerowWarning, match="'x' is text, but is read as numbers"):
        assert kind(["1.50", "?", "3"], frame=frame) == "number"
    with pytest.warns(HedgerowWarning, match="'x' is read as categories.*row 4"):
        assert kind(["0", "1", "2", "3+", "3+"], frame=frame) == "category"
    with pytest.raises(HedgerowError, match="'x' holds numbers, except in row 31"):
        kind([*map(str, range(30)), "n.k."], frame=frame)
    with warnings.catch_warnings(action="error"):
        assert kind(["1", "2"], frame=frame, features={"x": "category"}) == "category"


@pytest.mark.parametrize("cells", [[None, None], [True, None], ["ely", None], [1.5, "low"], [*[1.5] * 10, "<0.1"]])
def test_one_row_cannot_decide_the_type_of_a_sparse_column(cells):
    with pytest.raises(HedgerowError, match="one row decides the type of the column 'x'"):
        kind(cells)
    assert kind(cells, features={"x": "category"}) == "category"


def test_an_entry_without_a_type_adds_to_the_columns_own():
    assert kind([1.5], features={0: {"integer": True}}, bounds=(0, 9)) == {"min": 0, "max": 9, "integer": True}
