import json

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import pinntk
from pinntk.errors import InputError
from pinntk.kernels.balls import ball_entries
from pinntk.kernels.classical import Matern, SquaredExponential
from pinntk.operators.functionals import Atoms, Functionals, single_point
from pinntk.operators.sparse_weights import SparseWeights
from pinntk.spectra.proof import MOST_ROWS, prove

SECOND_ORDER = ((0,), (1,), (2,))


def rows_of(points, coefficients):
    coefficients = np.broadcast_to(coefficients, (len(points), 3))[:, None]
    points = np.array(points, float)[:, None]
    return single_point(Atoms(jnp.asarray(points), jnp.asarray(coefficients, float), SECOND_ORDER))


def test_the_eigenvalues_match_numerical_differentiation_in_mpmath():
    points = np.linspace(0, 1, 9)
    coefficients = np.stack([1 * (points > 0.5), -2 * points, -1 - points**2], axis=1)
    found = prove(SquaredExponential(2.0, 8.0), rows_of(points, coefficients))
    with mpmath.workdps(70):

        def k(x, y):
            return 2 * mpmath.exp(-((x - y) ** 2) / 128)

        matrix = mpmath.zeros(9)
        for i, j, a, b in np.ndindex(9, 9, 3, 3):
            slope = mpmath.diff(k, (float(points[i]), float(points[j])), (a, b))
            matrix[i, j] += slope * float(coefficients[i, a]) * float(coefficients[j, b])
        expected = [float(v) for v in mpmath.eigsy(matrix, True)][::-1]
    assert found["status"] == "positive-definite"
    assert expected[-1] < 1e-17 * expected[0]
    np.testing.assert_allclose(found["eigenvalues"], expected, rtol=1e-11)
    assert float(found["smallest_decimal"]) == pytest.approx(found["smallest"], rel=1e-4, abs=0)


def test_balls_match_jax_with_fields_pairs_unknowns_and_two_scales():
    random = np.random.default_rng(0)
    indices = ((0, 0), (1, 0), (0, 1), (1, 1), (0, 2))
    atoms = Atoms(jnp.asarray(random.random((7, 2))), random.standard_normal((7, 2, 5)), indices)
    weights = SparseWeights(np.array([3, 0, 0]), np.array([0, 0, 1]), np.array([1, 0.5, -2]))
    rows = Functionals(atoms, weights, jnp.asarray(random.standard_normal((5, 1))))
    kernel = SquaredExponential(1.7, jnp.array([0.6, 1.3]))
    entry, expected = ball_entries(kernel, rows), np.asarray(kernel.matrix(rows))
    found = [[float(entry(i, j)) for j in range(5)] for i in range(5)]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())
    eigenvalues = np.linalg.eigvalsh(expected)[::-1]
    np.testing.assert_allclose(prove(kernel, rows)["eigenvalues"], eigenvalues, rtol=1e-10)


@pytest.mark.parametrize(
    ("points", "coefficients", "cause"),
    [
        ([0, 0.5, 0], [1, 0, -1], "rows 0 and 2 ask the same of a repeated point"),
        ([0, 1], [[1, 0, 0], [0, 0, 0]], "row 1 vanish"),
        ([1, 1, 1], [[1, 0, 0], [0, 0, 2], [3, 0, 5]], "row 2 is a combination of rows 0, 1"),
    ],
)
def test_singular_matrices_end_at_once_with_the_cause(points, coefficients, cause):
    found = prove(SquaredExponential(), rows_of(points, coefficients))
    assert (found["status"], found["bits"], found["eigenvalues"]) == ("inconclusive", 0, None)
    assert cause in found["reason"]


def test_rows_that_differ_in_the_last_bit_are_independent():
    rows = rows_of([1, 1], [[1, 0, 1], [1, 0, np.nextafter(1, 2)]])
    assert prove(SquaredExponential(), rows)["status"] == "positive-definite"


def test_eigenvalues_below_every_double_stay_in_strict_json():
    rows = rows_of(1e-100 * np.arange(4), [1, 0, 0])
    found = json.loads(json.dumps(prove(SquaredExponential(), rows), allow_nan=False))
    assert found["smallest"] is None
    # The square of the third divided difference: Var(u‴ h³) given lower derivatives is 3! h⁶.
    assert found["log10_eigenvalues"][-1] == pytest.approx(np.log10(6 / 20) - 600, abs=1e-9)
    assert found["smallest_decimal"] == "3.0000e-601"
    assert prove(SquaredExponential(), rows, most_bits=256)["status"] == "inconclusive"


def test_what_it_does_not_cover_is_refused():
    with pytest.raises(InputError, match="squared exponential only"):
        prove(Matern(), rows_of([0], [1, 0, 0]))
    with pytest.raises(InputError, match=f"{MOST_ROWS} rows"):
        prove(SquaredExponential(), rows_of(np.arange(MOST_ROWS + 1), [1, 0, 0]))


def test_a_study_with_a_periodic_term():
    terms = {
        "pde": {"equation": "u_t + u_x = 0", "points": 12},
        "ring": {"periodic": "x", "points": 4},
    }
    study = {"domain": {"x": [0, 1], "t": [0, 1]}, "terms": terms, "kernel": {"lengthscale": 0.3}}
    result = pinntk.spectrum(study, prove=True)
    eigenvalues = np.linalg.eigvalsh(result.arrays["kernel_prior"])[::-1]
    np.testing.assert_allclose(result["proof"]["eigenvalues"], eigenvalues, rtol=1e-9)
