"""What PyG users pass, and how they call."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, HeteroData, InMemoryDataset

from geomoe import InputError, LinkPredictor, NodeClassifier
from geomoe.curvature import ollivier_ricci
from tests import samples


def quick(estimator=NodeClassifier, **options):
    return estimator(settings={"max_epochs": 3, "feature_scaling": "none"}, **options)


@pytest.fixture(scope="module")
def usual():
    return quick().fit(samples.data()).history_


def dataset(graphs):
    container = InMemoryDataset()
    container.data, container.slices = container.collate([samples.data() for _ in range(graphs)])
    return container


def hetero():
    data, container = samples.data(), HeteroData()
    container["house"].x, container["house"].y = data.x, data.y
    container["house", "road", "house"].edge_index = data.edge_index
    return container


def test_a_container_of_one_graph_is_that_graph(usual):
    assert quick().fit(dataset(1)).history_ == quick().fit(hetero()).history_ == usual
    assert quick().fit(Batch.from_data_list([samples.data()])).history_ == usual


def test_a_container_of_more_says_what_to_pass():
    with pytest.raises(InputError, match=r"2 graphs.*dataset\[0\]"):
        quick().fit(dataset(2))
    mixed = hetero()
    mixed["shop"].x = torch.ones(3, 8)
    with pytest.raises(InputError, match=r"2 node types.*to_homogeneous"):
        ollivier_ricci(mixed)
    with pytest.raises(InputError, match="trained on one graph, and this data is several tables"):
        quick().fit(hetero()).predict(mixed)


def test_masks_of_several_splits_say_how_to_choose():
    data = samples.data()
    data.train_mask = torch.ones(90, 10, dtype=torch.bool)
    with pytest.raises(InputError, match=r"10 splits.*train_mask\[:, 0\]"):
        quick().fit(data)


def test_nodes_under_a_test_mask_alone_never_train():
    data = samples.data()
    data.test_mask = torch.arange(90) % 3 == 0
    honest = quick().fit(data)
    right = (honest.predict(data) == data.y.numpy())[data.test_mask]
    assert honest.scores_["test"]["accuracy"] == right.mean()
    data.y[data.test_mask] = 0
    assert quick().fit(data).history_ == honest.history_


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fit_trains_whatever_the_callers_mode(mode, usual):
    with mode():
        assert quick().fit(samples.data()).history_ == usual
        assert not torch.is_grad_enabled()


def test_no_seed_draws_one_that_the_run_keeps(tmp_path):
    first, second = quick(seed=None).fit(samples.data(), out=tmp_path), quick(seed=None)
    assert first.history_ != second.fit(samples.data()).history_
    again = quick(seed=NodeClassifier.load(tmp_path).seed).fit(samples.data())
    assert again.history_ == first.history_
    with pytest.raises(InputError, match="whole number"):
        quick(seed=1.5).fit(samples.data())


@pytest.mark.parametrize("estimator", [NodeClassifier, LinkPredictor])
def test_the_split_has_a_seed_of_its_own(estimator):
    usual, other_weights, other_split = (
        quick(estimator, seed=seed, split_seed=split_seed).fit(samples.data())
        for seed, split_seed in [(1, None), (2, 1), (1, 2)]
    )
    assert usual.run_.data_fingerprint == other_weights.run_.data_fingerprint
    assert usual.run_.data_fingerprint != other_split.run_.data_fingerprint
    assert usual.history_ != other_weights.history_


def test_pairs_may_be_an_edge_index():
    data = samples.data()
    model, pairs = quick(LinkPredictor).fit(data), data.edge_index[:, :7]
    by_column, by_row = (model.score_pairs(data, pairs=layout) for layout in (pairs, pairs.T))
    np.testing.assert_array_equal(by_column, by_row)
    assert by_column["source"].tolist() == pairs[0].tolist()


def test_errors_name_python_arguments():
    with pytest.raises(InputError, match="`label=`"):
        quick().fit(*samples.tables())


def test_a_module_in_place_of_a_models_name_is_pointed_to_experts():
    with pytest.raises(InputError, match=r"not a Linear.*experts="):
        NodeClassifier(torch.nn.Linear(8, 3)).fit(samples.data())


def test_sparse_labels_train_as_dense_ones_do():
    dense, sparse = samples.data(), samples.data()
    sparse.y = sparse.y.to_sparse()
    models = (NodeClassifier("gcn", settings={"max_epochs": 2}).fit(d) for d in (dense, sparse))
    assert next(models).history_ == next(models).history_
