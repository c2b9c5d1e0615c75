import gzip
import io
import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow import cli, summary
from hedgerow.demo import SPEC_TEXT, demo_spec, demo_table
from hedgerow.discovery.registry import Registry
from hedgerow.fit.pipeline import Pipeline
from hedgerow.tables import delimited
from hedgerow_core import hookimpl

QUICK = '[model]\ngrower = "greedy"\ntrees = 5\n'
SEEDED = SPEC_TEXT.replace("delta", "noise_seed = 0\ndelta") + QUICK
HEDGEROW = [sys.executable, "-m", "hedgerow"]


@pytest.fixture(scope="module")
def model():
    return hedgerow.build(tomllib.loads(SEEDED)).fit(demo_table(8000))


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has spec.toml, train.csv, test.csv and model.json."""
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SEEDED)
    demo_table(8000).write_csv("train.csv")
    demo_table(300, seed=1).write_csv("test.csv")
    model.save("model.json")

    def run(line, status=0):
        code = cli.main(line.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err, words=" ".join(out.split()))

    return run


def read(text):
    return pl.read_csv(io.StringIO(text))


def without_conformal(**data):
    spec = tomllib.loads(SEEDED)
    return {key: spec[key] for key in ("privacy", "model")} | {"data": data or spec["data"]}


def test_help_imports_nothing_heavy():
    script = """
import sys
from hedgerow.cli import main
main(["--help"]), main(["fit", "--help"]), main(["predict", "--help"])
sys.exit(str({"numpy", "polars"} & set(sys.modules)) if {"numpy", "polars"} & set(sys.modules) else 0)"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_has_help(command, capsys):
    assert cli.main([command, "--help"]) == 0
    assert f"hedgerow {command}" in capsys.readouterr().out


def test_the_demo_runs_and_its_files_can_be_fitted(run):
    demo = run("demo --save start")
    assert "Spent epsilon 1 " in demo.words and "at least 90%" in demo.words
    assert hedgerow.build("start/spec.toml").spec == hedgerow.build(demo_spec()).spec
    assert len(read(run("predict model.json start/test.csv").out)) == 5000
    assert "is not the demo's" in run("demo --save .", 1).err
    assert Path("spec.toml").read_text() == SEEDED


def test_fit_gives_the_model_that_python_gives_and_says_what_it_promises(run, model):
    fit = run("fit spec.toml train.csv -o new.json")
    assert np.array_equal(hedgerow.load("new.json").predict_proba("test.csv"), model.predict_proba("test.csv"))
    for words in ("5 boosted trees", "epsilon 1 at delta 1e-05", "Not private", "90% of the time", "new.json"):
        assert words in fit.words


def test_a_warm_start_adds_trees_and_cost_unless_the_users_are_new(run):
    Path("more.json").write_text(json.dumps(without_conformal()))
    run("fit more.json train.csv -o same.json --warm-start model.json")
    assert "10 boosted trees" in run("fit more.json train.csv -o new.json --warm-start model.json --new-users").words
    assert hedgerow.load("same.json").privacy.epsilon > 1.3 > hedgerow.load("new.json").privacy.epsilon


def test_fit_hands_on_the_checkpoint(run, model, monkeypatch):
    given = {}
    monkeypatch.setattr(Pipeline, "fit", lambda self, table, **options: given.update(options) or model)
    run("fit spec.toml train.csv -o new.json --checkpoint state")
    assert given["checkpoint"] == Path("state")


