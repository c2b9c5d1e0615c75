"""Audit each grower and private calibrator: `python benchmarks/audit.py [RUNS] [EPSILON]`."""

import sys

from hedgerow.audit import audit

DATA = {
    "target": "ill",
    "classes": ["no", "yes"],
    "user": "patient",
    "features": {"age": {"min": 0, "max": 100}, "dose": "number", "ward": "category"},
}
TREES = {"trees": 5, "depth": 2}
CLUSTER = {"calibrator": {"use": "cluster", "reference": [[20.0], [80.0]]}, "embedding": "age"}
SPECS = {
    "`smooth`, `marginal`": ({"grower": "smooth"}, {"calibrator": "marginal"}),
    "`greedy` with validation, `per_class`": (
        {"grower": "greedy", "validation_cohort": 10_000, **TREES},
        {"calibrator": "per_class"},
    ),
    "`random`, `per_group`": ({"grower": "random", **TREES}, {"calibrator": "per_group", "group": "ward"}),
    "`hybrid`, `marginal`": ({"use": "hybrid"}, {"calibrator": "marginal"}),
    "`greedy`, `cluster`": ({"grower": "greedy", **TREES}, CLUSTER),
}


def main(runs: int = 400, epsilon: float = 4.0) -> int:
    print("| Grower, calibrator | Claimed | Training | Calibration | Evaluation | Faults |\n|---|---|---|---|---|---|")
    passed = True
    for name, (model, conformal) in SPECS.items():
        spec = {"data": DATA, "privacy": {"epsilon": epsilon}, "model": model, "conformal": conformal, "evaluation": {}}
        result = audit(spec, runs, users=3000)
        bounds = " | ".join(f"{each.lower_bound:.2f}" for each in result.guesses)
        print(f"| {name} | {epsilon:g} | {bounds} | {'; '.join(result.faults) or 'none'} |", flush=True)
        passed &= result.passed
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(*(kind(text) for kind, text in zip((int, float), sys.argv[1:], strict=False))))
