"""No output takes the place of an input."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import hedgerow
from hedgerow import cli
from hedgerow.report import report

SPEC = '[data]\ntarget = "y"\nclasses = [0, 1]\nfeatures = { x = "boolean" }\n[privacy]\nepsilon = inf\n'


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame({"x": [0, 1] * 20, "y": [0, 1] * 20})
    for folder in ("parts", "linked"):
        Path(folder).mkdir()
    table.write_csv("rows.csv")
    table.write_parquet("parts/0.parquet")
    Path("linked/0.parquet").symlink_to("../parts/0.parquet")
    Path("spec.toml").write_text(SPEC)
    with closing(sqlite3.connect("people.ledger")) as ledger:
        ledger.execute("create table spent (epsilon)")
    (model := hedgerow.build("spec.toml").fit("rows.csv")).save("model.json")
    return model


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "predict model.json parts -o parts/0.parquet",
        "predict model.json parts -o parts/new.parquet",
        "predict model.json linked -o parts/0.parquet",
        "fit spec.toml parts -o parts/0.parquet",
        "predict model.json *.csv -o new.csv",
        "predict model.json parts rows.csv -o rows.csv",
        "fit spec.toml parts -o rows.csv",
        "fit spec.toml rows.csv -o people.ledger",
    ],
)
def test_a_command_refuses_an_output_that_would_harm_an_input(model, line, capsys):
    before = files()
    assert cli.main(line.split()) == 1
    assert "cannot write" in capsys.readouterr().err and files() == before


@pytest.mark.parametrize("path", ["rows.csv", "parts/0.parquet", "spec.toml", "people.ledger", "model.json"])
def test_in_python_a_file_is_replaced_only_by_one_of_its_kind(model, path):
    before = files()
    writers = [model.to_xgboost, lambda path: report(model, "rows.csv", path)]
    for write in writers + [model.save] * (path != "model.json"):
        with pytest.raises(hedgerow.HedgerowError, match="which would be lost"):
            write(path)
    assert files() == before


def test_an_earlier_output_is_replaced(model):
    for line in ("predict model.json parts -o parts/out.csv", "fit spec.toml rows.csv -o model.json") * 2:
        assert cli.main(line.split()) == 0
