"""Evaluating and calibrating a model at its sites, which are open in this process."""

import json
import math
from contextlib import ExitStack

import attrs
import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.site import Site
from hedgerow_core import Federation, HedgerowError, Query, Release, SiteFit
from hedgerow_core.privacy.store import FitSplit, LaterJob
from hedgerow_plugins.statistics.counts import BinCounts
from hedgerow_plugins.trees.grid import Grid

ROWS, NAMES = 4000, ["north", "south"]
DATA = {"target": "y", "target_range": [-20, 20], "features": {"x": {"min": 0, "max": 1}}}
SPEC = {
    "data": DATA,
    "privacy": {"epsilon": 2.0},
    "model": {"trees": 3, "depth": 2, "grower": "greedy"},
    "conformal": {"holdout": 0.3, "score": "absolute"},
    "evaluation": {"holdout": 0.3},
    "backend": {"use": "flower", "sites": NAMES},
}


def table(name, rows=ROWS, seed=0):
    """The target is four times as noisy in the south."""
    x = np.arange(rows) / rows
    noise = np.random.default_rng([seed, len(name), name == "south"]).normal(0, 4 if name == "south" else 1, rows)
    return pl.DataFrame({"id": np.arange(rows), "x": x, "y": 2 * x + noise, "site": name})


@pytest.fixture
def sites(tmp_path):
    """Opens the sites anew, each with its earlier ledger."""
    with ExitStack() as stack:

        def opened(epsilon=20.0, rows=ROWS, data=DATA, names=NAMES):
            stack.close()
            for name in names:
                table(name, rows).drop("site").write_csv(tmp_path / f"{name}.csv")
                terms = {"name": name, "table": f"{name}.csv", "ledger": f"{name}.ledger", "data": data}
                (tmp_path / f"{name}.json").write_text(json.dumps(terms | {"privacy": {"epsilon": epsilon}}))
            sites = [stack.enter_context(Site.open(tmp_path / f"{name}.json")) for name in names]
            for site in sites:
                site.budget.ledger.journal.execute("PRAGMA synchronous = OFF")
            return sites

        yield opened


def fit(sites, **sections):
    return hedgerow.build({key: each for key, each in (SPEC | sections).items() if each is not None}).fit(sites)


def kinds(site):
    return [entry.history.jobs[0].kind for entry in site.budget.ledger.entries]


def rows_read(site, model, later, stage="train"):
    """Which rows an exact job finds in one of its stages."""
    job = SiteFit(model.split.name, model.schema, {} if later else model.split.holdouts, Federation((site.name,)))
    marks = BinCounts((0,), Grid.of([(np.arange(200) + 0.5) / 200]))
    query = Query(marks, Release("marks", stage, 0.0), 0)
    return set(np.flatnonzero(site.store(attrs.evolve(job, later=later)).total([query])[0].steps))


def test_each_later_job_is_charged_at_every_site_and_to_the_model(sites, tmp_path):
    opened = sites()
    fit(opened).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    figures = model.evaluate(opened)
    again = model.calibrate(opened, alpha=0.3)
    assert figures["users"] == pytest.approx(0.3 * 2 * ROWS, rel=0.1)
    assert figures["coverage"] == pytest.approx(0.9, abs=0.06) and len(figures["coverage_interval"]) == 2
    assert again.evaluate(pl.concat(table(name, seed=1) for name in NAMES))["coverage"] == pytest.approx(0.7, abs=0.06)
    assert [kinds(site) for site in opened] == [["fit", "evaluation", "calibration"]] * 2
    assert [job.federation.sites for job in again.privacy.jobs] == [tuple(NAMES)] * 2
    assert model.privacy.epsilon < again.privacy.epsilon < opened[0].budget.epsilon


def test_each_site_gets_its_own_figures(sites):
    model = fit(opened := sites(), evaluation={"holdout": 0.3, "by": ["site"]})
    in_fit = {name: each["coverage"]["value"] for name, each in model.metrics["by"]["site"].items()}
    later = model.evaluate(opened, by="site")["by"]["site"]
    assert list(in_fit) == list(later) == NAMES
    assert min(in_fit["north"], later["north"]["coverage"]) > 0.95 > 0.88 > later["south"]["coverage"]
    assert later["south"]["rmse"] > 2 * later["north"]["rmse"]


@pytest.mark.parametrize("when", ["in the fit", "later"])
def test_each_site_gets_its_own_thresholds(sites, when):
    model = fit(opened := sites(), conformal=SPEC["conformal"] | {"within": ["site"] * (when == "in the fit")})
    if when == "later":
        assert model.evaluate(table("south", seed=1))["coverage"] < 0.86
        model = model.calibrate(opened, within=["site"])
    north, south = (model.evaluate(table(name, seed=1)) for name in NAMES)
    assert min(north["coverage"], south["coverage"]) > 0.86
    assert south["interval_width"] > 2 * north["interval_width"]


def test_later_jobs_keep_to_the_cap_on_round_trips(sites):
    backend = SPEC["backend"] | {"rounds": 12}
    model = fit(opened := sites(), model={}, evaluation=None, backend=backend)
    assert model.calibrate(opened, within=["site"]).evaluate(table("south", seed=1))["coverage"] > 0.85
    with pytest.raises(HedgerowError, match="more round trips"):
        model.evaluate(opened, backend={"rounds": 2})


