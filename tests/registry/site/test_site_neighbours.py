"""Two sites whose tables differ by one user. Only their noisy sums may differ, whatever they are asked."""

import json
import logging
import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from random import Random
from unittest import mock

import attrs
import numpy as np
import polars as pl
import pytest

import hedgerow
import stored_models
from asked_statistics import BUNDLED, asked
from hedgerow.site import Site
from hedgerow_core import Column, Federation, HedgerowError, Ints, Query, Release, Schema, SiteFit, Statistic
from hedgerow_plugins.backends.flower.messages import Responder
from hedgerow_plugins.statistics.counts import Count

pytestmark = pytest.mark.filterwarnings("error", "ignore::hedgerow.HedgerowWarning", "ignore::DeprecationWarning")

ODD = {"id": 10**6, "age": 1e30, "debt": -math.inf, "job": "astronaut", "weight": 1e300, "pay": -1e300}
ODD |= {"ill": "maybe", "colour": "puce", "visits": 7.5}
PLAIN = {"id": 10**6, "age": 89, "debt": None, "job": None, "weight": 1e-300, "pay": 199.0}
PLAIN |= {"ill": "yes", "colour": "red", "visits": 0}
NUMBERS = [0, -1, 1, 3, 0.5, 1e-30, 1e30, math.inf, math.nan]
TRIALS = 8  # for each statistic
EXACT = Federation(("north",), trusts_coordinator=True)


def crowd(rows):
    return pl.DataFrame(stored_models.table(rows) | {"visits": np.arange(rows) % 2}).fill_nan(None).to_dicts()


@pytest.fixture
def open_site(tmp_path):
    """Opens the site "north" on some records, with a ledger of its own."""

    def opened(records, data, epsilon=1e4):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        lines = [records[0], *(["" if row[name] is None else str(row[name]) for name in records[0]] for row in records)]
        (folder / "rows.csv").write_text("".join(",".join(line) + "\n" for line in lines))
        terms = {"name": "north", "table": "rows.csv", "ledger": "ledger", "data": data, "trust_coordinator": True}
        (folder / "site.json").write_text(json.dumps(terms | {"privacy": {"epsilon": epsilon}}))
        site = stack.enter_context(Site.open(folder / "site.json"))
        site.budget.ledger.journal.execute("PRAGMA synchronous = OFF")
        return site

    with ExitStack() as stack:
        yield opened


def outcome(site, schema, statistic, stage="train", holdouts=None):
    """The exact sum that a site would add noise to, or the words of its refusal."""
    query = Query(statistic, Release("sum", stage, 100.0), 0)
    try:
        return site.store(SiteFit("fit", schema, holdouts or {}, EXACT)).total([query])[0].steps
    except HedgerowError as error:
        return str(error)
    except Exception as error:
        return repr(error)


def fields(value):
    return [field for field in attrs.fields(type(value)) if field.init] if attrs.has(type(value)) else []


class Composer:
    """Statistics that no fit asks: real ones, wrapped in each other, with parts swapped and numbers changed."""

    def __init__(self, seed):
        self.random, self.parts = Random(seed), defaultdict(list)
        for cases in asked().values():
            for statistic, *_ in self.random.sample(cases, min(len(cases), 8)):
                self.parts[Statistic].append(statistic)
                self.collect(statistic)
        self.wrappers = [(each, f) for each in self.parts[Statistic] for f in fields(each) if f.type is Statistic]

    def collect(self, value):
        for field in fields(value):
            self.parts[field.type].append(getattr(value, field.name))
            self.collect(getattr(value, field.name))

    def compose(self, statistic):
        for _ in range(self.random.randrange(1, 3)):
            if self.random.random() < 0.4:
                wrapper, field = self.random.choice(self.wrappers)
                statistic = attrs.evolve(wrapper, **{field.alias: statistic})
            else:
                statistic = self.changed(statistic)
        return statistic

    def changed(self, value):
        if not fields(value):
            return value
        field = self.random.choice(fields(value))
        part = getattr(value, field.name)
        if fields(part) and self.random.random() < 0.7:
            part = self.changed(part)
        elif field.type is float:
            part = float(self.random.choice(NUMBERS))
        elif isinstance(part, np.ndarray) and part.dtype.kind == "f" and self.random.random() < 0.5:
            with np.errstate(all="ignore"):
                part = part * self.random.choice(NUMBERS)
        else:
            part = self.random.choice(self.parts[field.type] or [part])
        try:
            return attrs.evolve(value, **{field.alias: part})
        except ValueError:
            return value


def offered(schema):
    """A site's `data` under which every fit of `asked` with this target and user is allowed."""
    data = {"target": schema.target.name, "user": schema.user, "features": stored_models.FEATURES}
    if schema.further:
        return data | {"event": {"column": schema.further[0].name, "is": list(schema.further[0].categories[1:])}}
    data["features"] = (
        data["features"] | {"weight": "number"} if "within:weight" in schema.context else data["features"]
    )
    kind = "category" if schema.target.name in ("ill", "colour") else "number"
    return data | {"target_type": kind} | dict.fromkeys({"exposure", "sample_weight"} & {*schema.context}, "weight")


