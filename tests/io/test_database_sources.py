"""Reading linked tables from folders, workbooks, SQLite files and a `HeteroData`."""

import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

from geomoe._util.errors import InputError
from geomoe.features.columns import encode_columns, plan_columns
from geomoe.io.database import is_database, read_database
from geomoe.io.database.sources import sqlite
from tests.io.test_database_keys import links, rows_of

CUSTOMERS = pd.DataFrame({"id": [1, 2, 3], "age": [30, 40, 50]})
ORDERS = pd.DataFrame({"order_id": [7, 8, 9], "customer_id": [3, None, 1]})
EDGES = pd.DataFrame({"source": [1, 2], "target": [2, 3]})
NOTES = pd.DataFrame({"Exported in May": ["Ask Ann for more."]})


def assert_is_shop(data):
    assert is_database(data)
    database = read_database(data)
    assert database.schema.primary_keys == {"customers": "id", "orders": "order_id"}
    assert list(database.tables) == ["customers", "orders"]
    assert rows_of(database) == [2, -1, 0]
    assert rows_of(read_database(data, schema=database.schema)) == [2, -1, 0]
    return database


def workbook(folder, **sheets):
    with pd.ExcelWriter(path := folder / "book.xlsx") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return path


def sqlite_file(folder, script):
    with closing(sqlite3.connect(path := folder / "a shop?#.db")) as connection:
        connection.executescript(script)
    return path


def test_a_folder(tmp_path, caplog):
    CUSTOMERS.to_parquet(tmp_path / "customers.parquet")
    ORDERS.to_csv(tmp_path / "orders.csv.gz")
    for name in ("README.txt", ".DS_Store", "._orders.csv", "~$book.xlsx", "LICENSE"):
        (tmp_path / name).write_text("no table")
    assert assert_is_shop(tmp_path).title == tmp_path.name
    assert not caplog.records
    (tmp_path / "reviews").mkdir()
    read_database(tmp_path)
    assert "left out 'reviews'" in caplog.text
    ORDERS.to_json(tmp_path / "orders.json", orient="records")
    with pytest.raises(InputError, match="several files for the table 'orders'"):
        read_database(tmp_path)


def test_titles_totals_and_encodings(tmp_path):
    (tmp_path / "customers.csv").write_text("Été\nid,age\n1,3\n2,4\n3,5\nTotal,12", "cp1252")
    ORDERS.to_csv(tmp_path / "orders.csv", index=False)
    database = read_database(tmp_path, encoding="cp1252")
    assert database.ids("customers").tolist() == ["1", "2", "3"]
    assert rows_of(database) == [2, -1, 0]


