import types

import attrs
import pytest

import hedgerow
from hedgerow_core import hookimpl
from samples import arrays, spec


@attrs.frozen
class Middle:
    def generate(self, min_val, max_val, num_questions):
        return [(min_val + max_val) / 2]


def offering(**plugins):
    return types.SimpleNamespace(hedgerow_questions=hookimpl(lambda: plugins))


def install(folder, monkeypatch, name, source):
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[hedgerow]\n{name} = {name}\n")
    (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(folder)


def test_a_registry_of_ones_own_leaves_the_others_alone():
    registry = hedgerow.Registry({"mine": offering(middle=Middle)})
    model = hedgerow.build(spec(questions="middle"), registry).fit(*arrays())
    assert {float(value) for tree in model.predictor.forest.trees for value in tree.threshold} == {0.0}
    with pytest.raises(hedgerow.HedgerowError, match="middle"):
        hedgerow.build(spec(questions="middle"))


def test_a_name_claimed_twice_names_both_packages():
    with pytest.raises(hedgerow.HedgerowError, match="claimed by hedgerow and rival"):
        hedgerow.build(spec(questions="uniform"), hedgerow.Registry({"rival": offering(uniform=Middle)}))


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("crashing", "import nowhere_to_be_found", "nowhere_to_be_found"),
        (
            "misspelt",
            "from hedgerow_core import hookimpl\n@hookimpl\ndef hedgerow_scorse(): return {}",
            "hedgerow_scorse",
        ),
        ("classless", "from hedgerow_core import hookimpl\n@hookimpl\ndef hedgerow_scores(): return {'a': 1}", "attrs"),
    ],
)
def test_a_broken_plugin_is_reported_and_stops_only_its_own_specs(tmp_path, monkeypatch, name, source, cause):
    install(tmp_path, monkeypatch, name, source)
    with pytest.warns(hedgerow.HedgerowWarning, match=cause):
        registry = hedgerow.Registry()
    assert hedgerow.build(spec(), registry).fit(*arrays()).classes == [0, 1]
    with pytest.raises(hedgerow.HedgerowError, match=f"{name} failed to load"):
        hedgerow.build(spec(questions=name), registry)


def test_a_plugin_that_exits_on_import_is_only_reported(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "leaving", "raise SystemExit(3)")
    with pytest.warns(hedgerow.HedgerowWarning, match="SystemExit"):
        assert "uniform" in hedgerow.Registry().names("questions")
