"""Reading a database by its SQLAlchemy URL, without ever showing the URL's password."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus

from geomoe._util.errors import InputError, needs_extra
from geomoe.graph import is_instance
from geomoe.io.database.sources.base import DeclaredKey, Request, Source
from geomoe.io.database.sources.sql_rows import table_from_cursor
from geomoe.io.database.sources.sqlite import read_sqlite
from geomoe.io.table import Table

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_URL = re.compile(r"\s*(?!(https?|s?ftp|file|s3|gs)://)[a-z][\w+]+://", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|credential|connect$|dsn", re.IGNORECASE)
_READ_ONLY_STATEMENTS = {
    **dict.fromkeys(["mysql", "mariadb"], "START TRANSACTION READ ONLY"),
    "oracle": "SET TRANSACTION READ ONLY",
    # This isolation level shows all tables as of one moment.
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
}
_POSTGRES_PARTITIONS = (
    "SELECT relname FROM pg_class WHERE relispartition AND pg_table_is_visible(oid)"
)


def is_url(data: Any) -> bool:
    """Return whether a source is a database URL, as text or as SQLAlchemy's object."""
    if isinstance(data, str):
        return _URL.match(data) is not None
    return is_instance(data, "sqlalchemy.engine.url", "URL")


def read_url(data: Any, request: Request) -> Source:
    """Read the tables and the declared keys of a database's default schema."""
    with needs_extra("sql", "sqlalchemy"):
        import sqlalchemy

    url = _parse(data)
    if url.drivername == "postgres":  # libpq and many hosts write it so, but SQLAlchemy does not.
        url = url.set(drivername="postgresql")
    if url.get_backend_name() == "sqlite":  # Connecting would create a file that is missing.
        if not url.database or url.database == ":memory:":
            raise InputError("A SQLite URL must name a file, as in sqlite:///shop.db.")
        return read_sqlite(url.database.removeprefix("file:"), request)
    title = str(
        sqlalchemy.URL.create(url.drivername, host=url.host, port=url.port, database=url.database)
    )
    try:
        options = {"read_only": True} if url.get_backend_name() == "duckdb" else {}
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=options)
        with engine.connect() as connection:  # Leaving the block rolls the transaction back.
            if statement := _READ_ONLY_STATEMENTS.get(connection.dialect.name):
                connection.exec_driver_sql(statement)
            return _read_tables(connection, title, request)
    except (InputError, MemoryError):
        raise
    except ModuleNotFoundError as error:
        cause = f"its driver, the Python package {error.name!r}, is not installed"
    except Exception as error:  # Each driver has errors of its own, which may quote the URL.
        cause = _without_secrets(str(getattr(error, "orig", None) or error), url)
    # Raised outside the handler, the error keeps no reference to the driver's.
    raise InputError(f"Cannot read {title}: {' '.join(cause.split())[:300].rstrip('.')}.")


def _parse(data: Any) -> URL:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    if not isinstance(data, str):
        return make_url(data)
    # After an @ within the password, the rest of the password would be shown as the host.
    if data.partition("://")[2].partition(":")[2].count("@") < 2:
        try:
            return make_url(data.strip())
        except (ArgumentError, ValueError):
            pass
    raise InputError(
        "The database URL is not of the form dialect://user:password@host:port/database. In a "
        "password or an option, write @ as %40."
    )


def _without_secrets(message: str, url: URL) -> str:
    secrets = [str(url.password)] if url.password else []
    for option, values in url.normalized_query.items():
        secrets += values if _SECRET_OPTION.search(option) else ()
    spellings = {form for s in secrets for form in (s, quote(s, safe=""), quote_plus(s)) if form}
    for spelling in sorted(spellings, key=len, reverse=True):
        message = message.replace(spelling, "***")
    return message


def _read_tables(connection: Connection, title: str, request: Request) -> Source:
    import sqlalchemy

    inspector, source = sqlalchemy.inspect(connection), Source(title)
    available = set(inspector.get_table_names())
    partitions = set()
    if connection.dialect.name == "postgresql":  # A partition's rows are in its parent table too.
        partitions = set(connection.exec_driver_sql(_POSTGRES_PARTITIONS).scalars())
    for name, stored_name in request.choose(sorted(available - partitions), title).items():
        primary_key = inspector.get_pk_constraint(stored_name)["constrained_columns"]
        types = {column["name"]: column["type"] for column in inspector.get_columns(stored_name)}
        source.tables[name] = _read_table(connection, stored_name, types, primary_key, title)
        source.primary_keys[name] = primary_key
        for key in inspector.get_foreign_keys(stored_name):
            target, schema = key["referred_table"], key["referred_schema"]
            if schema not in (None, inspector.default_schema_name):
                target = f"{schema}.{target}"
            if target not in partitions:
                columns, referred = key["constrained_columns"], key["referred_columns"]
                source.foreign_keys.append(DeclaredKey(name, columns, target, referred[0]))
    return source


def _read_table(
    connection: Connection, name: str, types: dict[str, Any], primary_key: list[str], title: str
) -> Table:
    import sqlalchemy as sql

    # Columns without types give the driver's own values, so no long number is made a float.
    columns: dict[str, Any] = {n: sql.column(n) for n in types}
    table = sql.table(name, *columns.values())
    # CHAR pads its text with spaces, which SQL ignores when it matches keys.
    cells = [sql.func.rtrim(c) if isinstance(types[n], sql.CHAR) else c for n, c in columns.items()]
    # A server may return rows in any order, and a random split depends on the order.
    query = sql.select(*cells).select_from(table).order_by(*(columns[n] for n in primary_key))
    with connection.execute(query, execution_options={"stream_results": True}) as result:
        return table_from_cursor(result.fetchmany, list(types), f"{title}, table {name!r}")
