"""Rows at sites that keep them, reached through Flower."""

import ipaddress
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Literal

import attrs
from attrs.validators import ge, gt

from hedgerow_core import BackendContext, HedgerowError, Site, Store
from hedgerow_plugins.backends.extras import require

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower.connections import Connections


@attrs.frozen
class Flower:
    """Ask the named `sites` through the SuperLink at `address`. Each reads its own file and adds its own noise.

    A fit makes at most `rounds` round trips, and waits `patience` seconds for each. With `noise = "coordinator"`, sites
    that allow it send exact sums, for one draw of noise here. Every address but loopback takes TLS, checked against
    `root_certificates`. `secret_file` is the SuperLink's SuperExec secret, and `node_key` a site's private key.
    """

    address: str = "127.0.0.1:8000"
    sites: tuple[str, ...] = ()
    rounds: int = attrs.field(default=30, validator=ge(2))
    noise: Literal["sites", "coordinator"] = "sites"
    patience: float = attrs.field(default=300.0, validator=gt(0))
    root_certificates: str | None = None
    secret_file: str | None = None
    node_key: str | None = None

    def __attrs_post_init__(self) -> None:
        require("flower", "flwr")
        host, _, port = self.address.rpartition(":")
        if not host or "/" in host or not port.isdecimal():
            raise HedgerowError(f"address must be HOST:PORT, not {self.address!r}")
        if len(set(self.sites)) < len(self.sites):
            raise HedgerowError("sites must be listed once each")

    @property
    def encrypted(self) -> bool:
        host = self.address.rpartition(":")[0].strip("[]")
        try:
            loopback = ipaddress.ip_address(host).is_loopback
        except ValueError:
            loopback = host == "localhost"
        return self.root_certificates is not None or not loopback

    @contextmanager
    def hold(self, table: Any) -> Iterator["Connections"]:
        """One Flower run serves the whole fit. Inside a ServerApp, `table` is its grid."""
        from flwr.serverapp import Grid

        from hedgerow_plugins.backends.flower.connections import Connections
        from hedgerow_plugins.backends.flower.run import running

        if not self.sites:
            raise HedgerowError('backend.sites: name the sites that take part, such as ["north", "south"]')
        if table is not None and not isinstance(table, Grid):
            raise HedgerowError("with the flower backend the rows are at the sites, so fit takes no table")
        with ExitStack() as stack:
            yield Connections(table or stack.enter_context(running(self)), self.sites, self.patience)

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[Store]:
        from hedgerow_plugins.backends.flower.connections import Connections
        from hedgerow_plugins.backends.flower.store import FlowerStore

        with ExitStack() as stack:
            connections = table if isinstance(table, Connections) else stack.enter_context(self.hold(table))
            # One round trip greets the sites.
            yield FlowerStore(connections, context, self.noise == "coordinator", self.rounds - 1)

    def client_app(self, site: Site) -> Any:
        """Flower's ClientApp for a site."""
        from hedgerow_plugins.backends.flower.client_app import client_app

        return client_app(site)

    def serve(self, site: Site) -> None:
        """Run a SuperNode, and answer for the site until stopped."""
        from hedgerow_plugins.backends.flower.node import serve

        serve(self, self.client_app(site))
