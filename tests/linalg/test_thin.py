import numpy as np
import pretending
import pytest

from pinntk.linalg.device import kept
from pinntk.linalg.jitter import least_jitter
from pinntk.linalg.spectrum import Spectrum, eigenpairs, eigenvalues
from pinntk.linalg.thin import thin_factor

ROWS = 420
BASIS = np.linalg.qr(np.random.default_rng(0).standard_normal((ROWS, ROWS)))[0]


def with_eigenvalues(values, dtype=np.float64):
    matrix = (BASIS * values) @ BASIS.T
    return ((matrix + matrix.T) / 2).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("size", [1e-12, 1e12])
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_thin_factor_gives_the_known_modes_to_round_off(dtype, size, backend):
    known, eps = size * 0.7 ** np.arange(ROWS), np.finfo(dtype).eps
    matrix = with_eigenvalues(known, dtype)
    with pretending.accelerator(backend):
        assert thin_factor(kept(matrix)).factor.shape[1] < ROWS // 3
        values, vectors = map(np.asarray, eigenpairs(matrix))
        alone = eigenvalues(matrix)
    for found in values, alone:
        np.testing.assert_allclose(found, known, rtol=0, atol=16 * eps * size)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(ROWS), atol=64 * eps)
    np.testing.assert_allclose((vectors * values) @ vectors.T, matrix, atol=16 * eps * size)


def test_a_negative_eigenvalue_is_not_hidden_by_a_small_diagonal():
    matrix = np.zeros((ROWS, ROWS))
    matrix[0, 0], matrix[1, 2], matrix[2, 1] = 1, 1e-9, 1e-9
    assert thin_factor(matrix) is None
    assert Spectrum(eigenvalues(matrix)).verdict == "indefinite"


def test_other_matrices_are_solved_whole():
    known = np.linspace(2, 1, ROWS)
    np.testing.assert_allclose(eigenvalues(with_eigenvalues(known)), known)
    assert not eigenvalues(np.zeros((ROWS, ROWS))).any()
    assert np.isnan(eigenvalues(np.full((ROWS, ROWS), np.nan))).all()


@pytest.mark.parametrize("guess", [0, 1e-30, 3e-6, 1e9])
def test_a_guess_does_not_change_the_jitter(guess):
    assert least_jitter(with_eigenvalues(np.linspace(1, -3e-6, ROWS)), guess) == 2.0**-18
