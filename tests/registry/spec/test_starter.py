import datetime
import tomllib

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.spec.starter import starter_spec

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.arange(600)
RNG = np.random.default_rng(0)
VISITS = pd.DataFrame(
    {"age": RNG.integers(18, 90, 600), "pay": RNG.permutation(10**5)[:600], "y": RNG.permutation(600) % 2}
)
DAYS = pd.Series(pd.date_range("2023-01-01", periods=600))


@pytest.fixture
def start(tmp_path):
    def data(form="csv", public=False, user=None, **columns):
        getattr(VISITS.assign(**columns), f"to_{form}")(tmp_path / "table", index=False)
        spec = tomllib.loads(starter_spec(hedgerow.open_table(tmp_path / "table"), "y", user, public))
        hedgerow.build(spec)
        return spec["data"]

    return data


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("written", "feature"),
    [
        (DAYS, "date"),
        (DAYS.dt.strftime("%d %b %Y"), "date"),
        (DAYS.dt.strftime("%Y%m%d").astype(int), "date"),
        (DAYS.dt.strftime("%m/%d/%Y"), {"type": "date", "day_first": False}),
    ],
)
def test_dates_are_features(start, form, written, feature):
    assert start(form, day=written)["features"]["day"] == feature
    public = start(form, public=True, day=written)["features"]["day"]
    assert (public["min"], public["max"]) == (datetime.date(2023, 1, 1), datetime.date(2024, 8, 22))


@pytest.mark.parametrize("written", ["01/%m/%Y", "%d-%b-%y"])
def test_doubtful_dates_are_left_out_with_a_warning(start, written):
    with pytest.warns(hedgerow.HedgerowWarning, match="'day' is left out"):
        assert "day" not in start(day=DAYS.dt.strftime(written))["features"]


@pytest.mark.parametrize("written", ["${}.50", "$1,{:03}.00", "{},50 €"])
def test_amounts_are_numbers(start, written):
    assert start(fee=[written.format(row % 90) for row in ROWS])["features"]["fee"] in ("number", "integer")


def test_percentages_that_are_taken_for_categories_get_a_warning(start):
    with pytest.warns(hedgerow.HedgerowWarning, match="'fee' is taken as a category.*without the sign"):
        start(fee=[f"{row % 9}%" for row in ROWS])


def test_a_warning_gives_the_row_and_not_the_text(start):
    with pytest.warns(hedgerow.HedgerowWarning, match="1 of 600 rows, starting at row 3") as said:
        start(dose=["ask Ann" if row == 2 else row % 7 for row in ROWS])
    assert "Ann" not in str(said[0].message)


@pytest.mark.parametrize("public", [False, True])
def test_ids_names_and_free_text_are_left_out(start, public):
    data = start(
        public=public,
        record=ROWS + 1000,
        ClaimID=RNG.permutation(10**6)[:600],
        token=[f"{row:x}z" for row in ROWS],
        first_name=[f"Name{row % 25}" for row in ROWS],
        note=[f"came in on day {row % 30} with a cough" for row in ROWS],
        plan_id=ROWS % 3,
        state_name=[f"State{row % 50}" for row in ROWS],
        customer=["new", "old"] * 300,
    )
    assert list(data["features"]) == ["age", "pay", "plan_id", "state_name", "customer"] and "user" not in data
    assert data["features"]["plan_id"] == {"categories": [0, 1, 2]}