@pytest.mark.parametrize(
    "options",
    [
        "-o train.csv",
        "-o link",
        "-o spec.toml",
        "-o absent/new.json",
        "-o .",
        "-o model.json --warm-start model.json",
        "-o new.json --checkpoint train.csv",
        "-o new.json --checkpoint new.json",
    ],
)
def test_a_bad_output_is_refused_before_any_budget_is_spent(run, monkeypatch, options):
    Path("link").symlink_to("train.csv")
    monkeypatch.setattr(Pipeline, "fit", lambda *_, **__: pytest.fail("the fit began"))
    assert "cannot write" in run(f"fit spec.toml train.csv {options}", 1).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.toml train.csv -o new.json", "absent.toml"),
        ("fit spec.toml absent.csv -o new.json", "absent.csv"),
        ("fit spec.toml -o new.json", "DATA"),
        ("fit spec.toml spec.toml -o new.json", "no column"),
        ("fit spec.toml train.csv -o new.json --new-users", "--warm-start"),
        ("predict spec.toml test.csv", "spec.toml"),
        ("predict model.json test.csv --id custmer", "'customer'"),
        ("predict model.json test.csv -o test.csv", "also an input"),
        ("predict model.json test.csv -o new.xlsx", ".csv"),
        ("evaluate model.json model.json", "is JSON"),
        ("init train.csv --target outcom", "'outcome'"),
        ("plugins apss", "'aps'"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_file(run, line, cause):
    before = sorted(os.listdir())
    result = run(line, 1)
    assert result.err.startswith("error: ") and cause in result.err and not result.out
    assert sorted(os.listdir()) == before


def test_an_unknown_option_fails(capsys):
    assert cli.main(["fit", "--colour"]) != 0
    assert "--colour" in capsys.readouterr().err


def test_predict_writes_what_python_predicts(run, model):
    table = read(run("predict model.json test.csv --id customer --id plan").out)
    assert table.columns[:4] == ["customer", "plan", "prediction", "set"]
    assert table["customer"].to_list() == list(range(1, 301))
    assert table["prediction"].to_list() == model.predict("test.csv").tolist()
    assert np.array_equal(table[[f"probability_{name}" for name in model.classes]], model.predict_proba("test.csv"))
    sets = [[name in cell.strip("{}").split("|") for name in model.classes] for cell in table["set"]]
    assert sets == model.predict_set("test.csv").tolist()


def test_predict_writes_intervals_for_numbers(run):
    data = {"target": "bill", "target_range": [0, 200], "features": {"age": {"min": 18, "max": 90}}}
    model = hedgerow.build(without_conformal(**data) | {"conformal": {}}).fit(demo_table(8000).drop_nulls())
    model.save("bills.json")
    table = read(run("predict bills.json test.csv").out)
    assert np.array_equal(table["prediction"], model.predict("test.csv"))
    assert np.array_equal(table[["lower", "upper"]], model.predict_interval("test.csv"))


def test_predict_streams_and_gives_the_same_in_every_format(run, monkeypatch):
    whole = run("predict model.json test.csv").out
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    for name in ("out.csv", "out.csv.gz", "out.parquet"):
        run(f"predict model.json test.csv -o {name}")
    assert Path("out.csv").read_text() == gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == whole
    assert pl.read_parquet("out.parquet").equals(read(whole))

    Path("test.csv").write_text(Path("test.csv").read_text() + "301,old,1,1,1,basic,east,stays\n")
    stopped = run("predict model.json test.csv", 1)
    assert "row 301" in stopped.err and len(stopped.out) > len(whole) / 2
    run("predict model.json test.csv -o out.csv", 1)
    assert Path("out.csv").read_text() == whole


def test_a_table_without_rows_gives_a_header(run):
    demo_table(0).write_csv("test.csv")
    assert run("predict model.json test.csv").out.count("\n") == 1


def test_labels_and_ids_stay_text_in_a_spreadsheet(run):
    classes = ["=A1", "@b|c"]
    data = {"target": "y", "classes": classes, "features": {"x": {"min": 0, "max": 1}}}
    spec = without_conformal(**data) | {"privacy": {"epsilon": np.inf}}
    hedgerow.build(spec).fit({"x": [0, 1] * 50, "y": classes * 50}).save("odd.json")
    Path("odd.csv").write_text("=id,x\n007,0\n+cmd,1\n-1,1\n")
    rows = [line.split(",")[:2] for line in run("predict odd.json odd.csv --id =id").out.splitlines()]
    assert rows == [["'=id", "prediction"], ["007", "'=A1"], ["'+cmd", "'@b|c"], ["-1", "'@b|c"]]


def test_file_options_reach_the_reader(run):
    clean = run("predict model.json test.csv").out
    text = demo_table(300, seed=1).write_csv(separator=":", decimal_comma=True, null_value="-999")
    Path("test.csv").write_text(text, encoding="utf-16")
    assert run("predict model.json test.csv --separator : --decimal , --encoding utf-16 --missing -999").out == clean


def test_a_warning_is_one_plain_line(run):
    demo_table(5).with_columns(plan=pl.lit("\x1b[2Jgold")).write_csv("test.csv")
    (line,) = run("predict model.json test.csv").err.splitlines()
    assert line.startswith("warning: column 'plan'") and "\x1b" not in line


def test_a_closed_pipe_is_quiet(run):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*HEDGEROW, "predict", "model.json", "-"], **pipes) as process:
        process.stdin.write(Path("train.csv").read_bytes())
        process.stdin.close()
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        assert process.wait() == 141
        assert b"Error" not in process.stderr.read()