def test_no_figure_that_cannot_fail_is_given_for_the_users_who_set_the_thresholds(sites):
    model = fit(opened := sites(), evaluation=None)
    with pytest.warns(hedgerow.HedgerowWarning, match="promises are not measured"):
        shared, own = (each.evaluate(opened, by=["site"]) for each in (model, model.calibrate(opened, within=["site"])))
    assert "rmse" in shared and "coverage" not in shared and shared["by"]["site"]["north"]["coverage"] > 0.93
    assert "rmse" in own["by"]["site"]["north"] and "coverage" not in own["by"]["site"]["north"]


def test_users_who_adjusted_a_model_take_no_further_part(sites, tmp_path):
    fit(opened := sites()).calibrate(opened, adjust="platt").save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    with pytest.raises(HedgerowError, match="adjusted the model's predictions"):
        model.calibrate(opened)
    assert model.evaluate(opened)["coverage"] > 0.8


def test_a_later_job_reads_exactly_the_users_whom_the_fit_held_out(sites):
    north, _ = opened = sites("inf", rows=200)
    model = fit(opened, privacy={"epsilon": "inf"})
    for stage in ("calibrate", "evaluate"):
        read = rows_read(north, model, LaterJob("evaluation", model.split, stage))
        assert read == rows_read(north, model, None, stage) and len(read) > 30
        assert not read & rows_read(north, model, None)
    assert model.evaluate(opened)["users"] == model.metrics["users"]["value"]


def test_a_site_refuses_to_read_its_training_users_whatever_the_coordinator_says(sites):
    north, _ = opened = sites("inf", rows=200)
    model = fit(opened, privacy={"epsilon": "inf"})
    wider = FitSplit(model.split.name, {"calibrate": 0.9})
    for later, message in [
        (LaterJob("calibration", model.split, "train"), "whom the model's fit held out"),
        (LaterJob("calibration", wider, "calibrate"), "does not hold the model's fit"),
        (LaterJob("calibration", model.split, None), "its users are not new"),
    ]:
        with pytest.raises(HedgerowError, match=message):
            rows_read(north, model, later)


def test_a_site_keeps_its_limit_over_later_jobs(sites):
    north, _ = opened = sites(2.5)
    model = fit(opened)
    with pytest.raises(HedgerowError, match="an evaluation at epsilon 2 would pass the ledger's limit"):
        model.evaluate(opened)
    assert kinds(north) == ["fit"]
    # A coordinator that skips the greeting, and takes the fit's own name, is charged for each request all the same.
    later = LaterJob("evaluation", model.split, "evaluate")
    job = SiteFit(model.split.name, model.schema, model.split.holdouts, Federation(("north",)), later=later)
    release = Release("marks", "evaluate", 1 / math.sqrt(north.terms.privacy.mechanism.capacity(2.0, 1e-5)))
    with pytest.raises(HedgerowError, match="this request would pass"):
        north.store(job).total([Query(BinCounts((0,), Grid.of([np.array([0.5])])), release, 0)])
    model.evaluate(opened, privacy={"epsilon": 0.5})
    assert kinds(north) == ["fit", "evaluation"] and north.budget.epsilon <= 2.5


def test_a_changed_table_needs_a_user_column_or_new_users(sites):
    model = fit(sites())
    grown = sites(rows=2 * ROWS)
    with pytest.raises(HedgerowError, match="cannot tell who trained"):
        model.evaluate(grown)
    assert model.evaluate(grown, new_users=True)["users"] == pytest.approx(4 * ROWS, rel=0.05)


def test_with_a_user_column_a_grown_table_keeps_its_split(sites):
    data = DATA | {"user": "id"}
    model = fit(sites(data=data), data=data)
    assert model.evaluate(sites(rows=2 * ROWS, data=data))["users"] == pytest.approx(0.3 * 4 * ROWS, rel=0.1)


def test_a_site_that_had_no_part_validates_the_model_on_all_its_users(sites):
    model, west = fit(sites()), sites(names=["west"])
    with pytest.raises(HedgerowError, match="does not hold the model's fit"):
        model.evaluate(west, backend={"sites": ["west"]})
    assert model.evaluate(west, backend={"sites": ["west"]}, new_users=True)["users"] == pytest.approx(ROWS, rel=0.05)


def test_a_fit_that_held_nobody_out_is_refused_for_nothing(sites):
    model = fit(opened := sites(), conformal=None, evaluation=None)
    with pytest.raises(HedgerowError, match="all of the sites' users trained"):
        model.calibrate(opened)
    assert kinds(opened[0]) == ["fit"]


def test_a_model_file_keeps_no_path_and_cannot_name_one(sites, tmp_path):
    backend = SPEC["backend"] | {"secret_file": "/etc/link.secret", "root_certificates": "/etc/link.crt"}
    (model := fit(sites(), backend=backend)).save(path := tmp_path / "model.json")
    assert "/etc" not in path.read_text()

    def reached(model):
        return model._users("evaluation", None, None, None, hedgerow.build(SPEC).spec.privacy, False).backend

    assert reached(model).secret_file == "/etc/link.secret"
    document = json.loads(path.read_text())
    document["spec"]["backend"] |= backend
    path.write_text(json.dumps(document))
    assert reached(hedgerow.load(path)) == attrs.evolve(reached(model), secret_file=None, root_certificates=None)


def test_a_local_model_needs_a_table():
    model = fit(table("north"), backend=None)
    assert "backend" not in model.spec
    with pytest.raises(HedgerowError, match="this evaluation needs a table"):
        model.evaluate()
