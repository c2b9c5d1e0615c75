import contextlib
import json

import numpy as np
import pandas as pd
import pytest

import hedgerow
from samples import OFF, private

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")


def people(rows=20_000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.choice([30, 40, 50], rows),
            "year": rng.integers(1997, 2003, rows),
            "debt": rng.lognormal(8, 1, rows) * rng.choice([-1, 1], rows),
            "job": rng.choice(["clerk", "nurse", "pilot"], rows),
        }
    )
    return table.assign(y=np.where(table.age + rng.normal(0, 5, rows) > 40, "yes", "no"))


def fit(table, privacy=None, **data):
    features = {"age": "integer", "year": "number", "debt": "number", "job": "category"}
    spec = {"data": {"target": "y", "features": features, **data}, "privacy": privacy or private()}
    return hedgerow.build(spec).fit(table)


def test_ranges_categories_and_classes_are_found_and_paid_for():
    table = people()
    model = fit(table)
    age, year, debt, job = model.schema.features
    assert (job.categories, model.classes) == (("clerk", "nurse", "pilot"), ["no", "yes"])
    assert 0 < age.min <= 30 and 50 <= age.max <= 128
    assert 1800 < year.min < 1997 and 2002 <= year.max < 2200
    assert table.debt.between(debt.min, debt.max).mean() > 0.97 and debt.max < 1e6
    assert {"ranges", "labels of job", "labels of y"} <= {release.name for release in model.privacy.releases}
    assert model.privacy.epsilon == 1.0
    assert (model.predict(table) == table.y).mean() > 0.8


def test_nothing_in_the_file_follows_one_unusual_user(tmp_path):
    table = people().assign(id=range(20_000))
    odd = pd.DataFrame({"age": 11_700, "year": 1, "debt": 1e20, "job": "astronaut", "y": "maybe", "id": [-1] * 5000})
    for seed in range(3):
        model = fit(pd.concat([table, odd]), private(seed=seed), user="id")
        model.save(tmp_path / "model.json")
        text = json.dumps(json.loads((tmp_path / "model.json").read_text()))
        assert "astronaut" not in text and "maybe" not in text
        assert [column.max < 1e6 for column in model.schema.features[:3]] == [True] * 3
        assert model.schema.features[0].max <= 256


def test_without_privacy_everything_is_found():
    table = people(500)
    table.loc[0, ["age", "job"]] = 11_700, "astronaut"
    age, _, debt, job = fit(table, OFF).schema.features
    assert "astronaut" in job.categories and age.max >= 11_700
    assert table.debt.between(debt.min, debt.max).all()


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
def test_labels_that_differ_in_case_stay_apart_unless_one_is_a_slip(privacy):
    table = people().assign(y=["AA", "Aa", "aa", "BB"] * 5000)
    table.loc[:20, "job"] = table.job[:21].replace("nurse", "NURSE")
    table.loc[table.job == "pilot", "job"] = np.where(table.age[table.job == "pilot"] > 30, "a pilot", "a\xa0pilot")
    with pytest.warns(hedgerow.HedgerowWarning, match="'y' has 3 labels that differ only in letter case"):
        model = fit(table, privacy)
    assert model.classes == ["AA", "Aa", "BB", "aa"]
    assert model.schema.features[3].categories == ("a pilot", "clerk", "nurse")


RNG = np.random.default_rng(1)
TARGETS = {
    "admissions": (RNG.negative_binomial(0.3, 0.7, 20_000).clip(0, 8), None),
    "visits": (RNG.poisson(2, 20_000).clip(0, 8), None),
    "claims": (RNG.poisson(0.1, 20_000), None),
    "few visits": (RNG.poisson(0.3, 3000), None),
    "mostly zero": ((RNG.random(20_000) < 0.05) * RNG.lognormal(5, 1, 20_000), None),
    "whole costs": ((RNG.random(20_000) < 0.3) * RNG.lognormal(5, 1, 20_000).round(), None),
    "rare outcome": ((RNG.random(20_000) < 0.01) * 1.0, [0, 1]),
    "three classes": (RNG.choice(3, 20_000, p=[0.7, 0.25, 0.05]), [0, 1, 2]),
    "digits": (RNG.integers(0, 10, 20_000), list(range(10))),
}


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
@pytest.mark.parametrize(("y", "classes"), TARGETS.values(), ids=TARGETS)
def test_an_untyped_count_or_cost_is_a_number_and_numbered_classes_are_not(y, classes, privacy):
    data = {"target": "y", "features": {"x": "boolean"}}
    model = hedgerow.build({"data": data, "privacy": privacy, "model": {"trees": 2}}).fit({"x": y > 0, "y": y})
    assert model.classes == classes


