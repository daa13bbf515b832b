"""What a user would write for the tasks of `linked.py`. Nothing here imports geomoe."""

import lightgbm
import numpy as np
import pandas as pd
from linked_data import DIRECTED, HORIZONS, METRICS
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, mean_absolute_error, roc_auc_score
from sklearn.preprocessing import normalize

PARTS = ("train", "val", "test")
TREES = {"learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.4, "num_threads": 1}
TREES |= {"bagging_fraction": 0.8, "bagging_freq": 1, "verbose": -1}


def boosted(x, y, masks, metric, seed):
    """Return LightGBM's predictions for every row, stopped early on the validation rows."""
    objective = {"objective": {"mae": "l1", "roc_auc": "binary"}.get(metric, "multiclass")}
    if metric == "accuracy":
        objective["num_class"] = int(y.max()) + 1
    train = lightgbm.Dataset(x[masks[0]], y[masks[0]])
    booster = lightgbm.train(
        TREES | objective | {"seed": seed},
        train,
        600,
        valid_sets=[train.create_valid(x[masks[1]], y[masks[1]])],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    )
    return booster.predict(x, num_threads=1)


def known_labels(y, is_train):
    """Return one-hot training labels, with a last column that counts them."""
    return np.column_stack([np.eye(y.max() + 1)[y], np.ones(len(y))]) * is_train[:, None]


def directed_features(edges, nodes, y, is_train):
    index = pd.Index(nodes["id"])
    ends = [index.get_indexer(edges[end]) for end in ("source", "target")]
    out = (sparse.csr_array((np.ones(len(edges)), ends), shape=(len(nodes),) * 2) > 0).astype(float)
    blocks = [out.sum(0), out.sum(1), (out * out.T).sum(1)]
    for column in edges.columns[2:]:
        for end in ends:
            statistics = edges[column].groupby(end).agg(["mean", "min", "max", "sum", "std"])
            blocks.append(statistics.reindex(range(len(nodes))))
    if "words" in nodes:
        words = TfidfVectorizer(analyzer=str.split).fit_transform(nodes["words"].fillna(""))
        blocks.append(TruncatedSVD(48, random_state=0).fit_transform(words))
    own, steps = np.column_stack(blocks), [out, out.T.tocsr()]
    blocks = [own, *(normalize(step, "l1") @ np.nan_to_num(own) for step in steps)]
    for walks in [*steps, *(first @ second for first in steps for second in steps)]:
        totals = (walks - sparse.diags_array(walks.diagonal())) @ known_labels(y, is_train)
        blocks += [totals, totals[:, :-1] / np.where(totals[:, -1:] > 0, totals[:, -1:], np.nan)]
    return np.column_stack(blocks)


def acm_predictions(tables, y, masks):
    """Fit logistic regression on words and training labels, averaged along two paths."""
    words = TfidfVectorizer(analyzer=str.split).fit_transform(tables["paper"]["words"])
    blocks = [words]
    for kind in ("author", "subject"):
        pairs = tables[f"paper-{kind}"]
        links = sparse.csr_array((np.ones(len(pairs)), (pairs["paper"], pairs[kind])))
        walks = links @ links.T
        walks = normalize(walks - sparse.diags_array(walks.diagonal()), "l1")
        labels = walks @ known_labels(y, masks[0])
        blocks += [normalize(walks @ words), normalize(labels[:, :-1], "l1")]
    x = sparse.hstack([*map(sparse.csr_array, blocks)], "csr")
    models = (
        LogisticRegression(C=c, max_iter=500).fit(x[masks[0]], y[masks[0]]) for c in (0.3, 3, 30)
    )
    return max(models, key=lambda m: m.score(x[masks[1]], y[masks[1]])).predict_proba(x)


def driver_features(tables):
    """Return the means of a driver's last 1, 3 and 10 rows, their count and their age in days."""
    task = tables["task"].assign(date=lambda t: pd.to_datetime(t["date"]).astype("M8[s]"))
    queries, blocks = task[["driverId", "date"]].reset_index().sort_values("date"), []
    for name in ("results", "driver_standings", "qualifying"):
        rows = tables[name].assign(date=lambda t: pd.to_datetime(t["date"]).astype("M8[s]"))
        rows = rows.sort_values("date", kind="stable", ignore_index=True)
        numbers = rows.drop(columns=[c for c in rows if c.endswith("Id") or c == "date"])
        if "statusId" in rows:
            numbers["finished"] = rows["statusId"] == 1
        by_driver = numbers.astype(float).groupby(rows["driverId"])
        means = [by_driver.rolling(n, 1).mean().droplevel(0).add_suffix(n) for n in (1, 3, 10)]
        history = pd.concat([rows[["driverId", "date"]], *means], axis=1)
        history = history.assign(count=by_driver.cumcount() + 1, last=rows["date"])
        found = pd.merge_asof(queries, history, on="date", by="driverId").set_index("index")
        found["last"] = (found["date"] - found["last"]).dt.days
        blocks.append(found.drop(columns=["driverId", "date"]).sort_index())
    return np.column_stack(blocks)


def rating_features(edges):
    """Return what both ends gave and got strictly earlier, and the reverse rating."""
    blocks = []

    def earlier(keys, query_keys):
        by_key = edges.groupby(keys)
        count, good = by_key.cumcount() + 1, by_key["label"].cumsum()
        history = edges[[*keys, "time"]].assign(
            count=count,
            bad=count - good,
            share=good / count,
            label=edges["label"],
            last=edges["time"],
        )
        queries = edges[[*query_keys, "time"]].set_axis([*keys, "time"], axis=1)
        found = pd.merge_asof(queries, history, on="time", by=keys, allow_exact_matches=False)
        return found.assign(last=found["time"] - found["last"]).drop(columns=[*keys, "time"])

    for role in ("source", "target"):
        blocks += [earlier([role], [end]) for end in ("source", "target")]
    return np.column_stack([*blocks, earlier(["source", "target"], ["target", "source"])])


def rival_scores(task, problem, seed):
    """Return the rival's validation and test scores."""
    metric, (data, *nodes) = METRICS[task], problem.data
    rows = (
        nodes[0]
        if nodes
        else data
        if task == "bitcoin-sign"
        else data.get("task", data.get("paper"))
    )
    masks = [(rows["split"] == part).to_numpy() for part in PARTS]
    y = rows["label"].to_numpy() if metric == "mae" else pd.factorize(rows["label"], sort=True)[0]
    if task == "acm":
        predicted = acm_predictions(data, y, masks)
    elif task in DIRECTED:
        predicted = boosted(directed_features(data, rows, y, masks[0]), y, masks, metric, seed)
    else:
        x = driver_features(data) if task in HORIZONS else rating_features(data)
        predicted = boosted(x, y, masks, metric, seed)
    measure = {"mae": mean_absolute_error, "roc_auc": roc_auc_score}.get(metric, accuracy_score)
    predicted = predicted.argmax(1) if metric == "accuracy" else predicted
    return {
        part: measure(y[mask], predicted[mask])
        for part, mask in zip(PARTS[1:], masks[1:], strict=True)
    }
