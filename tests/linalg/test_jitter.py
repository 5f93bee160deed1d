import numpy as np
import pytest

from pinntk.errors import InputError
from pinntk.linalg.jitter import cholesky, least_jitter


def test_none_is_needed_for_a_definite_matrix():
    assert least_jitter(np.eye(3)) == 0.0


@pytest.mark.parametrize("lowest", [-3.0, -3e-4, -3e-9])
def test_it_is_within_twice_a_planted_negative_eigenvalue(lowest):
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 6)))[0]
    matrix = basis * [5, 4, 3, 2, 1, lowest] @ basis.T
    assert -lowest < least_jitter(matrix) <= -2 * lowest


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_works_in_the_precision_of_the_matrix(dtype):
    x = np.linspace(0, 1, 50)
    matrix = np.exp(-((x[:, None] - x) ** 2)).astype(dtype)
    jitter = least_jitter(matrix)
    assert 0.1 < jitter / np.finfo(dtype).eps < 500
    assert cholesky(matrix, jitter).dtype == dtype
    assert cholesky(matrix, jitter / 2) is None


def test_zeros_and_nan():
    assert 0 < least_jitter(np.zeros((2, 2))) < 1e-300
    with pytest.raises(InputError, match="not finite"):
        least_jitter(np.full((2, 2), np.nan))
