"""Every job that descends from a model with a ledger is charged to that ledger."""

import copy
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

import hedgerow
from hedgerow import checkpoint
from hedgerow.ledger import Ledger
from hedgerow.sklearn import ConformalClassifier, HedgerowClassifier
from hedgerow_core import BudgetError, HedgerowError

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

ROW = np.arange(2000)
TABLE = {"x": ROW / 2000, "y": ROW % 2}
X, Y = TABLE["x"][:, None], TABLE["y"]
DATA = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}}}
SPEC = {"data": DATA, "privacy": {"epsilon": 1.0}, "model": {"grower": "random", "trees": 1}}
TWO_JOBS = pytest.approx(1.465, abs=1e-3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def privacy(limit, file="people.ledger"):
    return {"epsilon": 1.0, "ledger": {"file": file, "epsilon": limit}}


def fit(limit=9.0, file="people.ledger", **sections):
    return hedgerow.build(SPEC | {"privacy": privacy(limit, file)} | sections).fit(TABLE)


def spent(file="people.ledger"):
    with Ledger.open(file) as ledger:
        return ledger.spent.epsilon


def estimator(limit):
    ledger = {"ledger": privacy(limit)["ledger"]}
    return HedgerowClassifier(1.0, privacy=ledger, classes=[0, 1], bounds=(0, 1), grower="random", trees=1)


def reloaded(model):
    model.save("model.json")
    return hedgerow.load("model.json")


@pytest.mark.parametrize("seed", range(8))
def test_a_ledger_is_never_below_the_last_model_of_a_random_chain(seed):
    rng = np.random.default_rng(seed)
    jobs = [
        lambda model, own, new: hedgerow.build(SPEC | {"privacy": own}).fit(TABLE, warm_start=model, new_users=new),
        lambda model, own, new: model.calibrate(TABLE, privacy=own, new_users=new, calibrator="online"),
        lambda model, own, new: (model if model.calibration else jobs[1](model, own, new)).update(
            TABLE, privacy=own, new_users=new
        ),
        lambda model, own, new: model.measure(TABLE, privacy=own, new_users=new),
    ]
    copies = [reloaded, copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
    models, refused = [fit(limit=3.0)], 0
    for _ in range(14):
        model = copies[rng.integers(4)](models[-1] if rng.random() < 0.8 else models[rng.integers(len(models))])
        own, before = {"epsilon": float(rng.choice([0.5, 1, 1.5]))}, spent()
        own |= {"ledger": None} if rng.random() < 0.3 else {}
        try:
            models.append(jobs[rng.integers(4)](model, own, bool(rng.random() < 0.2)))
        except BudgetError:
            refused += 1
        else:
            assert spent() > before
        assert models[-1].privacy.epsilon <= spent() + 1e-6 and before <= spent() <= 3
    assert refused and len(models) > 3


def test_a_warm_start_can_neither_pass_the_limit_nor_leave_the_ledger():
    model = fit(limit=1.2)
    fit(file="other.ledger")
    for own, refusal in [
        ({"epsilon": 1.0}, "would pass"),
        ({"epsilon": "inf"}, "epsilon = inf"),
        (privacy(9.0, "other.ledger"), "not the ledger that the model was charged to"),
        (privacy(9.0, "new.ledger"), "there is no ledger"),
    ]:
        with pytest.raises(HedgerowError, match=refusal):
            hedgerow.build(SPEC | {"privacy": own}).fit(TABLE, warm_start=model)
    assert spent() == spent("other.ledger") == 1 and not Path("new.ledger").exists()


def test_a_ledger_that_a_later_job_names_stays_with_the_model():
    model = fit().calibrate(TABLE, privacy=privacy(9.0, "others.ledger"), new_users=True)
    reloaded(model).measure(TABLE)
    assert spent() == 1 and spent("others.ledger") == TWO_JOBS


@pytest.mark.parametrize("kind", ["model", "conformal", "decision"])
def test_a_file_names_no_folder_and_charges_only_its_own_ledger(kind, tmp_path):
    makers = {"conformal": hedgerow.conformal, "decision": lambda **options: hedgerow.decision(recall=0.9, **options)}
    rows = (TABLE,) if kind == "model" else (TABLE["x"], Y)
    (fit() if kind == "model" else makers[kind](privacy=privacy(9.0)).calibrate(*rows)).save("saved.json")
    assert tmp_path.name not in Path("saved.json").read_text()
    Path("people.ledger").rename("moved.ledger")
    fit()
    with pytest.raises(BudgetError, match="not the ledger"):
        hedgerow.load("saved.json").calibrate(*rows)
    hedgerow.load("saved.json", ledger="moved.ledger").calibrate(*rows)
    assert spent() == 1 and spent("moved.ledger") > 1.2


def test_a_file_finds_its_ledger_beside_it_or_in_the_working_directory():
    Path("models").mkdir()
    fit().save("models/here.json")
    fit(file="models/beside.ledger").save("models/beside.json")
    for name in ("here", "beside"):
        hedgerow.load(f"models/{name}.json").calibrate(TABLE)
    assert spent() == TWO_JOBS and spent("models/beside.ledger") == TWO_JOBS


def test_a_file_of_version_2_still_charges_the_ledger_at_its_full_path(tmp_path):
    Path("far").mkdir()
    fit(file="far/people.ledger").save("model.json")
    text = Path("model.json").read_text().replace('"version":3', '"version":2')
    start = text.index('"ledger":{')
    text = f'{text[:start]}"ledger":{{"file":"{tmp_path.as_posix()}/far/people.ledger"{text[text.index("}", start) :]}'
    Path("model.json").write_text(text)
    hedgerow.load("model.json").calibrate(TABLE).save("model.json")
    assert spent("far/people.ledger") == TWO_JOBS and tmp_path.name not in Path("model.json").read_text()


def test_an_update_adds_to_the_cost_unless_its_users_are_said_to_be_new():
    model = fit(conformal={"calibrator": "online"})
    assert model.update(TABLE).privacy.epsilon == TWO_JOBS
    assert model.update(TABLE, new_users=True).privacy.epsilon == 1


def test_an_emptied_ledger_is_refused_as_damaged_and_commits_reach_the_disk():
    fit()
    with Ledger.open("people.ledger") as ledger:
        assert ledger.journal.execute("PRAGMA fullfsync").fetchone() == (1,)
    Path("people.ledger").write_bytes(b"")
    with pytest.raises(HedgerowError, match="damaged"):
        fit()
    assert [(path.name, path.stat().st_size) for path in Path().iterdir()] == [("people.ledger", 0)]


def test_a_late_refusal_gives_back_what_a_resumable_fit_did_not_spend():
    table = TABLE | {"y": np.array(["no", "yes"])[Y]}
    spec = SPEC | {"data": DATA | {"classes": None}, "privacy": privacy(1.4), "decision": {"recall": 0.9}}
    for _ in range(2):
        with pytest.raises(HedgerowError, match="positive"):
            hedgerow.build(spec).fit(table, checkpoint="first")
        assert 0.1 < spent() == pytest.approx(checkpoint.spent("first").epsilon, abs=1e-3) and spent() < 0.8
    hedgerow.build(spec | {"decision": {"recall": 0.9, "positive": "yes"}}).fit(table, checkpoint="second")


def test_a_refused_copy_of_a_checkpoint_takes_back_nothing_that_another_spent():
    def stop(error):
        def progress(stage, done):
            raise error

        return progress

    pipeline = hedgerow.build(SPEC | {"privacy": privacy(1.2)})
    with pytest.raises(HedgerowError):
        pipeline.fit(TABLE, checkpoint="first", progress=stop(HedgerowError("a site is down")))
    assert spent() < 0.2
    for suffix in ("", ".key"):
        shutil.copy(f"first{suffix}", f"second{suffix}")
    pipeline.fit(TABLE, checkpoint="first")
    with pytest.raises(HedgerowError):
        pipeline.fit(TABLE, checkpoint="second", progress=stop(HedgerowError("a site is down")))
    assert spent() == 1


@pytest.mark.parametrize("before", [[], [MinMaxScaler()]])
@pytest.mark.parametrize("epsilon", [None, 0.5, 1.1])
def test_a_wrapper_is_charged_once_for_training_and_calibration(epsilon, before):
    wrapper = ConformalClassifier(make_pipeline(*before, estimator(1.2)), privacy=epsilon and {"epsilon": epsilon})
    wrapper.fit(X, Y)
    assert spent() == pytest.approx(max(epsilon or 1, 1), abs=1e-3)
    assert wrapper.privacy_.epsilon == (np.inf if before else pytest.approx(spent(), abs=1e-3))
    for again in (lambda: clone(wrapper).fit(X, Y), lambda: wrapper.conformal_.calibrate(X, Y).calibrate(X, Y)):
        with pytest.raises(BudgetError):
            again()


def test_a_wrapper_that_could_not_finish_spends_nothing():
    search = GridSearchCV(estimator(1.2), {"depth": [1]})
    for wrapper in (ConformalClassifier(estimator(1.2), privacy={"epsilon": 1.5}), ConformalClassifier(search)):
        with pytest.raises(BudgetError):
            wrapper.fit(X, Y)
    assert spent() == 0


def test_a_wrapper_charges_the_ledger_of_a_fitted_estimator_from_any_folder(tmp_path, monkeypatch):
    fitted = pickle.loads(pickle.dumps(estimator(9.0).fit(X, Y)))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    ConformalClassifier(fitted, privacy={"epsilon": 1.0}).fit(X, Y)
    ConformalClassifier(fitted).fit(X, Y)
    assert spent(tmp_path / "people.ledger") > 1.8 and not list(Path().iterdir())


def test_a_wrapper_is_private_only_if_all_that_it_trained_is():
    def private(*steps):
        return ConformalClassifier(make_pipeline(*steps), privacy={"epsilon": 1.0}).fit(X, Y).privacy_.private

    assert private(FunctionTransformer(np.sqrt), "passthrough", estimator(9.0))
    assert not private(make_pipeline(MinMaxScaler()), estimator(9.0)) and not private(LogisticRegression())
