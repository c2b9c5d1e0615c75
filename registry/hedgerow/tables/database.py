"""A table or query of a SQLite file or a database server. No message may show a URL, which can hold a password."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import as_label
from hedgerow.tables.names import listed
from hedgerow.tables.request import BATCH_CELLS, Request
from hedgerow_core import HedgerowError

try:
    import sqlalchemy as sa
except ImportError:
    raise HedgerowError("reading a database needs SQLAlchemy: pip install 'hedgerow[sql]'") from None

_SECRET_KEY = re.compile("pass|pwd|secret|token|key|odbc", re.IGNORECASE)
_ROW_COST = 8  # A cell takes about this many times more memory as a Python object than in a column.


def read_database(source: str | Path, request: Request) -> Iterator[Frame]:
    """Read in a transaction that is never committed."""
    engine = _engine(source, request.source)
    try:
        with engine.connect() as connection:
            result = _execute(connection, request)
            places, first = request.places(list(result.keys())), 0
            step = BATCH_CELLS // (_ROW_COST * len(result.keys())) + 1
            while (rows := result.fetchmany(step)) or not first:
                columns = {name: _column([row[at] for row in rows]) for name, at in places.items()}
                yield request.frame(columns, first, typed=False)
                first += step
    except (sa.exc.SQLAlchemyError, UnicodeError) as error:
        reason = str(getattr(error, "orig", error))
        secrets = [
            each for key, values in engine.url.normalized_query.items() if _SECRET_KEY.search(key) for each in values
        ]
        for secret in filter(None, [engine.url.password, *secrets]):
            reason = reason.replace(secret, "***")
        raise HedgerowError(f"cannot read {request.source}: {reason.partition(chr(10))[0]}") from None


def _engine(source: str | Path, name: str) -> sa.Engine:
    if isinstance(source, Path):
        address = f"{source.absolute().as_uri()}?mode=ro"
        return sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sa.NullPool)
    # The rest of such a password would be taken for the host's name, and be looked up.
    if re.search(r"(@|password=|pwd=).*@", source, re.IGNORECASE | re.DOTALL):
        raise HedgerowError(f"the URL of {name} has an @ in a name or password; write it as %40")
    try:
        return sa.create_engine(re.sub("^postgres:", "postgresql:", source), poolclass=sa.NullPool)
    except ImportError as error:
        package = "'hedgerow[postgresql]'" if error.name == "psycopg" else error.name
        raise HedgerowError(f"{name} needs its driver: pip install {package}") from None
    except sa.exc.NoSuchModuleError:
        scheme = source.partition(":")[0]
        raise HedgerowError(
            f"cannot read URLs that start with {scheme}://; copy the file here, or install its SQLAlchemy dialect"
        ) from None
    except (sa.exc.SQLAlchemyError, ValueError, TypeError):
        raise HedgerowError(f"the URL of {name} is not of the form dialect://user:password@host:port/name") from None


def _execute(connection: sa.Connection, request: Request) -> sa.CursorResult[Any]:
    name, query = request.options.table, request.options.query
    if name and query:
        raise HedgerowError("give a table or a query, not both")
    if query:
        return connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})
    inspector = sa.inspect(connection)
    names = [*inspector.get_table_names(), *inspector.get_view_names()]
    name = name or (names[0] if len(names) == 1 else "")
    schema, _, name = ("", "", name) if name in names else name.rpartition(".")
    if not (name and inspector.has_table(name, schema or None)):
        raise HedgerowError(
            f"{request.source} has the tables {listed(names)}; name one with --table, or give a --query"
        )
    header = [column["name"] for column in inspector.get_columns(name, schema or None)]
    # A server may return rows in another order each time, and without a user column a row's position is its id.
    key = inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
    columns: list[Any] = [sa.column(header[at]) for at in request.places(header).values()]
    select = sa.select(*columns).select_from(sa.table(name, schema=schema or None)).order_by(*map(sa.column, key))
    return connection.execute(select, execution_options={"stream_results": True})


def _column(cells: Sequence[Any]) -> pl.Series:
    """Cells of mixed or other types become the text that a CSV file would have, so that none changes another."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1 and kinds <= {int, float, str}:
        return pl.Series(cells)
    labels = (str(cell).lower() if isinstance(cell, bool) else as_label(cell) for cell in cells)
    return pl.Series([None if label is None else str(label) for label in labels], dtype=pl.String)
