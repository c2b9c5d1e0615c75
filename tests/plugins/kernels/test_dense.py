import numpy as np
import pytest

from hedgerow_plugins.trees.network import multiply


@pytest.mark.parametrize("outputs", [1, 4, 7])
def test_a_rows_product_is_right_and_the_same_in_any_batch(outputs):
    rng = np.random.default_rng(0)
    weights, lanes = rng.normal(size=(5, outputs)), rng.standard_normal((5, 200), np.float32)
    whole = multiply(weights, lanes)
    assert whole == pytest.approx(weights.T @ lanes, abs=1e-5)
    for rows in (0, 1, 63, 64, 65):
        assert np.array_equal(multiply(weights, lanes[:, 3 : 3 + rows]), whole[:, 3 : 3 + rows])
