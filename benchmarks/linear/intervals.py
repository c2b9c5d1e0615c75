"""How often the intervals of `linear` hold the true coefficients, and how wide they are beside statsmodels'.

python benchmarks/linear/intervals.py [--fits 1000] [--users 2000 20000] [--models logistic poisson squared hazards]
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy.special import expit, ndtr

import hedgerow

SLOPES = np.array([0.5, -0.4, 0.3, 0.0, 0.2, -0.2, 0.0, 0.1, 0.4, -0.5])
NAMES = [f"x{j}" for j in range(len(SLOPES))]
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson, "squared": sm.families.Gaussian}
TARGETS: dict[str, dict[str, Any]] = {
    "logistic": {"classes": [0, 1]},
    "poisson": {"target_range": [0, 100]},
    "squared": {"target_range": [-30, 30]},
    "hazards": {"target_range": [0, 3], "event": "event"},
}


def simulate(model: str, users: int, rows: int, correlation: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Eight normal features and two binary ones, all correlated. A user's rows share half of all chance."""
    count, places = users * rows, np.arange(len(SLOPES))

    def normal(width: int) -> np.ndarray:
        own = rng.standard_normal((count, width))
        return own if rows == 1 else (own + rng.standard_normal((users, width)).repeat(rows, axis=0)) / 2**0.5

    x = normal(len(places)) @ np.linalg.cholesky(correlation ** np.abs(places[:, None] - places)).T
    x[:, -2:] = x[:, -2:] > [0, 0.6]
    margins, chance = x @ SLOPES, normal(1)[:, 0]
    table, uniform = dict(zip(NAMES, x.T, strict=True)), ndtr(chance)
    if model == "logistic":
        table["y"] = (uniform < expit(margins - 0.7)).astype(int)
    elif model == "poisson":
        table["y"] = rng.poisson(np.exp(margins - 0.3 + (0.5 * chance - 0.125) * (rows > 1)))
    elif model == "squared":  # The errors are skewed, and their size follows a feature.
        table["y"] = 1 + margins + (-np.log(uniform) - 1) * (1 + 0.5 * x[:, -1])
    else:
        times, ends = (-np.log(uniform) / np.exp(margins - 0.7)) ** (1 / 1.5), rng.uniform(0, 3, count)
        table["y"], table["event"] = np.minimum(times, ends), (times <= ends).astype(int)
    return table | ({"user": np.arange(users).repeat(rows)} if rows > 1 else {})


def plain_widths(model: str, table: dict[str, np.ndarray]) -> np.ndarray:
    """Of statsmodels' robust intervals."""
    x, users = np.column_stack([table[name] for name in NAMES]), table.get("user")
    if model == "hazards":
        return 3.92 * sm.PHReg(table["y"], x, table["event"]).fit(groups=users).bse
    errors = {"cov_type": "HC0"} if users is None else {"cov_type": "cluster", "cov_kwds": {"groups": users}}
    return 3.92 * sm.GLM(table["y"], sm.add_constant(x), FAMILIES[model]()).fit(**errors).bse[1:]


def measure(model: str, users: int, options: argparse.Namespace) -> str:
    features = {name: {"min": -6, "max": 6} for name in NAMES[:-2]}
    features |= {name: {"categories": [0, 1]} for name in NAMES[-2:]}
    data = {"target": "y", "features": features, **TARGETS[model], **({"user": "user"} if options.rows > 1 else {})}
    learner = {"use": "linear"} | ({} if model == "hazards" else {"loss": model})
    ends, plain, began = [], None, time.process_time()
    for seed in range(options.first, options.first + options.fits):
        table = simulate(model, users, options.rows, options.correlation, np.random.default_rng(seed))
        privacy = {"epsilon": options.epsilon, "delta": 1e-5, "noise_seed": seed}
        found = hedgerow.build({"data": data, "model": learner, "privacy": privacy}).fit(table).coefficients
        ends.append([(found.get(name) or found[f"{name}=1"])["interval"] for name in NAMES])
        plain = plain_widths(model, table) if plain is None else plain
    low, high = np.transpose(ends, (2, 0, 1))
    held, widths = ((low <= SLOPES) & (high >= SLOPES)).mean(axis=0), np.median(high - low, axis=0) / plain
    bounded = np.isfinite(high)
    misses = (np.where(bounded, low, np.nan) + high) / 2 - SLOPES
    bias = np.abs(np.nanmean(misses, axis=0)) / np.median(high - low, axis=0) * 3.92
    return (
        f"| {model} | {users:,} | {held.mean():.1%} | {held.min():.1%} to {held.max():.1%} | "
        f"{1 - bounded.mean():.1%} | {bias.max():.2f} | {widths.mean():.2f} | {widths.max():.2f} | "
        f"{time.process_time() - began:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--users", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--rows", type=int, default=1, help="of each user")
    parser.add_argument("--models", nargs="+", default=list(TARGETS))
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--correlation", type=float, default=0.5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", hedgerow.HedgerowWarning)
    print("| Model | Users | Held | By coefficient | Unbounded | Largest bias, in errors | Width | Widest | Seconds |")
    print("|---" * 9 + "|")
    for users in options.users:
        for model in options.models:
            print(measure(model, users, options), flush=True)


if __name__ == "__main__":
    main()
