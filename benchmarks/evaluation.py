"""How often private metrics' intervals hold, and how often the drift check is right, at epsilon 1.

    python benchmarks/evaluation.py --data DIR metrics [--fits 40] [TABLE ...]
    python benchmarks/evaluation.py --data DIR subgroups [--fits 40] [TABLE ...]   (by the first two features)
    python benchmarks/evaluation.py --data DIR drift [--fits 20] [TABLE ...]

DIR is as for the accuracy benchmark. Each table stands for a population: training rows and new rows are drawn
from its users with replacement, so that the true value of a metric is known, and draws differ only by chance.
"""

import argparse
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl
from accuracy.tables import Table, load

import hedgerow
from hedgerow.evaluation.coverage import user_weights
from hedgerow.evaluation.exact import exact_figures, subgroup_figures
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.subgroups import Subgroups
from hedgerow.tables import read_rows
from hedgerow_core import SAMPLE_WEIGHT

TABLES = ("adult", "deaths", "crash", "diamonds", "abalone", "spending", "admissions")
SHOWN = ("auc", "accuracy", "rmse", "predicted_over_observed", "coverage")


class Population:
    def __init__(self, table: Table) -> None:
        self.data, self.rows = table.data, pl.from_pandas(table.rows)

    def draw(self, count: int, rng: np.random.Generator) -> pl.DataFrame:
        """About this many rows, of whole users."""
        if (user := self.data.get("user")) is None:
            return self.rows[rng.integers(len(self.rows), size=count)]
        ids = self.rows[user].unique().sort()
        drawn = ids[rng.integers(len(ids), size=round(count * len(ids) / len(self.rows)))].to_frame()
        rows = drawn.with_row_index("draw").join(self.rows, on=user, maintain_order="left")
        return rows.with_columns(pl.col("draw").alias(user))

    def halved(self, model: hedgerow.Model, count: int, rng: np.random.Generator) -> pl.DataFrame:
        """Rows whose numbers are halved, or in which half of every other class has become the commonest."""
        rows, target = self.draw(count, rng), pl.col(self.data["target"])
        if model.classes is None:
            return rows.with_columns(target / 2)
        commonest = target.mode().first()
        return rows.with_columns(pl.when(pl.Series(rng.random(len(rows)) < 0.5)).then(commonest).otherwise(target))

    def fit(self, seed: int, rng: np.random.Generator, **sections: Any) -> hedgerow.Model:
        spec = {"seed": seed, "data": self.data, "privacy": {"epsilon": 1.0, "noise_seed": seed}, "conformal": {}}
        return hedgerow.build(spec | sections).fit(self.draw(round(0.8 * len(self.rows)), rng))

    def truth(self, model: hedgerow.Model) -> dict[str, Any]:
        """With each user weighing 1, as in a private evaluation."""
        rows, parts = read_rows(self.rows, model.schema), model.predictive_parts
        weighted = attrs.evolve(rows, context=rows.context | {SAMPLE_WEIGHT: user_weights(rows.user)})
        figures, names = (
            exact_figures(model.schema, parts, outcomes := Outcomes.of(parts, weighted)),
            [*self.data["features"]],
        )
        columns = (Subgroups(each.partition, names.index(each.name)) for each in model.evaluation.by)
        return figures | {"by": [subgroup_figures(model.schema, parts, outcomes, figures, each) for each in columns]}


def metrics(population: Population, fits: int, columns: int = 0) -> None:
    rng, found, users, in_groups = np.random.default_rng(0), defaultdict(list), 0.0, []
    for seed in range(fits):
        model = population.fit(seed, rng, evaluation={"by": [*population.data["features"]][:columns]})
        true, users = population.truth(model), users + model.metrics["users"]["value"] / fits
        same_class = model.evaluation.positive == true.get("positive")
        for name in model.metrics.keys() & true.keys() - {"users", "by"} if same_class else ():
            found[name].append((true[name], model.metrics[name]["value"], *model.metrics[name]["interval"]))
        for private, exact in zip(model.evaluation.by, true["by"], strict=True):
            for label in exact if same_class else ():
                shared = private.groups[label].keys() & exact[label].keys() - {"users"}
                in_groups += [
                    (each := private.groups[label][name]).low <= exact[label][name] <= each.high for name in shared
                ]
    if columns:
        print(f"  of {len(in_groups):,} intervals of subgroups, {np.mean(in_groups):.1%} hold")
    held = {name: [low <= true <= high for true, _, low, high in rows] for name, rows in found.items()}
    print(f"  {users:,.0f} users; of all intervals, {np.mean(np.concatenate([*held.values()])):.1%} hold")
    for name in filter(found.__contains__, SHOWN):
        true, value, low, high = np.array(found[name]).T
        errors = np.abs(value - true)
        print(
            f"  {name}: true {np.median(true):.3g}, error {np.median(errors):.2g} (at most {errors.max():.2g}),"
            f" interval {np.median(low):.3g} to {np.median(high):.3g}, holds in {sum(held[name])} of {len(true)}"
        )


def drift(population: Population, fits: int) -> None:
    rng, alarms, found, halved = np.random.default_rng(0), defaultdict(list), [], []
    many = population.draw(500_000, rng)
    for seed in range(fits):
        model = population.fit(seed, rng)
        alarms["500,000"].append(model.drift(many)["drifted"])
        alarms["500"] += [model.drift(population.draw(500, rng))["drifted"] for _ in range(10)]
        if (level := model.drift(population.halved(model, 5000, rng))["level"]) is not None:
            halved.append(level["drifted"])
        for column in model.schema.features:
            if column.kind == "number" and (values := population.rows[column.name]).n_unique() > 2:
                moved = population.draw(500, rng).with_columns(pl.col(column.name) + values.std() / 2)
                found.append(column.name in model.drift(moved.drop(model.schema.target.name))["features"])
    for rows, raised in alarms.items():
        print(f"  false alarms at {rows} rows: {sum(raised)} of {len(raised)}")
    print(f"  half a deviation found in 500 rows: {sum(found)} of {len(found)}")
    print(f"  a halved level found in 5,000 rows: {sum(halved)} of {len(halved)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--fits", type=int)
    parser.add_argument("what", choices=["metrics", "subgroups", "drift"])
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_intermixed_args()
    run, fits = {"metrics": (metrics, 40), "subgroups": (partial(metrics, columns=2), 40), "drift": (drift, 20)}[
        arguments.what
    ]
    warnings.simplefilter("ignore", hedgerow.HedgerowWarning)
    for name in arguments.tables or TABLES:
        print(name, flush=True)
        run(Population(load(name, arguments.data)), arguments.fits or fits)


if __name__ == "__main__":
    main()
