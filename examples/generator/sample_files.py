"""Write examples/nodes.csv and edges.csv, which hold imaginary sites and the roads between them.

Farms lie mostly along branching lanes, shops in street grids, and workshops around shared yards. A
site's own columns only hint at its kind, so a model gains by looking at its neighbours.
"""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

# For each kind: its districts' roads, the usual floor area, and the chance of night deliveries.
KINDS = {
    "farm": (nx.balanced_tree(2, 4), 400, 0.2),
    "shop": (nx.grid_2d_graph(6, 6), 150, 0.4),
    "workshop": (nx.ring_of_cliques(6, 5), 280, 0.6),
}
SUPPLIES = {"farm": [0.5, 0.3, 0.2], "shop": [0.8, 0.15, 0.05], "workshop": [0.5, 0.1, 0.4]}

rng = np.random.default_rng(0)
districts = [*KINDS] * 3
roads = nx.disjoint_union_all(KINDS[kind][0] for kind in districts)
district_of = np.repeat(range(len(districts)), [len(KINDS[kind][0]) for kind in districts])
for district in range(len(districts)):
    ends = district, (district + 1) % len(districts)
    roads.add_edge(*(int(rng.choice(np.flatnonzero(district_of == end))) for end in ends))

ids = np.array([f"s{number:03}" for number in rng.permutation(len(roads))])
rows = []
for site, district in zip(ids, district_of, strict=True):
    kind = districts[district] if rng.random() < 0.9 else rng.choice([*KINDS])
    _, area, at_night = KINDS[kind]
    rows.append(
        {
            "id": site,
            "floor_area": round(area * rng.lognormal(0, 0.5)) if rng.random() < 0.95 else "",
            "power": rng.choice(["mains", "solar", "diesel"], p=SUPPLIES[kind]),
            "night_deliveries": "true" if rng.random() < at_night else "false",
            "kind": kind if rng.random() < 0.8 else "",
        }
    )

folder = Path(__file__).parents[1]
pd.DataFrame(rows).sort_values("id").to_csv(folder / "nodes.csv", index=False)
edges = pd.DataFrame(np.sort(ids[np.array(roads.edges)]), columns=["source", "target"])
edges.sort_values(["source", "target"]).to_csv(folder / "edges.csv", index=False)
