"""Every command that trains or predicts takes linked tables."""

import io
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pandas as pd
import pytest

from tests.relational.shop import shop

DATED = "--label orders.returned --time date --horizon 14d --set max_epochs=3"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "shop").mkdir()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        for name, table in shop(300).items():
            table.to_csv(tmp_path / "shop" / f"{name}.csv", index=False)
            table.to_sql(name, connection, index=False)
    return tmp_path


@pytest.fixture
def server_url():
    """Yield the URL of a new PostgreSQL database that holds the shop."""
    if not (address := os.environ.get("GEOMOE_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server")
    sql = pytest.importorskip("sqlalchemy")
    options = {"isolation_level": "AUTOCOMMIT", "poolclass": sql.NullPool}
    url = sql.make_url(address).set(database=f"shop_{uuid4().hex}")
    with sql.create_engine(address, **options).connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {url.database}")
        for name, table in shop(300).items():
            table.to_sql(name, sql.create_engine(url, **options), index=False)
        yield url
        admin.exec_driver_sql(f"DROP DATABASE {url.database}")


def test_a_folder_and_a_sqlite_file_give_the_same_scores_and_predictions(geomoe):
    printed = geomoe(f"train shop {DATED} --json --out run")
    assert "orders: 300 rows, key id, customer_id -> customers" in printed.err
    assert json.loads(printed.out) == json.loads(geomoe(f"train shop.db {DATED} --json").out)
    predictions = geomoe("predict run shop").out
    table = pd.read_csv(io.StringIO(predictions))
    pd.testing.assert_frame_equal(
        table[["id", "customer_id"]], shop(300)["orders"][["id", "customer_id"]]
    )
    from_file = pd.read_csv(io.StringIO(geomoe("predict run shop.db").out))
    assert from_file["confidence"].equals(table["confidence"])


def test_a_result_is_not_written_among_the_tables(geomoe):
    geomoe(f"train shop {DATED} --model trees --out run")
    for _ in range(2):  # An earlier result is recognised, and replaced.
        geomoe("predict run shop --out a.csv")
    assert "one of the folder's tables" in geomoe("predict run shop --out shop/a.csv", 2).err


def test_a_key_can_be_given_or_denied(geomoe):
    orders = pd.read_csv("shop/orders.csv").rename(columns={"customer_id": "who"})
    orders.to_csv("shop/orders.csv", index=False)
    keys = "--key orders.who=customers --key orders.product_id=none"
    notices = geomoe(f"train shop {DATED} --model trees {keys}").err
    assert "who -> customers" in notices
    assert "product_id -> products" not in notices


def test_tuning_writes_a_recipe_that_trains(geomoe):
    geomoe(f"tune shop {DATED} --trials 2")
    assert "Test: geomoe" in geomoe(f"train shop {DATED} --recipe tuned.toml").out


def test_no_command_prints_or_saves_a_password(geomoe, server_url):
    url = server_url.render_as_string(hide_password=False)
    commands = [
        f"train {url} {DATED} --out run",
        f"predict run {url} --out a.csv",
        f"explain run {url} --node o0299",
        "report run",
        f"tune {url} {DATED} --trials 1",
        f"benchmark {url} {DATED} --model trees --seeds 1 --jobs 1",
    ]
    texts = ["".join(geomoe(command)).encode() for command in commands]
    texts += [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert len(pd.read_csv("a.csv")) == 300
    assert not [text for text in texts if server_url.password.encode() in text]


@pytest.mark.parametrize(
    "command", ["report {}", "report run {}", "train shop/orders.csv --nodes {} --label returned"]
)
def test_a_url_in_the_wrong_place_does_not_show_its_password(geomoe, command):
    notices = geomoe(command.format("postgresql://ann:hunter2@127.0.0.1/shop"), status=2).err
    assert "127.0.0.1" in notices
    assert "hunter2" not in notices
