"""What the coordinator and a site write to each other. It is JSON: plugins go by name, and nothing in it is run."""

import json
from typing import Any

import attrs
from flwr.app import ConfigRecord, Message, RecordDict

from hedgerow_core import Array, Holdouts, LabelCounts, LabelQuery, Query, Schema, Stage, Statistic, Sum
from hedgerow_plugins.backends.wire import to_json


@attrs.frozen
class Request:
    """Whole in itself, so that a site can answer it just after a restart."""

    fit: str  # the same when a fit is resumed
    schema: Schema
    holdouts: Holdouts
    exact: bool  # whether the coordinator means to add the noise
    spec: dict[str, Any] | None = None  # in the greeting only
    queries: tuple[Query, ...] = ()
    label_queries: tuple[LabelQuery, ...] = ()
    reveals: tuple[Statistic, ...] = ()
    stage: Stage = "train"  # of the reveals


@attrs.frozen
class Reply:
    site: str
    refusal: str | None = None
    sums: tuple[Sum, ...] = ()
    label_counts: tuple[LabelCounts, ...] = ()
    revealed: tuple[Array, ...] = ()


def to_content(data: Any) -> RecordDict:
    return RecordDict({"hedgerow": ConfigRecord({"json": to_json(data)})})


def read_content(message: Message) -> Any:
    return json.loads(str(message.content["hedgerow"]["json"]))
