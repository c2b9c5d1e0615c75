"""How the budget is divided, and how much detail it can measure.

Everything follows from the signal: the noisy number of users, over the noise of a release of the whole budget.
"""

import math

import attrs
import numpy as np

from hedgerow_core import Boosting

# Each setting at three signals, and geometric in between. benchmarks/accuracy/refit.py refits them.
SIGNALS = (1e2, 1e4, 1e6)
SETTINGS = {
    "survey_share": (0.15, 0.04, 0.01),
    "survey_passes": (1, 4, 4),
    "gram_part": (0.045, 0.028, 0.01),
    "straightening": (4.0, 1.1, 0.6),
    "clip": (0.3, 0.72, 1.2),
    "step_length": (0.075, 0.105, 0.13),
    "steps": (24, 28, 28),
    "interaction_part": (0.02, 0.42, 0.8),
    "trees": (8, 18, 34),
    "depth": (3, 5, 6.2),
    "candidates": (0.3, 5, 10),
    "cuts": (2, 3, 9),
}
_GRAM_PASSES = 3  # at most
_TREE_ROUNDS = 0.42  # Where round trips are short, the trees get this part of them.
_FEWEST_TREES, _LEAST_PART = 4, 0.1  # with less, interactions are left out


@attrs.frozen
class Plan:
    signal: float
    survey_share: float
    survey_passes: int
    clip: float
    gram_passes: int
    gram_part: float  # of the curves' share
    straightening: float  # the power of a feature's variance inflation by which its bends shrink
    step_length: float  # on the curves, in margin scales
    steps: int  # on the curves
    interaction_part: float  # of what the survey leaves
    trees: int
    depth: int
    candidates: int  # the features that a layer chooses among; with none, it is random
    cuts: int  # the questions of each candidate
    tree_rounds: float  # the round trips that are left for the trees

    @property
    def searches(self) -> int:
        """The round trips in which a tree's questions are chosen."""
        return self.depth * bool(self.candidates)

    def trees_for(self, part: float, rounds: float) -> int:
        """How many trees this part of the budget pays for, at the planned share each, within these round trips."""
        wanted = math.ceil(self.trees * min(part / (self.interaction_part or 1), 1))
        return int(min(wanted, rounds / (1 + self.searches)))


def setting(name: str, signal: float) -> float:
    return math.exp(np.interp(math.log(signal), np.log(SIGNALS), np.log(SETTINGS[name])))


def count_passes(signal: float, rounds: int | None) -> int:
    passes = round(setting("survey_passes", signal))
    return passes if rounds is None else min(passes, 1 + rounds // 20)


def make_plan(boosting: Boosting, user_size: float) -> Plan:
    options, summary, share, rounds = boosting.options, boosting.summary, boosting.share, boosting.rounds
    noise = boosting.population.noise_multiplier(share)
    signal = summary.users / noise if noise else math.inf
    # Counts need only users. Gradients also need each class to be common, and gain from rows that cancel.
    learnable = signal * _balance(boosting) * summary.rows / summary.users / user_size

    passes = count_passes(signal, rounds)
    steps, trees, candidates, cuts = (round(setting(n, learnable)) for n in ("steps", "trees", "candidates", "cuts"))
    depth, part = options.depth or round(setting("depth", learnable)), setting("interaction_part", learnable)
    candidates = min(candidates, len(boosting.schema.features)) if candidates > 2 else 0
    if part < _LEAST_PART or depth == 1:
        trees = 0
    if options.trees:
        trees = options.trees * trees // (steps + trees)
        steps = options.trees - trees
    gram_passes = _GRAM_PASSES if rounds is None else min(rounds // 12, _GRAM_PASSES)
    left = math.inf
    if rounds is not None:
        left = rounds - passes - (boosting.schema.user is not None) - (options.questions is not None)
        left -= gram_passes
        for_trees = min(trees * (1 + depth * bool(candidates)), int(left * _TREE_ROUNDS))
        steps = max(min(steps, left - for_trees * (for_trees >= _FEWEST_TREES)), 1)
        left -= steps
        candidates *= left >= depth + _FEWEST_TREES
    if min(trees, left) < _FEWEST_TREES:
        steps, trees, part = steps + int(max(min(trees, left), 0)), 0, 0.0

    return Plan(
        signal=signal,
        survey_share=share * setting("survey_share", signal),
        survey_passes=passes,
        clip=setting("clip", learnable),
        gram_passes=gram_passes,
        gram_part=setting("gram_part", signal),
        straightening=setting("straightening", signal),
        step_length=setting("step_length", learnable),
        steps=steps,
        interaction_part=part,
        trees=trees,
        depth=depth,
        candidates=candidates,
        cuts=cuts,
        tree_rounds=left,
    )


def _balance(boosting: Boosting) -> float:
    """1 for a mean or two equal classes, and less where a few rows decide: rare classes, or an outer quantile."""
    if boosting.schema.further:
        return 1.0
    if boosting.schema.classes is None:
        summary = attrs.evolve(boosting.summary, spread=boosting.summary.spread * boosting.summary.tail)
        return min(1 / boosting.loss.scales(summary)[1], 1.0)
    return 4 * float(np.mean(boosting.summary.mean * (1 - boosting.summary.mean)))
