"""Finding the keys of linked tables, and resolving them to rows."""

import logging

import numpy as np
import pandas as pd
import pytest

from geomoe._util.errors import InputError
from geomoe.io.database import ForeignKey, Schema, read_database


def read(tables, **options):
    return read_database({name: pd.DataFrame(rows) for name, rows in tables.items()}, **options)


def links(database):
    return {f"{key.table}.{key.column}": key.target for key in database.schema.foreign_keys}


def rows_of(database):
    (rows,) = database.references.values()
    assert rows.dtype == np.int64
    return rows.tolist()


def shop(column="customer_id", values=(3, 1, 1, 2), ids=(1, 2, 3)):
    return {
        "customers": {"id": list(ids)},
        "orders": {"id": range(1, len(values) + 1), column: list(values)},
    }


@pytest.mark.parametrize(
    "column",
    [
        *("customer_id", "customerId", "CustomerID", "customerid", "customer", "Customer No"),
        *("id_customer", "billing_customer_id", "from_customer", "customer_id_2"),
    ],
)
def test_a_key_refers_to_the_table_that_it_is_named_after(column):
    database = read(shop(column))
    assert links(database) == {f"orders.{column}": "customers"}
    assert rows_of(database) == [2, 0, 0, 1]


@pytest.mark.parametrize(
    ("table", "column"),
    [("categories", "category"), ("people", "person_id"), ("addresses", "address")],
)
def test_plurals(table, column):
    database = read({table: {"id": [1, 2]}, "rows": {column: [2, 2]}})
    assert links(database) == {f"rows.{column}": table}


@pytest.mark.parametrize(
    "column", ["quantity", "status_id", "buyer", "customers", "num_customers", "is_customer"]
)
def test_small_numbers_alone_are_no_key(column, caplog):
    assert links(read(shop(column))) == {}
    assert "No key links 'customers', 'orders'" in caplog.text


def test_a_value_that_is_named_like_a_table_is_no_key():
    ratings = {"id": [1, 2, 3], "movie": [1, 1, 2], "rating": [1, 2, 3]}
    database = read({"movies": {"id": [1, 2], "rating": [3, 2]}, "ratings": ratings})
    assert links(database) == {"ratings.movie": "movies"}


@pytest.mark.parametrize("ids", [("C1", "C2", "C3"), (4400123, 9100777, 7300001)])
def test_distinctive_values_are_enough(ids):
    database = read(shop("buyer", [ids[2], ids[0], ids[1], ids[0]], ids))
    assert rows_of(database) == [2, 0, 1, 0]


def test_keys_without_id_in_their_names():
    tables = {
        "countries": {"name": ["France", "Namibia"], "iso": ["FR", "NA"]},
        "items": {"sku": ["a-1", "a-2"], "country": ["NA", "NA"]},
        "sales": {"amount": [1, 2, 3], "sku": ["a-2", "a-2", "a-1"]},
    }
    database = read(tables)
    assert database.schema.primary_keys == {"countries": "iso", "items": "sku"}
    assert [rows.tolist() for rows in database.references.values()] == [[1, 1], [1, 1, 0]]
    assert database.ids("sales").tolist() == [0, 1, 2]


def test_the_table_that_a_shared_key_is_named_after_owns_it():
    tables = {name: {"user_id": [1, 2, 3]} for name in ("profiles", "users", "labels")}
    database = read(tables)
    assert database.schema.primary_keys == {"users": "user_id"}
    assert links(database) == {"profiles.user_id": "users", "labels.user_id": "users"}


def test_a_shared_key_that_is_named_after_no_table():
    tables = {"people": {"user_id": [1, 2, 3]}, "visits": {"user_id": [1, 1, 3]}}
    assert links(read(tables)) == {"visits.user_id": "people"}
    tables["labels"] = {"user_id": [2, 3]}
    with pytest.raises(InputError, match=r"'user_id' is ambiguous.*'people', 'labels'.*`key=`"):
        read(tables)
    database = read(tables, keys={"labels.user_id": "people"})
    assert links(database) == {"visits.user_id": "people", "labels.user_id": "people"}


def test_of_two_ids_the_key_is_the_one_that_others_use():
    tables = shop(values=[30, 10, 10])
    tables["customers"]["customer_id"] = [10, 20, 30]
    assert rows_of(read(tables)) == [2, 0, 0]


@pytest.mark.parametrize("nodes", [{"id": [7, 8, 9]}, {"name": ["ann", "bob", "cy"]}])
@pytest.mark.parametrize("ends", [("source", "target"), ("sender_id", "receiver_id")])
def test_the_ends_of_edges_refer_to_the_only_table_that_holds_them(nodes, ends):
    ((a, b, c),) = nodes.values()
    edges = {"id": [7, 8, 9], ends[0]: [a, a, b], ends[1]: [b, c, c]}
    database = read({"people": nodes, "towns": {"id": [50, 51]}, "calls": edges})
    assert links(database) == {f"calls.{end}": "people" for end in ends}


def test_ends_that_two_tables_hold_are_ambiguous():
    tables = {"a": {"id": [1, 2, 3]}, "b": {"id": [1, 2, 3, 4]}}
    tables["edges"] = {"source": [1, 2], "target": [2, 3]}
    with pytest.raises(InputError, match=r"'edges.source' is ambiguous.*'a', 'b'.*`key=`"):
        read(tables)
    keys = {"edges.source": "a", "edges.target": "b"}
    assert links(read(tables, keys=keys)) == keys


