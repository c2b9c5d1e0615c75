"""Databases, and that every format gives the same model. The PostgreSQL server is a real one, on loopback."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat
import pytest
import sqlalchemy as sa
from numpy.testing import assert_array_equal

import hedgerow
from hedgerow import cli
from hedgerow.report import report
from hedgerow.tables import open_table, read_features, read_rows
from hedgerow_core import Column, HedgerowError, Schema

PASSWORD = "tiger-lily"
SCHEMA = Schema((Column("x"),), Column("y"))
SPEC = """
[data]
target = "y"
user = "who"
features = { age = "integer", pay = "number", job = "category", ward = "category", seen = "date" }
[privacy]
epsilon = 8
noise_seed = 0
[model]
trees = 10
"""


def people(count=3000):
    rng = np.random.default_rng(0)
    columns = {
        "who": np.arange(count) // 2,
        "age": rng.integers(18, 90, count),
        "pay": np.where(rng.random(count) < 0.1, np.nan, rng.normal(3000, 500, count)),
        "job": rng.choice(["clerk", "nurse", "007"], count),
        "ward": rng.integers(0, 3, count),
        "seen": np.datetime64("2020-01-01") + rng.integers(0, 1000, count),
    }
    chance = columns["age"] / 200 + columns["ward"] / 5
    return pl.DataFrame(columns | {"y": np.where(rng.random(count) < chance, "yes", "no")}).fill_nan(None)


@pytest.fixture(scope="module")
def server():
    """The URL of a server whose table `people` holds those rows."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "ann", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            url = f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}/postgres"
            people().to_pandas(date_as_object=True).to_sql("people", sa.create_engine(url, poolclass=sa.NullPool))
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def execute(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


@pytest.fixture
def sqlite(tmp_path):
    def save(script):
        with closing(sqlite3.connect(tmp_path / "a #1.db")) as database:
            database.executescript(script)
        return tmp_path / "a #1.db"

    return save


def test_every_format_gives_the_same_model(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC)
    table = people()
    table.write_csv("a.csv")
    table.write_parquet("a.parquet")
    table.write_ipc("a.arrow", compression="zstd")
    table.write_ipc_stream("a.arrows")
    table[:1000].write_csv("part-1.csv")
    table[1000:].write_csv("part-2.csv")
    for form in ("dta", "sav", "xport"):
        getattr(pyreadstat, f"write_{form}")(table, f"a.{form}")
    table.to_pandas().to_sql("people", sa.create_engine("sqlite:///a.sqlite", poolclass=sa.NullPool))

    def saved(source):
        hedgerow.build("spec.toml").fit(source).save("model.json")
        return Path("model.json").read_text()

    expected = saved(table)
    assert len({*hedgerow.load("model.json").predict(table)}) == 2
    for source in (*Path().glob("a.*"), "part-*.csv", "sqlite:///a.sqlite", open_table(server, table="people")):
        assert saved(source) == expected, source


def test_a_table_is_read_in_the_order_of_its_key_and_a_query_as_it_is_written(server):
    execute(
        server,
        "create schema sales",
        'create table sales."Order: 5%" (id int primary key, "X" numeric(8, 2), at timestamptz, ok boolean)',
        """insert into sales."Order: 5%" values (2, 2.5, '2024-01-31 13:00+01', true), (1, null, null, false)""",
    )
    schema = Schema((Column("x"), Column("at", date=True), Column("ok")), SCHEMA.target)
    expected = [[np.nan, np.nan, 0], [2.5, 19_753.5, 1]]
    assert_array_equal(read_features(open_table(server, table="sales.Order: 5%"), schema), expected)
    query = """select * from sales."Order: 5%" where id::text like '2%';"""
    assert_array_equal(read_features(open_table(server, query=query), schema), expected[1:])


def test_a_query_changes_nothing(server, sqlite):
    path = sqlite("create table people (x); insert into people values (1)")
    for source in (server, path):
        with pytest.raises(HedgerowError, match="cannot read"):
            read_features(open_table(source, query="delete from people returning 1 as x"), SCHEMA)
        assert read_features(open_table(source, query="select count(*) as x from people"), SCHEMA) > 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ann:", "bob:", "authentication failed"),
        ("/postgres", f"/{PASSWORD}", "does not exist"),
        (PASSWORD, f"a@{PASSWORD}", "%40"),
        ("postgresql:", "postgresql+nothing:", "dialect"),
        ("postgresql:", "postgresql+pg8000:", "pip install pg8000"),
        ("@127.0.0.1", "", "not of the form"),
        ("ann", "ann", "no column 'x'"),
    ],
)
def test_no_error_shows_the_password(server, old, new, message):
    table = open_table(new.join(server.rsplit(old, 1)), table="people")
    with pytest.raises(HedgerowError, match=message) as refusal:
        read_rows(table, SCHEMA)
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value)) + repr(table)


def test_no_file_or_output_shows_the_password(server, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC.replace("noise_seed = 0", 'ledger = { file = "spent.ledger", epsilon = 20 }'))
    assert cli.main(["init", server, "--table", "people", "--target", "y"]) == 0
    fit = ["fit", "spec.toml", server, "--table", "people", "-o", "model.json", "--checkpoint", "fit.checkpoint"]
    assert cli.main(fit) == 0
    assert cli.main(["predict", "model.json", server, "--query", "select * from people", "-o", "out.csv"]) == 0
    assert cli.main(["predict", server, "model.json"]) == 1
    report(hedgerow.load("model.json"), open_table(server, table="people"), "report.html")
    assert len(pl.read_csv("out.csv")) == 3000 and PASSWORD not in "".join(capfd.readouterr())
    assert not [path for path in Path().iterdir() if PASSWORD.encode() in path.read_bytes()]


def test_each_cell_of_a_sqlite_column_keeps_its_own_type(sqlite, monkeypatch):
    path = sqlite("create table t (x, y); insert into t values (null, 0), (1, 0), (2.5, 0), ('007', 0), (1.0, 0)")
    for cells in (1, 2**20):
        monkeypatch.setattr("hedgerow.tables.database.BATCH_CELLS", cells)
        rows = read_rows(path, Schema((Column("x", "category"),), SCHEMA.target))
        assert repr(rows.labels["x"]) == "[1, 2.5, '007']" and rows.codes["x"].tolist() == [-1, 0, 1, 2, 0]


def test_one_of_several_tables_must_be_named(sqlite, tmp_path):
    path = sqlite("create table a (x); create view b as select 5 as x")
    assert read_features(open_table(path, table="a"), SCHEMA).shape == (0, 1)
    assert read_features(open_table(path, table="b"), SCHEMA) == 5
    for options in ({}, {"table": "c"}):
        with pytest.raises(HedgerowError, match=r"the tables 'a', 'b'.*--table"):
            read_features(open_table(path, **options), SCHEMA)
    (tmp_path / "a.csv").write_text("x\n1\n")
    with pytest.raises(HedgerowError, match="is not a database"):
        read_features(open_table(tmp_path / "a.csv", query="select 2 as x"), SCHEMA)
