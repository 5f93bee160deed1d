"""The effective rank and the condition number, against planted spectra and explicit matrices."""

import numpy as np
import pytest
import scipy.stats

import pinntk
from pinntk.linalg.low_rank import Pivoting, approximate
from pinntk.linalg.spectrum import Spectrum, eigenvalues, spectrum
from pinntk.linalg.thin import thin_factor
from pinntk.report import words
from pinntk.spectra import conditioning

STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {
        "pde": {"equation": "u_x + u = x", "points": 300},
        "start": {"equation": "u = 0", "on": "boundary"},
    },
    "kernel": {"lengthscale": 0.1},
}


def planted(values, rows):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(rows, len(values))))[0]
    return vectors * values @ vectors.T


def effective_rank(values):
    return np.exp(scipy.stats.entropy(np.maximum(values, 0)))


def bounds(found):
    return found["effective_rank_is_lower_bound"], found["condition_number_is_lower_bound"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_geometric_spectrum_has_the_figures_of_its_closed_form(dtype):
    q = 0.5
    found = conditioning.of_spectrum(spectrum(planted(q ** np.arange(100), 100).astype(dtype)))
    assert found["effective_rank"] == pytest.approx(q ** (-q / (1 - q)) / (1 - q), rel=1e-4)
    assert 0.01 < found["condition_number"] * np.finfo(dtype).eps < 1
    assert bounds(found) == (False, True)


def test_a_full_rank_gives_values_and_no_bounds():
    found = conditioning.of_spectrum(spectrum(planted([4.0, 2, 1, 1], 4)))
    assert found["effective_rank"] == pytest.approx(2**1.75)
    assert found["condition_number"] == pytest.approx(4) and bounds(found) == (False, False)


def test_a_thin_factor_gives_the_figures_of_the_whole_matrix():
    matrix = planted(np.repeat([3.0, 1.0], 10), 400)
    assert thin_factor(matrix) is not None
    found = conditioning.of_spectrum(Spectrum(eigenvalues(matrix)))
    assert found["effective_rank"] == pytest.approx(effective_rank(np.repeat([3, 1], 10)))
    assert found["condition_number"] == pytest.approx(3) and bounds(found) == (False, True)


def test_many_eigenvalues_under_round_off_make_the_effective_rank_a_bound():
    values = np.append(1, np.full(20_000, 3e-7))
    found = conditioning.of_spectrum(Spectrum(values.astype(np.float32)))
    assert found["effective_rank"] < effective_rank(values) / 1.05 and bounds(found) == (True, True)


@pytest.mark.parametrize("values", [[0.0, 0.0], [np.nan, np.nan], [1.0, -1.0]])
def test_a_matrix_that_is_no_kernel_has_no_effective_rank(values):
    found = conditioning.of_spectrum(Spectrum(np.array(values)))
    assert words.bounded(found, "effective_rank") == "n/a"
    assert words.bounded(found, "condition_number") == ("≥1" if values[0] == 1 else "n/a")


@pytest.mark.parametrize(
    ("decay", "most", "expected"),
    [
        (0.5, 80, (False, True)),
        (0.95, 20, (True, True)),
        (1.0, 5, (True, True)),
        (0.95, 80, (False, False)),
    ],
)
def test_a_factor_gives_each_figure_or_a_true_bound_on_it(decay, most, expected):
    values = decay ** np.arange(80)
    matrix = planted(values, 80)
    step = Pivoting(lambda which: matrix[:, which])
    factor = approximate(step, np.diag(matrix), [slice(0, 80)], 1e-8, most)
    floor = max(factor.error_bound, 1e-15)
    found = conditioning.of_factor(factor.eigenvalues(), 80, factor.error_bound, floor)
    assert bounds(found) == expected
    true = {"effective_rank": effective_rank(values), "condition_number": 1 / values[-1]}
    for (key, value), is_bound in zip(true.items(), expected, strict=True):
        assert (1 if is_bound else value / 1.01) <= found[key] <= value * (1 + 1e-9)


@pytest.mark.parametrize(
    ("options", "route"),
    [({}, "dense"), ({"tolerance": 0.1}, "dense"), ({"memory": "4MB"}, "pivoted-cholesky")],
)
def test_every_route_agrees_with_numpy_on_the_explicit_matrix(options, route):
    matrix = np.asarray(pinntk.kernel_matrix(STUDY))
    result = pinntk.spectrum(STUDY, **options)
    found = result["spectra"]["prior"]
    assert found["route"] == route
    assert found["effective_rank"] == pytest.approx(effective_rank(np.linalg.eigvalsh(matrix)))
    assert bounds(found) == (False, True)
    ends = found["blocks"]["start"]
    assert ends["condition_number"] == pytest.approx(np.linalg.cond(matrix[300:, 300:]))
    assert bounds(ends) == (False, False)
    assert "the condition number is ≥" in dict(words.sentences(result.summary))["Prior kernel"]
    whole, _, of_ends = words.conditioning_table(found)[1:]
    assert whole[2].startswith("≥") and of_ends == ["start", "2", "1"]
