"""Sites in this process, and a coordinator who lies to them."""

import json
import math
import shutil
from contextlib import ExitStack
from unittest import mock

import attrs
import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare, norm

import hedgerow
from hedgerow import summary
from hedgerow.cli import main
from hedgerow.site import Site, public_key
from hedgerow_core import Column, Federation, HedgerowError, LabelQuery, Query, Release, Schema, SiteFit
from hedgerow_plugins.backends.flower.messages import Responder
from hedgerow_plugins.backends.flower.store import _add
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import Count

NAMES = ("east", "north", "south", "west")
ROWS = 1500
DATA = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}, "job": "category"}}
SCHEMA = Schema((Column("x", min=0.0, max=1.0), Column("job", "category")), Column("y", "category", categories=(0, 1)))
CELLS = Count(classes=4000)  # all but two are empty, and show the noise
MULTIPLIER = 20.0
SIGMA = MULTIPLIER * CELLS.layout().sensitivity
STARTED = {}  # the latest process of each site


@pytest.fixture
def start(tmp_path):
    """Opens a site, with the keys of all four pinned."""
    keys = {name: public_key(tmp_path / f"{name}.ledger") for name in NAMES}
    x = np.random.default_rng(0).random(ROWS)
    pl.DataFrame({"x": x, "job": np.where(x > 0.3, "cook", "nurse"), "y": (x > 0.5) * 1}).write_csv(
        tmp_path / "rows.csv"
    )

    def opened(name, **terms):
        usual = {"name": name, "table": "rows.csv", "ledger": f"{name}.ledger", "data": DATA, "peers": keys}
        (tmp_path / "site.json").write_text(
            json.dumps(usual | {"privacy": {"epsilon": 3.0}, "honest_sites": 4} | terms)
        )
        STARTED[name] = stack.enter_context(Site.open(tmp_path / "site.json"))
        return STARTED[name]

    opened.keys = keys
    with ExitStack() as stack:
        for name in NAMES:
            opened(name)
        yield opened


def ask(site, sites=NAMES, honest=4, index=0, multiplier=MULTIPLIER, statistic=CELLS, name="first", holdouts=None):
    fit = SiteFit(name, SCHEMA, holdouts or {}, Federation(sites, honest))
    greeting = {"data": DATA, "privacy": {"epsilon": 0.1}}
    fit = attrs.evolve(fit, salts={name: each.admit(fit, greeting).salt for name, each in STARTED.items()})
    return site.store(fit).total([Query(statistic, Release("counts", "train", multiplier), index)])[0]


def noise_of(replies):
    """The standard deviation in the sum of the replies, over that which one table would get."""
    return np.sum([reply.steps for reply in replies], axis=0).ravel()[2:].std() / SIGMA


def is_uniform(*replies):
    words = np.sum([reply.steps for reply in replies], axis=0)
    return chisquare(np.bincount(words.view(np.uint8).ravel(), minlength=256)).pvalue > 1e-9


def fit(sites, **sections):
    backend = {"use": "flower", "sites": [site.name for site in sites]}
    spec = {
        "data": DATA,
        "privacy": {"epsilon": 2.0},
        "model": {"grower": "greedy", "trees": 2, "depth": 2},
        "backend": backend,
    }
    return hedgerow.build(spec | sections).fit(sites)


@pytest.mark.parametrize("honest", [1, 2, 4])
def test_the_sum_has_the_noise_of_one_table_for_each_so_many_honest_sites(start, honest):
    sites = [start(name) for name in NAMES]
    replies = [ask(site, honest=honest) for site in sites]
    total = _add(replies)
    assert total.draws == 4 / honest and noise_of(replies) == pytest.approx(math.sqrt(total.draws), rel=0.1)
    assert total.steps.sum(axis=(1, 2))[:2].sum() == pytest.approx(4 * ROWS * 2**16, abs=20 * SIGMA)
    whole_cost = Gaussian().epsilon(MULTIPLIER**-2, 1e-5)
    assert [site.budget.epsilon for site in sites] == pytest.approx([whole_cost] * 4, abs=1e-5)


def test_one_reply_is_uniform_and_so_is_any_sum_that_lacks_a_site(start):
    replies = [ask(start(name)) for name in NAMES]
    assert all(is_uniform(*replies[:count]) for count in (1, 2, 3)) and not is_uniform(*replies)
    with pytest.raises(HedgerowError, match="do not cancel"):
        _add(replies[:3])


@pytest.mark.parametrize(
    "other",
    [
        {"statistic": Count(1.0000001, 4000)},
        {"multiplier": 2 * MULTIPLIER},
        {"honest": 3},
        {"index": 1},
        {"name": "second"},
        {"holdouts": {"calibrate": 1.0}},
        {"sites": NAMES[1:], "honest": 3},
    ],
)
def test_a_coordinator_who_asks_one_site_something_else_gets_garbage(start, other):
    assert is_uniform(*(ask(start(name)) for name in NAMES[:-1]), ask(start("west"), **other))