def test_the_found_range_of_a_long_tailed_target_holds_nearly_all_of_its_mean():
    table = people(6000).assign(y=np.random.default_rng(0).lognormal(4, 1.8, 6000))
    for seed in range(3):
        target = fit(table, private(seed=seed), features={"age": "integer"}).schema.target
        assert table.y.clip(*target.bounds).mean() > 0.98 * table.y.mean()


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
def test_the_targets_type_is_found_unless_the_spec_gives_it(privacy):
    table = people()
    codes, values = table.assign(y=table.age // 10), table.assign(y=table.age + table.debt % 1)
    assert fit(codes, privacy).classes == [3, 4, 5]
    assert fit(codes, privacy, target_type="number").classes is None
    assert np.abs(fit(values, privacy).predict(table) - values.y).mean() < 1


def test_a_declared_bound_is_kept():
    model = fit(people(), features={"age": {"min": 18}, "year": {"max": 2100}})
    assert (model.schema.features[0].min, model.schema.features[1].max) == (18, 2100)


def test_the_finders_share_takes_effect():
    def multiplier(**data):
        return next(r.noise_multiplier for r in fit(people(), **data).privacy.releases if r.name == "labels of job")

    assert multiplier(finder={"share": 0.25}) < multiplier()


@pytest.mark.parametrize(("target", "advice"), [("category", "data.classes"), ("number", "target_range")])
def test_too_few_users_for_the_target_is_an_error_with_advice(target, advice):
    with pytest.raises(hedgerow.HedgerowError, match=advice):
        fit(people(20).assign(y=[0, 1] * 10), target_type=target)


def test_too_few_users_for_a_feature_is_a_warning():
    with pytest.warns(hedgerow.HedgerowWarning, match="nothing to split on in .*'job'"):
        fit(people(20), classes=["no", "yes"])


def test_classes_that_a_shared_search_misses_get_one_of_their_own():
    table = people(1000).assign(y=["no"] * 880 + ["yes"] * 120, **{f"c{j}": "a" for j in range(20)})
    features = {f"c{j}": "category" for j in range(20)}
    for seed in range(3):
        assert fit(table, private(seed=seed), features=features).classes == ["no", "yes"]


def test_classes_that_leave_many_users_out_are_refused():
    table = people(4000).assign(y=["a", "b"] * 1400 + [f"rare{j}" for j in range(1200)])
    with pytest.raises(hedgerow.HedgerowError, match=r"data\.classes"):
        fit(table)


def test_a_target_that_is_mostly_zero_is_not_taken_for_two_classes():
    table = people()
    table["y"] = np.select([table.age == 30, table.age == 40], [0, 1], table.debt.abs())
    assert fit(table).classes is None


@pytest.mark.parametrize(("start", "width"), [(1.7e9, 86_400), (-74.05, 0.1)], ids=["timestamp", "longitude"])
def test_a_narrow_range_far_from_zero_is_found(start, width):
    table = people().assign(x=np.linspace(start, start + width, 20_000))
    low, high = fit(table, features={"x": "number"}).schema.features[0].bounds
    assert table.x.between(low, high).mean() > 0.99 and high - low < 30 * width


def test_the_values_of_a_column_that_is_mostly_zero_are_found():
    table = people().assign(x=np.where(np.arange(20_000) < 250, 3000, 0))
    features = {"x": "number", "age": "number", "year": "number", "debt": "number"}
    for seed in range(3):
        assert 3000 <= fit(table, private(seed=seed), features=features).schema.features[0].max < 1e6


def test_the_targets_range_does_not_depend_on_how_wide_the_table_is():
    table = people(600).assign(y=lambda table: table.age * 1.5, **{f"x{j}": 1.0 for j in range(60)})
    low, high = fit(table, features={f"x{j}": "number" for j in range(60)}, target_type="number").schema.target.bounds
    assert 0 <= low <= 45 and 75 <= high < 10_000


def test_too_few_users_for_a_target_of_unknown_type_is_an_error_with_advice():
    with pytest.raises(hedgerow.HedgerowError, match=r"data\.classes, or give data\.target_range"):
        fit(people(20))


def test_a_small_table_that_hides_a_class_is_nearly_always_refused():
    table, kept = people(280).assign(y=["a"] * 125 + ["b"] * 105 + ["c"] * 50), []
    for seed in range(30):
        with contextlib.suppress(hedgerow.HedgerowError):
            kept.append(fit(table, private(seed=seed)).classes)
    assert sum(len(classes) < 3 for classes in kept) <= 4


def spent(model):
    """The part of a budget of epsilon 1 that went to the target's type and classes."""
    paid = [r for r in model.privacy.releases if r.name in ("labels of y", "target type", "user count")]
    return sum(r.count * (3.73 / r.noise_multiplier) ** 2 for r in paid)


@pytest.mark.parametrize(("y", "most"), [(["no", "yes"] * 400, 0.2), (np.linspace(0, 1, 800), 0.03)])
def test_a_plain_target_of_a_small_table_takes_little_budget(y, most):
    shares = [spent(fit(people(800).assign(y=y), private(seed=seed), features={"age": "integer"})) for seed in range(5)]
    assert np.median(shares) < most


def test_a_numbered_class_too_rare_to_be_named_is_found_beside_the_common_one():
    table, found = people(600).assign(y=[0] * 560 + [1] * 40), []
    for seed in range(10):
        with contextlib.suppress(hedgerow.HedgerowError):
            found.append(fit(table, private(seed=seed), features={"age": "integer"}, target_type="category").classes)
    assert found.count([0, 1]) >= 7
