import math

import flint
import mpmath
import numpy as np
import pytest
from flint import arb

from pinntk.linalg.balls import certify


def exactly(matrix):
    return lambda: lambda i, j: arb(float(matrix[i][j]))


def hilbert():
    return lambda i, j: arb(1) / (i + j + 1)


def test_hilbert_eigenvalues_match_mpmath():
    with mpmath.workdps(80):
        expected = [float(mpmath.log10(v)) for v in mpmath.eigsy(mpmath.hilbert(24), True)]
    found = certify(hilbert, 24).log10_eigenvalues
    np.testing.assert_allclose(found, expected[::-1], rtol=0, atol=1e-12)


def test_a_planted_spectrum_far_beyond_the_range_of_doubles():
    powers = [400, 399, 350, 10, 9, 9, -30, -60, -95, -130, -165, -700]
    v = range(1, len(powers) + 1)

    def reflector(i, k):
        return int(i == k) - arb(2 * v[i] * v[k]) / sum(n * n for n in v)

    def entry(i, j):
        return sum(reflector(i, k) * reflector(j, k) * arb(10) ** p for k, p in enumerate(powers))

    found = certify(lambda: entry, len(powers))
    np.testing.assert_allclose(found.log10_eigenvalues, powers, rtol=0, atol=1e-11)
    assert found.bits > 1100 * math.log2(10)


@pytest.mark.parametrize(
    "matrix", [[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[9, 3], [3, 1]], [[2, 2], [2, 2]], [[0]]]
)
def test_indefinite_and_singular_matrices_are_never_proven(matrix):
    assert certify(exactly(matrix), len(matrix)).log10_eigenvalues is None


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sign_of_a_tiny_eigenvalue_decides(sign):
    def entry(i, j):
        return 3 + sign * (i == j) * arb(10) ** -200

    assert (certify(lambda: entry, 4).log10_eigenvalues is not None) == (sign > 0)


def test_a_ball_that_holds_an_indefinite_matrix_is_not_proven():
    def entry(i, j):
        return arb(1) if i == j else arb(0, 1.5)

    assert certify(lambda: entry, 2).log10_eigenvalues is None


def test_it_stops_at_the_limit_and_restores_the_precision():
    before = flint.ctx.prec
    found = certify(hilbert, 60, most_bits=192)
    assert (found.bits, found.log10_eigenvalues, flint.ctx.prec) == (192, None, before)