def test_any_composition_of_statistics_gets_the_same_refusal_or_a_sum_that_moves_by_one_user(open_site, caplog):
    composer, sites, answered = Composer(0), {}, Counter()
    for name, kind in BUNDLED.items():
        for trial in range(TRIALS):
            statistic, _, schema, _ = composer.random.choice(asked()[kind])
            statistic = composer.compose(statistic) if trial else statistic
            if (key := json.dumps(data := offered(schema), sort_keys=True)) not in sites:
                added = [[ODD, PLAIN], [PLAIN] * 3] if schema.user else [[ODD], [PLAIN]]
                sites[key] = [open_site([*user, *crowd(40)], data) for user in [[], *added]]
            without, *neighbours = (outcome(site, schema, statistic) for site in sites[key])
            answered[name] += not isinstance(without, str)
            for other in neighbours:
                assert type(other) is type(without), (statistic, without, other)
                if isinstance(without, str):
                    assert other == without, statistic
                else:
                    layout = statistic.layout()
                    assert np.linalg.norm(layout.encode(other - without).astype(float)) <= layout.sensitivity, statistic
    assert answered.total() > 0.3 * TRIALS * len(BUNDLED), answered
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert all(len({site.budget.epsilon for site in each}) == 1 for each in sites.values())


def test_an_array_that_fits_one_number_of_rows_does_not_tell_that_number(open_site):
    statistic, _, schema, _ = next(
        case for case in asked()[BUNDLED["shift_sums"]] if type(case[0]) is BUNDLED["shift_sums"]
    )
    guess = attrs.evolve(statistic, model=attrs.evolve(statistic.model, shift=np.zeros((2, 1))))
    outcomes = [outcome(open_site(crowd(rows), offered(schema)), schema, guess) for rows in (2, 3)]
    assert outcomes[0] == outcomes[1] and "blank rows" in outcomes[0]


@pytest.mark.parametrize("statistic", [Count(), Count(-1.0), Count(classes=-1), Count(classes=1)])
def test_an_empty_stage_answers_like_any_other(open_site, statistic):
    site = open_site(crowd(20), {"target": "visits", "classes": [0, 1], "user": "id", "features": {"age": "number"}})
    empty, full = (
        outcome(site, site.terms.data.schema(), statistic, stage, {"calibrate": 1.0})
        for stage in ("train", "calibrate")
    )
    assert empty == full if isinstance(full, str) else (empty.shape, empty.any()) == (full.shape, False)


X, DAY, CLASSES = Column("x"), Column("day", date=True), Column("y", "category", categories=("EU", "NA"))


@pytest.mark.parametrize(
    ("features", "target"),
    [
        ((attrs.evolve(X, date=True),), CLASSES),
        ((attrs.evolve(X, min=0.0, max=1.0), Column("x", "category", categories=(1,))), CLASSES),
        ((Column("day"),), CLASSES),
        ((DAY,), CLASSES),
        ((attrs.evolve(DAY, day_first=False),), CLASSES),
        ((X,), Column("y", "category")),
        ((X,), Column("y", "category", categories=("EU",), found=True)),
    ],
)
def test_no_schema_can_make_an_accepted_row_fail_to_be_read(open_site, features, target):
    day = {"type": "date", "min": "2000-01-01", "max": "2030-01-01", "day_first": True}
    data = {"target": "y", "classes": ["EU", "NA"], "features": {"x": "number", "day": day}}
    usual, odd = [{"x": None, "day": None, "y": "EU"}] * 5, [{"x": 0.5, "day": "31/01/24", "y": "NA"}]
    first, second = (outcome(open_site(rows, data), Schema(features, target), Count()) for rows in (usual, usual + odd))
    assert first == second if isinstance(first, str) else (second - first).item() == 2**24


def test_given_the_same_noisy_answers_a_neighbouring_site_says_the_same_and_the_model_is_the_same(open_site, tmp_path):
    data = {"target": "ill", "target_type": "category", "user": "id", "features": stored_models.FEATURES}
    spec = {"data": data, "privacy": {"epsilon": 200, "noise_seed": 0}, "model": {"trees": 4}, "conformal": {}}
    spec |= {"evaluation": {"holdout": 0.2}, "backend": {"use": "flower", "sites": ["north"]}}
    respond, tape, transcripts = Responder.respond, [], []

    def replaying(responder, request):
        reply = json.loads(respond(responder, request))
        answers = {name: reply.pop(name) for name in ("sums", "label_counts")}
        shapes = [(np.shape(site.resolver.load(each["steps"], Ints)), each["draws"]) for each in answers["sums"]]
        transcripts[-1].append((request, reply, shapes))
        tape.extend([answers] * (len(transcripts) == 1))
        return json.dumps(reply | tape[len(transcripts[-1]) - 1])

    for added in [], [ODD, PLAIN]:
        site = open_site([*added, *crowd(1500)], data)
        transcripts.append([])
        with mock.patch.object(Responder, "respond", replaying):
            hedgerow.build(spec).fit([site]).save(tmp_path / "model.json")
        transcripts[-1].append(((tmp_path / "model.json").read_bytes(), site.budget.epsilon))
    assert len(tape) > 5 and transcripts[0] == transcripts[1]