def test_references_within_a_table():
    staff = {"id": [1, 2, 3], "manager_id": [None, 1, 1]}
    database = read({"employees": staff, "shops": staff})
    assert links(database) == {"employees.manager_id": "employees"}
    assert rows_of(database) == [-1, 0, 0]
    assert rows_of(read({"posts": {"id": [5, 6], "parent_id": [None, 5]}})) == [-1, 0]
    assert links(read({"shops": {"id": [1, 2, 3], "manager_id": [2, 3, 1]}})) == {}


def test_the_user_overrules():
    assert links(read(shop("buyer"), keys={"Orders.Buyer": "customers"})) == {
        "orders.buyer": "customers"
    }
    assert links(read(shop(), keys={"orders.customer_id": "none"})) == {}
    database = read(shop(), keys={"orders.id": "none"})
    assert database.schema.primary_keys == {"customers": "id"}
    database = read({"a.b": {"n": [4, 5], "m": [5, 4]}}, keys={"a.b.m": "a.b"})
    assert database.schema.primary_keys == {"a.b": "m"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"buyer": "customers"}, "as TABLE.COLUMN"),
        ({"orders.buyer": "customers"}, "'buyer', which the table 'orders' does not have"),
        ({"orders.customer_id": "clients"}, "'clients', which is no table"),
    ],
)
def test_a_wrong_key_argument(keys, message):
    with pytest.raises(InputError, match=message):
        read(shop(), keys=keys)


@pytest.mark.parametrize("name", ["orders.customer", "customer"])
def test_a_label_is_never_a_key(name):
    assert links(read(shop("customer"), not_keys=[name, "orders.absent"])) == {}


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["1", "2", "1.0"], "'customers.id' has more than one row for 1 id, such as '1'"),
        ([1, None, 3], "'customers.id' is blank in 1 row, such as row 2"),
        ([1.0, 2.0, 2.0**60], "'customers.id' cannot be matched.*floating-point"),
    ],
)
def test_a_faulty_primary_key(ids, message):
    with pytest.raises(InputError, match=message):
        read(shop(ids=ids))


def test_ids_match_as_they_do_for_edges(caplog):
    assert rows_of(read(shop(values=["3.0", "NULL", None, "1"]))) == [2, -1, -1, 0]
    assert rows_of(read(shop(values=[3.0, np.nan], ids=["1", "2", "3"]))) == [2, -1]
    database = read(shop(values=["7", "007"], ids=["007", "7", "x"]))
    assert rows_of(database) == [1, 0]
    assert database.ids("customers").tolist() == ["007", "7", "x"]
    assert not caplog.records


def test_a_rounded_reference_is_refused():
    with pytest.raises(InputError, match=r"'orders.customer_id' cannot be matched"):
        read(shop(values=[float(2**53 + 1), None], ids=[2**53, 2**53 + 1]))


def test_dangling_references(caplog):
    assert rows_of(read(shop(values=[1, 2, 9, None]))) == [0, 1, -1, -1]
    assert "matches no 'customers.id' in 1 of 3 rows" in caplog.text
    assert links(read(shop(values=[1, 8, 9]))) == {}
    assert "'orders.customer_id' is named like a key, but most" in caplog.text
    with pytest.raises(InputError, match=r"'orders.customer_id' matches no .* in 2 of 3 rows"):
        read(shop(values=[1, 8, 9]), keys={"orders.customer_id": "customers"})


def test_a_saved_schema_is_used_as_it_is():
    saved = read(shop("buyer"), keys={"orders.buyer": "customers"}).schema.model_dump_json()
    schema = Schema.model_validate_json(saved)
    database = read({"other": {"id": [1, 1]}, **shop("buyer", [2])}, schema=schema)
    assert list(database.tables) == ["customers", "orders"]
    key = ForeignKey(table="orders", column="buyer", target="customers")
    assert database.references[key].tolist() == [1]
    assert rows_of(read(shop("buyer", []), schema=schema)) == []
    with pytest.raises(InputError, match="no table 'orders', which the model was trained with"):
        read({"customers": {"id": [1]}}, schema=schema)
    with pytest.raises(InputError, match="'orders' has no column 'buyer', which was a key"):
        read(shop(), schema=schema)


def test_the_schema_is_printed(caplog):
    with caplog.at_level(logging.INFO, "geomoe"):
        read(shop())
    assert "orders: 4 rows, key id, customer_id -> customers" in caplog.text


def test_acm(shared):
    database = read_database(shared / "linked" / "acm" / "tables")
    assert database.schema.primary_keys == dict.fromkeys(["author", "paper", "subject"], "id")
    assert links(database) == {
        f"paper-{other}.{end}": end for other in ("author", "subject") for end in ("paper", other)
    }


def test_f1_with_a_task(shared):
    folder = shared / "linked" / "f1"
    paths = [*(folder / "tables").iterdir(), folder / "tasks" / "driver-dnf.csv.gz"]
    paths = {path.name.removesuffix(".csv.gz"): path for path in paths}
    database, frames = read_database(paths), {name: pd.read_csv(paths[name]) for name in paths}
    owners = {f"{name}Id": f"{name}s" for name in ("race", "circuit", "driver", "constructor")}
    assert links(database) == {
        f"{name}.{column}": owner
        for name, frame in frames.items()
        for column, owner in owners.items()
        if column in frame and name != owner
    }
    assert database.schema.primary_keys == {
        name: frame.columns[0] for name, frame in frames.items() if name != "driver-dnf"
    }
    for key, rows in database.references.items():
        expected = frames[key.table][key.column].tolist()
        assert database.ids(key.target)[rows].astype(int).tolist() == expected
