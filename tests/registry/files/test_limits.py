"""Past a limit, input is refused quickly. Damaged input ends in a HedgerowError or a valid result."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import fuzzing
import hedgerow
import refusals
from hedgerow.files import limits as file_limits
from hedgerow_core import Layout, Query, Release, limits


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusals")
    run = subprocess.run([sys.executable, refusals.__file__], cwd=folder, capture_output=True, text=True)
    return dict(map(json.loads, run.stdout.splitlines())), run.stderr


@pytest.mark.parametrize("name", refusals.CASES)
def test_input_past_a_limit_is_refused_within_the_caps(name, refused):
    messages, log = refused
    assert refusals.CASES[name][1] in messages.get(name, ""), log


def test_input_at_a_limit_is_taken():
    refusals.build({"x": {"categories": range(limits.CATEGORIES)}}, classes=limits.CLASSES, epsilon="inf")
    refusals.build(trees=limits.ROUNDS, epsilon=limits.LEAST_EPSILON)
    refusals.build(trees=1000, depth=limits.DEPTH)


def test_a_sum_too_large_is_refused_before_it_is_computed():
    class Vast:
        def layout(self):
            return Layout(1.0, nodes=2**15, cells=(2**14,))

    with pytest.raises(hedgerow.HedgerowError, match="too many values in vast"):
        _ = Query(Vast(), Release("vast", "train", 1.0), 0).layout


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[3] / "docs/reference/limits.md").read_text()
    for name, limit in (vars(limits) | vars(file_limits)).items():
        if name.isupper():
            assert f"| `{name}` | {limit:{',' if isinstance(limit, int) else 'g'}} |" in page


def test_damaged_input_is_refused_or_gives_a_valid_result(tmp_path):
    outcomes = Counter(fuzzing.attempt(number, tmp_path) for number in range(2000))
    assert len(outcomes) == 2 * len({*fuzzing.CASES}) and min(outcomes.values()) > 20


def test_a_label_that_is_not_unicode_is_saved_but_not_exported(tmp_path):
    model = refusals.build({"x": {"categories": ["a", "\ud800"]}}, grower="greedy", trees=1).fit({"x": ["a"], "y": [0]})
    model.save(tmp_path / "model.json")
    with pytest.raises(hedgerow.HedgerowError, match="not valid Unicode"):
        hedgerow.load(tmp_path / "model.json").to_xgboost(tmp_path / "booster.json")


@pytest.mark.parametrize("path", ["a\0b.json", "\ud800.json", "~nobody-at-all/a.json", "a" * 5000 + ".json", 3, None])
def test_a_path_that_no_file_can_have_is_refused(path):
    model = hedgerow.load(refusals.STORED)
    for use in (hedgerow.load, hedgerow.build, hedgerow.from_xgboost, model.save, model.predict):
        with pytest.raises(hedgerow.HedgerowError):
            use(path)
