"""Fitting and scoring each setting."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import product
from typing import Any

import attrs
import numpy as np

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.fit.pipeline import SharedTraining, read_spec
from hedgerow.ledger import require_room
from hedgerow.sweep.grid import Point, points
from hedgerow.sweep.results import Results, Run
from hedgerow.tables import open_table, read_rows
from hedgerow.tables.cells import take
from hedgerow.tables.frame import Frame
from hedgerow.tables.rows import read_frame
from hedgerow_core import Array, Column, HedgerowError, HedgerowWarning, Schema, Task
from hedgerow_core.privacy.accountant import compose
from hedgerow_core.privacy.split import split_users
from hedgerow_core.privacy.store import Secret

SCORES = (
    *("auc", "accuracy", "log_loss", "rmse", "mae"),
    *("coverage", "worst_class_coverage", "set_size", "interval_width"),
    *("recall", "precision", "flagged"),
)
_AFTER_TRAINING = ("conformal", "decision", "evaluation")


def sweep(
    spec: Mapping[str, Any] | PathLike,
    table: Any,
    grid: Mapping[str, Iterable[Any]],
    *,
    repeats: int = 1,
    test_share: float = 0.2,
    registry: Registry | None = None,
    progress: Callable[[str, float], None] = lambda stage, done: None,
) -> Results:
    """Fit every setting of a grid, and score it on users that it never saw. Every run spends its budget again.

    Args:
        spec: The spec that the settings change, as a dict or a file.
        table: The labelled rows, which are held in memory.
        grid: The values of each dotted key, such as `{"model.depth": [2, 4]}`.
        repeats: The runs of each setting. Each repeat holds out other users, the same for all settings.
        test_share: Each user's chance of being held out.
        registry: Where plugins are found; by default, among the installed ones.
        progress: Called before each run, with the share of them that is done.
    """
    if not isinstance(repeats, int) or repeats < 1:
        raise HedgerowError(f"repeats must be a whole number of at least 1, not {repeats!r}")
    if not 0 < test_share < 1:
        raise HedgerowError(f"the test share must be between 0 and 1, not {test_share!r}")
    settings = points(read_spec(spec), grid, repeats, registry)
    registry = settings[0].pipeline.registry
    schemas = [point.pipeline.spec.first_schema() for point in settings]
    budgets = [point.pipeline.spec.privacy for point in settings]
    require_room(list(zip(budgets, schemas, strict=True)) * repeats, registry)
    table = open_table(table)
    read = {name: _Users.of(table, schema) for name, schema in {repr(each): each for each in schemas}.items()}

    alike: dict[Hashable, list[int]] = defaultdict(list)
    for place, point in enumerate(settings):
        alike[_training_of(point)].append(place)
    done: dict[tuple[int, int], Run] = {}
    for places, repeat in product(alike.values(), range(repeats)):
        shared = SharedTraining()
        for place in places:
            progress("Sweeping", len(done) / (len(settings) * repeats))
            done[place, repeat] = _run(settings[place], repeat, read[repr(schemas[place])], test_share, shared)
    runs = [done[key] for key in sorted(done)]
    spent = [run.privacy or run.budget.account("fit", None, registry).planned for run in runs]  # a failure costs all
    return Results(runs, compose(spent, registry))


def _training_of(point: Point) -> Hashable:
    """A key that is equal for settings that train alike: on the same users, and to predict the same things."""
    spec = point.pipeline.spec
    labels = [label for key, label in point.labels.items() if key.partition(".")[0] not in _AFTER_TRAINING]
    heads = spec.conformal.task(Task()).heads if spec.conformal else ()
    return (
        *labels,
        *spec.holdouts.items(),
        spec.open_holdouts,
        heads,
        spec.calibration.training_share(spec.data.schema()),
        spec.calibration.offsets_share and repr(spec.conformal),
    )


@attrs.frozen(eq=False)
class _Users:
    """A table that has been checked against a schema, and the id of each row's user."""

    frame: Frame
    owners: Array

    @classmethod
    def of(cls, table: Any, schema: Schema) -> "_Users":
        user = [] if schema.user is None else [Column(schema.user, "category")]
        frame = read_frame(table, schema, [*schema.features, *schema.context_columns, *user, *schema.targets])
        owners = read_rows(frame, schema).user
        if (owners == owners[:1]).all():
            raise HedgerowError("a sweep needs at least two users: one to train on, and one to score")
        return cls(frame, owners)

    def split(self, share: float, seed: int) -> tuple[Frame, Frame]:
        tested = split_users(self.owners, [share], Secret.from_seed(seed)) == 0
        if tested.all() or not tested.any():
            raise HedgerowError(f"there are too few users to hold out a share of {share:g}")
        return self._part(np.flatnonzero(~tested)), self._part(np.flatnonzero(tested))

    def _part(self, rows: Array) -> Frame:
        columns = {name: take(cells, rows) for name, cells in self.frame.columns.items()}
        return attrs.evolve(self.frame, columns=columns, height=len(rows))


def _run(point: Point, repeat: int, users: _Users, share: float, shared: SharedTraining) -> Run:
    """A run that fails may have spent its budget, and must not take the others' results with it."""
    pipeline = point.repeat(repeat)
    run = Run(point.labels, repeat, pipeline.spec.privacy, trained=shared.schema is None)
    try:
        train, test = users.split(share, pipeline.spec.seed)
        model = attrs.evolve(pipeline, shared=shared).fit(train)
        figures = model.evaluate(test)
    except HedgerowError as error:
        warnings.warn(f"the run with {point} failed: {error}", HedgerowWarning, stacklevel=3)
        return attrs.evolve(run, error=str(error))
    if by_class := figures.get("by_class"):
        figures["worst_class_coverage"] = min(part["coverage"] for part in by_class.values())
    names: Iterable[str] = SCORES
    if pipeline.registry.name_of("target", model.kind) != model.schema.target.kind:  # Its metrics have their own names.
        names = [name for name, value in figures.items() if isinstance(value, float)]
    return attrs.evolve(run, privacy=model.privacy, scores={key: figures[key] for key in names if key in figures})
