"""Damaged specs, tables, model files and XGBoost files. Each case follows from its number alone.

A case must end in a HedgerowError or in a valid result.
"""

import copy
import functools
import io
import json
import math
import random
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow
import stored_models
from hedgerow import HedgerowError
from hedgerow.discovery.kinds import KINDS
from hedgerow.discovery.registry import installed
from hedgerow.storage.migration import VERSION

NUMBERS = [0, 1, -1, 2, 3, -2, 17, 255, 256, 65_536, 2**31 - 1, 2**31, -(2**31), 2**63, 10**30, 10**400]
NUMBERS += [0.5, -0.0, 0.999999999, 1e-9, 1e-300, 5e-324, 3e38, -3e38, 1e308, math.inf, -math.inf, math.nan]
TEXTS = [
    "",
    " ",
    "inf",
    "nan",
    "1",
    "1e999",
    "-",
    "NA",
    "yes",
    "age",
    "number",
    "category",
    "\x00",
    "\ud800",
    "é" * 300,
]
ODDITIES = [None, True, False, [], {}, [[]], [None], [1, 1], [1, "a"], [[1], [2, 3]], [0.5, 2], {"use": None}, {"": 0}]
BYTES = [b"\x00", b"\xff", b"\xef\xbb\xbf", b"\r", b"\n", b'"', b"'", b",", b";", b"\t", b"[", b"]", b"{", b"}", b":"]
BYTES += [
    b"=",
    b".",
    b"-",
    b"\\",
    b"#",
    b"&a ",
    b"*a",
    b"<<: ",
    b"!!int ",
    b"!!set ",
    b"? ",
    b"9" * 30,
    b"e999",
    b"NaN",
]
TOML = b"""seed = 1
[data]
target = "ill"
classes = ["no", "yes"]
features = { age = { min = 18, max = 90 }, job = { categories = ["cook", "nurse"] } }
[privacy]
epsilon = 1.0
[model]
trees = 2
clip = { use = "decay", base = 1.0, per_tree = 0.9 }
"""
YAML = b"""data:
  target: pay
  target_range: [0, 200]
  features:
    age: &a {min: 18, max: 90}
    debt: {<<: *a, min: 0}
privacy: {epsilon: .inf}
model: {trees: 2}
"""


def mutate(rng, document, donors):
    """A copy with one change, at the end of a random walk. Only the path to it is copied."""
    if isinstance(document, dict | list) and document and rng.random() < 0.93:
        changed = copy.copy(document)
        key = rng.choice(list(document)) if isinstance(document, dict) else rng.randrange(len(document))
        action = rng.random()
        if action < 0.04:
            del changed[key]
        elif action < 0.07 and isinstance(document, list):
            changed.append(document[key])
        elif action < 0.07:
            changed[rng.choice([*TEXTS, *_words()])] = document[key]
        else:
            changed[key] = mutate(rng, document[key], donors)
        return changed
    if rng.random() < 0.6:
        if isinstance(document, int | float):
            return rng.choice([*NUMBERS, document + 1, document - 1, -document, document * 2])
        if isinstance(document, str):
            return rng.choice([*_words(), str(rng.choice(NUMBERS))] if rng.random() < 0.7 else TEXTS)
    if rng.random() < 0.2:
        document = rng.choice(donors)
        while isinstance(document, dict | list) and document and rng.random() < 0.8:
            document = rng.choice(list(document.values()) if isinstance(document, dict) else document)
        return document
    return rng.choice(rng.choice([NUMBERS, TEXTS, ODDITIES]))


def mangle(rng, content):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, span = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 8, len(content)])
        new = rng.choice([b"", rng.randbytes(1), rng.choice(BYTES), rng.choice(BYTES) * 100, content[at : at + 20] * 2])
        content = content[:at] + new + content[at + span :]
    return content


def spec_case(rng, folder):
    if rng.random() < 0.25:
        suffix, content = rng.choice([("toml", TOML), ("yaml", YAML), ("json", json.dumps(_specs()[0]).encode())])
        spec = _written(folder / f"spec.{suffix}", mangle(rng, content))
    else:
        spec = _damaged(rng, _specs())
    pipeline = hedgerow.build(spec)
    model, local = pipeline.spec.model, not hasattr(pipeline.spec.backend, "hold")
    # Many trees are slow by right, and other backends would look for a network.
    if local and (model.trees or 0) < 5 and (model.depth or 0) < 5 and rng.random() < 0.3:
        fitted = pipeline.fit(_table(300))
        fitted.save(folder / "model.json")
        try:
            loaded = hedgerow.load(folder / "model.json")
        except HedgerowError as error:
            raise AssertionError(f"a file that was just saved is refused: {error}") from None
        _use(loaded, _table(20))


