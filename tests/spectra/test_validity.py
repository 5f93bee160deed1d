import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.util.precision import computing


def study(equation, points=(0.2, 0.5, 0.8), **tables):
    return {
        "domain": {"x": [0, 1]},
        "terms": {"pde": {"equation": equation, "points": points}},
    } | tables


def test_a_step_potential_is_guaranteed_with_a_smooth_enough_kernel():
    result = pinntk.spectrum(
        study("-u_xx + where(x < 0.4, -1, 0)*u = 0", kernel={"name": "matern", "nu": 2.5})
    )
    assert result["validity"]["guaranteed"]
    assert result["spectra"]["prior"]["verdict"] == "positive"


@pytest.mark.parametrize(
    ("stated", "missing", "choice"),
    [
        (study("u_x = 0", network={"activation": "relu", "width": 8}), "infinite", "tanh"),
        (study("u_xx = 0", kernel={"name": "matern", "nu": 1.5}), "prior", "nu=2.5"),
    ],
)
def test_rough_kernels_are_not_guaranteed_and_get_no_value(stated, missing, choice):
    result = pinntk.spectrum(stated)
    reason = result["validity"]["reason"]
    assert not result["validity"]["guaranteed"]
    assert reason.startswith("Not guaranteed") and choice in reason and "invalid" not in reason
    assert result["spectra"][missing] is None
    assert ("finite" in result["spectra"]) == (missing == "infinite")
    with pytest.raises(pinntk.NoKernelError):
        pinntk.kernel_matrix(stated)


def test_a_smooth_function_that_is_no_kernel_is_indefinite_and_only_probed():
    result = pinntk.spectrum(study("u = 0", kernel=lambda x, y: 1 + jnp.sum((x - y) ** 2)))
    assert (result["validity"]["guaranteed"], result["validity"]["basis"]) == (False, "probe")
    assert result["spectra"]["prior"]["verdict"] == "indefinite"


def test_zeros_by_construction_are_counted_by_cause():
    terms = {
        "a": {"equation": "x*u = 0", "points": [0.0, 0.5, 0.5]},
        "b": {"equation": ["u = 0", "u_x = 0", "u + 2*u_x = 0"], "points": [0.9]},
        "ends": {"equation": "u = 0", "on": "boundary"},
        "ring": {"periodic": "x"},
    }
    kernel = {"name": "squared_exponential", "lengthscale": 0.3}
    found = pinntk.spectrum({"domain": {"x": [0, 1]}, "terms": terms, "kernel": kernel})["spectra"][
        "prior"
    ]
    assert found["harmless_zeros"] == {"vanishing": 1, "repeated": 1, "dependent": 2}
    assert (found["rank"], found["verdict"]) == (9 - 4, "round-off")
    assert "harmless" in found["explanation"]


def test_remedies_are_measured_in_true_float32():
    stated = study("u_xx + u = 0", 40, kernel={"name": "squared_exponential"})
    result = pinntk.spectrum(stated, precision="float32")
    found, matrix = result["spectra"]["prior"], result.arrays["kernel_prior"]
    assert (result["precision"], matrix.dtype) == ("float32", np.float32)
    jitter = found["remedies"]["jitter"]["jitter"]
    assert 0 < jitter < found["round_off_bound"]
    assert np.isfinite(
        jnp.linalg.cholesky(matrix + np.float32(jitter) * np.eye(40, dtype="f"))
    ).all()
    assert (
        found["remedies"]["float64"]["rank"] == pinntk.spectrum(stated)["spectra"]["prior"]["rank"]
    )
    assert found["remedies"]["float64"]["rank"] > found["rank"]


def test_points_that_float32_merges_are_no_harmless_repeats():
    points = [1e6, 1e6 + 0.01, 1e6 + 0.02, 1e6 + 0.5, 1e6 + 0.5]
    stated = study("u = 0", points, domain={"x": [1e6, 1e6 + 1]}, kernel={"name": "matern"})
    stated["terms"]["ring"] = {"periodic": "x"}
    result = pinntk.spectrum(stated, precision="float32")
    found, (note,) = result["spectra"]["prior"], result["notes"]
    assert found["harmless_zeros"] == {"vanishing": 0, "repeated": 1, "dependent": 0}
    assert "not harmless: 2 from distinct points that precision merged" in found["explanation"]
    assert "float32 merged 5 distinct points into 3" in note


@pytest.mark.parametrize(
    ("low", "points", "precision", "expected"),
    [
        (1e6, [1e6 + 0.1, 1e6 + 0.6], "float32", ["moves points by up to 0.025 of the range of x"]),
        (1e6, 40, "float64", []),
        (1e15, 40, "float64", ["moves points by up to 0.062 of the range of x"]),
        (0, [0.3, 0.1 + 0.2, 0.5, 0.5], "float32", []),
    ],
)
def test_precision_is_blamed_only_for_what_it_did(low, points, precision, expected):
    with computing(precision):
        stated = pinntk.load_study(study("u = 0", points, domain={"x": [low, low + 1]}))
        notes = Experiment(stated).problem.notes
    assert all(part in note for part, note in zip(expected, notes, strict=True))
