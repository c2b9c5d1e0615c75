"""Going on with a fit that was cut short. Training is fixed by its noisy answers, so to resume is to replay them."""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike, read_document, replacing
from hedgerow.spec import PrivacySpec
from hedgerow.storage.journal import Journal
from hedgerow_core import (
    NOT_PRIVATE,
    Array,
    Curator,
    FingerprintedStore,
    HedgerowError,
    LabelCounts,
    LabelQuery,
    Privacy,
    Query,
    Secret,
    Stage,
    Statistic,
    Store,
    Sum,
    history_of,
)

_FORM = "checkpoint"


class Checkpoint:
    """The spec, each release and each noisy answer: nothing that the model may not hold.

    The secret that splits the users and a fingerprint of the rows go in a second file, which stays with the rows.
    The secret of the noise is written nowhere.
    """

    def __init__(self, path: PathLike, journal: Journal, terms: dict[str, Any], split: Secret) -> None:
        self._path, self._key_path, self._journal, self._terms = path, Path(f"{path}.key"), journal, terms
        self._paid = deque(journal.requests())
        self._checked = False
        self.split, self._fingerprint = self._resume() if self._paid else (split, None)

    @classmethod
    @contextmanager
    def open(
        cls, path: PathLike, spec: dict[str, Any], noise_seed: int | None, split: Secret, registry: Registry
    ) -> Iterator[Self]:
        """A new checkpoint takes this `split`; one that is under way keeps its own."""
        terms = json.loads(json.dumps(spec | {"privacy.noise_seed": noise_seed is not None}))
        with Journal.open(path, _FORM, registry) as journal:
            yield cls(path, journal, terms, split)

    def replaying(self, curator: Curator) -> Store:
        """A store that replays what was paid for, and records the rest."""
        if not self._checked:
            self._checked, store = True, curator.store
            fingerprint = store.fingerprint() if isinstance(store, FingerprintedStore) else None
            if not self._paid:
                self._begin(fingerprint)
            elif fingerprint != self._fingerprint:
                raise self._refusal("its rows, or its sites, were not these")
        return _ReplayingStore(curator, self)

    def answer(self, questions: Sequence[Query] | Sequence[LabelQuery], kind: Any, ask: Callable[[Any], Any]) -> Any:
        if not questions:
            return []
        request = self._journal.name(questions)
        if not self._paid:
            self._journal.record(request, "", [question.release for question in questions])
        elif self._paid.popleft() != request:
            raise self._refusal("it asked other questions, so `rounds`, the warm start or a version has changed")
        return self._journal.answer(request, kind, lambda: ask(questions))

    def _begin(self, fingerprint: int | None) -> None:
        with replacing(self._key_path) as scratch:
            scratch.touch(0o600)
            scratch.write_text(json.dumps({"split": self.split.key.hex(), "fingerprint": fingerprint}))
        self._journal.note("key", self.split.derive(_FORM).hex())
        self._journal.note("terms", self._terms)

    def _resume(self) -> tuple[Secret, int | None]:
        terms = self._journal.noted("terms")
        if changed := [name for name in terms | self._terms if terms.get(name) != self._terms.get(name)]:
            raise self._refusal(f"its spec differs in {' and '.join(changed)}")
        try:
            key = read_document(self._key_path, "json")
            split, fingerprint = Secret(bytes.fromhex(key["split"])), key["fingerprint"]
            known = split.derive(_FORM).hex() == self._journal.noted("key")
        except (ValueError, TypeError, KeyError):
            known = False
        if not known:
            raise self._refusal(f"its key, {self._key_path}, is missing or not its own")
        logging.getLogger("hedgerow").info("Resuming %s: %d round trips are paid for.", self._path, len(self._paid))
        return split, fingerprint

    def _refusal(self, reason: str) -> HedgerowError:
        return HedgerowError(
            f"cannot resume the fit in {self._path}: {reason}. A new checkpoint would spend the budget again."
        )


@attrs.frozen
class _ReplayingStore:
    curator: Curator
    checkpoint: Checkpoint

    @property
    def rounds(self) -> int | None:
        return self.curator.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        return list(self.checkpoint.answer(queries, list[Sum], self.curator.total))

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return list(self.checkpoint.answer(queries, list[LabelCounts], self.curator.count_labels))

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        """Raw values cost nothing, and are not kept."""
        return self.curator.reveal(statistic, stage)


def spent(path: PathLike, registry: Registry | None = None) -> Privacy:
    """What the fit in a checkpoint has released so far, answered or not."""
    registry = registry or installed()
    if not Path(path).is_file():
        raise HedgerowError(f"there is no checkpoint at {path}")
    with Journal.open(path, _FORM, registry) as journal:
        terms, releases = journal.noted("terms"), [release for _, release in journal.releases()]
    if not releases:
        return Privacy(0.0, 0.0, private=True)
    budget: PrivacySpec = registry.load(terms["privacy"], PrivacySpec)
    job = budget.account("fit", terms["data"]["user"], registry).job
    return history_of(job, releases, budget.mechanism, not terms["privacy.noise_seed"]) if budget.on else NOT_PRIVATE
