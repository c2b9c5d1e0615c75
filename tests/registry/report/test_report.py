"""The report says what is true of the model and the table, and a browser shows it as meant."""

import html
import json
import math
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
import xgboost

import hedgerow
from hedgerow.cli import main
from hedgerow.demo import demo_spec, demo_table
from hedgerow.report import report
from hedgerow.report.axes import Axis
from hedgerow_core import Purpose

TRAIN, TEST = demo_table(6000), demo_table(1500, 1)
SMALL = {"grower": "greedy", "trees": 6, "depth": 3}
OFF = {"epsilon": math.inf}
MARKUP = ["</title><script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "</svg>&amp;<b>", "長" * 150]

# Lays each page out at two widths, and leaves what it measured in its own body.
HARNESS = """<meta charset="utf-8"><body>FRAMES<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const inside = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  all("details").forEach(details => details.open = true);
  return {
    name: frame.name,
    text: page.body.innerText,
    foreign: all("script, img, b, a, link, [src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: all("figure:has(svg)")
      .map(figure => Math.min(...[...figure.querySelectorAll("svg")].map(svg => box(svg).width))),
    tiles: Math.max(...all(".verdicts, .figures").map(part => box(part).bottom)),
    astray: all("svg *, figure bdi").filter(mark => !inside(box(mark), box(mark.closest("figure")))).length,
    ink: frame.contentWindow.getComputedStyle(page.querySelector(".curve")).stroke,
  };
}));
</script>"""


def fit(table=TRAIN, **sections):
    spec = demo_spec() | {"model": SMALL} | sections
    return hedgerow.build({key: section for key, section in spec.items() if section is not None}).fit(table)


def words(page):
    return " ".join(html.unescape(re.sub("<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split())


def bills(**sections):
    features = {name: column for name, column in demo_spec()["data"]["features"].items() if name != "age"}
    return fit(data={"target": "age", "target_range": [18, 90], "features": features}, **sections)


def imported():
    features, stays = TRAIN.select("age", "bill").to_pandas(), (TRAIN["outcome"] == "stays").to_numpy()
    booster = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(features, stays)
    return hedgerow.from_xgboost(booster, target="stays"), TEST.with_columns(
        stays=pl.col("outcome").eq("stays").cast(int)
    )


def hostile():
    target, feature = MARKUP[:2]
    rng = np.random.default_rng(0)
    table = {target: rng.choice(MARKUP, 600), feature: rng.choice(MARKUP, 600), MARKUP[3]: rng.random(600)}
    features = {feature: {"categories": MARKUP}, MARKUP[3]: {"min": 0, "max": 1}}
    return fit(table, data={"target": target, "classes": MARKUP, "features": features}, privacy=OFF), table


@pytest.fixture(scope="module")
def model():
    return fit(privacy={"epsilon": 2.0, "noise_seed": 0})


@pytest.fixture(scope="module")
def pages(model):
    return {
        "classes": report(model, TEST),
        "numbers": report(bills(privacy=OFF, conformal={"score": "normalized"}), TEST),
        "imported": report(*imported()),
        "hostile": report(*hostile()),
    }


@pytest.fixture(scope="module")
def rendered(pages, tmp_path_factory):
    if shutil.which("chromium") is None and not os.environ.get("CI"):
        pytest.skip("chromium is not installed")
    folder = tmp_path_factory.mktemp("browser")
    frames = "".join(
        f'<iframe name="{name}" width="{width}" height="800" srcdoc="{html.escape(page)}"></iframe>'
        for name, page in pages.items()
        for width in (1100, 420)
    )
    (folder / "harness.html").write_text(HARNESS.replace("FRAMES", frames), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run([*command, (folder / "harness.html").as_uri()], capture_output=True, check=True, timeout=300)
    results = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.S)[1]))
    assert len(results) == 2 * len(pages)
    return results


def test_a_browser_draws_every_chart_inside_its_card_on_wide_and_narrow_screens(rendered):
    for page in rendered:
        assert (page["overflow"], page["astray"]) == (0, 0), page["name"]
        assert len(page["charts"]) >= 3
        assert min(page["charts"]) > 50, page["name"]
        assert page["ink"] == "rgb(36, 105, 75)"


def test_the_promises_and_the_main_figures_fit_on_the_first_screen(rendered):
    assert max(page["tiles"] for page in rendered if page["name"] != "hostile") < 800


def test_a_browser_shows_users_markup_as_text_and_has_nothing_to_fetch(rendered):
    assert not any(page["foreign"] for page in rendered)
    text = next(page["text"] for page in rendered if page["name"] == "hostile")
    assert all(text.count(label) >= 3 for label in MARKUP)


def test_the_figures_are_those_of_evaluate(model, pages):
    figures, text = model.evaluate(TEST), words(pages["classes"])
    assert f"Coverage {figures['coverage']:.1%}" in text
    assert f"Accuracy {figures['accuracy']:.1%}" in text
    for label, part in figures["by_class"].items():
        assert f"{label} {part['coverage']:.1%} {part['rows']:,}" in text
    single = (model.predict_set(TEST).sum(axis=1) == 1).sum()
    assert f"1 class {single / len(TEST):.1%} {single:,}" in text
    assert "This page is not private. Its measurements describe the given table exactly" in text


def test_coverage_is_shown_by_any_column_with_its_missing_cells(model):
    table = TEST.with_columns(band=pl.when(pl.col("age") > 60).then(pl.lit("old")))
    text = words(report(model, table, by=["band"]))
    for label, part in [
        ("old", table.drop_nulls("band")),
        ("missing or unknown", table.filter(pl.col("band").is_null())),
    ]:
        assert f"{label} {model.evaluate(part)['coverage']:.1%} {len(part):,}" in text


def test_a_chart_of_very_many_groups_shows_a_few_and_says_so(model):
    page = report(model, TEST.with_columns(name=pl.format("n{}", "customer")), by=["name"])
    chart = page.partition("Coverage by <bdi")[2].partition("</figure>")[0]
    assert "Only the 30 largest are shown" in page
    assert chart.count("<circle") == 30


def test_only_a_part_that_has_its_own_threshold_is_said_to_be_promised(pages):
    grouped = fit(privacy=OFF, conformal={"calibrator": "per_group", "group": "region"})
    text = words(report(grouped, TEST, by=["plan"]))
    assert "Coverage by region Dashes mark 90%, which is promised for each." in text
    assert text.count("promised for each") == 1
    assert "promised for each" in pages["classes"]
    assert "promised for each" not in report(fit(privacy=OFF, conformal={"calibrator": "marginal"}), TEST)


def test_a_part_that_is_clearly_undercovered_is_marked(model, pages):
    missed = TEST.filter(~model.predict_set(TEST)[:, 0]).with_columns(outcome=pl.lit("stays"))
    assert 'class="alarm"' in report(model, missed)
    assert 'class="alarm"' not in report(model, TEST.filter(model.predict_set(TEST)[:, 0], outcome="stays"))


def test_subgroups_missing_values_and_the_worst_slice_are_those_of_the_table(model):
    table = TEST.with_columns(bill=pl.when(pl.int_range(len(TEST)) % 4 > 0).then("bill"))
    figures, text = model.evaluate(table, by=[{"age": [50]}]), words(report(model, table, by=[{"age": [50]}]))
    young, old = figures["by"]["age"].values()
    assert f"under 50 {young['accuracy']:.1%} 50 and over {old['accuracy']:.1%}" in text
    assert f"Share missing bill {table['bill'].null_count() / len(table):.1%}" in text
    assert (
        "The worst-covered slice is {feature} : {slice} , with {coverage:.1%}".format(**figures["worst_slice"]) in text
    )


def test_the_budget_is_shown_by_purpose_as_the_ledger_has_it(model, pages):
    train = [release for release in model.privacy.releases if release.stage == "train"]
    leaves = [each for each in train if each.purpose == Purpose.LEAVES]
    share = sum(each.cost * each.count for each in leaves) / sum(each.cost * each.count for each in train)
    assert f"The trees' predictions {share:.1%} 6 sums" in words(pages["classes"])
    assert "epsilon 2 and delta 1 in 100,000" in words(pages["classes"])


def test_privacy_is_claimed_only_where_it_holds(pages):
    by_user = demo_spec()["data"] | {"user": "customer"}
    assert "Each user is protected, at epsilon 1" in report(fit(data=by_user, conformal=None), TEST)
    assert "Weak protection: epsilon 50" in report(fit(privacy={"epsilon": 50}, conformal=None), TEST)
    model, table = imported()
    privately_calibrated = report(model.calibrate(table, privacy={"epsilon": 5.0}), table)
    assert "the model as a whole is not private" in privately_calibrated
    for page in (*pages.values(), privately_calibrated):
        assert "No privacy is promised" in page
        assert "is protected" not in page


def test_each_sort_of_model_gets_its_own_charts(pages):
    titles = ["Coverage by class", "Set sizes", "Interval widths", "Probability calibration", "Predicted and true"]
    shown = {name: [title in page for title in titles] for name, page in pages.items()}
    assert shown["classes"] == [True, True, False, True, False]
    assert shown["numbers"] == [False, False, True, False, True]
    assert shown["imported"] == [False, False, False, True, False]
    assert "No coverage is promised" in pages["imported"]
    assert [name for name, page in pages.items() if "Net benefit" in page] == ["imported"]
    assert [name for name, page in pages.items() if "Lorenz curve" in page] == ["numbers"]


def test_effects_come_strongest_first_and_run_the_way_that_the_model_does():
    a, b, idle = np.random.default_rng(0).random((3, 2000))
    table = {"weak": a, "strong": b, "idle": 0 * idle, "y": a - 4 * b}
    features = {name: {"min": 0, "max": 1} for name in ("weak", "idle", "strong")}
    data = {"target": "y", "target_range": [-4, 1], "features": features}
    page = report(fit(table, data=data, privacy=OFF, conformal=None, model=SMALL | {"trees": 20}), table)
    assert "strong" in words(page).partition("What moves")[2].partition("weak")[0]
    assert "No effect among these values: idle" in words(page)
    curves = re.findall('points="([^"]*)" class="curve', page.partition("What moves")[2])
    strong, weak = (float(curve.split()[0].split(",")[1]) - float(curve.split(",")[-1]) for curve in curves)
    assert strong / weak == pytest.approx(-4, rel=0.2)


@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_odd_tables_give_a_page_with_no_broken_number(model):
    few = bills(privacy=OFF).calibrate(TEST[:3])
    one_class = TRAIN.with_columns(outcome=pl.lit("stays"))
    certain = fit(one_class, data=demo_spec()["data"] | {"classes": ["stays"]}, privacy=OFF)
    blank = TEST.with_columns(bill=None, age=math.inf, plan=pl.lit("new\x1b"))
    for page in (report(few, TEST), report(model, TEST[:1]), report(model, blank), report(certain, one_class)):
        assert not re.search(r"\bnan\b|\binf%|\x1b", page)
    assert "unbounded 100.0% 1,500" in words(report(few, TEST))


@pytest.mark.parametrize("values", [[0, 0], [7, 7], [0.001, 0.0013], [-3e38, 3e38], [1e6, 1e6 + 1], [-1, 1]])
def test_an_axis_has_a_few_distinct_ticks(values):
    places, texts = zip(*Axis.around(values).ticks(), strict=True)
    assert 2 <= len(set(texts)) == len(texts) <= 6
    assert -1e-9 <= min(places) < max(places) <= 1 + 1e-9


@pytest.mark.parametrize(
    ("days", "first"), [(5000, "2020"), (400, "2019-02"), (20, "2019-01-02")], ids=["years", "months", "days"]
)
def test_dates_are_shown_as_dates(days, first):
    places, texts = zip(*Axis(17897, 17897 + days, dates=True).ticks(), strict=True)
    assert texts[0] == first and 2 <= len(texts) <= 5
    assert 0 < min(places) < max(places) <= 1


def test_the_command_writes_a_page_or_leaves_the_old_one(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    TEST.write_csv("test.csv")
    assert main(["report", "model.json", "test.csv", "-o", "page.html", "--by", "region"]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "describe test.csv exactly" in words(page)
    assert main(["report", "model.json", "test.csv", "-o", "page.html", "--by", "regoin"]) == 1
    assert "regoin" in capsys.readouterr().err
    assert (tmp_path / "page.html").read_text("utf-8") == page
