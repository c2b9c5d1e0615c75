"""How the budget is divided, and how much detail it buys.

Everything follows from the signal: the noisy number of users, over the noise of a release of the whole budget.
"""

import math

import attrs
import numpy as np

from hedgerow_core import Boosting

# Each setting at signals of 100, 1,000, and so on up to a million. In between it is interpolated; below 0 it is 0.
_SETTINGS = {
    "survey_share": (0.17, 0.12, 0.06, 0.02, 0.01),
    "survey_passes": (1, 1.8, 3, 3, 3),
    "target_share": (0.04, 0.03, 0.01, 0.005, 0.005),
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
_FEWEST_TREES, _LEAST_PART = 4, 0.1  # with less, interactions are left out


@attrs.frozen
class Plan:
    survey_share: float
    survey_passes: int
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


def setting(name: str, signal: float) -> float:
    return max(float(np.interp(math.log10(signal), range(2, 7), _SETTINGS[name])), 0.0)


def count_passes(signal: float, rounds: int | None) -> int:
    passes = round(setting("survey_passes", signal))
    return passes if rounds is None else min(passes, 1 + rounds // 20)


def make_plan(boosting: Boosting, user_size: float) -> Plan:
    options, summary, share, rounds = boosting.options, boosting.summary, boosting.share, boosting.rounds
    noise = boosting.population.noise_multiplier(share)
    signal = summary.users / noise if noise else math.inf
    # Counts need only users. Gradients also need each class to be common, and gain from rows that cancel.
    learnable = signal * _balance(boosting) * summary.rows / summary.users / user_size

    passes, corrections = count_passes(signal, rounds), round(setting("corrections", signal))
    steps, trees, candidates, cuts = (round(setting(n, learnable)) for n in ("steps", "trees", "candidates", "cuts"))
    depth, part = options.depth or round(setting("depth", learnable)), setting("interaction_part", learnable)
    candidates = min(candidates, len(boosting.schema.features)) if candidates > 2 else 0
    if part < _LEAST_PART or depth == 1:
        trees = 0
    if options.trees:
        trees = options.trees * trees // (steps + trees)
        steps = options.trees - trees
    if rounds is not None:
        corrections = min(corrections, 1 + rounds // 12)
        left = rounds - corrections - passes - (boosting.schema.user is not None) - (options.questions is not None)
        steps = max(min(steps, left), 1)
        trees = min(trees, (left - steps) // (1 + depth * bool(candidates)))
    if trees < _FEWEST_TREES:
        steps, trees, part = steps + max(trees, 0), 0, 0.0

    return Plan(
        survey_share=share * setting("survey_share", signal),
        survey_passes=passes,
        correction_share=share * setting("correction_share", signal),
        corrections=corrections,
        clip=setting("clip", learnable),
        momentum=setting("momentum", learnable),
        steps=steps,
        interaction_part=part,
        trees=trees,
        depth=depth,
        candidates=candidates,
        cuts=cuts,
    )


def _balance(boosting: Boosting) -> float:
    """1 for a mean or two equal classes, and less where a few rows decide: rare classes, or an outer quantile."""
    if boosting.schema.classes is None:
        return min(1 / boosting.loss.scales(boosting.summary)[1], 1.0)
    return 4 * float(np.mean(boosting.summary.mean * (1 - boosting.summary.mean)))
