"""What holds of every model, whatever its rows."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
import stored_models
from hedgerow.audit.replay import Tape
from hedgerow_core import Floats, Singles

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

NUMBERS = st.floats(width=32) | st.integers(0, 100).map(float)
ROW = st.fixed_dictionaries(
    {
        "age": NUMBERS,
        "debt": NUMBERS,
        "job": st.sampled_from(["cook", "nurse", "pilot", "Cook", "the only astronaut"]),
        "weight": st.floats(0.5, 2),
        "pay": st.floats(-1e30, 1e30),
        "ill": st.sampled_from(["yes", "no", "maybe"]),
        "colour": st.sampled_from(["red", "green", "blue", "puce"]),
    }
)
SMALL = stored_models.SMALL
PRIVATE_FITS = {
    "smooth": ({"target": "ill", "user": "id"}, {"trees": 12, "depth": 2}, {}),
    "greedy": ({"target": "colour"}, SMALL | {"validation_cohort": 1e6}, {"calibrator": "per_class"}),
    "random": (
        {"target": "pay", "user": "id"},
        SMALL | {"grower": "random"},
        {"score": "cqr", "calibrator": "per_group", "group": "job"},
    ),
}


def columns(rows):
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@functools.cache
def taped(name):
    data, model, conformal = PRIVATE_FITS[name]
    data, table = data | {"features": stored_models.FEATURES}, stored_models.table(1500)
    pipeline = hedgerow.build({"data": data, "privacy": {"epsilon": 200}, "model": model, "conformal": conformal})
    return pipeline, table, Tape.of(pipeline, table, noise_seed=123456789)


@functools.cache
def model(name):
    return hedgerow.load(stored_models.FOLDER / "v2" / f"{name}.json")


@pytest.mark.parametrize("name", PRIVATE_FITS)
@settings(max_examples=6)
@given(rows=st.lists(ROW, min_size=1, max_size=3))
def test_the_same_noisy_answers_give_the_same_questions_and_file_for_a_neighbour(name, rows, tmp_path_factory):
    """The secrets differ too, so the file holds no row, exact count or seed."""
    pipeline, table, tape = taped(name)
    extra = columns([row | {"id": 10**6} for row in rows[: None if pipeline.spec.data.user else 1]])
    again = Tape.of(pipeline, {key: np.concatenate([extra[key], table[key]]) for key in table}, 1, earlier=tape)
    folder = tmp_path_factory.mktemp(name)
    tape.model.save(folder / "first.json")
    again.model.save(folder / "second.json")
    assert len(tape.questions) > 5 and again.questions == tape.questions
    assert (folder / "first.json").read_bytes() == (folder / "second.json").read_bytes()


def test_without_the_same_answers_the_file_differs():
    pipeline, table, tape = taped("greedy")
    assert Tape.of(pipeline, table, 1).outcome != tape.outcome


@pytest.mark.parametrize("name", stored_models.MODELS)
@settings(max_examples=15)
@given(rows=st.lists(ROW, min_size=1, max_size=5), alphas=st.lists(st.floats(1e-4, 0.999), min_size=2, max_size=4))
def test_sets_and_intervals_are_nested_in_alpha(name, rows, alphas):
    if model(name).classes:
        sets = model(name).predict_set(columns(rows), sorted(alphas))
        assert (sets[..., :-1] >= sets[..., 1:]).all()
    else:
        low, high = model(name).predict_interval(columns(rows), sorted(alphas)).transpose(1, 0, 2)
        assert (low[:, :-1] <= low[:, 1:]).all() and (high[:, :-1] >= high[:, 1:]).all()


@pytest.mark.parametrize("name", stored_models.MODELS)
@settings(max_examples=10)
@given(row=ROW, batch=st.sampled_from([2, 17, 1000, 5000]), place=st.integers(0, 4999))
def test_a_row_gets_the_same_bits_alone_and_in_any_batch(name, row, batch, place):
    alone, crowd, place = columns([row]), stored_models.table(batch), place % batch
    table = {key: np.concatenate([crowd[key][:place], alone[key], crowd[key][place:]]) for key in alone}
    for single, among in zip(model(name).predict_all(alone), model(name).predict_all(table), strict=True):
        assert single[0].tobytes() == among[place].tobytes()


@pytest.mark.parametrize("name", stored_models.MODELS)
def test_threads_may_share_a_model_from_its_first_use(name):
    tables = [stored_models.table(rows, seed) for seed, rows in enumerate([1, 5000, 20, 1000] * 2)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.__wrapped__(name).predict_all, tables))
    np.testing.assert_equal(results, [model(name).predict_all(table) for table in tables])


@given(values=st.lists(st.floats()), kind=st.sampled_from([(Floats, np.float64), (Singles, np.float32)]))
def test_arrays_survive_json_to_the_last_bit(values, kind):
    registry = hedgerow.discovery.registry.installed()
    with np.errstate(over="ignore"):
        array = np.array([np.nan if value != value else value for value in values], kind[1])
    text = json.dumps(registry.dump(array, kind[0]), allow_nan=False)
    assert registry.load(json.loads(text), kind[0]).tobytes() == array.tobytes()


@given(labels=st.lists(st.text() | st.integers() | st.floats(allow_nan=False), min_size=2, max_size=4, unique=True))
@settings(max_examples=25)
def test_labels_survive_a_file_with_their_types(labels, tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "model.json"
    data = {"target": "y", "classes": labels, "features": {"x": {"min": 0, "max": 1}}}
    try:
        pipeline = hedgerow.build({"data": data, "privacy": {"epsilon": "inf"}, "model": SMALL})
    except hedgerow.HedgerowError:
        return  # blank, or spelled alike
    pipeline.fit({"x": [0.5], "y": np.array(labels[:1], object)}).save(path)
    assert list(map(repr, hedgerow.load(path).classes)) == list(map(repr, labels))
