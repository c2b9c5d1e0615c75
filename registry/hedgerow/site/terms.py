"""What a site's operator has agreed to."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import attrs
from attrs.validators import ge

from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike, as_path, read_document
from hedgerow.spec import DataSpec, PrivacySpec
from hedgerow.tables.labels import MISSING
from hedgerow_core import EXPOSURE, Backend, Column, HedgerowError, Schema, SiteFit, traits
from hedgerow_core.privacy.history import Holdouts
from hedgerow_core.privacy.sites import SITE_COLUMN
from hedgerow_core.schema import TRAINING_ROLES


@attrs.frozen
class Terms:
    """A site's file. `data` lists the columns that may be asked about, and `privacy` limits all fits together."""

    name: str
    table: str
    ledger: str
    data: DataSpec
    privacy: PrivacySpec
    backend: Backend = attrs.field(metadata={"default": defaults.SITE_BACKEND})
    trust_coordinator: bool = False  # with exact sums, to which it promises to add the noise
    honest_sites: int = attrs.field(default=1, validator=ge(1))  # of its peers and itself, how many do not collude
    peers: dict[str, str] = attrs.Factory(dict)  # the other sites' public keys, by name
    reading: dict[str, Any] = attrs.Factory(dict)  # the table's file options

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[\w .-]{1,100}", self.name):
            raise HedgerowError("name: use up to 100 letters, digits, spaces, dots and dashes")
        if self.privacy.noise_seed is not None:
            raise HedgerowError("privacy.noise_seed: a site's noise cannot be seeded")
        if self.privacy.ledger is not None:
            raise HedgerowError("privacy.ledger: a site names its ledger at the top, and `privacy` is its limit")
        if self.honest_sites > 1 and not traits.Mechanism.of(self.privacy.mechanism).noise_part:
            raise HedgerowError("honest_sites: the noise of this mechanism cannot be shared")
        if not self.data.typed:
            raise HedgerowError("data: a site must give classes, target_range or target_type")
        if not traits.Backend.of(self.backend).serve:
            raise HedgerowError("backend: this one cannot serve a site; use flower")

    @classmethod
    def read(cls, path: PathLike, registry: Registry) -> Self:
        """The table and the ledger are found from the file's folder, so no change of directory starts a new ledger."""
        terms: Self = registry.load(read_document(path), cls)
        table, ledger = (str(Path(path).resolve().parent / as_path(name)) for name in (terms.table, terms.ledger))
        return attrs.evolve(terms, table=table, ledger=ledger)

    def honest_among(self, sites: Sequence[str]) -> int:
        """How many of a fit's `sites` this one assumes honest. A peer that is left out may have been an honest one."""
        known = {self.name, *self.peers}
        return max(self.honest_sites - len(known - set(sites)), 1) if known.issuperset(sites) else 1

    def allow(self, fit: SiteFit) -> None:
        """Refuse a fit that breaks these terms. No row is read."""
        federation = fit.federation
        if self.name not in federation.sites or len(set(federation.sites)) < len(federation.sites):
            raise HedgerowError("a fit must list each of its sites once, this one included")
        if federation.trusts_coordinator and self.privacy.on and not self.trust_coordinator:
            raise HedgerowError("it adds its own noise, unless its operator sets trust_coordinator = true")
        if federation.honest not in range(1, (most := self.honest_among(federation.sites)) + 1):
            raise HedgerowError(f"its terms count on at most {most} of these sites to be honest")
        _allow_holdouts(fit.holdouts)
        if fit.later and fit.later.fit:
            _allow_holdouts(fit.later.fit.holdouts)
        self._allow_schema(self.in_table(fit.schema))

    def in_table(self, schema: Schema) -> Schema:
        """The schema without the roles that this site fills with its own name."""
        context = {role: columns for role, columns in schema.context.items() if self.own_code(schema, role) is None}
        return attrs.evolve(schema, context=context)

    def own_code(self, schema: Schema, role: str) -> int | None:
        """The position of this site among the labels of a `role`, if that role is the column of sites."""
        match schema.context[role]:
            case (column,) if column.name == SITE_COLUMN and column.kind == "category" and role not in TRAINING_ROLES:
                labels = column.categories or ()
                return labels.index(self.name) if self.name in labels else None
        return None

    def _allow_schema(self, schema: Schema) -> None:
        """Refuse a schema that asks for more than `data`, or under which an accepted row could fail to be read."""
        own = self.data.schema()
        if schema.user != own.user:
            raise HedgerowError(f"data.user must be {own.user!r} here" if own.user else "data.user is not set here")
        if [column.name for column in schema.targets] != (names := [column.name for column in own.targets]):
            raise HedgerowError(f"data.target must be {' with '.join(map(repr, names))} here")
        for role in TRAINING_ROLES:
            if role in schema.context and schema.context[role] != own.context.get(role):
                raise HedgerowError(f"data.{role} must be the same in the spec and at the site")
        offered = {column.name: column for column in (*own.features, *own.context_columns)}
        for column in (*schema.features, *schema.context_columns):
            if column.name not in offered:
                raise HedgerowError(f"the column {column.name!r} is not offered here")
            _allow_kind(column, offered[column.name])
        for asked, target in zip(schema.targets, own.targets, strict=True):
            _allow_kind(asked, target)
            # Other classes could leave a row's label unknown or missing, or give an event to a row without exposure.
            strict = asked.categories is not None and (not asked.found or EXPOSURE in schema.context)
            strict |= any(str(label).strip() in MISSING for label in target.categories or ())
            first, second = (sorted(map(repr, column.categories or ())) for column in (asked, target))
            if strict and (first != second or not second):
                raise HedgerowError("data.classes must be the same in the spec and at the site")

    def as_offered(self, schema: Schema) -> Schema:
        """An allowed schema, with dates read by the site's own rules, which every row is known to meet."""
        dates = {column.name: column for column in self.data.schema().columns if column.date}

        def offered(columns: Sequence[Column]) -> tuple[Column, ...]:
            return tuple(dates.get(column.name, column) for column in columns)

        context = {role: offered(columns) for role, columns in schema.context.items()}
        target, *further = offered(schema.targets)
        return Schema(offered(schema.features), target, schema.user, context, further=tuple(further))


def _allow_holdouts(holdouts: Holdouts) -> None:
    if not (all(share >= 0 for share in holdouts.values()) and sum(holdouts.values()) <= 1):
        raise HedgerowError("each holdout, and their sum, must be from 0 to 1")
    if not all(stage.isidentifier() and stage != "train" for stage in holdouts):
        raise HedgerowError("the name of a holdout must be one word, and not 'train'")


def _allow_kind(asked: Column, offered: Column) -> None:
    if asked.kind == "number" and (offered.kind == "category" or asked.categories is not None):
        raise HedgerowError(f"the column {asked.name!r} is a category here")
    if asked.date != offered.date or (offered.date and asked.kind == "category"):
        raise HedgerowError(f"the column {asked.name!r} is {'a' if offered.date else 'not a'} date here")
