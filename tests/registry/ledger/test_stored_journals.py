"""Ledgers and checkpoints that releases wrote. A ledger has one fit at epsilon 1, and a checkpoint part of one."""

import json
import shutil
from pathlib import Path

import pytest

import hedgerow
from hedgerow.checkpoint import spent
from hedgerow.cli import main
from hedgerow.site import Site

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

STORED = Path(__file__).parents[2] / "stored" / "journals"
SPENT = {"v1.ledger": 1.0, "v2.ledger": 0.999619, "v3.ledger": 1.0}
DATA = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}, "job": "category"}}
SPEC = {"data": DATA, "privacy": {"epsilon": 1.0}, "model": {"grower": "greedy", "trees": 1, "depth": 1}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "rows.csv").write_text("x,job,y\n" + "0.5,nurse,0\n0.7,nurse,1\n" * 500)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ledger", sorted(path.name for path in STORED.glob("*.ledger")))
def test_a_stored_ledger_opens_with_its_spending_intact(ledger, capsys):
    assert main(["budget", ledger, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["spent"] == pytest.approx(SPENT[ledger], abs=1e-6)
    assert Path(ledger).read_bytes() == (STORED / ledger).read_bytes()
    terms = {"name": "north", "table": "rows.csv", "ledger": ledger, "data": DATA, "privacy": {"epsilon": 1.6}}
    Path("site.json").write_text(json.dumps(terms))
    for _ in range(2):
        with Site.open("site.json") as site:
            assert site.budget.epsilon == pytest.approx(SPENT[ledger], abs=1e-6)
    pipeline = hedgerow.build(SPEC | {"privacy": {"epsilon": 1.0, "ledger": {"file": ledger}}})
    pipeline.fit("rows.csv")
    with pytest.raises(hedgerow.HedgerowError, match="would pass"):
        pipeline.fit("rows.csv")


def test_a_checkpoint_of_version_1_says_that_the_questions_changed_and_what_it_spent():
    assert spent("v1.checkpoint").epsilon == pytest.approx(0.756268)
    with pytest.raises(hedgerow.HedgerowError, match=r"questions .* have changed .* spent epsilon 0\.7563"):
        hedgerow.build(SPEC).fit("rows.csv", checkpoint="v1.checkpoint")
    assert all(path.read_bytes() == Path(path.name).read_bytes() for path in STORED.glob("v1.checkpoint*"))


def test_a_checkpoint_of_version_2_says_what_it_spent():
    assert spent("v2.checkpoint").epsilon == pytest.approx(0.621555)
    with pytest.raises(hedgerow.HedgerowError, match=r"earlier release .* spent epsilon 0\.6216"):
        hedgerow.build(SPEC).fit("rows.csv", checkpoint="v2.checkpoint")


def test_a_checkpoint_of_version_3_says_what_it_spent():
    cost = spent("v3.checkpoint")
    assert cost.epsilon == pytest.approx(0.632747) and cost.releases[0].shared
