"""Each way to make X'WX gives the plain product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linkfit.design import kernels
from linkfit.design.products import dense_products


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize(("width", "count"), [(1, 6), (21, 15), (5, 2), (31, 3), (70, 1)])
def test_dense_products(width, count, float32, order):
    rng, n = np.random.default_rng(0), 9001
    columns = np.asarray(rng.normal(size=(width, n)), order=order)
    weights = [rng.random(n), -rng.random(n), *rng.normal(size=(count, n))][:count]
    for found, w in zip(dense_products(columns, weights, float32), weights, strict=True):
        assert_allclose(found, columns * w @ columns.T, atol=n * (1e-6 if float32 else 1e-14))


@pytest.mark.parametrize("width", range(14))
def test_sparse_rows_times_any_number_of_dense_columns(width):
    rng, n = np.random.default_rng(0), 50
    slots = (rng.integers(4, size=(n, 2)) + np.array([0, 4])).astype(np.uint16)
    values, w, dense = rng.random((n, 2)), rng.random(n), rng.random((width, n))
    x, out = np.zeros((n, 8)), np.zeros((8, width))
    np.put_along_axis(x, slots, values, axis=1)
    starts = np.arange(0, 2 * n + 1, 2, dtype=np.uint64)
    kernels.scatter_rows(starts, slots.ravel(), values.ravel(), w, dense, out)
    assert_allclose(out, x.T * w @ dense.T)