def test_a_row_that_groups_the_columns_is_not_the_header(tmp_path):
    (tmp_path / "customers.csv").write_text("Who,,Size\nid,town,age\n1,a,3\n2,b,4\n3,a,5")
    ORDERS.to_csv(tmp_path / "orders.csv", index=False)
    assert read_database(tmp_path).tables["customers"].names == ["id", "town", "age"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "id\n1", "b.csv": "1,2\n2,3"}, "b.csv seems to have no header"),
        ({"a.csv": "id\n1", "b.csv": ""}, "b.csv is empty"),
        ({"part-0.csv": "id\n1", "part-1.csv": "id\n2"}, "parts of one table"),
        ({}, "has no tables"),
    ],
)
def test_a_folder_that_could_be_misread(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_database(tmp_path)


def test_single_graphs_are_no_databases(tmp_path):
    for name in ("M_A.txt", "M_graph_indicator.txt"):
        (tmp_path / name).write_text("1")
    others = [tmp_path, tmp_path / "M_A.txt", "absent", "", "x" * 5000, "https://a.test/b.csv"]
    assert not any(map(is_database, [*others, EDGES, [(1, 2)], {1: [2]}, None]))


def test_a_dictionary(tmp_path):
    ORDERS.to_csv(tmp_path / "x.csv", index=False)
    assert_is_shop({"customers": CUSTOMERS.set_index("id"), "orders": tmp_path / "x.csv"})
    with pytest.raises(InputError, match="'orders' must be a pandas data frame or a path"):
        read_database({"customers": CUSTOMERS, "orders": [1]})


def test_a_workbook(tmp_path, caplog):
    assert_is_shop(
        workbook(tmp_path, About=NOTES, customers=CUSTOMERS, orders=ORDERS, Empty=pd.DataFrame())
    )
    assert "left out 'About'" in caplog.text
    assert is_database(workbook(tmp_path, people=CUSTOMERS, calls=EDGES))


@pytest.mark.parametrize(
    "sheets",
    [
        {"Edges": EDGES, "Nodes": CUSTOMERS, "orders": ORDERS},
        {"orders": ORDERS},
        {"orders": ORDERS, "Sheet2": NOTES, "Sheet3": pd.DataFrame()},
        {"may": ORDERS, "june": ORDERS},
        {"edges": EDGES, "legend": pd.DataFrame({"colour": ["red"], "meaning": ["new"]})},
    ],
)
def test_a_workbook_of_one_graph_is_no_database(tmp_path, sheets):
    assert not is_database(workbook(tmp_path, **sheets))


def test_sqlite_without_declared_keys(tmp_path, monkeypatch):
    with closing(sqlite3.connect(path := tmp_path / "shop")) as connection:
        CUSTOMERS.to_sql("customers", connection, index=False)
        ORDERS.to_sql("orders", connection, index=False)
    assert_is_shop(f"sqlite:///{path}")
    with pytest.raises(InputError, match="does not exist"):
        read_database(f"sqlite:///{path}2")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert_is_shop(path)
    with pytest.raises(InputError, match='extra named "sql"'):
        read_database(f"sqlite:///{path}")
    assert list(tmp_path.iterdir()) == [path]


def test_sqlite_with_declared_keys(tmp_path, caplog):
    path = sqlite_file(
        tmp_path,
        """
        CREATE TABLE "the ""best"" people" (n INTEGER PRIMARY KEY AUTOINCREMENT, mail UNIQUE);
        CREATE TABLE "order" (id, line, buyer REFERENCES "THE ""BEST"" PEOPLE",
            contact REFERENCES "the ""best"" people" (mail), PRIMARY KEY (id, line));
        CREATE TABLE returns (a, b, FOREIGN KEY (a, b) REFERENCES "order");
        CREATE VIEW buyers AS SELECT buyer FROM "order";
        CREATE VIRTUAL TABLE search USING fts5(words);
        INSERT INTO "the ""best"" people" VALUES (4, 'a@x'), (9007199254740993, 'b@x');
        INSERT INTO "order" VALUES (1, 1, 9007199254740993, 'a@x'), (1, 2, NULL, 'b@x');
        """,
    )
    database = read_database(path)
    assert database.schema.tables == ["order", "returns", 'the "best" people']
    assert database.schema.primary_keys == {'the "best" people': "n"}
    assert links(database) == {"order.buyer": 'the "best" people'}
    assert rows_of(database) == [1, -1]
    assert "has several columns ('a', 'b')" in caplog.text
    assert "'order.contact' is left out" in caplog.text
    assert links(read_database(path, keys={"order.buyer": "none"})) == {}
    assert links(read_database(path, not_keys=["order.buyer"])) == {}
    with closing(sqlite._connect(path)) as connection, pytest.raises(Exception, match="readonly"):
        connection.execute("DELETE FROM returns")


def test_a_declared_key_that_matches_nothing(tmp_path):
    path = sqlite_file(
        tmp_path,
        "CREATE TABLE a (id PRIMARY KEY); CREATE TABLE b (x REFERENCES a);"
        "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1), (2), (3);",
    )
    with pytest.raises(InputError, match=r"'b.x' matches no 'a.id' in 2 of 3 rows"):
        read_database(path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match="as a SQLite database"):
        read_database(path)


def papers():
    data = HeteroData()
    data["paper"].x = torch.tensor([[0.5, 1], [1.5, 7], [4, 2.5]])
    data["paper"].y = torch.tensor([0, 1, 0])
    data["paper"].train_mask = torch.tensor([True, False, True])
    data["author"].num_nodes = 2
    data["author", "writes", "paper"].edge_index = torch.tensor([[1, 0, 0], [0, 2, 1]])
    data["author", "writes", "paper"].edge_attr = torch.tensor([[1.0, 2], [3, 4], [5, 6]])
    data["author", "writes", "paper"].time = torch.tensor([3, 1, 2])
    return data


def test_hetero_data():
    data = ToUndirected()(papers())
    assert is_database(data)
    database = read_database(data)
    assert {name: table.names for name, table in database.tables.items()} == {
        "paper": ["id", "x[0]", "x[1]", "y", "train_mask"],
        "author": ["id"],
        "writes": ["source", "target", "edge_attr[0]", "edge_attr[1]", "time"],
    }
    assert links(database) == {"writes.source": "author", "writes.target": "paper"}
    assert [rows.tolist() for rows in database.references.values()] == [[1, 0, 0], [0, 2, 1]]
    table = database.tables["paper"]
    assert encode_columns(table, plan_columns(table, {0, 3}).encodings).shape == (3, 2)
    assert read_database(data, schema=database.schema).tables.keys() == database.tables.keys()


def test_a_reverse_type_with_values_of_its_own_stays():
    data = ToUndirected()(papers())
    data["rev_writes"].time = torch.tensor([7, 8, 9])
    data["paper", "writes", "venue"].edge_index = torch.tensor([[0], [4]])
    database = read_database(data)
    assert {"rev_writes", "author__writes__paper", "paper__writes__venue"} < set(database.tables)
    assert len(database.tables["venue"]) == 5


def test_faulty_hetero_data():
    data = papers()
    data["author"].num_nodes = 1
    with pytest.raises(InputError, match="nodes that do not exist"):
        read_database(data)
    data["paper"].train_mask = torch.ones(3, 10, dtype=torch.bool)
    with pytest.raises(InputError, match="10 splits"):
        read_database(data)


def test_hetero_data_of_one_type_is_no_database():
    data = HeteroData()
    data["a"].num_nodes, data["a", "to", "a"].edge_index = 2, torch.tensor([[0], [1]])
    assert not is_database(data)
