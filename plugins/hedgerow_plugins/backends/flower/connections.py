"""One round trip to all the sites: through Flower, or to sites in this process."""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import httpx
from flwr.app import ConfigRecord, Message, RecordDict

from hedgerow_core import Federation, HedgerowError, Site
from hedgerow_core.privacy.store import Resolver
from hedgerow_plugins.backends.flower.messages import Reply, Responder

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower import Flower

_log = logging.getLogger("hedgerow")
_RESUME = "If this fit has a checkpoint, run it again once that is put right: it goes on, and spends nothing twice."


class Connections:
    """The sites of one fit. `federation` is what they agreed to at the greeting."""

    def __init__(self, flower: "Flower") -> None:
        self.sites, self._patience = tuple(sorted(flower.sites)), flower.patience
        self.federation: Federation | None = None
        self.salts: dict[str, str] = {}

    def ask(self, request: str, resolver: Resolver) -> list[Reply]:
        """Each site's reply, in the order of `sites`."""
        replies: dict[str, Reply] = {}
        for reply in self.exchange(request, resolver):
            if replies.setdefault(reply.site, reply) is not reply:
                raise HedgerowError(f"two nodes say that they are the site {reply.site!r}")
        problems = [
            f"the site {site!r} refuses: {_printable(reply.refusal)}"
            for site, reply in sorted(replies.items())
            if reply.refusal is not None
        ]
        problems += [
            f"the site {site!r} has left, or gave no answer in {self._patience:g} s"
            for site in self.sites
            if site not in replies
        ]
        if problems:
            raise HedgerowError("\n".join([*problems, _RESUME]))
        return [replies[site] for site in self.sites]

    def exchange(self, request: str, resolver: Resolver) -> Iterator[Reply]:
        raise NotImplementedError


class DirectConnections(Connections):
    """Connections to sites in this process, which get the same messages as remote ones."""

    def __init__(self, flower: "Flower", sites: Iterable[Site]) -> None:
        super().__init__(flower)
        self._responders = [Responder(site) for site in sites if site.name in self.sites]

    def exchange(self, request: str, resolver: Resolver) -> Iterator[Reply]:
        return (_read(responder.respond(request), resolver) for responder in self._responders)


class GridConnections(Connections):
    """Connections through Flower. The greeting goes to every node as it appears, and later requests to sites only."""

    def __init__(self, flower: "Flower", grid: Any) -> None:
        super().__init__(flower)
        self._grid, self._trips = grid, 0
        self._nodes: dict[int, str] = {}

    def exchange(self, request: str, resolver: Resolver) -> Iterator[Reply]:
        self._trips, greeting, started = self._trips + 1, not self._nodes, time.monotonic()
        if greeting:
            _log.info("Waiting for the sites: %s.", ", ".join(self.sites))
        sent, waiting = set(self._nodes), self._send(request, list(self._nodes))
        while (waited := time.monotonic() - started) < self._patience:
            if greeting:
                online = set(self._grid.get_node_ids())  # a node that leaves and comes back is greeted again
                sent, waiting = online, waiting | self._send(request, list(online - sent - set(self._nodes)))
            time.sleep(pause_after(waited))
            for node, reply in self._collect(waiting, resolver):
                if not greeting and not isinstance(reply, Reply):
                    raise HedgerowError(f"the site {self._nodes[node]!r} was lost: {reply!r}. {_RESUME}")
                if isinstance(reply, Reply) and reply.site in self.sites and not (greeting and node in self._nodes):
                    self._nodes.setdefault(node, reply.site)
                    yield reply
            if len(self._nodes) >= len(self.sites) and (greeting or not waiting):
                return

    def _send(self, request: str, nodes: Sequence[int]) -> dict[str, int]:
        """The node that each sent message went to. Flower sends none to a node that has left."""
        messages = [Message(to_content(request), node, "query", group_id=str(self._trips)) for node in nodes]
        names = list(self._grid.push_messages(messages)) if messages else []
        if len(names) < len(messages):  # Flower's own grid says no more than this
            raise HedgerowError(f"a request of {len(request):,} bytes is too large for the SuperLink or its proxy")
        return {name: node for name, node in zip(names, nodes, strict=True) if name}

    def _collect(self, waiting: dict[str, int], resolver: Resolver) -> Iterable[tuple[int, Reply | str]]:
        """Each reply that has come, or the reason why it will not."""
        for message in self._grid.pull_messages(list(waiting)) if waiting else ():
            if (node := waiting.pop(message.metadata.reply_to_message_id, None)) is None:
                continue
            try:
                yield node, str(message.error.reason) if message.has_error() else _read(text_of(message), resolver)
            except (ValueError, KeyError):
                yield node, "its reply cannot be read; it may run another version of hedgerow"


@contextmanager
def running(flower: "Flower") -> Iterator[Any]:
    """Start a Flower run for this fit, and yield its grid."""
    from hedgerow_plugins.backends.flower.internals import TransferError, started_run

    grid, link = None, f"the SuperLink at {flower.address}"
    try:
        with started_run(flower, flower.read(flower.secret_file) if flower.secret_file else None) as grid:
            yield grid
    except httpx.HTTPStatusError as error:
        status, size = error.response.status_code, len(error.request.content)
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise HedgerowError(f"a request of {size:,} bytes is too large for {link}, or its proxy") from None
        hint = "check backend.secret_file, and that the address is not that of the sites' proxy"
        raise HedgerowError(f"{link} refuses ({status}); {'it has stopped this run' if grid else hint}") from None
    except (httpx.HTTPError, *TransferError) as error:
        raise HedgerowError(f"cannot reach {link}: {error}") from None


def pause_after(waited: float) -> float:
    """Seconds until the next poll. They grow with the wait, so that polling costs little and adds a fifth to it."""
    return min(0.02 + waited / 5, 1.0)


def to_content(text: str) -> RecordDict:
    return RecordDict({"hedgerow": ConfigRecord({"json": text})})


def text_of(message: Message) -> str:
    return str(message.content["hedgerow"]["json"])


def _read(text: str, resolver: Resolver) -> Reply:
    reply: Reply = resolver.load(json.loads(text), Reply)
    return reply


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:1000])