def test_a_coordinator_who_drops_a_site_gets_a_refusal_or_all_the_noise(start):
    sites = [start(name) for name in NAMES[:3]]
    with pytest.raises(HedgerowError, match="at most 3 of these sites"):
        ask(sites[0], NAMES[:3], honest=4)
    assert noise_of([ask(site, NAMES[:3], honest=3) for site in sites]) == pytest.approx(1, rel=0.1)
    assert noise_of([ask(sites[0], NAMES[:1], honest=1)]) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("sites", "honest"),
    [(NAMES, 3), (NAMES, 0), ((*NAMES, "puppet"), 2), (("north",) * 4, 2), (("north", "south"), 2), (("west",), 1)],
)
def test_a_coordinator_cannot_claim_more_honest_sites_than_the_terms_do(start, sites, honest):
    north = start("north", honest_sites=2)
    with pytest.raises(HedgerowError, match=r"to be honest|each of its sites once"):
        ask(north, sites, honest)
    assert north.budget.epsilon == 0


def test_a_coordinator_who_swaps_in_a_key_of_its_own_gets_garbage(start, tmp_path):
    sites = [start(name) for name in NAMES[:3]]
    impostor = start("west", ledger="own", peers=start.keys | {"west": public_key(tmp_path / "own")})
    with pytest.raises(HedgerowError, match="a key for 'west' that is not its own"):
        fit([*sites, impostor])
    assert not any(site.budget.epsilon for site in sites)
    assert is_uniform(*map(ask, [*sites, impostor]))


def test_a_replayed_request_gets_the_old_reply_and_an_old_reply_fits_no_new_request(start):
    first = [ask(start(name)) for name in NAMES]
    spent = (north := start("north")).budget.epsilon
    again = ask(north)
    assert np.array_equal(again.steps, first[1].steps) and north.budget.epsilon == spent
    assert is_uniform(first[0], *(ask(start(name), index=1) for name in NAMES[1:]))


