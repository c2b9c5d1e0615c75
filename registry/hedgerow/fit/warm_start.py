"""Going on from an earlier model without losing either guarantee."""

import os
from typing import Self

import attrs

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.model import Model, load
from hedgerow.spec import Spec
from hedgerow_core import Column, HedgerowError, Schema


@attrs.frozen
class WarmStart:
    """An earlier model, and whether none of this fit's users had any part in it."""

    model: Model
    new_users: bool

    @classmethod
    def of(cls, model: Model | PathLike, new_users: bool, registry: Registry) -> Self:
        loaded = load(model, registry) if isinstance(model, str | os.PathLike) else model
        if not isinstance(loaded, Model):
            raise HedgerowError("warm_start must be a trained model, or the path of one")
        return cls(loaded, new_users)

    def schema(self, declared: Schema, spec: Spec) -> Schema:
        """The spec's schema, with what it leaves undeclared taken from the earlier model."""
        if (spec.conformal or spec.decision) and not self.new_users:
            raise HedgerowError(
                "users who trained the earlier model cannot calibrate this one; leave out [conformal] and [decision], "
                "or pass new_users if nobody in this table was in the earlier fit"
            )
        if spec.evaluation and not self.new_users:
            raise HedgerowError(
                "users who trained the earlier model cannot evaluate this one; leave out [evaluation], "
                "or pass new_users if nobody in this table was in the earlier fit"
            )
        earlier = self.model.schema
        if len(declared.features) != len(earlier.features) or (earlier.user is None) != (declared.user is None):
            raise HedgerowError("a warm start needs the earlier model's features, and the same unit of privacy")
        features = tuple(map(_inherited, declared.features, earlier.features))
        if len(declared.further) != len(earlier.further):
            raise HedgerowError("a warm start needs the earlier model's kind of target")
        further = tuple(map(_inherited, declared.further, earlier.further))
        target = attrs.evolve(earlier.target, name=declared.target.name)
        target = _inherited(declared.target, target) if spec.data.typed else target
        return attrs.evolve(declared, features=features, target=target, further=further)


def _inherited(column: Column, earlier: Column) -> Column:
    same_codes = column.categories in (None, earlier.categories)
    if (column.kind, column.date) != (earlier.kind, earlier.date) or not same_codes or column.name != earlier.name:
        raise HedgerowError(f"{column.name!r} does not match {earlier.name!r} of the earlier model")
    return column if column.declared else earlier
