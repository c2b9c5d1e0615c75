import json
import re

import pytest

import hedgerow
from hedgerow.spec import Spec
from samples import arrays, private, spec


def changed(path, value):
    document = spec(privacy=private())
    *parents, last = path.split(".")
    table = document
    for key in parents:
        table = table.setdefault(key, {})
    table[last] = value
    return document


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("modle", {}, "modle: unknown key; did you mean 'model'?"),
        ("model.dept", 3, "model.dept: unknown key; did you mean 'depth'?"),
        (
            "model.grower",
            "gredy",
            "model.grower: no installed package offers the grower 'gredy'; did you mean 'greedy'?",
        ),
        ("model.clip", {"use": "decay", "base": 1, "per_layr": 1}, "model.clip.per_layr: unknown key; did you mean"),
        ("model.clip", {"use": "decay"}, "model.clip.base: this is required"),
        (
            "model.clip",
            {"use": "decay", "base": 1, "per_tree": 2},
            "model.clip.per_tree: must be above 0 and at most 1",
        ),
        ("model.clip", 0, "model.clip must be positive"),
        ("model.cohort", {"use": "at_root", "base": 9}, "model.cohort must be positive"),
        ("model.learning_rate", "nan", "model.learning_rate"),
        ("model.questions", {"count": 3}, "model.questions: expected the name of a questions"),
        ("model.trees", 2.5, "model.trees: expected a whole number, got 2.5"),
        ("model.trees", True, "model.trees: expected a whole number"),
        ("model.depth", 0, "model.depth: must be >= 1"),
        ("model.loss", "squared", "needs a numeric target"),
        ("data.features.x0", "numbr", "data.features.x0: unknown type 'numbr'; did you mean 'number'?"),
        ("data.features.x0", {"min": 2, "max": 1}, "data.features.x0: the range is empty"),
        ("data.features.x0", {"min": 0, "max": "inf"}, "data.features.x0: bounds must be finite"),
        ("data.features.x0", {"categories": "abc"}, "data.features.x0.categories: expected a list"),
        ("data.features.x0", {"categories": ["a"], "min": 0}, "not both"),
        ("data.features.y", "number", "cannot also be a feature"),
        ("data.features", [], "data.features: expected a table"),
        ("data.classes", [0, 0], "once each"),
        ("data.target_range", [0, 1], "not both"),
        ("privacy.epsilon", 0, "privacy.epsilon: must be > 0"),
        ("privacy.epsilon", float("nan"), "privacy.epsilon"),
        ("privacy.delta", 0, "delta must be above 0"),
        ("privacy.delta", 1, "privacy.delta: must be < 1"),
        ("privacy", {}, "privacy.epsilon: this is required"),
        ("backend.threads", 0, "backend.threads: must be >= 1"),
    ],
)
def test_a_bad_spec_is_refused_with_its_path_before_any_data(path, value, message):
    with pytest.raises(hedgerow.HedgerowError, match=re.escape(message)):
        hedgerow.build(changed(path, value))


def test_privacy_is_required():
    with pytest.raises(ValueError, match="epsilon = inf"):
        hedgerow.build({"data": spec()["data"]})


def test_toml_json_yaml_and_a_dict_agree(tmp_path):
    document = {"data": {"target": "y", "classes": [0, 1], "features": {"x": "boolean"}}, "privacy": private()}
    toml = '[data]\ntarget = "y"\nclasses = [0, 1]\nfeatures.x = "boolean"\n[privacy]\nepsilon = 1\ndelta = 1e-5\n'
    toml += "noise_seed = 0\n"
    texts = {
        "spec.toml": "\ufeff" + toml.replace("\n", "\r\n"),
        "spec.JSON": json.dumps(document),
        "spec.yaml": "data:\n  target: y\n  classes: [0, 1]\n  features: {x: boolean}\n"
        "privacy: {epsilon: 1, delta: 1e-5, noise_seed: 0}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
        assert hedgerow.build(tmp_path / name).spec == hedgerow.build(document).spec


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("spec.toml", "[data", "not valid TOML"),
        ("spec.txt", "", "must end in"),
        ("spec.json", "[1]", "expected a table"),
        ("spec.json", '{"privacy": {"epsilon": 1, "epsilon": 9}}', "duplicate key .epsilon"),
        ("spec.yaml", "privacy:\n  epsilon: 1\n  epsilon: 9", "duplicate key .epsilon"),
    ],
)
def test_an_unreadable_spec_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(hedgerow.HedgerowError, match=message):
        hedgerow.build(tmp_path / name)


def test_yaml_keeps_labels_as_they_are_written(tmp_path):
    text = "data: {target: y, classes: [no, yes], features: {country: {categories: [NO, on, 1.5]}}}\n"
    text += "privacy: {epsilon: .inf}"
    (tmp_path / "spec.yaml").write_text(text)
    schema = hedgerow.build(tmp_path / "spec.yaml").spec.data.schema()
    assert (schema.classes, schema.features[0].categories) == (("no", "yes"), ("NO", "on", 1.5))


def test_the_model_keeps_the_filled_spec_but_not_the_noise_seed(tmp_path):
    pipeline = hedgerow.build(spec(privacy=private(seed=987654321), clip=0.5))
    pipeline.fit(*arrays()).save(tmp_path / "model.json")
    kept = hedgerow.load(tmp_path / "model.json").spec
    assert "987654321" not in (tmp_path / "model.json").read_text()
    assert kept["model"]["clip"] == {"use": "constant", "base": 0.5}
    assert pipeline.registry.load(kept, Spec).model == pipeline.spec.model
