"""Learning from several tables without a time, through Python and the command line."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from geomoe import InputError, LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.report import write_report
from tests.relational.shop import EXAMPLES, shop

BRIEF = {"max_epochs": 25}


def movies(seed=0):
    """Return movies whose genre follows their actors, and whose takings follow the actors' age."""
    rng = np.random.default_rng(seed)
    genres, actors = (
        rng.integers(3, size=300),
        pd.DataFrame({"id": range(90), "age": rng.normal(40, 10, 90)}),
    )
    cast = pd.DataFrame({"movie": np.repeat(range(300), 3)})
    cast["actor"] = 3 * rng.integers(30, size=900) + genres[cast["movie"]]
    takings = actors["age"][cast["actor"]].groupby(cast["movie"].to_numpy()).max()
    movie = pd.DataFrame(
        {"id": range(300), "genre": np.array(list("abc"))[genres], "takings": takings}
    )
    return {"movie": movie, "cast": cast, "actor": actors}


@pytest.fixture(scope="module")
def fitted():
    return NodeClassifier(settings=BRIEF).fit(movies(), label="movie.genre")


def test_labels_travel_through_another_table_and_only_the_labelled_rows_are_predicted(fitted):
    assert fitted.scores_["test"]["accuracy"] > 0.95
    table = fitted.explain(movies())
    assert table["id"].tolist() == list(range(300))
    assert fitted.predict(movies(), only=[5, 2]).tolist() == table["prediction"][[5, 2]].tolist()
    with pytest.raises(InputError, match="not in the labelled table"):
        fitted.predict(movies(), only=["actor:3"])


def test_new_rows_are_predicted_from_the_labels_of_training(fitted):
    tables = movies()
    tables["movie"].loc[300] = [300, None, 50.0]
    tables["cast"] = pd.concat([tables["cast"], pd.DataFrame({"movie": 300, "actor": [1, 4, 7]})])
    assert fitted.predict(tables, only=[300]).tolist() == ["b"]


def test_the_report_lists_no_other_tables_rows_to_label(fitted, tmp_path):
    page = write_report(fitted, tmp_path / "a.html").read_text("utf-8")
    assert "Every node has a label" in page
    assert "unlabelled nodes look" not in page
    assert "and the edges help" in page


def test_another_tables_column_is_learned_and_named():
    model = NodeRegressor(settings=BRIEF).fit(movies(), label="takings")
    assert model.scores_["test"]["r2"] > 0.9
    assert model.importance(movies(), repeats=1)["name"][0] == "highest age of the actor of cast"
    blind = NodeRegressor("trees").fit(movies(), label="takings", ignore="actor.age")
    assert not [name for name in blind.run_.preprocessor.column_names if "age" in name]


def test_several_labels_and_mini_batches_work():
    model = MultilabelClassifier(
        settings={"max_epochs": 6, "batch_size": 32, "preset": "relational"}
    )
    assert model.fit(movies(), label="genre").scores_["test"]["roc_auc"] > 0.9
    assert model.predict(movies()).shape == (300, 3)


def test_a_sqlite_file_and_a_folder_give_the_result_of_the_frames(fitted, tmp_path):
    (tmp_path / "tables").mkdir()
    with closing(sqlite3.connect(tmp_path / "movies.db")) as connection:
        for name, table in movies().items():
            table.to_sql(name, connection, index=False)
            table.to_csv(tmp_path / "tables" / f"{name}.csv", index=False)
    for source in ("movies.db", "tables"):
        np.testing.assert_allclose(
            fitted.predict_proba(tmp_path / source), fitted.predict_proba(movies()), atol=1e-5
        )


def test_a_hetero_data_is_linked_tables():
    tables, data = movies(), HeteroData()
    data["movie"].y = torch.tensor(pd.factorize(tables["movie"]["genre"])[0])
    data["movie"].num_nodes, data["actor"].x = (
        300,
        torch.tensor(tables["actor"][["age"]].to_numpy()),
    )
    data["movie", "stars", "actor"].edge_index = torch.tensor(tables["cast"].to_numpy().T)
    model = NodeClassifier(settings=BRIEF).fit(data)
    assert model.score(data) > 0.95
    assert len(model.predict(data)) == 300


def test_links_are_suggested_for_the_relation_that_is_named():
    tables = movies() | {"likes": pd.DataFrame({"movie": [0, 1], "actor": [5, 6]})}
    with pytest.raises(InputError, match="Those are 'cast', 'likes'"):
        LinkPredictor().fit(tables)
    model = LinkPredictor(settings={"max_epochs": 40}).fit(tables, label="cast")
    suggested = model.suggest(tables, only=["movie:0"], top=3)
    assert suggested["target"].str.startswith("actor:").all()
    assert model.scores_["test"]["roc_auc_uniform"] > 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": None}, "Name the label as TABLE.COLUMN"),
        ({"label": "id"}, "is in 'movie', 'actor'"),
        ({"label": "genre", "split": "actor.age"}, "a column of the label's table"),
        ({"label": "genre", "ignore": "height"}, "No table has a column 'height'"),
        ({"label": "genre", "weight": "age"}, "is for a file of edges"),
    ],
)
def test_an_unclear_argument_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        NodeClassifier().fit(movies(), **arguments)


def test_the_example_shop_is_the_generators():
    for name, table in shop().items():
        assert (EXAMPLES / "shop" / f"{name}.csv").read_text() == table.to_csv(
            index=False, lineterminator="\n"
        )


def ratings():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"movie": rng.integers(40, size=900), "actor": rng.integers(30, size=900)})
    table["stars"] = rng.normal(size=40)[table["movie"]] + rng.normal(0, 0.3, 900)
    ends = {"movie": pd.DataFrame({"id": range(40)}), "actor": pd.DataFrame({"id": range(30)})}
    return ends | {"ratings": table.drop_duplicates(["movie", "actor"], ignore_index=True)}


def test_rows_without_a_primary_key_are_recognised_in_any_order():
    tables = ratings()
    model = NodeRegressor("trees").fit(tables, label="stars")
    assert model.scores_["test"]["r2"] > 0.7
    reordered = tables | {"ratings": tables["ratings"][::-1]}
    np.testing.assert_allclose(model.predict(reordered)[::-1], model.predict(tables), atol=0.02)


def test_a_column_may_have_the_name_of_a_summary():
    tables = movies()
    tables["movie"] = tables["movie"].rename(columns={"takings": "mean age of the actor of cast"})
    model = NodeClassifier("trees", settings=BRIEF)
    model.fit(tables, label="genre", ignore="mean age of the actor of cast")
    with_more = tables | {
        "movie": tables["movie"].assign(**{"highest age of the actor of cast": 0})
    }
    np.testing.assert_array_equal(model.predict_proba(with_more), model.predict_proba(tables))


def test_a_hetero_data_may_have_several_labels_in_y():
    tables, data = movies(), HeteroData()
    data["movie"].y = torch.eye(3)[pd.factorize(tables["movie"]["genre"])[0]]
    data["movie"].num_nodes, data["actor"].num_nodes = 300, 90
    data["movie", "stars", "actor"].edge_index = torch.tensor(tables["cast"].to_numpy().T)
    assert MultilabelClassifier("trees").fit(data).scores_["test"]["roc_auc"] > 0.95
