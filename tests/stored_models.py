"""Model files that every later release must open, each with what it predicted when it was written.

`python tests/stored_models.py` writes those of the current format version. Those of a released one never change.
"""

import json
import math
from pathlib import Path

import numpy as np

import hedgerow
from hedgerow.model import Cutoff
from hedgerow.storage.migration import VERSION

FOLDER = Path(__file__).parent / "stored"
PRIVATE, OFF = {"epsilon": 20, "noise_seed": 0}, {"epsilon": math.inf}
FEATURES = {"age": {"min": 18, "max": 90, "integer": True}, "debt": "number", "job": "category"}
SMALL = {"grower": "greedy", "trees": 2, "depth": 2}
YES_NO, COLOUR, PAY = {"target": "ill"}, {"target": "colour"}, {"target": "pay", "target_range": [0, 200]}

MODELS = {
    "smooth": (YES_NO | {"user": "id"}, PRIVATE, {"trees": 4}, {}),
    "per_class": (COLOUR, PRIVATE, SMALL | {"validation_cohort": 300}, {"score": "raps", "calibrator": "per_class"}),
    "per_group": (PAY, OFF, SMALL, {"score": "cqr", "calibrator": "per_group", "group": "job"}),
    "cluster": (PAY, OFF, SMALL, {"score": "normalized", "calibrator": "cluster", "embedding": ["age"]}),
    "neighborhood": (COLOUR, OFF, SMALL, {"score": "saps", "calibrator": "neighborhood", "embedding": ["age"]}),
    "weighted": (YES_NO, OFF, SMALL, {"score": "threshold", "calibrator": "weighted", "weight": "weight"}),
}
# What version 2 can hold besides: the target, and the spec's other sections.
FURTHER = {
    "hybrid": (YES_NO, {"model": "hybrid", "conformal": {}}),
    "tweedie": (PAY | {"exposure": "weight"}, {"model": {"trees": 4, "loss": "tweedie"}, "conformal": {}}),
    "decision": (YES_NO, {"decision": {"positive": "yes", "recall": 0.9}, "evaluation": {}}),
    "risk": (COLOUR, {"conformal": {"calibrator": {"use": "risk", "loss": "class_cost"}}}),
    "online": (PAY, {"conformal": {"calibrator": "online"}}),
    # Version 3 adds these.
    "within": (YES_NO, {"conformal": {"within": ["job", {"age": [40]}]}, "evaluation": {}}),
    "upper": (PAY, {"conformal": {"side": "upper"}}),
    "linear": (YES_NO, {"model": "linear", "conformal": {}}),
    "event": ({"target": "weight", "event": {"column": "ill", "is": ["yes"]}}, {"conformal": {}}),
}


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    age, job = rng.integers(18, 91, rows), rng.choice(["cook", "nurse", "pilot"], rows)
    pay = age + 30.0 * (job == "nurse") + rng.normal(0, 10, rows)
    return {
        "id": rng.integers(0, rows // 2 + 1, rows),
        "age": age,
        "debt": np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(5, rows).round(2)),
        "job": job,
        "weight": rng.uniform(0.5, 2, rows).round(2),
        "pay": pay.round(1),
        "ill": np.where(pay > 60, "yes", "no"),
        "colour": np.array(["red", "green", "blue"])[np.digitize(pay, [50, 80])],
    }


def spec(name):
    target, privacy, model, conformal = MODELS[name]
    return {"data": target | {"features": FEATURES}, "privacy": privacy, "model": model, "conformal": conformal}


def answers(loaded, inputs):
    """All that a file's owner may rely on."""
    if isinstance(loaded, Cutoff) or (isinstance(loaded, hedgerow.Model) and loaded.decision):
        return [loaded.decide(inputs).tolist(), loaded.cutoff]
    if not isinstance(loaded, hedgerow.Model):
        sets = loaded.predict_set if loaded.classes else loaded.predict_interval
        return [sets(inputs).tolist()]
    outputs, sets = loaded.predict_all(inputs)
    return [outputs.tolist(), sets.tolist()]


def examples():
    inputs = {column: values.tolist() for column, values in table(12, seed=1).items()}
    for name in MODELS:
        model = hedgerow.build(spec(name)).fit(table(1500 if spec(name)["privacy"] is PRIVATE else 300))
        yield name, model, inputs
    for name, (target, sections) in FURTHER.items():
        whole = {"data": target | {"features": FEATURES}, "privacy": PRIVATE, "model": SMALL} | sections
        yield name, hedgerow.build(whole).fit(table(3000)), inputs
    plain = hedgerow.build(spec("smooth")).fit(table(1500))
    for adjust in ("platt", "venn_abers"):
        yield adjust, plain.calibrate(table(1500, seed=2), adjust=adjust, privacy=PRIVATE), inputs
    rng = np.random.default_rng(0)
    prob, values = rng.dirichlet([1, 1, 1], 412).round(6), rng.normal(size=(2, 42)).round(3)
    labels = (prob.cumsum(axis=1)[:, :2] < rng.random((412, 1))).sum(axis=1)
    sets = hedgerow.conformal("aps", privacy=PRIVATE, seed=0).calibrate(prob[12:], labels[12:])
    yield "conformal_sets", sets, prob[:12].tolist()
    yield "conformal_intervals", hedgerow.conformal("absolute", seed=0).calibrate(*values), values[0, :12].tolist()
    yield "cutoff", hedgerow.decision(recall=0.9).calibrate(prob[12:, 1], labels[12:] == 1), prob[:12, 1].tolist()


def stored(version="*"):
    """Each file, with its inputs and answers."""
    for record in sorted(FOLDER.glob(f"v{version}/answers.json")):
        for name, case in json.loads(record.read_text()).items():
            yield record.with_name(f"{name}.json"), case["inputs"], case["answers"]


if __name__ == "__main__":
    folder, cases = FOLDER / f"v{VERSION}", {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, value, inputs in examples():
        value.save(folder / f"{name}.json")
        cases[name] = {"inputs": inputs, "answers": answers(value, inputs)}
    (folder / "answers.json").write_text(json.dumps(cases))
