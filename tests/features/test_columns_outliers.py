"""A few extreme cells leave the other values of their column as they would be without them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from geomoe import InputError, NodeClassifier
from geomoe.data import matrix_ranges
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.reading import read_dataset
from geomoe.features.columns import encode_columns, plan_columns
from geomoe.features.outliers import usual_range, usual_ranges
from geomoe.io.reading import read_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG, ROWS = np.random.default_rng(0), 200
COLUMNS = {
    "normal": RNG.normal(size=ROWS),
    "far from zero": RNG.normal(5000, 1, ROWS),
    "tiny": RNG.normal(0, 1e-8, ROWS),
    "long tail": RNG.lognormal(0, 1.5, ROWS),
    "flag": RNG.integers(0, 2, ROWS).astype(float),
    "mostly zero": RNG.random(ROWS) * (RNG.random(ROWS) < 0.1),
}
OUTLIERS = {
    "both signs": [1e300, -1e300],
    "one sign": [1e300, 1e300],
    "the largest floats": [1.79e308, -1.79e308],
    "two sizes": [1e9, -1e30],
    "a frequent stand-in": [-1e30] * 60,
}
MATRIX = np.column_stack(list(COLUMNS.values()))
NO_EDGES = torch.empty(2, 0, dtype=torch.long)


def encoded(cells):
    table = read_table(pd.DataFrame({"n": cells}))
    return encode_columns(table, plan_columns(table, ()).encodings).toarray()


def with_outliers(matrix, columns=slice(None)):
    spoiled = matrix.copy()
    spoiled[1, columns], spoiled[2, columns] = 1e300, -1e300
    return spoiled


def capped_x(dataset):
    return Preprocessor.fit(dataset, ()).transform(dataset.nodes).matrix.tensor


def x_of(matrix):
    nodes = pd.DataFrame({"id": range(matrix.shape[0])})
    return capped_x(read_dataset([(0, 1)], nodes, id="id", features=matrix))


@pytest.mark.parametrize("outliers", OUTLIERS)
@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_of_a_table(column, outliers):
    result = encoded([*COLUMNS[column], *OUTLIERS[outliers]])
    np.testing.assert_allclose(result[:ROWS], encoded(COLUMNS[column]), atol=1e-9)
    np.testing.assert_array_equal(result[ROWS:, 0], 10 * np.sign(OUTLIERS[outliers]))


def test_a_column_of_vectors_beside_a_blank():
    result = encoded([*MATRIX.tolist(), None, [1e300] * 6, [-1e300] * 6])
    np.testing.assert_allclose(result[: ROWS + 1], encoded([*MATRIX.tolist(), None]), atol=1e-9)


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(0, 4, 2000),
        RNG.standard_cauchy(2000),
        np.repeat([0, 1, 500, 1000], [100, 40, 30, 30]),
        np.append(np.zeros(150), [1e-9, *RNG.random(49)]),
        np.repeat([0, 5e6], [198, 2]),
    ],
    ids=["long tail", "two long tails", "prices", "rounding noise", "rare flag"],
)
def test_tails_and_clusters_are_no_outliers(values):
    assert usual_range(values) is None


def test_the_quick_test_misses_no_column():
    rng = np.random.default_rng(1)
    matrix = rng.standard_cauchy((31, 500)) ** 3 * (rng.random((31, 500)) < rng.random(500))
    slow = {place: found for place, column in enumerate(matrix.T) if (found := usual_range(column))}
    assert len(slow) > 50
    assert usual_ranges(matrix) == slow


@pytest.mark.parametrize("form", ["array", "float32", "sparse", "chunks", "data"])
def test_a_matrix(form, monkeypatch):
    spoiled = with_outliers(MATRIX)
    if form == "float32":
        spoiled = spoiled.clip(-3e38, 3e38).astype(np.float32)
    if form == "chunks":  # The sample then lacks the rows of the outliers.
        monkeypatch.setattr("geomoe.data.matrix._CELLS_PER_CHUNK", 120)
        monkeypatch.setattr(matrix_ranges, "_MAX_CELLS_PER_PASS", 300)
    if form == "data":
        x = capped_x(read_dataset(Data(torch.from_numpy(spoiled), NO_EDGES)))
    else:
        x = x_of(sparse.csr_array(spoiled) if form == "sparse" else spoiled)
    result, usual = x.to_dense().numpy(), np.delete(MATRIX, [1, 2], axis=0)
    np.testing.assert_array_equal(np.delete(result, [1, 2], axis=0), usual.astype(np.float32))
    low, high = usual.min(axis=0), usual.max(axis=0)
    assert (result[1] > high).all()
    assert (result[2] < low).all()
    assert (np.ptp(result, axis=0) < 3.01 * (high - low)).all()
    assert np.abs(spoiled[1:3]).min() > 1e38  # The user's matrix is as it was.


def test_a_gap_in_the_sample_alone_makes_no_outlier(monkeypatch):
    monkeypatch.setattr(matrix_ranges, "_MAX_CELLS_PER_PASS", 40)
    matrix = np.zeros((ROWS, 1))
    matrix[:5, 0] = [1, 10, 100, 1000, 10_000]  # Only the first and the last are sampled.
    np.testing.assert_array_equal(x_of(matrix), matrix)


def test_a_matrix_without_outliers_is_not_copied():
    assert np.shares_memory(x_of(MATRIX).numpy(), MATRIX)


def test_a_column_that_holds_nothing_but_outliers_and_zeros():
    result = x_of(sparse.csr_array(with_outliers(np.zeros((ROWS, 1))))).to_dense()
    assert result[:4, 0].tolist() == [0, 1, -1, 0]


def test_a_matrix_that_is_too_large_throughout_is_refused():
    with pytest.raises(InputError, match=r"Column 0 \(from 0\) .* Divide the column"):
        x_of(MATRIX * 1e100)


@pytest.mark.parametrize("in_training", [True, False])
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("geomoe", {"preset": "blocks"}),
        ("mlp", {"feature_scaling": "standard"}),
    ],
)
def test_a_model_learns_from_a_matrix_with_outliers(model, settings, in_training, tmp_path):
    y = torch.from_numpy(MATRIX[:, 0] > 0).long()
    clean = MATRIX[:, [0, 4]]
    spoiled = with_outliers(clean, 0)
    fitted = Data(torch.from_numpy(spoiled if in_training else clean), NO_EDGES, y=y)
    NodeClassifier(model, settings=settings | {"max_epochs": 40}).fit(fitted, out=tmp_path)
    saved = NodeClassifier.load(tmp_path)
    chances = saved.predict_proba(Data(torch.from_numpy(spoiled), NO_EDGES))
    assert (chances.argmax(axis=1) == y.numpy()).mean() > 0.9
    # Alone, two rows cannot show that they are outliers, so the ranges of training must.
    alone = saved.predict_proba(Data(torch.from_numpy(spoiled[1:3]), NO_EDGES))
    assert alone.argmax(axis=1).tolist() == [1, 0]