@pytest.mark.parametrize("ids", [ROWS % 200, [f"p{row % 200}" for row in ROWS]])
def test_a_persons_id_that_repeats_becomes_the_user(start, ids):
    with pytest.warns(hedgerow.HedgerowWarning, match="'patient_id' .* 200 values in 600 rows, so it is taken"):
        data = start(order_id=ROWS // 2, patient_id=ids)
    assert data["user"] == "patient_id" and list(data["features"]) == ["age", "pay"]
    assert start(user="order_id", order_id=ROWS // 2, patient_id=ids)["user"] == "order_id"


@pytest.mark.parametrize("columns", [{"order_id": ROWS % 200}, {"zper": ROWS // 3}])
def test_any_other_id_that_repeats_is_pointed_out(start, columns):
    with pytest.warns(hedgerow.HedgerowWarning, match=f"'{min(columns)}' looks like an id.*--user"):
        assert "user" not in start(**columns)


def test_a_count_is_a_number_and_numbered_classes_are_not(start):
    assert start(y=RNG.geometric(0.5, 600).clip(1, 9) - 1)["target_type"] == "number"
    assert start(y=ROWS % 5)["classes"] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_short_lists_of_common_values_are_declared_and_ranges_never_are(start, form):
    data = start(
        form,
        smokes=np.where(ROWS % 7, ROWS % 2, np.nan),
        sex=ROWS % 2 + 1,
        plan=["basic", "family", "premium"] * 200,
        grade=ROWS % 3,
        town=[f"T{row % 24}" for row in ROWS],
    )
    assert data["classes"] == [0, 1]
    assert data["features"] == {
        **dict.fromkeys(["age", "pay", "grade"], "integer"),
        "smokes": "boolean",
        "sex": {"categories": [1, 2]},
        "plan": {"categories": ["basic", "family", "premium"]},
        "town": "category",
    }


def test_a_value_that_few_users_hold_is_never_declared(start):
    rare = np.where(ROWS < 100, "rare", "usual")
    assert start(y=rare)["classes"] == ["rare", "usual"]
    with pytest.warns(hedgerow.HedgerowWarning, match="classes of 'y' are not listed"):
        data = start(user="who", who=ROWS // 5, y=rare, job=rare[::-1], dose=(ROWS >= 500) * 70)
    assert "rare" not in str(data) and data["features"]["dose"] == "integer"


@pytest.mark.parametrize("name", ["surname", "patient_last_name", "MothersMaidenName", "NAME_LAST", "lname"])
def test_surnames_are_left_out_however_few_they_are(start, name):
    assert name not in start(**{name: ["Ash", "Elm", "Oak"] * 200})["features"]


def test_classes_that_differ_only_in_case_stay_apart(start):
    with pytest.warns(hedgerow.HedgerowWarning, match="only in letter case"):
        assert start(public=True, y=["AA", "Aa", "aa"] * 200)["classes"] == ["AA", "Aa", "aa"]


Y = VISITS.y.to_numpy()
COST = RNG.lognormal(5, 1, 600)


@pytest.mark.parametrize(
    ("y", "leak"),
    [
        (Y, np.where(ROWS < 10, "open", np.where(Y, "closed", "open"))),
        (Y, Y * COST),
        (Y, np.where(Y, COST, np.nan)),
        (ROWS < 25, (ROWS < 25) + COST / 1e4),
        (COST, np.log(COST).round(1)),
    ],
    ids=["status", "amount", "missing", "rare", "logarithm"],
)
def test_a_column_that_gives_the_target_away_gets_a_warning(start, y, leak):
    with pytest.warns(hedgerow.HedgerowWarning, match="'later' nearly gives 'y' away"):
        assert "later" in start(y=y, later=leak)["features"]


def test_a_strong_feature_or_one_that_only_tells_users_apart_gets_none(start):
    start(score=Y + RNG.normal(0, 0.4, 600))
    start(user="who", who=ROWS // 10, y=COST[ROWS // 10], height=COST[::-1][ROWS // 10])


def test_a_constant_column_is_left_out_but_a_flag_that_is_often_blank_is_not(start):
    features = start(study=1, site="north", flag=np.where(ROWS < 100, "Y", None))["features"]
    assert list(features) == ["age", "pay", "flag"] and features["flag"] == {"categories": ["Y"]}


def test_rows_that_a_fit_would_refuse_get_a_warning(start):
    with pytest.warns(hedgerow.HedgerowWarning, match="'y' is missing in 7 of 600 rows"):
        start(y=np.where(ROWS < 7, np.nan, Y))


def test_the_outlook_follows_the_number_of_users(tmp_path):
    rows = np.arange(120_000)
    pd.DataFrame({"who": rows // 400, "x": rows % 7, "y": rows % 11 > 3}).to_parquet(tmp_path / "table")
    few, many = (starter_spec(hedgerow.open_table(tmp_path / "table"), "y", user, False) for user in ("who", None))
    assert "under 500 users" in few
    assert "rarest class" not in many and "rarest class" in few
    assert "30,000 users or more" in many and "delta" not in tomllib.loads(many)["privacy"]
