"""The ServerApp and the ClientApp, for `flwr run`. docs/how-to/sites.md says when that is safe."""

from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hedgerow.fit.pipeline import build
from hedgerow.site import Site
from hedgerow_core import HedgerowError


def coordinate(grid: Grid, context: Context) -> None:
    """The run's config gives `spec`, `model` and, if it likes, `checkpoint`: paths on the SuperLink's machine."""
    paths = {name: str(value) for name, value in context.run_config.items()}
    if not (paths.get("spec") and paths.get("model")):
        raise HedgerowError("the run's config must give the paths `spec` and `model`")
    build(paths["spec"]).fit(grid, checkpoint=paths.get("checkpoint") or None).save(paths["model"])


def answer(message: Message, context: Context) -> Message:
    """The node's config gives `site`, the path of its terms."""
    try:
        with Site.open(str(context.node_config["site"])) as site:
            backend: Any = site.terms.backend
            reply: Message = backend.reply_to(message, site)
            return reply
    except Exception as error:  # Flower sends the text of the last error, and logs the whole chain
        raise HedgerowError("the site cannot open its terms, table or ledger; its log says why") from error


server_app = ServerApp()
server_app.main()(coordinate)
client_app = ClientApp()
client_app.query()(answer)
