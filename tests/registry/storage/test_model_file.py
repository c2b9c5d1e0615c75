"""The model file lasts, and a damaged one is refused when it is opened."""

import functools
import json
import operator
from pathlib import Path

import numpy as np
import pytest

import hedgerow
import stored_models
from hedgerow.discovery.registry import installed
from hedgerow.storage.migration import VERSION

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

TREE = "predictor.forest.trees.0"


def changed(folder, place, value, name="per_class"):
    document = json.loads((stored_models.FOLDER / "v2" / f"{name}.json").read_text())
    *path, last = [int(key) if key.isdigit() else key for key in place.split(".")]
    functools.reduce(operator.getitem, path, document)[last] = value
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


def cases(version="*"):
    return [pytest.param(*case, id=f"{case[0].parent.name}-{case[0].stem}") for case in stored_models.stored(version)]


def test_every_version_has_stored_files():
    assert all(len(cases(version)) >= 8 for version in range(1, VERSION + 1))


@pytest.mark.parametrize(("path", "inputs", "answers"), cases())
def test_a_stored_file_still_gives_its_answers(path, inputs, answers):
    rounding = 1e-5 if "hybrid" in path.name else 1e-9  # a network works in float32
    for given, stored in zip(stored_models.answers(hedgerow.load(path), inputs), answers, strict=True):
        np.testing.assert_allclose(np.array(given, float), np.array(stored, float), rtol=rounding)


@pytest.mark.parametrize(("path", "inputs", "answers"), cases(VERSION))
def test_a_round_trip_keeps_every_byte(path, inputs, answers, tmp_path):
    hedgerow.load(path).save(tmp_path / "first.json")
    hedgerow.load(tmp_path / "first.json").save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
    assert stored_models.answers(hedgerow.load(tmp_path / "second.json"), inputs) == stored_models.answers(
        hedgerow.load(path), inputs
    )


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", VERSION + 1, "upgrade hedgerow"),
        ("version", "1", "version is missing or damaged"),
        ("format", "pickle", "not a hedgerow model"),
        ("predictor.use", "os.system", "no installed package offers the fitted 'os.system'"),
        ("calibration.scorer.score.use", "tempered", "no installed package offers the score 'tempered'"),
        (f"{TREE}.left.values.0", 0, "damaged"),
        (f"{TREE}.left.values.0", 10**6, "damaged"),
        (f"{TREE}.left.values.0", 3, "two parents"),
        (f"{TREE}.left.values.0", 1.5, "whole numbers"),
        (f"{TREE}.feature.values.0", 3, "only 3"),
        (f"{TREE}.subset.values.0", 99, "damaged"),
        (f"{TREE}.output", 1, "damaged"),
        (f"{TREE}.value.values.0", "inf", "damaged"),
        (f"{TREE}.value.shape", [-1, 1], "sides"),
        (f"{TREE}.value.dtype", "object", "dtype"),
        ("predictor.forest.base", [], "no outputs"),
        ("predictor.forest.base", [0, 0, 0, 0], "does not fit"),
        ("predictor.forest.base", ["nan", 0, 0], "not finite"),
        ("predictor.loss", "logistic", "does not fit"),
        ("schema.target.categories", ["red", "red", "blue"], "make no sense"),
        ("schema.features.0.min", 1000, "make no sense"),
        ("schema.features.1.name", "age", "one name"),
        ("schema.context", {"weight": [{"name": "a"}, {"name": "b"}]}, "do not suit"),
        ("privacy.epsilon", -1, "privacy record"),
        ("privacy.releases.0.cost", -1, "privacy record"),
        ("calibration.thresholds.parts", [], "damaged"),
        ("calibration.needs", ["group"], "do not fit"),
        ("calibration.scorer.score", "absolute", "is for numbers"),
    ],
)
def test_a_damaged_file_is_refused_when_it_is_opened(place, value, message, tmp_path):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        hedgerow.load(changed(tmp_path, place, value))


def test_a_private_file_holds_no_seed_and_nothing_of_a_lone_user(tmp_path):
    table = stored_models.table(1500)
    lone = {"id": 987654321, "job": "astronaut", "debt": 31415926.0, "age": 117}
    table = {name: np.append(values, lone.get(name, values[0])) for name, values in table.items()}
    spec = stored_models.spec("smooth") | {"privacy": {"epsilon": 20, "noise_seed": 271828182}}
    hedgerow.build(spec).fit(table).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "nurse" in text and not any(word in text for word in ("987654321", "astronaut", "31415926", "271828182"))


def test_the_page_gives_every_field_of_what_can_be_saved():
    page = (Path(__file__).parents[3] / "docs/reference/format.md").read_text()
    for plugin in installed().plugins:
        if (plugin.kind, plugin.package) == ("fitted", "hedgerow"):
            (line,) = (line for line in page.splitlines() if line.startswith(f"| `{plugin.name}` |"))
            assert all(f"`{field}`" in line for field in hedgerow.discovery.codec.options(plugin.cls)), line
