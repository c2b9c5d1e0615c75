"""Scaffolded and example packages, built and installed as a user would, then used in another process."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import hedgerow
import hedgerow_core
from hedgerow.cli import main
from hedgerow.discovery.kinds import KINDS
from hedgerow.kit import scaffold
from hedgerow_plugins import parts

EXAMPLES = Path(__file__).parents[3] / "examples"
WRITTEN = [kind.name for kind in KINDS if kind.name != "fitted"]

# Each README's lines of a spec are used for a private fit. The model goes through its file.
FITS = """
import json, re, sys, tomllib
from pathlib import Path
import hedgerow
from hedgerow.demo import demo_spec, demo_table

table, specs = demo_table(3000), {}
for readme in Path(sys.argv[1]).glob("*/README.md"):
    specs[readme.parent.name] = tomllib.loads(re.search("```toml(.*?)```", readme.read_text(), re.S)[1])
specs["tempered"] = {"conformal": {"score": {"use": "tempered", "power": 0.3}}}
specs["temperature"] = {"conformal": {"score": "temperature"}}
specs["annealing"] = {"model": tomllib.loads(Path(sys.argv[2]).read_text())["model"]}
specs["quantile_clip"] = {"model": {"clip": {"use": "quantile_clip", "quantile": 0.8}}}
specs["averaged"] = {"model": {"use": "averaged", "inner": {"use": "gbdt", "depth": 2}}}
results = {}
for name, sections in specs.items():
    spec = demo_spec() | {"privacy": {"epsilon": 4.0, "noise_seed": 0}}
    spec["data"]["features"]["age"] = "number"
    if name in ("loss", "target"):
        del spec["data"]["classes"]
        spec["data"] |= {"target": "months", "target_range": [0, 120]}
        del spec["data"]["features"]["months"]
    spec |= {key: spec.get(key, {}) | section for key, section in sections.items()}
    hedgerow.build(spec).fit(table).save("model.json")
    model = hedgerow.load("model.json")
    results[name] = model.evaluate(demo_table(2000, 1))["coverage"], model.privacy.epsilon, json.dumps(model.spec)
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for kind in WRITTEN:
        assert main(["new", kind, f"my-{kind}", "-o", str(folder / kind)]) == 0
    return folder


@pytest.fixture(scope="module")
def python(packages, tmp_path_factory):
    """Runs Python with all of the packages installed."""
    site, empty = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("empty")
    sources = [*packages.iterdir(), *(project.parent for project in EXAMPLES.glob("*/pyproject.toml"))]

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run([sys.executable, *arguments], cwd=empty, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = ["--offline", "--no-cache", "--no-deps", "--no-build-isolation"]
    run("-m", "uv", "pip", "install", "--python", sys.executable, "--target", site, *offline, *sources)
    return run


def test_every_package_passes_its_own_tests(python, packages):
    # In this mode the sources are not on the path, so only what was installed can be imported.
    output = python("-m", "pytest", "-q", "-p", "no:cacheprovider", "--import-mode=importlib", packages, EXAMPLES)
    tests = sum(source.read_text().count("def test_") for source in EXAMPLES.glob("*/test_*.py"))
    assert f"{len(WRITTEN) + tests} passed" in output


def test_every_package_runs_from_a_private_spec(python, packages):
    results = json.loads(python("-c", FITS, packages, EXAMPLES / "annealing" / "spec.toml"))
    assert set(results) == {*WRITTEN, "tempered", "temperature", "annealing", "quantile_clip", "averaged"}
    for name, (coverage, epsilon, spec) in results.items():
        assert coverage > 0.86, name
        assert epsilon == pytest.approx(4, abs=1e-3), name
        # A model does not record its backend.
        assert {"backend": "", "annealing": "cosine"}.get(name, f"my-{name}" if name in WRITTEN else name) in spec


def imported(source):
    """Each name that a file takes from hedgerow, in full."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (name for alias in node.names if (name := prefix + alias.name).startswith("hedgerow"))


def test_a_scaffold_imports_only_documented_names(packages):
    page = (EXAMPLES.parent / "docs/reference/plugins.md").read_text()
    documented = {f"hedgerow_core.{name}" for name in hedgerow_core.__all__}
    documented |= {f"hedgerow_plugins.parts.{name}" for name in parts.__all__ if f"`{name}`" in page}
    names = {name for source in packages.glob("*/hedgerow_*.py") for name in imported(source)}
    assert "hedgerow_plugins.parts.clipped_sum" in names and names - documented == set()


@pytest.mark.parametrize("name", ["quantile_clip", "averaged"])
def test_a_published_method_is_a_short_package_on_the_core_alone(name):
    source = EXAMPLES / name / f"hedgerow_{name}.py"
    assert len(source.read_text().splitlines()) < 40
    assert {each.partition(".")[0] for each in imported(source)} == {"hedgerow_core"}


def test_the_research_example_compares_its_ideas(python):
    output = python(EXAMPLES / "annealing" / "compare.py")
    assert "accuracy" in output
    assert "12 runs spent epsilon" in output


def test_the_schema_knows_installed_plugins(python):
    validator = jsonschema.Draft7Validator(json.loads(python("-m", "hedgerow", "schema")))
    spec = tomllib.loads((EXAMPLES / "annealing" / "spec.toml").read_text())
    assert validator.is_valid(spec | {"conformal": {"score": {"use": "tempered", "power": 0.3}}})
    assert not validator.is_valid(spec | {"conformal": {"score": {"use": "tempered", "powr": 0.3}}})


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("scor", "mine", "did you mean 'score'"),
        ("fitted", "mine", "comes with the learner"),
        ("score", "aps", "is taken"),
        ("score", "core", "is taken"),
        ("statistic", "uniform", "is taken"),
        ("score", "My Score", "cannot name a package"),
        ("score", "a/b", "cannot name a package"),
    ],
)
def test_a_bad_kind_or_name_writes_nothing(tmp_path, kind, name, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        scaffold(kind, name, tmp_path / "package")
    assert not list(tmp_path.iterdir())


def test_a_scaffold_never_writes_over_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = scaffold("score", "mine") / "hedgerow_mine.py"
    source.write_text("my work")
    with pytest.raises(hedgerow.HedgerowError, match="hedgerow-mine exists already"):
        scaffold("loss", "mine")
    assert source.read_text() == "my work"


def test_the_tutorial_shows_the_example_as_it_is():
    source = (EXAMPLES / "tempered/hedgerow_tempered.py").read_text()
    assert source in (EXAMPLES.parent / "docs/tutorials/plugin.md").read_text()
