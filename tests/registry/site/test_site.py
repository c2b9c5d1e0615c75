"""A site, asked directly. test_flower.py asks real ones."""

import json
import math

import attrs
import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.site import Site
from hedgerow_core import BudgetError, Column, Federation, HedgerowError, LabelQuery, Query, Release, Schema, SiteFit
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import BinCounts, Count
from hedgerow_plugins.trees.grid import Grid

ROWS = 2000
DATA = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}, "job": "category"}}
X, JOB = Column("x", min=0.0, max=1.0), Column("job", "category")
SCHEMA = Schema((X,), Column("y", "category", categories=(0, 1)))
CAPACITY = Gaussian().capacity(1.0, 1e-5)
COUNTS = Count(classes=2)


def write_table(folder, rows=ROWS):
    row = np.arange(rows)
    jobs = ["astronaut", *["nurse"] * (rows - 1)]
    pl.DataFrame({"x": row / rows, "job": jobs, "salary": row, "y": row % 2}).write_csv(folder / "rows.csv")


@pytest.fixture
def site(tmp_path):
    write_table(tmp_path)

    def opened(**terms):
        usual = {"name": "north", "table": "rows.csv", "ledger": "ledger", "data": DATA, "privacy": {"epsilon": 1.0}}
        (tmp_path / "site.json").write_text(json.dumps(usual | terms))
        return Site.open(tmp_path / "site.json")

    return opened


def release(share, stage="train", **claims):
    return Release("counts", stage, 1 / math.sqrt(share * CAPACITY), **claims)


def fit_of(name, schema, holdouts, exact=False):
    return SiteFit(name, schema, holdouts, Federation(("north",), trusts_coordinator=exact))


def store_of(site, *fit):
    return site.store(fit_of(*fit))


def ask(site, share, index=0, stage="train", fit="first", holdout=0.2, statistic=COUNTS, exact=False, **claims):
    query = Query(statistic, release(share, stage, **claims), index)
    return store_of(site, fit, SCHEMA, {"calibrate": holdout}, exact).total([query])[0]


def test_a_site_adds_its_own_noise_and_never_the_same_twice(site):
    with site() as north:
        queries = [Query(COUNTS, release(0.001), 0)] * 400
        sums = store_of(north, "first", SCHEMA, {}, False).total(queries)
    assert {each.draws for each in sums} == {1}
    errors = np.array([each.steps.ravel() * COUNTS.layout().unit - ROWS / 2 for each in sums])
    assert len(np.unique(errors, axis=0)) == len(sums)
    assert errors.std() == pytest.approx(release(0.001).noise_multiplier, rel=0.2)  # eight standard errors


def test_an_overspend_is_refused_whatever_cost_is_claimed_and_after_a_restart(site):
    with site() as north:
        ask(north, 0.6, cost=0.0)
        with pytest.raises(BudgetError, match="would pass the ledger's limit of epsilon 1"):
            ask(north, 0.5, index=1, cost=-1.0, count=0)
    with site() as north:
        with pytest.raises(BudgetError):
            ask(north, 0.5, index=1)
        ask(north, 0.398, index=1)
        assert 0.99 < north.budget.epsilon <= 1


def test_the_same_request_again_gets_the_same_answer_for_nothing(site):
    with site() as north:
        first = ask(north, 0.9)
    with site() as north:
        assert np.array_equal(ask(north, 0.9).steps, first.steps)
        with pytest.raises(BudgetError):
            ask(north, 0.9, statistic=Count())


def test_only_the_stages_of_one_split_share_the_budget(site):
    with site() as north:
        train, calibrate = (ask(north, 0.9, stage=stage).steps.sum() / 2**16 for stage in ("train", "calibrate"))
        assert (train, calibrate) == (pytest.approx(0.8 * ROWS, abs=150), pytest.approx(0.2 * ROWS, abs=150))
        for other in ({"fit": "second"}, {"holdout": 0.5}):
            with pytest.raises(BudgetError):
                ask(north, 0.2, stage="calibrate", **other)
        with pytest.raises(HedgerowError, match="two stages"):
            mixed = [Query(COUNTS, release(0.01, stage), 1) for stage in ("train", "calibrate")]
            store_of(north, "first", SCHEMA, {"calibrate": 0.2}, False).total(mixed)


def test_a_split_outlives_a_restart_but_not_a_change_of_table(site, tmp_path):
    def calibrating(index):
        with site(trust_coordinator=True) as north:
            bins = BinCounts((0,), Grid.of([np.linspace(0, 1, 200)]))
            return ask(north, 0.1, index, "calibrate", statistic=bins, exact=True).steps

    assert np.array_equal(calibrating(0), calibrating(1))
    write_table(tmp_path, ROWS + 1)
    with pytest.raises(HedgerowError, match="table has changed"):
        calibrating(2)