def test_a_site_that_dies_between_the_charge_and_the_reply_is_charged_once(start, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hedgerow.site.site._FitStore._compute", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            ask(start("north"))
    sites = [start(name) for name in NAMES]
    assert noise_of([ask(site) for site in sites]) == pytest.approx(1, rel=0.1)
    assert len({site.budget.epsilon for site in sites}) == 1


def test_a_site_whose_statistic_has_another_layout_is_never_added_to_the_others(start):
    usual, sites = Count.layout, [start(name) for name in NAMES]
    with mock.patch.object(Count, "layout", lambda self: attrs.evolve(usual(self), resolution=2**20)):
        newer = ask(sites[0])
    assert is_uniform(newer, *map(ask, sites[1:]))


def test_a_site_of_another_protocol_is_never_added_to_the_others(start):
    with mock.patch("hedgerow.site.masks._PROTOCOL", 0):
        older = ask(start(NAMES[0]))
    assert is_uniform(older, *(ask(start(name)) for name in NAMES[1:]))


def test_a_site_refuses_a_layout_that_differs_from_the_coordinators(start):
    north, usual, respond = start("north", honest_sites=1), Count.layout, Responder.respond

    def newer(responder, request):
        with mock.patch.object(Count, "layout", lambda self: attrs.evolve(usual(self), resolution=2**20)):
            return respond(responder, request)

    with mock.patch.object(Responder, "respond", newer), pytest.raises(HedgerowError, match="the same versions"):
        fit([north], data=DATA | {"features": {"x": {"min": 0, "max": 1}}})


@pytest.mark.parametrize("restarted", [False, True])
def test_a_ledger_that_forgets_an_answer_makes_the_site_repeat_it(start, tmp_path, restarted):
    shutil.copy(tmp_path / "north.ledger", tmp_path / "backup")
    first = ask(north := start("north"))
    shutil.copy(tmp_path / "backup", tmp_path / "north.ledger")
    assert north.budget.epsilon == 0
    assert np.array_equal(ask(start("north") if restarted else north).steps, first.steps)


def test_after_a_restored_ledger_and_a_changed_table_all_masks_and_all_noise_are_new(start, tmp_path):
    shutil.copy(tmp_path / "north.ledger", tmp_path / "backup")
    first = [ask(site) for site in STARTED.values()]
    shutil.copy(tmp_path / "backup", tmp_path / "north.ledger")
    pl.read_csv(tmp_path / "rows.csv")[1:].write_csv(tmp_path / "fewer.csv")
    start("north", table="fewer.csv")
    second = [ask(site) for site in STARTED.values()]
    gaps = [attrs.evolve(new, steps=new.steps - old.steps) for old, new in zip(first, second, strict=True)]
    assert all(map(is_uniform, gaps)) and noise_of(gaps) == pytest.approx(math.sqrt(2), rel=0.1)
    assert is_uniform(second[1], first[0], *first[2:])


def test_labels_keep_their_whole_noise(start):
    store = start("north").store(SiteFit("first", SCHEMA, {}, Federation(NAMES, 4)))
    counts = store.count_labels([LabelQuery("job", Release("labels", "train", 40.0, delta=1e-9), 0)] * 300)
    assert np.std([dict(zip(each.labels, each.counts, strict=True))["cook"] for each in counts]) > 0.75 * 40


def test_rounded_parts_of_the_noise_add_up_to_a_gaussian_and_are_never_narrow():
    gaussian, steps = Gaussian(), np.arange(-200, 201)
    assert [gaussian.noise_part(scale, 25) for scale in (1e6, 16.0, 0.1)] == [1 / 25, 1 / 4, 1]
    part = np.diff(norm.cdf(np.r_[steps - 0.5, 200.5], scale=8))
    # One Gaussian of the whole variance, plus an independent uniform draw, rounded.
    blurred = np.mean(
        [np.diff(norm.cdf(np.r_[steps - 0.5, 200.5] + u, scale=8 * 2**0.5)) for u in np.arange(-499.5, 500) / 1000],
        axis=0,
    )
    assert np.abs(np.convolve(part, part, "same") - blurred).sum() < 1e-8


def test_every_stage_of_a_fit_is_masked_and_the_model_says_who_must_be_honest(start, tmp_path):
    sites = [start(name, honest_sites=3 + (name != "west")) for name in NAMES]
    model = fit(sites, conformal={}, evaluation={"holdout": 0.2}, decision={"positive": 1, "recall": 0.8})
    assert model.metrics["auc"]["value"] > 0.9 and model.schema.features[1].categories == ("cook", "nurse")
    model.save(tmp_path / "model.json")
    assert "4 sites, secure aggregation shared the noise: at least 3" in summary.privacy(
        hedgerow.load(tmp_path / "model.json")
    )
    assert main(["report", str(tmp_path / "model.json"), "-o", str(page := tmp_path / "card.html")]) == 0
    assert all(words in page.read_text() for words in ("at least 3 of them", *NAMES))
    ledger = sites[0].budget.ledger
    assert ledger.spent.epsilon == pytest.approx(2, abs=1e-3)
    assert {"train", "calibrate", "evaluate"} <= {release.stage for release in ledger.spent.releases}
    replies = [each for (text,) in ledger.journal.execute("SELECT answers FROM trips") for each in json.loads(text)]
    assert all(each.get("noisy") or (each["check"] and each["draws"] == 1 / 3) for each in replies)


def test_one_site_that_trusts_nobody_makes_all_add_the_whole_noise(start):
    with pytest.warns(hedgerow.HedgerowWarning, match="whole noise, since the terms of 'west'"):
        model = fit([start("north"), start("south"), start("west", honest_sites=1, peers={})])
    assert "only a person's own site has to be honest" in summary.privacy(model)


def test_a_fit_keeps_within_its_rounds(start):
    north = start("north", honest_sites=1)
    fit([north], model={}, backend={"use": "flower", "sites": ["north"], "rounds": 12})
    assert 1 + len(north.budget.ledger.journal.requests()) in range(6, 13)


def test_bad_keys_are_shown_to_the_operator(start):
    for terms, problem in [
        ({"honest_sites": 5}, "more than this site and those"),
        ({"peers": start.keys | {"west": "not a key"}}, "peers.west"),
        ({"peers": start.keys | {"west": "A" * 43 + "="}}, "peers.west"),
        ({"peers": start.keys | {"west": start.keys["east"]}}, "two sites have one key"),
        ({"ledger": "new"}, "not the key of this site's ledger"),
    ]:
        with pytest.raises(HedgerowError, match=problem):
            start("north", **terms)


def test_one_command_makes_a_sites_keys_and_never_changes_them(tmp_path, capsys):
    terms = {"name": "St. Anne", "table": "none.csv", "ledger": "ledger", "data": DATA, "privacy": {"epsilon": 1.0}}
    backend = {"use": "flower", "node_key": str(key := tmp_path / "node")}
    (tmp_path / "site.json").write_text(json.dumps(terms | {"honest_sites": 3, "backend": backend}))
    made = {(main(["keys", str(tmp_path / "site.json")]), capsys.readouterr().out, key.read_text()) for _ in range(2)}
    assert [each[:2] for each in made] == [(0, f'"St. Anne" = "{public_key(tmp_path / "ledger")}"\n')]
    assert key.stat().st_mode & 0o077 == 0 and (tmp_path / "node.pub").read_text().startswith("ecdsa")