def test_an_interrupt_is_quiet(run, monkeypatch):
    def interrupt(*_, **__):
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Pipeline, "fit", interrupt)
    assert not run("fit spec.toml train.csv -o new.json", 130).err


def test_evaluate_gives_the_figures_and_says_that_they_are_not_private(run, model):
    figures, result = model.evaluate("test.csv"), run("evaluate model.json test.csv --json")
    assert json.loads(result.out) == json.loads(json.dumps(figures)) and "not private" in result.err
    assert f"coverage {figures['coverage']:.4g}" in run("evaluate model.json test.csv").words


def test_init_shows_no_range_and_its_spec_runs(run):
    text = run("init train.csv --target outcome --user customer").out
    data = tomllib.loads(text)["data"]
    assert (data["features"]["age"], data["features"]["bill"], data["user"]) == ("integer", "number", "customer")
    assert text.index("must be public") < text.index('classes = ["downgrades", "leaves", "stays"]  # read from')
    Path("starter.toml").write_text(text.replace("delta", "noise_seed = 0\ndelta") + QUICK)
    assert "'downgrades', 'leaves', 'stays'" in run("fit starter.toml train.csv -o new.json").words


def test_init_reads_values_only_if_they_are_public(run):
    rows = ["1,5;007;TRUE;Red;3", "NA;012;false;Red;4", "-2;012;;red ;4", '3;007;true;"say ""hi""";3']
    Path("odd.csv").write_text("\n".join(["Export", "net pay (€);zip;ok;colour;y", *rows]), encoding="utf-8")
    data = tomllib.loads(run("init odd.csv --target y --public").out)["data"]
    assert data["classes"] == [3, 4]
    assert data["features"] == {
        "net pay (€)": {"min": -2, "max": 3},
        "zip": {"categories": ["007", "012"]},
        "ok": "boolean",
        "colour": {"categories": ["Red", 'say "hi"']},
    }
    assert tomllib.loads(run("init train.csv --target age --public").out)["data"]["target_range"] == [18, 90]


def test_plugins_shows_options_defaults_failures_and_clashes(run, monkeypatch):
    @attrs.frozen
    class Tempered:
        """Flatter than most."""

        name: str
        power: float = 0.5

    registry = Registry({"stranger": SimpleNamespace(hedgerow_scores=hookimpl(lambda: {"aps": Tempered}))})
    registry.failures.append("the plugin 'broken' failed to load")
    monkeypatch.setattr("hedgerow.discovery.registry.installed", lambda: registry)
    listing = run("plugins")
    assert "Flatter than most [stranger]" in listing.words and "gbdt" in listing.words
    assert "'aps' is claimed by hedgerow and stranger" in listing.err and "'broken'" in listing.err
    assert "name text (required) power number 0.5" in run("plugins aps").words
    assert "gbdt" not in run("plugins scores").words
    assert "shape_sums" not in listing.words and "shape_sums" in run("plugins --all").words
    assert "shape_sums" in run("plugins statistics").words
    for plugin in registry.plugins:
        assert f"{plugin.name}: {plugin.kind}" in run(f"plugins {plugin.name}").out


def test_the_summary_promises_only_what_holds(model):
    private = attrs.evolve(model, privacy=attrs.evolve(model.privacy, private=True))
    assert "one row" in summary.privacy(private) and "2.72" in summary.privacy(private)
    assert summary.privacy(model).startswith("Not private")
    exact = attrs.evolve(model, privacy=attrs.evolve(model.privacy, epsilon=np.inf, private=False))
    assert summary.privacy(exact).startswith("Not private") and "Only its calibration" in summary.privacy(exact)
    assert summary.coverage(attrs.evolve(model, calibration=None)).startswith("None promised")


def test_a_model_prints_in_plain_words_with_its_labels_escaped(model):
    target = attrs.evolve(model.schema.target, name="<b>\x1b")
    odd = attrs.evolve(model, schema=attrs.evolve(model.schema, target=target))
    assert "5 boosted trees" in repr(odd) and "\x1b" not in repr(odd)
    assert "&lt;b&gt;" in odd._repr_html_() and "<b>" not in odd._repr_html_()
