"""What a user would write for the tasks of `graphs.py`. Nothing here imports geomoe."""

from collections import Counter

import numpy as np
import pandas as pd
from graph_data import TASKS
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error

ROUNDS, COLOURS_PER_ROUND, MAX_DEGREE, NUM_TREES = 3, 400, 20, 500


def counts(graph_of_node, values, columns):
    table = pd.crosstab(graph_of_node, np.asarray(values))
    return table.reindex(columns=columns, fill_value=0).to_numpy()


def graph_features(tables, rounds=ROUNDS):
    """Return a histogram of the degrees, and counts of Weisfeiler-Lehman colours."""
    nodes, edges = tables["nodes"], tables["edges"]
    index, neighbours = pd.Index(nodes["id"]), [[] for _ in range(len(nodes))]
    for source, target in zip(
        *(index.get_indexer(edges[e]) for e in ("source", "target")), strict=True
    ):
        neighbours[source].append(target)
        neighbours[target].append(source)
    degrees = np.array([*map(len, neighbours)])
    blocks = [counts(nodes["graph"], degrees.clip(max=MAX_DEGREE), range(MAX_DEGREE + 1))]
    colours = pd.factorize(nodes["kind"])[0] if "kind" in nodes else degrees
    for _ in range(rounds + 1):
        commonest = [colour for colour, _ in Counter(colours).most_common(COLOURS_PER_ROUND)]
        blocks.append(
            counts(nodes["graph"], np.where(np.isin(colours, commonest), colours, -1), commonest)
        )
        trees = [
            (own, *sorted(colours[around])) for own, around in zip(colours, neighbours, strict=True)
        ]
        colours = pd.factorize(pd.Series(trees))[0]
    return np.hstack(blocks)


def molecule_features(smiles):
    """Return Morgan counts of radius 2, and nine descriptors."""
    from rdkit import Chem, RDLogger
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    RDLogger.DisableLog("rdApp.*")
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    names = ["MolWt", "MolLogP", "TPSA", "NumHDonors", "NumHAcceptors", "NumRotatableBonds"]
    names += ["NumAromaticRings", "HeavyAtomCount", "FractionCSP3"]
    molecules = (Chem.MolFromSmiles(text.strip()) or Chem.Mol() for text in smiles)
    return np.array(
        [
            [*morgan.GetCountFingerprintAsNumPy(m), *(getattr(Descriptors, n)(m) for n in names)]
            for m in molecules
        ]
    )


def forest_score(task, x, graphs, labels, seed):
    """Return the test score of a random forest on the training and the validation graphs."""
    metric, scores = TASKS[task][0], []
    forest = RandomForestClassifier(NUM_TREES, random_state=seed)
    if metric == "rmse":
        forest = RandomForestRegressor(NUM_TREES, max_features=0.3, random_state=seed)
    for y in (graphs[name] for name in labels):
        train, test = (
            graphs["split"].isin(parts) & y.notna() for parts in (["train", "val"], ["test"])
        )
        forest.fit(x[train], y[train])
        if metric == "rmse":
            scores.append(root_mean_squared_error(y[test], forest.predict(x[test])))
        elif metric == "accuracy":
            scores.append(forest.score(x[test], y[test]))
        else:
            scores.append(roc_auc_score(y[test], forest.predict_proba(x[test])[:, 1]))
    return float(np.mean(scores))


def rival_score(task, problem, seed):
    is_molecules = "smiles" in problem.graphs
    x = (
        molecule_features(problem.graphs["smiles"])
        if is_molecules
        else graph_features(problem.data)
    )
    return forest_score(task, x, problem.graphs, problem.labels, seed)
