"""A report without a table holds only what the model does."""

import hashlib
import html
import math
import re
from datetime import UTC, datetime
from importlib import metadata

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.audit.replay import Tape
from hedgerow.cli import main
from hedgerow.report import report

DATA = {
    "target": "outcome",
    "classes": ["dead", "alive"],
    "features": {"age": {"min": 0, "max": 100}, "ward": {"categories": ["a", "b"]}},
}
SPEC = {
    "data": DATA,
    "privacy": {"epsilon": 2.0, "noise_seed": 0},
    "model": {"trees": 8},
    "conformal": {},
    "evaluation": {"holdout": 0.3},
}


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.uniform(0, 100, count)
    dead = rng.random(count) < 0.15 * (age / 100) ** 3
    return {"age": age, "ward": rng.choice(["a", "b"], count), "outcome": np.where(dead, "dead", "alive")}


def words(page):
    return " ".join(html.unescape(re.sub("<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split())


@pytest.fixture(scope="module")
def model():
    """Seeded, so that the tests repeat, but passed off as private."""
    seeded = hedgerow.build(SPEC).fit(patients(20_000))
    return attrs.evolve(seeded, privacy=attrs.evolve(seeded.privacy, private=True))


def test_a_card_has_the_promises_the_metrics_the_budget_and_the_effects(model):
    text, auc = words(report(model)), model.metrics["auc"]
    assert "This page is as private as the model" in text
    assert "Each row is protected, at epsilon 2" in text
    assert "AUC {:.3f} {:.3f} to {:.3f}".format(auc["value"], *auc["interval"]) in text
    assert "Evaluation What the sums were for" in text
    assert re.search("What moves the predictions .* chance of dead .* made-up rows.* age ", text)


@pytest.mark.parametrize("table", [None, patients(5000, 1)])
def test_a_rare_outcome_leads_and_accuracy_does_not(model, table):
    page = report(model, table)
    lead = words(page.partition("How it does")[2].partition("All figures")[0])
    assert re.search(r"rows with dead : (about )?[2-5]\.\d% of all\. Never predicting it is right 9", lead)
    assert "Average precision" in lead and "Coverage of cases" in lead and "Accuracy" not in lead
    ticks = re.findall(r">([\d.]+)%</text>", page.partition("Probability calibration")[2].partition("</svg>")[0])
    assert 5 <= max(map(float, ticks)) <= 30


@pytest.mark.parametrize("table", [[], ["test.csv"]])
def test_every_page_says_when_it_was_written_and_of_which_file(model, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    (tmp_path / "test.csv").write_text("age,ward,outcome\n90,a,dead\n20,b,alive\n")
    assert main(["report", "model.json", *table, "-o", "page.html"]) == 0
    digest = hashlib.sha256((tmp_path / "model.json").read_bytes()).hexdigest()
    expected = f"Written {datetime.now(UTC):%Y-%m-%d} hedgerow {metadata.version('hedgerow')} Sites none recorded"
    assert f"{expected} Model SHA-256 {digest}" in words((tmp_path / "page.html").read_text("utf-8"))


def test_with_replayed_answers_neighbouring_tables_give_the_same_card():
    pipeline, table = hedgerow.build(SPEC | {"evaluation": {"by": ["ward", "age"]}}), patients(3000)
    table["age"][-1], table["outcome"][-1] = 0.5, "dead"
    without = {name: column[:-1] for name, column in table.items()}
    for seed in range(6):
        tape = Tape.of(pipeline, table, seed)
        assert tape.model.metrics
        assert report(Tape.of(pipeline, without, seed, tape).model) == report(tape.model)
        assert report(Tape.of(pipeline, without, seed).model) != report(tape.model)


def test_a_decision_has_its_promise_and_its_figures_on_both_pages():
    decision = {"positive": "dead", "recall": 0.8}
    model = hedgerow.build(SPEC | {"conformal": None, "decision": decision | {"holdout": 0.3}}).fit(patients(20_000))
    table = patients(20_000, 1)
    flagged, dead, exact = model.decide(table), table["outcome"] == "dead", model.evaluate(table)
    assert (exact["recall"], exact["precision"]) == pytest.approx((flagged[dead].mean(), dead[flagged].mean()))
    assert (exact["specificity"], exact["flagged"]) == pytest.approx((1 - flagged[~dead].mean(), flagged.mean()))
    for name in ("recall", "precision", "specificity", "flagged"):
        assert model.metrics[name]["value"] == pytest.approx(exact[name], abs=0.15 if name == "recall" else 0.04)
    for page, recall in (report(model), model.metrics["recall"]["value"]), (report(model, table), exact["recall"]):
        assert "Decision Recall of 80% or more" in words(page) and "No coverage is promised" not in page
        assert f"accuracy says little. Recall {recall:.1%}" in words(page)


def test_coverage_is_held_against_only_what_was_promised(model):
    table, fresh = patients(4000, 1), patients(4000, 2)
    each = model.calibrate(
        fresh, calibrator="per_class", alpha={"dead": 0.3, "alive": 0.05}, privacy={"epsilon": 50, "noise_seed": 0}
    )
    chart = report(each, table).partition("Coverage by class")[2].partition("</figure>")[0]
    assert "promised for each" in chart and len(set(re.findall(r'x1="([^"]*)"[^>]*"goal"', chart))) == 2
    risky = model.calibrate(
        fresh,
        calibrator={"use": "risk", "loss": {"use": "class_cost", "costs": {"dead": 1, "alive": 0.1}}},
        alpha=0.02,
    )
    text = words(report(risky, table))
    assert "Risk The mean loss of sets is at most 0.02" in text and "Dashes mark" not in text
    assert risky.measure(table, privacy={"noise_seed": 0}).metrics["risk"]["value"] == pytest.approx(
        risky.evaluate(table)["risk"], abs=0.01
    )
    assert risky.drift(table)["coverage"]["now"] == pytest.approx(1 - risky.evaluate(table)["risk"])
    assert "rows of a later table" in words(report(risky.measure(table)))


def test_a_card_does_not_show_where_the_ledger_is_kept(tmp_path):
    privacy = SPEC["privacy"] | {"ledger": {"file": str(tmp_path / "people.ledger"), "epsilon": 3.0}}
    page = report(hedgerow.build(SPEC | {"privacy": privacy, "conformal": None}).fit(patients(2000)))
    assert "people.ledger" in page and tmp_path.name not in page


def test_a_card_lists_the_jobs_that_made_its_model(model):
    later = model.measure(patients(2000, 1), privacy={"epsilon": 0.5}, new_users=True).calibrate(patients(9000, 2))
    text = words(report(later))
    assert "1. Fit 2 2. Evaluation 0.5 new, as was declared 3. Calibration 2 may be the same" in text
    assert "each may spend all of it" not in text and "each may spend all of it" in report(model)


def test_the_rare_class_has_its_own_private_coverage(model):
    overall, table = model.calibrate(patients(9000, 2), calibrator="marginal"), patients(20_000, 1)
    exact, private = overall.evaluate(table), overall.measure(table, privacy={"noise_seed": 0}).metrics
    assert private["positive_coverage"]["value"] == pytest.approx(exact["by_class"]["dead"]["coverage"], abs=0.05)
    assert private["positive_coverage"]["value"] < private["coverage"]["value"] - 0.3


def test_a_card_claims_nothing_that_the_model_lacks(model):
    for privacy in {"epsilon": math.inf}, {"epsilon": 1.0, "noise_seed": 0}:
        assert "This page is not private" in report(hedgerow.build(SPEC | {"privacy": privacy}).fit(patients(3000)))
    bare = report(attrs.evolve(model, evaluation=None, predictor=attrs.evolve(model.predictor, distributions=())))
    assert "The model holds no metrics" in bare and "does not hold how its features were distributed" in bare
    with pytest.raises(hedgerow.HedgerowError, match="needs a table"):
        report(model, by=["ward"])


def test_a_card_speaks_of_no_constant_that_it_lacks():
    rows = patients(3000) | {"years": np.ones(3000), "visits": np.arange(3000) % 3}
    data = {"target": "visits", "target_range": [0, 2], "exposure": "years", "features": DATA["features"]}
    text = words(report(hedgerow.build(SPEC | {"data": data}).fit(rows)))
    assert "RMSE" in text and "The constant model" not in text


def test_a_card_shows_coverage_within_groups_and_what_training_found_missing():
    table = patients(20_000)
    table["age"][::5] = np.nan
    model = hedgerow.build(SPEC | {"conformal": {"within": ["ward"]}}).fit(table)
    text, ward = words(report(model)), model.metrics["by"]["ward"]["b"]
    assert "Coverage by ward Dashes mark 90%, which is promised for each." in text
    assert f"b {ward['coverage']['value']:.1%} {ward['users']['value']:,.0f}" in text
    share, error = map(float, re.search(r"Share missing age ([\d.]+)% ± ([\d.]+)%", text).groups())
    assert abs(share - 20) < 2 * error < 5 and "is missing in ward" in text


@pytest.mark.parametrize("declared", ["number", "integer", {"min": 0, "max": 2}])
def test_a_feature_with_two_values_is_drawn_as_two_points(declared):
    table = patients(20_000)
    table["old"] = 1 * (table["age"] > 70)
    page = report(hedgerow.build(SPEC | {"data": DATA | {"features": {"old": declared}}, "model": {}}).fit(table))
    chart = page.partition("What moves")[2].partition("</figure>")[0]
    assert re.findall("<td><span>(.*?)</span>", chart) == ["0", "1"] and "curve" not in chart
