"""The game: fit with or without a canary, and guess which. Canary and attack are chosen on fits that do not count."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt

from hedgerow.audit.likelihood import Watcher, too_little_noise
from hedgerow.audit.neighbours import Neighbours, Table, neighbours
from hedgerow.audit.replay import Tape
from hedgerow.audit.trial import local, stage_of, trial
from hedgerow.audit.verdict import Audit, Guesses, lower_bound
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.fit.pipeline import Pipeline, build
from hedgerow.model import Model
from hedgerow.runner import Progress
from hedgerow_core import HedgerowError, Stage, traits

_LEAST_STAGE = 0.005  # Below this share of the users, it takes too long to find a split that sends the canary there.


def audit(
    spec: Mapping[str, Any] | PathLike,
    runs: int = 100,
    users: int = 10_000,
    confidence: float = 0.95,
    seed: int = 0,
    registry: Registry | None = None,
    progress: Progress = lambda stage, done: None,
) -> Audit:
    """Attack a spec on made-up tables of this many `users`: for each stage, `runs` fits with a canary and without.

    The bound on epsilon holds with this `confidence`. `seed` fixes the tables and the noise, `registry` finds the
    plugins, and `progress` is told each stage and the share of it that is done. No ledger is charged.
    """
    pipeline = build(spec, registry)
    options = pipeline.registry.load({"runs": runs, "users": users, "confidence": confidence, "seed": seed}, _Options)
    # The canary's stage must be known before a fit starts, so the holdouts follow the true number of users.
    pipeline = attrs.evolve(pipeline, spec=pipeline.spec.sized(options.users))
    budget = pipeline.spec.privacy
    if not budget.on:
        raise HedgerowError("privacy.epsilon is inf, so there is no claim to audit")
    if min(1 - sum(pipeline.spec.holdouts.values()), *pipeline.spec.holdouts.values(), 1) < _LEAST_STAGE:
        raise HedgerowError(f"an audit needs each holdout, and the part that trains, to be at least {_LEAST_STAGE}")
    if traits.Backend.of(pipeline.spec.backend).hold:  # Its rows are elsewhere.
        pipeline = attrs.evolve(pipeline, spec=attrs.evolve(pipeline.spec, backend=local(pipeline)))
    game = _Game(pipeline, options, progress)
    guesses = tuple(map(game.play, game.stages))
    faults, ceiling = tuple(game.faults), game.bound(options.runs, 0)
    return Audit(budget.epsilon, budget.most_delta, options.confidence, guesses, faults, ceiling, tuple(game.asked))


@attrs.frozen
class _Options:
    runs: int = attrs.field(validator=[ge(1), le(10**7)])
    users: int = attrs.field(validator=[ge(1), le(10**7)])
    confidence: float = attrs.field(validator=[gt(0), lt(1)])
    seed: int = attrs.field(validator=ge(0))


class _Game:
    def __init__(self, pipeline: Pipeline, options: _Options, progress: Progress) -> None:
        self.pipeline, self.options, self.progress = pipeline, options, progress
        self.stages: tuple[Stage, ...] = ("train", *pipeline.spec.holdouts)
        self.faults: dict[str, None] = {}  # a set that keeps its order
        self.asked: dict[str, None] = {}
        self._noise = np.zeros(2)
        self._pairs = list(neighbours(pipeline.spec, options.users, options.seed))
        if not self._pairs:
            raise HedgerowError("the audit cannot make up a table that this spec accepts")
        self._seeds = itertools.count(options.seed << 64)

    def play(self, stage: Stage) -> Guesses:
        options, seeds = self.options, self._seeds_for(stage)
        pair, attack = self._choose(seeds)
        said = [0, 0]
        for run, present in itertools.product(range(options.runs), (False, True)):
            if attack == "replay":
                said[present] += self._replay(pair, present, next(seeds)) > 0
            else:
                said[present] += self._watch(pair, present, next(seeds))[0].evidence > 0
            self.progress(stage, (run + 1) / options.runs)
        false_alarms, hits = said
        return Guesses(stage, pair.canary, attack, options.runs, hits, false_alarms, self.bound(hits, false_alarms))

    def bound(self, hits: int, false_alarms: int) -> float:
        budget, failure = self.pipeline.spec.privacy, (1 - self.options.confidence) / len(self.stages)
        gaussian = self.pipeline.registry.name_of("mechanism", budget.mechanism) == defaults.MECHANISM
        return lower_bound(
            hits, false_alarms, self.options.runs, budget.most_delta, failure, budget.mechanism if gaussian else None
        )

    def _choose(self, seeds: Iterator[int]) -> tuple[Neighbours, str]:
        """A canary who shows in the model by a way round the gate, or else the one who moves the sums most."""
        pairs = self._pairs
        watchers, results = zip(*(self._watch(pair, True, next(seeds)) for pair in pairs), strict=True)
        if not any(isinstance(result, Model) for result in results):
            raise HedgerowError(f"no fit of {self.options.users:,} users ends, so try more users: {results[0]}")
        for pair in pairs:
            tape = Tape.of(self.pipeline, pair.tables[True], seed := next(seeds))
            if not self._fits(tape, pair.tables[False], seed) and self._fits(tape, pair.tables[True], seed):
                self.faults["the model or its questions depend on rows, other than through the noisy answers"] = None
                return pair, "replay"
        return max(watchers, key=lambda watcher: sum(watcher.reach.values())).pair, "likelihood"

    def _watch(self, pair: Neighbours, present: bool, seed: int) -> tuple[Watcher, Model | HedgerowError]:
        watcher = Watcher(self.pipeline.spec.backend, pair, present)
        result = trial(self.pipeline, pair.tables[present], seed, watcher.tap)
        self.faults |= dict.fromkeys(watcher.faults(result.privacy if isinstance(result, Model) else None))
        self.asked |= dict.fromkeys(watcher.asked)
        self._noise += watcher.noise
        if too_little_noise(*self._noise):
            self.faults["the noise is smaller than the ledger says"] = None
        return watcher, result

    def _replay(self, pair: Neighbours, present: bool, seed: int) -> int:
        """1 if only the table with the canary turns a fit's answers into its model, and -1 if only the other does."""
        tape = Tape.of(self.pipeline, pair.tables[present], seed)
        without, including = (self._fits(tape, table, seed) for table in pair.tables)
        return including - without

    def _fits(self, tape: Tape, table: Table, seed: int) -> bool:
        return Tape.of(self.pipeline, table, seed, tape).matches(tape)

    def _seeds_for(self, stage: Stage) -> Iterator[int]:
        """Seeds whose split sends the canary to this stage. The guarantee holds for every split."""
        for seed in self._seeds:
            if len(self.stages) == 1 or stage_of(self.pipeline, self._pairs[0], seed) == stage:
                yield seed
