"""The kinds of target."""

from hedgerow_core import Plugins, Schema, Target, hookimpl
from hedgerow_plugins.targets.classes import Classes
from hedgerow_plugins.targets.event import measure, statistics
from hedgerow_plugins.targets.event.bound import Survival
from hedgerow_plugins.targets.event.hazards import Hazards
from hedgerow_plugins.targets.event.kind import Event
from hedgerow_plugins.targets.number import Number


@hookimpl
def hedgerow_targets() -> Plugins:
    return {"category": Classes, "number": Number, "event": Event}


@hookimpl
def hedgerow_scores() -> Plugins:
    return {"survival": Survival}


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"hazards": Hazards}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "as_counts": statistics.AsCounts,
        "time_counts": statistics.TimeCounts,
        "time_counts_by": statistics.TimeCountsBy,
        "multiples": statistics.Multiples,
        "expected_events": statistics.ExpectedEvents,
        "excess_events": statistics.ExcessEvents,
        "slope_sums": statistics.SlopeSums,
        "band_risks": measure.BandRisks,
        "life_table": measure.LifeTable,
        "open_times": statistics.OpenTimes,
    }


def plain_kind(schema: Schema) -> Target:
    """The kind of a target that is one column."""
    return Classes() if schema.target.kind == "category" else Number()
