"""A site's ClientApp. It reads requests and writes replies; what may be answered is for the site to say."""

import logging

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from hedgerow_core import HedgerowError, Site
from hedgerow_plugins.backends.flower.messages import Reply, Request, read_content, to_content
from hedgerow_plugins.backends.wire import Parcel, Receiver

_log = logging.getLogger("hedgerow")


def client_app(site: Site) -> ClientApp:
    app, receiver = ClientApp(), Receiver(site.resolver)

    def answer(message: Message, context: Context) -> Message:
        try:
            reply = _answer(site, receiver.unpack(site.resolver.load(read_content(message), Parcel), Request))
        except HedgerowError as error:
            _log.warning("Refused: %r", str(error))
            reply = Reply(site.name, str(error))
        except Exception:  # Flower would send the error's text, which may quote the rows
            _log.exception("A request failed.")
            reply = Reply(site.name, "the request failed; the site's log says why")
        return Message(to_content(site.resolver.dump(reply, Reply)), reply_to=message)

    app.query()(answer)
    return app


def _answer(site: Site, request: Request) -> Reply:
    if request.spec is not None:
        site.admit(request.fit, request.holdouts, request.spec)
    store = site.store(request.fit, request.schema, request.holdouts, request.exact)
    return Reply(
        site.name,
        sums=tuple(store.total(request.queries)),
        label_counts=tuple(store.count_labels(request.label_queries)),
        revealed=tuple(store.reveal(statistic, request.stage) for statistic in request.reveals),
    )
