"""Rows at sites that keep them, reached through Flower."""

import ipaddress
import ssl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs
from attrs.validators import ge, gt, optional

from hedgerow_core import BackendContext, HedgerowError, Site, Store

if TYPE_CHECKING:
    import httpx

    from hedgerow_plugins.backends.flower.connections import Connections

_PUBLIC = {"public": True}  # A model file keeps these options. The others are paths on one machine.


@attrs.frozen
class Flower:
    """Ask the named `sites` through the SuperLink at `address`. Each reads its own file and adds noise itself.

    Sites whose terms allow it share the noise, by secure aggregation. With `noise = "coordinator"`, sites that allow it
    send exact sums, for one draw of noise here. `rounds` caps a fit's round trips, and it waits `patience` seconds for
    each. Every address but loopback takes TLS, checked against `root_certificates` or else the system's. `secret_file`
    is the SuperLink's SuperExec secret, and `node_key` a site's private key.
    """

    address: str = attrs.field(default="127.0.0.1:8000", metadata=_PUBLIC)
    sites: tuple[str, ...] = attrs.field(default=(), metadata=_PUBLIC)
    rounds: int | None = attrs.field(default=None, validator=optional(ge(2)), metadata=_PUBLIC)
    noise: Literal["sites", "coordinator"] = attrs.field(default="sites", metadata=_PUBLIC)
    patience: float = attrs.field(default=300.0, validator=gt(0), metadata=_PUBLIC)
    root_certificates: str | None = None
    secret_file: str | None = None
    node_key: str | None = None

    def __attrs_post_init__(self) -> None:
        if find_spec("flwr") is None:
            raise HedgerowError("the flower backend needs flwr: pip install 'hedgerow[flower]'")
        host, _, port = self.address.rpartition(":")
        if not host or "/" in host or not port.isdecimal():
            raise HedgerowError(f"address must be HOST:PORT, not {self.address!r}")
        if len(set(self.sites)) < len(self.sites):
            raise HedgerowError("sites must be listed once each")

    @property
    def loopback(self) -> bool:
        host = self.address.rpartition(":")[0].strip("[]")
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def encrypted(self) -> bool:
        return self.root_certificates is not None or not self.loopback

    @property
    def url(self) -> str:
        return f"{'https' if self.encrypted else 'http'}://{self.address}"

    def http_client(self) -> "httpx.Client":
        """Calls to loopback never go to a proxy that the environment names."""
        import httpx

        own = None if self.root_certificates is None else self.read(self.root_certificates).decode("ascii", "ignore")
        try:
            trusted = self.encrypted and ssl.create_default_context(cadata=own if own is None else own + "\n")
        except ssl.SSLError:
            raise HedgerowError(f"{self.root_certificates} holds no certificate in PEM") from None
        # The SuperLink closes a connection that has been idle for five seconds.
        limits = httpx.Limits(keepalive_expiry=2)
        return httpx.Client(verify=trusted, trust_env=not self.loopback, timeout=60, limits=limits)

    @staticmethod
    def read(path: str) -> bytes:
        try:
            return Path(path).expanduser().read_bytes()
        except OSError as error:
            raise HedgerowError(f"cannot read {path}: {error.strerror}") from None

    @contextmanager
    def hold(self, table: Any) -> Iterator["Connections"]:
        """One Flower run serves the whole fit. `table` may be a ServerApp's grid, or a list of open sites."""
        from flwr.serverapp import Grid

        from hedgerow_plugins.backends.flower.connections import DirectConnections, GridConnections, running

        if not self.sites:
            raise HedgerowError('backend.sites: name the sites that take part, such as ["north", "south"]')
        with ExitStack() as stack:
            if table is None or isinstance(table, Grid):
                yield GridConnections(self, table or stack.enter_context(running(self)))
            elif isinstance(table, Sequence) and table and all(isinstance(each, Site) for each in table):
                yield DirectConnections(self, table)
            else:
                raise HedgerowError("with the flower backend the rows are at the sites, so give no table")

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[Store]:
        from hedgerow_plugins.backends.flower.connections import Connections
        from hedgerow_plugins.backends.flower.store import FlowerStore

        with ExitStack() as stack:
            connections = table if isinstance(table, Connections) else stack.enter_context(self.hold(table))
            # One round trip greets the sites.
            yield FlowerStore(connections, context, self.noise == "coordinator", self.rounds and self.rounds - 1)

    def reply_to(self, message: Any, site: Site) -> Any:
        """A site's reply to one of Flower's messages, for a ClientApp."""
        from hedgerow_plugins.backends.flower.messages import Responder
        from hedgerow_plugins.backends.flower.node import reply_to

        return reply_to(message, Responder(site))

    def serve(self, site: Site) -> None:
        from hedgerow_plugins.backends.flower.messages import Responder
        from hedgerow_plugins.backends.flower.node import serve

        serve(self, Responder(site))

    def make_keys(self) -> str:
        from hedgerow_plugins.backends.flower.node import make_key

        if self.node_key is None:
            return ""
        return f"Give {make_key(Path(self.node_key).expanduser())} to the coordinator, for `flwr supernode register`."