def test_a_table_that_changes_under_a_running_site_is_not_read(site, tmp_path, caplog):
    with site() as north:
        write_table(tmp_path, ROWS + 1)
        with pytest.raises(HedgerowError, match="log says why"):
            ask(north, 0.1)
    assert "has changed since the site started" in caplog.text


def test_sampling_earns_no_credit(site):
    with site() as north, pytest.raises(BudgetError, match="as if everyone answered"):
        ask(north, 2.0, sample_rate=0.01, cost=0.001)


@pytest.mark.parametrize("multiplier", [0.0, -1.0, math.nan, math.inf, 1e30, 1e-200])
def test_noise_that_would_hide_nothing_is_refused(site, multiplier):
    with site(trust_coordinator=True) as north:
        for exact in (False, True):
            with pytest.raises(HedgerowError, match=r"without noise|out of range|s limit"):
                store_of(north, "first", SCHEMA, {}, exact).total([Query(COUNTS, Release("", "train", multiplier), 0)])
        assert north.budget.epsilon == 0


def test_exact_answers_need_the_operators_word(site):
    with site() as north:
        with pytest.raises(HedgerowError, match="trust_coordinator"):
            ask(north, 0.1, exact=True)
        with pytest.raises(BudgetError, match="without noise"):
            store_of(north, "first", SCHEMA, {}, False).reveal(COUNTS, "train")
    with site(trust_coordinator=True) as north:
        answer = ask(north, 0.6, holdout=0.0, exact=True)
        assert (answer.draws, answer.steps.sum()) == (0, ROWS * 2**16)
        with pytest.raises(BudgetError):
            ask(north, 0.6, index=1, holdout=0.0, exact=True)
    with site(privacy={"epsilon": "inf"}) as north:
        assert len(store_of(north, "third", SCHEMA, {}, False).reveal(COUNTS, "train")) == ROWS


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"features": (Column("salary"),)}, "'salary' is not offered"),
        ({"context": {"group": (Column("salary", "category"),)}}, "'salary' is not offered"),
        ({"features": (Column("job"),)}, "is a category here"),
        ({"user": "salary"}, "data.user"),
        ({"target": Column("salary")}, "data.target"),
        ({"further": (Column("salary"),)}, "data.target"),
        ({"target": Column("y", "category", categories=(0,))}, "data.classes"),
        ({"target": Column("y", "category", categories=(0, 1, 1.0))}, "data.classes"),
        ({"features": (attrs.evolve(X, date=True),)}, "'x' is not a date"),
    ],
)
def test_a_schema_must_keep_to_the_sites_own(site, change, refusal):
    with site() as north, pytest.raises(HedgerowError, match=refusal):
        store_of(north, "first", attrs.evolve(SCHEMA, **change), {}, False)


def test_a_rare_label_never_leaves(site):
    with site() as north:
        store = store_of(north, "first", attrs.evolve(SCHEMA, features=(X, JOB)), {}, False)
        (counted,) = store.count_labels([LabelQuery("job", release(0.1, delta=1e-8), 0)])
        assert (counted.labels, counted.noisy) == (("nurse",), True)
        with pytest.raises(HedgerowError, match="undeclared category"):
            store.count_labels([LabelQuery("x", release(0.1, delta=1e-8), 1)])


def test_sums_cannot_see_the_codes_that_one_rare_label_would_shift(site):
    with site(trust_coordinator=True) as north:
        store = store_of(north, "first", attrs.evolve(SCHEMA, features=(X, JOB)), {}, True)
        (counts,) = store.total([Query(BinCounts((1,), Grid.of([np.array([0.5])])), release(0.1), 0)])
    assert (counts.steps.ravel() / 2**16).tolist() == [0, 0, ROWS]


def test_a_request_that_cannot_work_is_refused_for_free(site):
    with site() as north:
        with pytest.raises(HedgerowError, match="fails even on blank rows"):
            ask(north, 0.1, statistic=BinCounts((7,), Grid.of([np.array([0.5])])))
        with pytest.raises(HedgerowError, match="one of its fit's holdouts"):
            ask(north, 0.1, stage="evaluate")
        for stage in ("train", "tune 0.1, evaluate"):
            with pytest.raises(HedgerowError, match="name of a holdout"):
                store_of(north, "first", SCHEMA, {stage: 0.1})
        assert north.budget.epsilon == 0
        assert ask(north, 0.5, holdout=0.0, statistic=Count(classes=1)).steps.item() / 2**16 == pytest.approx(
            ROWS / 2, abs=50
        )


