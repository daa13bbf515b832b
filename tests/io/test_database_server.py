"""Reading a PostgreSQL server, whose URL `.ci/run` puts in `GEOMOE_TEST_POSTGRES`."""

import logging
import os
import traceback
from datetime import UTC, date, datetime
from uuid import uuid4

import pytest

from geomoe._util.errors import InputError
from geomoe.features.columns import plan_columns
from geomoe.io.database import is_database, read_database
from geomoe.io.database.sources import server
from tests.io.test_database_keys import links

sql = pytest.importorskip("sqlalchemy")

SHOP = """
CREATE TABLE "Shop ""A""; 100%%" (code char(5) PRIMARY KEY, opened date, tags text[]);
CREATE TABLE people (id numeric(25) PRIMARY KEY, token uuid, extra jsonb, vip boolean);
CREATE TABLE "order" (
    n int PRIMARY KEY, "from" varchar REFERENCES "Shop ""A""; 100%%",
    buyer numeric(25) REFERENCES people, price numeric(6, 2), at timestamptz
) PARTITION BY RANGE (n);
CREATE TABLE early PARTITION OF "order" FOR VALUES FROM (0) TO (100);
CREATE TABLE reviews (order_id int, stars int);
INSERT INTO "Shop ""A""; 100%%" VALUES ('ab', '2020-01-02', '{x,y}'), ('cd', NULL, '{y}');
INSERT INTO people VALUES
    (100000000000000000001, gen_random_uuid(), '{"a": 1}', true),
    (100000000000000000002, NULL, NULL, NULL);
INSERT INTO "order" VALUES
    (2, 'ab', NULL, 3, NULL), (1, 'cd', 100000000000000000002, 2.5, '2024-05-06 12:00+02');
INSERT INTO reviews VALUES (2, 5), (2, 4);
"""


@pytest.fixture(scope="module")
def url():
    if not (address := os.environ.get("GEOMOE_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server")
    options = {"isolation_level": "AUTOCOMMIT", "poolclass": sql.NullPool}
    url = sql.make_url(address).set(database=f"shop_{uuid4().hex}")
    with sql.create_engine(address, **options).connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {url.database}")
        with sql.create_engine(url, **options).connect() as connection:
            connection.exec_driver_sql(SHOP)
        yield url
        admin.exec_driver_sql(f"DROP DATABASE {url.database}")


def test_tables_keys_and_types(url, caplog):
    text = url.render_as_string(hide_password=False) + "?application_name=test"
    assert is_database(text)
    assert is_database(url)
    with caplog.at_level(logging.DEBUG, "geomoe"):
        database = read_database(text)
    shops = 'Shop "A"; 100%'
    assert database.title == f"postgresql+psycopg://{url.host}:{url.port}/{url.database}"
    assert database.schema.tables == [shops, "order", "people", "reviews"]
    assert links(database) == {
        "order.from": shops,
        "order.buyer": "people",
        "reviews.order_id": "order",
    }
    assert [rows.tolist() for rows in database.references.values()] == [[1, 0], [1, -1], [1, 1]]
    assert database.tables["order"].row(0)[3:] == [2.5, datetime(2024, 5, 6, 10, tzinfo=UTC)]
    assert database.tables[shops].row(0) == ["ab", date(2020, 1, 2), ["x", "y"]]
    for table in database.tables.values():
        plan_columns(table, {0})
    assert url.password not in caplog.text + repr(database)
    assert read_database(url, schema=database.schema).schema == database.schema


def test_the_connection_cannot_write(url, monkeypatch):
    def write(connection, *_):
        connection.exec_driver_sql("DELETE FROM reviews")

    monkeypatch.setattr(server, "_read_tables", write)
    with pytest.raises(InputError, match="read-only transaction"):
        read_database(url)


def assert_refused_without_password(url, message):
    with pytest.raises(InputError, match=message) as caught:
        read_database(url)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_wrong_password_is_not_shown(url):
    assert_refused_without_password(url.set(password="hunter2"), "authentication failed")
    in_query = url._replace(password=None).update_query_dict({"password": "hunter2"})
    assert_refused_without_password(in_query, "authentication failed")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("unknown://ann:x@hunter2@127.0.0.1/shop", "write @ as %40"),
        ("unknown://ann:hunter2/shop", "not of the form"),
        ("unknown://ann:hunter2@127.0.0.1/shop", "Cannot read unknown://127.0.0.1/shop"),
    ],
)
def test_a_faulty_url_does_not_show_its_password(template, message):
    assert_refused_without_password(template, message)
