"""Jobs outside a fit, on a table in this process: behind the same gate, and charged to the same ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from hedgerow.discovery.registry import Registry
from hedgerow.ledger.spending import spending
from hedgerow.spec import PrivacySpec
from hedgerow.tables import read_rows
from hedgerow_core import (
    Account,
    Backend,
    BackendContext,
    Curator,
    Gate,
    Holdouts,
    Population,
    Privacy,
    Rows,
    Schema,
    Secret,
    Stage,
)

Result = TypeVar("Result")

_KINDS = {"calibrate": "calibration", "evaluate": "evaluation"}


def ask_table(
    table: Any,
    schema: Schema,
    stage: Stage,
    budget: PrivacySpec,
    registry: Registry,
    work: Callable[[Population], Result],
) -> tuple[Result, Privacy]:
    """What `work` makes of all the users of a `table`, or of `Rows`, as one `stage`; and what that cost."""
    with open_stages(table, schema, _KINDS.get(stage, stage), {stage: 1.0}, budget, registry) as (population, account):
        result = work(population(stage))
    return result, account.spent


@contextmanager
def open_stages(
    table: Any,
    schema: Schema,
    kind: str,
    stages: Holdouts,
    budget: PrivacySpec,
    registry: Registry,
    split: Secret | None = None,
) -> Iterator[tuple[Callable[[Stage], Population], Account]]:
    """One job of this `kind`: the population of each of its `stages`, and its account. `split` is secret by default."""
    read = (lambda rows, schema: rows) if isinstance(table, Rows) else read_rows
    with spending(budget, kind, schema, registry) as job:
        key = Secret.from_seed(budget.noise_seed)
        context = BackendContext(schema, stages, split or key, key, read, registry)
        with registry.load({}, Backend).open(table, context) as store:
            curator = Curator(store, budget.mechanism, key)
            yield lambda stage: Gate(schema, curator, job.account.budget(stage)), job.account
