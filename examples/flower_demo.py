"""Three sites and a coordinator on this machine's loopback. The sites share the noise, by secure aggregation.

They train a model, evaluate it site by site, and give each site its own thresholds.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow
from hedgerow.ledger import Ledger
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
PRIVACY = {"epsilon": 1.0, "delta": 1e-5}  # of each job
HELD_OUT = {"conformal": {"alpha": 0.1}, "evaluation": {}}  # Later jobs read the patients whom these hold out.
LIMIT = {"epsilon": 2.0, "delta": 1e-5}  # of each site, which is enough for three such jobs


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
        terms = {"data": DATA, "privacy": LIMIT, "honest_sites": len(SITES), "peers": federation.peers(SITES)}
        for name, (count, mean_age) in SITES.items():
            table = Path(folder, f"{name}.csv")
            patients(count, mean_age, rng).write_csv(table)
            federation.start_site(name, table, terms)
        print(
            f"A SuperLink is at {federation.address}. Its sites mask their sums, by secure aggregation.",
            file=sys.stderr,
        )

        backend = {"use": "flower", "address": federation.address, "sites": list(SITES)}
        pipeline = hedgerow.build({"data": DATA, "privacy": PRIVACY, **HELD_OUT, "backend": backend})
        model = pipeline.fit(progress=show_progress)

        print(f"Trained and calibrated over {len(SITES)} sites, at epsilon {model.privacy.epsilon:g}.")
        print(promise(model.privacy))

        print("At each site, on patients who did not train it:")
        for name, figures in model.evaluate(by=["site"])["by"]["site"].items():
            low, high = figures["auc_interval"]
            print(f"  {name}: AUC {figures['auc']:.2f} ({low:.2f} to {high:.2f}), coverage {figures['coverage']:.3f}")

        local = model.calibrate(within=["site"])
        print("With each site's own thresholds, on new patients (promised: 0.9):")
        for name, (count, mean_age) in SITES.items():
            new = patients(count, mean_age, rng).with_columns(site=pl.lit(name))
            print(f"  {name}: coverage {local.evaluate(new)['coverage']:.3f}")

        for name in SITES:
            with Ledger.open(Path(folder, f"{name}.ledger")) as ledger:
                jobs = ", ".join(entry.history.jobs[0].kind for entry in ledger.entries)
                print(f"The ledger of {name}: {jobs}; epsilon {ledger.spent.epsilon:.2f} of {LIMIT['epsilon']:g}.")
        try:
            pipeline.fit()
        except hedgerow.HedgerowError as refusal:
            print(f"A second fit finds the budgets spent:\n{refusal}")


if __name__ == "__main__":
    main()
