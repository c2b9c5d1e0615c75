"""Which of Flower's nodes is which site, and one round trip to all of them."""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from flwr.app import Message
from flwr.serverapp import Grid

from hedgerow_core import HedgerowError, Resolver
from hedgerow_plugins.backends.flower.messages import Reply, read_content, to_content

_PAUSE = 0.25  # seconds between looks for replies; Flower's own `send_and_receive` waits three
_RESUME = "If this fit has a checkpoint, run it again once that is put right: it goes on, and spends nothing twice."


class Connections:
    def __init__(self, grid: Grid, sites: Sequence[str], patience: float) -> None:
        self.sites, self._grid, self._patience = sorted(sites), grid, patience
        self.nodes: dict[int, str] = {}
        self.trips = 0

    def greet(self, request: Any, resolver: Resolver) -> None:
        """Write to every node as it appears, until all the sites have spoken. Other nodes are left out from then on."""
        logging.getLogger("hedgerow").info("Waiting for the sites: %s.", ", ".join(self.sites))
        greeted: set[int] = set()
        waiting: dict[str, int] = {}
        replies: dict[str, Reply] = {}
        for _ in self._polls():
            fresh = set(self._grid.get_node_ids()) - greeted
            greeted |= fresh
            waiting |= self._send(request, fresh)
            for node, reply in self._collect(waiting, resolver):
                if isinstance(reply, Reply) and reply.site in self.sites:
                    if reply.site in replies:
                        raise HedgerowError(f"two nodes say that they are the site {reply.site!r}")
                    self.nodes[node], replies[reply.site] = reply.site, reply
            if len(replies) == len(self.sites):
                break
        self._accept(replies)

    def ask(self, request: Any, resolver: Resolver) -> list[Reply]:
        waiting = self._send(request, self.nodes)
        replies: dict[str, Reply] = {}
        for _ in self._polls():
            for node, reply in self._collect(waiting, resolver):
                if not isinstance(reply, Reply):
                    raise HedgerowError(f"the site {self.nodes[node]!r} was lost: {reply!r}. {_RESUME}")
                replies[self.nodes[node]] = reply
            if not waiting:
                break
        return self._accept(replies)

    def _polls(self) -> Iterable[None]:
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            time.sleep(_PAUSE)
            yield None

    def _send(self, request: Any, nodes: Iterable[int]) -> dict[str, int]:
        """The node that each sent message went to. Flower sends none to a node that has left."""
        messages = [Message(to_content(request), node, "query", group_id=str(self.trips)) for node in nodes]
        sent = zip(self._grid.push_messages(messages), messages, strict=False)
        return {name: message.metadata.dst_node_id for name, message in sent if name}

    def _collect(self, waiting: dict[str, int], resolver: Resolver) -> Iterable[tuple[int, Reply | str]]:
        """Each reply that has come, or the reason why it will not."""
        for message in self._grid.pull_messages(list(waiting)) if waiting else ():
            if (node := waiting.pop(message.metadata.reply_to_message_id, None)) is None:
                continue
            try:
                yield (
                    node,
                    str(message.error.reason) if message.has_error() else resolver.load(read_content(message), Reply),
                )
            except (ValueError, KeyError):
                yield node, "its reply cannot be read; it may run another version of hedgerow"

    def _accept(self, replies: dict[str, Reply]) -> list[Reply]:
        self.trips += 1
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
        logging.getLogger("hedgerow").debug("Round trip %d is done.", self.trips)
        return [replies[site] for site in self.sites]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:1000])
