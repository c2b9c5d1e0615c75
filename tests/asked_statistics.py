"""Every bundled statistic, as real fits ask it."""

import functools
import math
import warnings
from collections import defaultdict
from unittest import mock

import attrs
import numpy as np

import hedgerow
import stored_models
from hedgerow.discovery.registry import installed
from hedgerow_plugins.backends.local import LocalStore
from hedgerow_plugins.schedules.adaptive import Unclipped

BUNDLED = {p.name: p.cls for p in installed().plugins if (p.kind, p.package) == ("statistic", "hedgerow")}
SMOOTH, SMALL = {"trees": 12, "depth": 2}, stored_models.SMALL
EVENT = {"target": "weight", "target_range": [0, 2], "event": {"column": "ill", "is": ["yes"]}}
OPEN_EVENT = {"target": "weight", "event": "visits"}
FITS = [
    ({"target": "visits", "features": {"age": "category"}}, math.inf, SMALL, {}),
    ({"target": "visits"}, 10, SMALL | {"grower": {"use": "greedy", "features_per_layer": 2}}, {}),
    (stored_models.PAY, math.inf, {"depth": 1}, {}),
    (stored_models.PAY | {"exposure": "weight", "sample_weight": "weight"}, 1000, SMOOTH, {}),
    (stored_models.COLOUR | {"sample_weight": "weight"}, 1000, SMOOTH, {}),
    (stored_models.COLOUR, 10, {"use": "hybrid"}, {}),
    (stored_models.COLOUR, 10, SMOOTH | {"clip": "adaptive"}, {}),
    (stored_models.COLOUR, 1000, SMOOTH, {"calibrator": "per_class"}),
    (stored_models.PAY, 1000, SMOOTH | {"validation_cohort": 1e6}, {"score": "cqr", "cover": "user"}),
    (stored_models.PAY, 10, SMALL, {"score": "normalized", "calibrator": "per_group", "group": "job"}),
    (stored_models.PAY, math.inf, SMALL, {"calibrator": "cluster", "embedding": "age"}),
    (stored_models.COLOUR, 10, SMALL, {"calibrator": "risk", "score": {"use": "raps", "tune": True}}),
    (stored_models.COLOUR, math.inf, SMALL, {"calibrator": "risk"}),
    (stored_models.COLOUR, 10, SMALL, {"calibrator": "per_class", "cover": "user"}),
    (stored_models.YES_NO, 10, SMALL, {"calibrator": "online"}),
    (stored_models.YES_NO, 1000, {"use": "linear"}, {"within": ["job", "weight"]}),
    (stored_models.PAY, math.inf, {"use": "linear"}, {}),
    (stored_models.PAY, 1000, {"use": "linear"}, {"score": "cqr"}),
    (EVENT, 1000, {"use": "linear"}, {}),
    (OPEN_EVENT, math.inf, {"use": "linear"}, {}),
    (OPEN_EVENT, 1000, SMALL, {}),
    (EVENT, 1000, SMALL, {"within": ["job"]}),
    (stored_models.PAY | {"features": {"age": {"min": 0, "max": 1e6}}}, 1000, {"use": "linear"}, {}),
]


def _kinds(statistic):
    """The class of a statistic, and those of any that it wraps."""
    parts = (getattr(statistic, field.name) for field in attrs.fields(type(statistic)))
    return {type(statistic)}.union(*(_kinds(part) for part in parts if type(part) in BUNDLED.values()))


@functools.cache
def asked():
    """By class, each statistic that these fits ask, with its stage, its schema and some of its rows."""
    seen, total, reveal = defaultdict(list), LocalStore.total, LocalStore.reveal

    def note(store, statistic, stage):
        if isinstance(statistic, Unclipped):
            note(store, statistic.gradients, stage)
        for kind in _kinds(statistic):
            seen[kind].append((statistic, stage, store.schema, store.blocks[stage][0].take(slice(30))))

    def noting_total(store, queries):
        for query in queries:
            note(store, query.statistic, query.release.stage)
        return total(store, queries)

    def noting_reveal(store, statistic, stage):
        note(store, statistic, stage)
        return reveal(store, statistic, stage)

    with mock.patch.multiple(LocalStore, total=noting_total, reveal=noting_reveal), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for target, epsilon, model, conformal in FITS:
            for user in (None, "id"):
                data = {"features": stored_models.FEATURES, "user": user} | target
                privacy = {"epsilon": epsilon, "noise_seed": 0}
                spec = {"data": data, "privacy": privacy, "model": model, "conformal": conformal}
                table = stored_models.table(2000) | {"visits": np.arange(2000) % 2}
                fitted = hedgerow.build(spec | {"evaluation": {"holdout": 0.2}}).fit(table)
                if model is SMOOTH:
                    for adjust in [None, "platt", *["venn_abers"] * bool(fitted.classes)]:
                        fitted.calibrate(table, adjust=adjust)
                if conformal.get("calibrator") == "online":
                    fitted.update(table).calibrate(table, decision={"positive": "yes", "precision": 0.8})
    return seen
