"""Small datasets of each kind that a live model takes, and random changes to them.

Every change is made twice: to the live model, and with pandas to the user's own frames.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from geomoe import (
    EdgeClassifier,
    EdgeRegressor,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
)
from geomoe.live.tables import Attribute

SHOP = Path(__file__).parents[2] / "examples" / "shop"
SETTINGS = {"max_epochs": 6}
KINDS = np.array(["farm", "shop", "mill"])
WORDS = np.array(["grain", "flour", "till", "counter", "barn", "wheel", "field", "shelf"])


def node_rows(ids, rng):
    count = len(ids)
    kinds = rng.integers(3, size=count)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    return pd.DataFrame(
        {
            "id": ids,
            "size": np.where(rng.random(count) < 0.1, np.nan, kinds + rng.normal(size=count)),
            "colour": rng.choice(["red", "green", "blue"], count),
            "founded": days.strftime("%Y-%m-%d"),
            "kind": KINDS[kinds],
        }
    )


def edge_rows(pairs, rng, columns, start=0):
    edges, count = pd.DataFrame(list(pairs), columns=["source", "target"]), len(pairs)
    values = {
        "weight": rng.integers(1, 5, count).astype(float),
        "rating": rng.normal(size=count).round(2),
        "channel": rng.choice(["web", "phone"], count),
        "when": start + np.arange(count),
        "good": rng.choice(["yes", "no"], count),
    }
    return edges.assign(**{name: values[name] for name in columns})


def graph_frames(*columns):
    rng, graph = np.random.default_rng(0), nx.powerlaw_cluster_graph(150, 3, 0.4, seed=0)
    pairs = [(f"n{a}", f"n{b}") for a, b in rng.permuted(np.array(graph.edges), axis=1)]
    nodes = node_rows([f"n{n}" for n in graph], rng)
    return {"edges": edge_rows(rng.permutation(pairs), rng, columns), "nodes": nodes}


def with_tags(frames):
    nodes = frames["nodes"]
    return frames | {"nodes": nodes.assign(kind=nodes["kind"] + ";" + nodes["colour"])}


def shop_frames():
    frames = {path.stem: pd.read_csv(path) for path in sorted(SHOP.glob("*.csv"))}
    return frames | {"orders": frames["orders"][:400]}


@dataclass(frozen=True)
class Case:
    estimator: type
    make_frames: object
    fit: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)


CASES = {
    "plain": Case(NodeClassifier, graph_frames, {"label": "kind"}),
    "regression": Case(NodeRegressor, graph_frames, {"label": "size"}),
    "multilabel": Case(MultilabelClassifier, lambda: with_tags(graph_frames()), {"label": "kind"}),
    "weighted": Case(
        NodeClassifier, lambda: graph_frames("weight"), {"label": "kind", "weight": "weight"}
    ),
    "directed": Case(
        NodeClassifier,
        lambda: graph_frames("rating", "channel", "weight"),
        {"label": "kind", "directed": True, "weight": "weight"},
    ),
    "edge columns": Case(NodeClassifier, lambda: graph_frames("rating"), {"label": "kind"}),
    "edge label": Case(EdgeRegressor, lambda: graph_frames("rating"), {"label": "rating"}),
    "dated edge label": Case(
        EdgeClassifier,
        lambda: graph_frames("good", "when"),
        {"label": "good", "time": "when", "horizon": 3, "directed": True},
    ),
    "tables": Case(NodeClassifier, shop_frames, {"label": "orders.returned"}),
    "dated tables": Case(
        NodeClassifier, shop_frames, {"label": "orders.returned", "time": "date", "horizon": "7d"}
    ),
    "links": Case(LinkPredictor, graph_frames),
    "links by distance": Case(LinkPredictor, graph_frames, {}, {"link_decoder": "distance"}),
    "dated links": Case(
        LinkPredictor,
        lambda: graph_frames("weight", "when", "rating"),
        {"weight": "weight", "time": "when"},
    ),
    "links in tables": Case(LinkPredictor, shop_frames, {"label": "orders"}),
}
LINK_CASES = [name for name, case in CASES.items() if case.estimator is LinkPredictor]
NODE_CASES = [name for name in CASES if name not in LINK_CASES]


def as_data(frames):
    return (frames["edges"], frames["nodes"]) if "edges" in frames else (frames,)


@cache
def fitted(name):
    case = CASES[name]
    model = case.estimator(settings=SETTINGS | case.settings)
    return model.fit(*as_data(case.make_frames()), **case.fit)


def attached(name, **arguments):
    """Return the model, its live form, and the frames that this holds."""
    frames = CASES[name].make_frames()
    return fitted(name), fitted(name).attach(*as_data(frames), **arguments), frames


def present_ids(live):
    table = live._state.tables.labelled
    return table.fields[Attribute.ID][table.present_rows()].tolist()


def append(live, frames, **rows):
    ids = live.add(**rows)
    for name, new in rows.items():
        frames[name] = pd.concat([frames[name], new], ignore_index=True)
    return ids


def change_graph(live, frames, rng, step):
    edges, nodes = frames["edges"], frames["nodes"]
    columns, some = edges.columns[2:], rng.choice(nodes["id"], 4, replace=False).tolist()
    match rng.integers(5):
        case 0:
            new = edge_rows([(f"new{step}", id) for id in some], rng, columns, 1000 + 4 * step)
            append(live, frames, nodes=node_rows([f"new{step}"], rng), edges=new)
        case 1:  # With a self-loop, and an edge that is there already.
            pairs = [some[:2], some[2:3] * 2, edges.iloc[step, :2].tolist()]
            append(live, frames, edges=edge_rows(pairs, rng, columns, 1000 + 4 * step))
        case 2:
            live.remove(nodes=some[0])
            frames["nodes"] = nodes[nodes["id"] != some[0]]
            frames["edges"] = edges[~edges[["source", "target"]].isin(some[:1]).any(axis=1)]
        case 3:
            pair = edges.iloc[rng.integers(len(edges)), :2].tolist()
            live.remove(edges=[pair])
            is_gone = (edges[["source", "target"]] == pair).all(axis=1)
            if not live._converter.layout.directed:
                is_gone |= (edges[["target", "source"]] == pair).all(axis=1)
            frames["edges"] = edges[~is_gone]
        case 4:
            live.update(nodes={"id": some[0], "colour": "red", "founded": "2021-03-04"})
            frames["nodes"] = nodes = nodes.copy()
            nodes.loc[nodes["id"] == some[0], ["colour", "founded"]] = "red", "2021-03-04"


def change_shop(live, frames, rng, step):
    orders, products = frames["orders"], frames["products"]
    order = orders.sample(1, random_state=rng).assign(id=f"new{step}", date="2024-06-01")
    match rng.integers(4):
        case 0:
            append(live, frames, orders=order)
        case 1:
            customer = pd.DataFrame({"id": [f"new{step}"], "region": "west"})
            append(live, frames, orders=order.assign(customer_id=f"new{step}"), customers=customer)
        case 2:
            old = orders.sample(1, random_state=rng)
            keys = ["customer_id", "product_id"]
            if live._converter.layout.is_for_links:
                live.remove(orders=old[keys])
                frames["orders"] = orders[~(orders[keys] == old[keys].iloc[0]).all(axis=1)]
            else:
                live.remove(orders=old["id"])
                frames["orders"] = orders.drop(old.index)
        case 3:
            id = rng.choice(products["id"])
            live.update(products={"id": id, "price": 99})
            frames["products"] = products.assign(
                price=products["price"].mask(products["id"] == id, 99)
            )


def change_at_random(live, frames, seed, count):
    rng = np.random.default_rng(seed)
    for step in range(count):
        (change_graph if "edges" in frames else change_shop)(live, frames, rng, 100 * seed + step)
