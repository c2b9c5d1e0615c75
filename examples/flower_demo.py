"""Three sites and a coordinator on this machine's loopback. The sites share the noise, by secure aggregation."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow
from hedgerow.ledger.wording import promise
from hedgerow.site import Rehearsal

SITES = {"north": (20_000, 45), "south": (8_000, 60), "west": (4_000, 70)}  # patients, and their mean age
DATA = {
    "target": "readmitted",
    "classes": ["no", "yes"],
    "features": {
        "age": {"min": 18, "max": 100},
        "days": {"min": 1, "max": 30, "integer": True},
        "ward": {"categories": ["heart", "lung", "bone"]},
    },
}
PRIVACY = {"epsilon": 1.0, "delta": 1e-5}


def patients(count: int, mean_age: float, rng: np.random.Generator) -> pl.DataFrame:
    """Generated rows."""
    age, days = rng.normal(mean_age, 14, count).clip(18, 100), rng.geometric(0.2, count).clip(1, 30)
    ward = rng.choice(["heart", "lung", "bone"], count)
    odds = (age - 65) / 10 + np.log(days) - 1.5 + (ward == "heart")
    readmitted = np.where(rng.logistic(size=count) < odds, "yes", "no")
    return pl.DataFrame({"age": age, "days": days, "ward": ward, "readmitted": readmitted})


def show_progress(stage: str, done: float) -> None:
    print(f"{stage}: {done:.0%} of the budget".ljust(40), end="\r", file=sys.stderr)


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, Rehearsal(folder) as federation:
        terms = {"data": DATA, "privacy": PRIVACY, "honest_sites": len(SITES), "peers": federation.peers(SITES)}
        for name, (count, mean_age) in SITES.items():
            table = Path(folder, f"{name}.csv")
            patients(count, mean_age, rng).write_csv(table)
            federation.start_site(name, table, terms)
        print(
            f"A SuperLink is at {federation.address}. Its sites mask their sums, by secure aggregation.",
            file=sys.stderr,
        )

        backend = {"use": "flower", "address": federation.address, "sites": list(SITES)}
        pipeline = hedgerow.build({"data": DATA, "privacy": PRIVACY, "conformal": {"alpha": 0.1}, "backend": backend})
        model = pipeline.fit(progress=show_progress)

        result = model.evaluate(pl.concat(patients(count, mean_age, rng) for count, mean_age in SITES.values()))
        print(f"Trained and calibrated over {len(SITES)} sites, at epsilon {model.privacy.epsilon:g}.")
        print(promise(model.privacy))
        print(f"On new patients: AUC {result['auc']:.3f}, coverage {result['coverage']:.3f} (promised: 0.9).")
        try:
            pipeline.fit()
        except hedgerow.HedgerowError as refusal:
            print(f"A second fit finds the budgets spent:\n{refusal}")


if __name__ == "__main__":
    main()
