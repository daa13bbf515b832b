import numpy as np
import pytest
import torch
from scipy.stats import zscore

from geomoe import InputError, NodeClassifier
from geomoe.features.scaling import Bins, Standardiser
from tests import samples


def test_ramps_add_up_to_the_value_that_they_encode():
    x = torch.randn(500, 1, generator=torch.Generator().manual_seed(0)).exp()
    bins = Bins.fit(x.numpy(), 8)
    ramps, cuts = torch.tensor(bins(x.numpy())), torch.tensor(bins.cuts[0])
    torch.testing.assert_close(cuts[0] + ramps @ cuts.diff(), x[:, 0])
    np.testing.assert_allclose((ramps == 1).float().mean(0), np.arange(7, -1, -1) / 8, atol=0.01)


def test_a_constant_or_two_valued_column_gets_one_ramp():
    x = np.float32([[-5, 0], [-5, 0], [-5, 1], [-5, 1], [-5, 1]])
    assert Bins.fit(x, 4)(x).tolist() == [[0, 0], [0, 0], [0, 1], [0, 1], [0, 1]]


def test_too_many_ramps_are_refused():
    with pytest.raises(InputError, match="over 4,096"):
        Bins.fit(np.zeros((3, 500)), 16)


def test_bins_are_saved_with_the_run(tmp_path):
    data = samples.data()
    model = NodeClassifier(settings=samples.QUICK | {"feature_bins": 4}).fit(data, out=tmp_path)
    np.testing.assert_array_equal(NodeClassifier.load(tmp_path).embed(data), model.embed(data))


def test_features_in_tiny_units_are_standardised_but_rounding_error_is_not():
    x = np.random.default_rng(0).normal(size=(50, 2))
    np.testing.assert_allclose(Standardiser.fit(1e-12 * x)(1e-12 * x), zscore(x), atol=1e-6)
    x[:, 1] *= 1e-15
    assert abs(Standardiser.fit(x)(x)[:, 1]).max() < 1e-14
