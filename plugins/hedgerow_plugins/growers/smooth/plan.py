"""How the budget is divided, and how much detail it buys.

Everything follows from the signal: the noisy number of users, over the noise of one release that took the whole budget.
"""

import math

import attrs
import numpy as np

from hedgerow_core import Boosting

STRONGEST = 1e6  # a stronger signal changes nothing, and no noise at all is treated as this

# Each setting at signals of 100, 1,000, and so on up to a million. In between it is interpolated.
_SETTINGS = {
    "survey_share": (0.17, 0.12, 0.06, 0.02, 0.01),
    "survey_passes": (1, 1.8, 3, 3, 3),
    "target_share": (0.08, 0.02, 0.005, 0.005, 0.005),
    "correction_share": (0.03, 0.06, 0.03, 0.02, 0.01),
    "corrections": (1, 3, 5, 5, 5),
    "momentum": (0.3, 0.5, 0.55, 0.6, 0.6),
    "clip": (0.25, 0.35, 0.55, 0.9, 1.2),
    "steps": (10, 18, 28, 32, 32),
    "interaction_part": (-0.3, 0.25, 0.45, 0.7, 0.8),
    "trees": (0, 14, 18, 48, 64),
    "depth": (3, 4, 5, 6, 6),
    "candidates": (-6, -2, 5, 10, 12),
    "cuts": (3, 3, 3, 5, 9),
}
_FEWEST_TREES = 4


@attrs.frozen
class Plan:
    survey_share: float
    survey_passes: int
    target_share: float
    correction_share: float
    corrections: int
    clip: float
    momentum: float
    steps: int  # on the curves
    interaction_part: float  # of what the survey and the correction leave
    trees: int
    depth: int
    candidates: int  # the features that a layer chooses among; with none, it is random
    cuts: int  # the questions of each candidate


def make_plan(boosting: Boosting, user_size: float) -> Plan:
    options, census, share = boosting.options, boosting.census, boosting.share
    noise = boosting.population.noise_multiplier(share)
    signal = census.users / noise if noise else STRONGEST

    def at(signal: float, name: str) -> float:
        return max(float(np.interp(math.log10(signal), range(2, 7), _SETTINGS[name])), 0.0)

    # Counts need only users. Gradients also need each class to be common, and gain from rows that cancel.
    learnable = signal * _class_balance(boosting) * census.rows / census.users / user_size
    passes = round(at(signal, "survey_passes"))
    steps, trees, candidates, cuts = (round(at(learnable, name)) for name in ("steps", "trees", "candidates", "cuts"))
    depth, part = options.depth or round(at(learnable, "depth")), at(learnable, "interaction_part")
    candidates = min(candidates, len(boosting.schema.features)) if candidates > 2 else 0
    if part < 0.1 or depth == 1:
        trees = 0
    if options.trees:
        trees = options.trees * trees // (steps + trees)
        steps = options.trees - trees

    corrections = round(at(signal, "corrections"))
    if boosting.rounds is not None:
        passes, corrections = min(passes, 1 + boosting.rounds // 20), min(corrections, 1 + boosting.rounds // 12)
        surveys = passes * (1 + (boosting.schema.classes is None)) + (boosting.schema.user is not None)
        left = boosting.rounds - corrections - surveys
        steps = max(min(steps, left), 1)
        trees = min(trees, (left - steps) // (1 + depth * bool(candidates)))
    if trees < _FEWEST_TREES:
        trees, part = 0, 0.0
    return Plan(
        share * at(signal, "survey_share"),
        passes,
        share * at(signal, "target_share"),
        share * at(signal, "correction_share"),
        corrections,
        at(learnable, "clip"),
        at(learnable, "momentum"),
        steps,
        part,
        trees,
        depth,
        candidates,
        cuts,
    )


def _class_balance(boosting: Boosting) -> float:
    """1 for a number or two equal classes, and less as classes get rarer."""
    shares = boosting.census.mean
    return 1.0 if boosting.schema.classes is None else 4 * float(np.mean(shares * (1 - shares)))