def test_a_fit_that_could_not_finish_is_refused_at_its_start(site):
    def planned(epsilon, **sections):
        return {"data": DATA, "privacy": {"epsilon": epsilon}, **sections}

    with site() as north:
        ask(north, 0.5)
        north.admit(fit_of("first", SCHEMA, {"calibrate": 0.2}), planned(1.0))
        north.admit(fit_of("second", SCHEMA, {"calibrate": 0.2}), planned(0.5))
        for spec, refusal in [
            (planned(1.0), "a fit at epsilon 1 would pass"),
            (planned(math.inf), "without noise"),
            (planned(0.5, conformal={"score": "tempered"}), "no installed package offers the score 'tempered'"),
        ]:
            with pytest.raises(HedgerowError, match=refusal):
                north.admit(fit_of("second", SCHEMA, {"calibrate": 0.2}), spec)


def test_bad_terms_and_rows_are_shown_to_the_operator(site):
    for terms, problem in [
        ({"data": DATA | {"classes": [0, 2]}}, "row 2"),
        ({"privacy": {"epsilon": 1.0, "noise_seed": 0}}, "cannot be seeded"),
        ({"backend": "local"}, "cannot serve"),
        ({"reading": {"separator": ";"}}, "'x'"),
    ]:
        with pytest.raises(HedgerowError, match=problem), site(**terms):
            pass


def test_two_processes_of_one_site_share_its_limit_and_its_answers(site):
    with site() as first, site() as second:
        assert np.array_equal(ask(first, 0.6).steps, ask(second, 0.6).steps)
        with pytest.raises(BudgetError):
            ask(second, 0.6, index=1)


def test_a_coordinator_cannot_trade_delta_against_noise(site):
    """Whether it searches for labels, and with what delta, the noise may take the same in all."""
    most = Gaussian().capacity(1.0, 0.99e-5) / CAPACITY
    for name, delta in [("none", None), ("little", 1e-12), ("much", 0.4)]:
        with site(ledger=name) as north:
            store = store_of(north, "first", attrs.evolve(SCHEMA, features=(X, JOB)), {}, False)
            store.total([Query(COUNTS, release(0.3 if delta else 0.5), 0)])
            if delta:
                store.count_labels([LabelQuery("job", release(0.2, delta=delta), 0, risk=0.5)])
            with pytest.raises(BudgetError):
                store.total([Query(COUNTS, release(most - 0.5 + 1e-6), 1)])
            store.total([Query(COUNTS, release(most - 0.5 - 1e-6), 1)])
            assert sum(each.delta for each in north.budget.ledger.spent.releases) <= 0.2001e-7


@pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
@pytest.mark.parametrize("features", [DATA["features"], {"x": {"min": 0, "max": 1}}])
def test_a_fit_with_or_without_labels_to_find_just_fits_a_limit_of_its_own_epsilon(site, features):
    spec = {"data": DATA | {"features": features}, "privacy": {"epsilon": 1.0}, "conformal": {}, "evaluation": {}}
    spec |= {"model": {"grower": "greedy", "trees": 2}, "backend": {"use": "flower", "sites": ["north"]}}
    with site() as north:
        model = hedgerow.build(spec).fit([north])
        assert any(release.delta for release in model.privacy.releases) == ("job" in features)
        assert north.budget.epsilon == pytest.approx(model.privacy.epsilon, abs=1e-5)


@pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
def test_a_fit_with_cohorts_fits_a_limit_of_its_own_epsilon(site):
    spec = {"data": DATA | {"features": {"x": {"min": 0, "max": 1}}}, "privacy": {"epsilon": 1.0}}
    spec |= {"model": {"grower": "greedy", "trees": 2, "cohort": 400}, "backend": {"use": "flower", "sites": ["north"]}}
    with site() as north:
        model = hedgerow.build(spec).fit([north])
        assert any(release.sample_rate < 1 for release in model.privacy.releases) and north.budget.epsilon <= 1


def test_a_site_that_once_answered_without_noise_has_no_budget_left(site):
    spec = {"data": DATA, "privacy": {"epsilon": "inf"}, "model": {"trees": 1}, "conformal": {}}
    with site(privacy={"epsilon": "inf"}) as north:
        model = hedgerow.build(spec | {"backend": {"use": "flower", "sites": ["north"]}}).fit([north])
        assert model.privacy.epsilon == north.budget.epsilon == math.inf
    with site() as north, pytest.raises(BudgetError, match="inf is spent"):
        ask(north, 0.1)


def test_a_checkpoint_is_not_taken_for_a_ledger(site, tmp_path):
    spec = {"data": DATA, "privacy": {"epsilon": 5.0}, "model": {"grower": "greedy", "trees": 1}}
    with pytest.warns(hedgerow.HedgerowWarning):
        hedgerow.build(spec).fit(tmp_path / "rows.csv", checkpoint=tmp_path / "ledger")
    with pytest.raises(HedgerowError, match="is not a hedgerow ledger"), site():
        pass