def table_case(rng, folder):
    name, model = rng.choice(_models())
    form = rng.choice(["csv", "csv", "csv", "parquet", "xlsx", "columns", "columns", "records"])
    columns = {column: values.tolist() for column, values in _table(20).items()}
    if form == "columns":
        table = _damaged(rng, [columns])
    elif form == "records":
        table = _damaged(rng, [pl.DataFrame(columns).to_dicts()])
    else:
        table = _written(folder / f"table.{form}", mangle(rng, _file(form)))
    if rng.random() < 0.9:
        _use(model, table)
        model.evaluate(table)
    else:
        _use(hedgerow.build(stored_models.spec(name) | {"privacy": stored_models.OFF}).fit(table), _table(20))


def model_case(rng, folder):
    document, inputs = rng.choice(_documents())
    loaded = hedgerow.load(_damaged_file(rng, document, [each for each, _ in _documents()], folder))
    loaded.save(folder / "again.json")
    if not isinstance(loaded, hedgerow.Model):
        stored_models.answers(loaded, inputs)
        return
    _use(loaded, inputs)
    if rng.random() < 0.3:
        _use(loaded, _table(800))  # a large batch takes another kernel
        few = {name: values[:10] for name, values in _table(800).items()}
        assert np.array_equal(loaded.predict_all(few)[0], loaded.predict_all(_table(800))[0][:10])
        loaded.to_xgboost(folder / "exported.json")
        loaded.evaluate(inputs)
        loaded.p_values(inputs, inputs["pay"] if loaded.classes is None else None)


def xgboost_case(rng, folder):
    model = hedgerow.from_xgboost(_damaged_file(rng, rng.choice(_boosters()), _boosters(), folder))
    _use(model, _table(rng.choice([20, 800])))
    model.save(folder / "again.json")


CASES = [spec_case] * 7 + [model_case] * 6 + [table_case] * 4 + [xgboost_case] * 3


def attempt(number, folder):
    """The kind of the case, and whether it was refused. Any other exception is a fault."""
    case = CASES[number % len(CASES)]
    try:
        with warnings.catch_warnings(action="ignore"):
            case(random.Random(number), folder)
    except HedgerowError:
        return case.__name__, True
    return case.__name__, False


def _use(model, table):
    repr(model)
    outputs, _ = model.predict_all(table)
    assert not np.isnan(outputs).any()
    if model.classes is not None:
        assert outputs.shape[1] == len(model.classes) and np.allclose(outputs.sum(axis=1), 1)


def _damaged(rng, documents, document=None):
    document = document or rng.choice(documents)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        document = mutate(rng, document, documents)
    return document


def _damaged_file(rng, document, donors, folder):
    if rng.random() < 0.1:
        return _written(folder / "damaged.json", mangle(rng, json.dumps(document).encode()))
    return _written(folder / "damaged.json", json.dumps(_damaged(rng, donors, document)).encode())


def _written(path, content):
    path.write_bytes(content)
    return path


_table = functools.cache(stored_models.table)


@functools.cache
def _words():
    names = {name for kind in KINDS if kind.name != "backend" for name in installed().names(kind.name)}
    return [*sorted(names), "float32", "int64", "bool", "object", "train", "user", "group", "use", "count", "dart"]


@functools.cache
def _specs():
    """With their defaults filled in, so that every option is in reach."""
    cohorts = {"cohort": {"use": "power", "base": 50}, "clip": {"use": "decay", "base": 1}, "learning_rate": 0.3}
    rich = stored_models.SMALL | cohorts | {"questions": {"use": "uniform", "count": 4}, "l2": 1, "min_gain": 0}
    specs = [stored_models.spec(name) for name in stored_models.MODELS]
    specs += [specs[0] | {"model": rich}, specs[2] | {"model": {"grower": "random", "trees": 2, "questions": "log"}}]
    return [installed().dump(pipeline.spec, type(pipeline.spec)) for pipeline in map(hedgerow.build, specs)]


@functools.cache
def _documents():
    return [(json.loads(path.read_text()), inputs) for path, inputs, _ in stored_models.stored(VERSION)]


@functools.cache
def _models():
    paths = (path for path, *_ in stored_models.stored(VERSION) if path.stem in stored_models.MODELS)
    return [(path.stem, hedgerow.load(path)) for path in paths]


@functools.cache
def _boosters():
    with tempfile.TemporaryDirectory() as folder:
        for name, model in _models():
            model.to_xgboost(Path(folder, f"{name}.json"))
        return [json.loads(path.read_text()) for path in sorted(Path(folder).iterdir())]


@functools.cache
def _file(form):
    frame, content = pl.DataFrame(_table(20)).fill_nan(None), io.BytesIO()
    if form == "parquet":
        frame.write_parquet(content, compression="uncompressed")
    else:
        (frame.write_csv if form == "csv" else frame.write_excel)(content)
    return content.getvalue()
