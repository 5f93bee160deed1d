import json
import re
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.errors import InputError, NoKernelError

X = np.linspace(0.05, 0.95, 7)
POISSON = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(3*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = exact(-u_xx)", "points": 14, "sampling": "grid"},
        "ends": {"equation": "u = exact(u)", "on": "boundary"},
    },
    "kernel": {"lengthscale": 0.5},
}
FLUX = {
    "fields": ["u", "q"],
    "domain": {"x": [0, 1]},
    "define": {"kappa": "where(x < 0.5, 1, 4)"},
    "exact": {"u": "where(x < 0.5, 1.6*x, 0.6 + 0.4*x)", "q": 1.6},
    "terms": {
        "pde": {"equation": ["q = kappa*u_x", "-q_x = 0"], "points": 64},
        "ends": {"equation": "u = x", "on": "boundary"},
    },
    "network": {"depth": 1, "activation": "erf"},
}


def test_the_bessel_example_from_the_command_line(tmp_path):
    run = CliRunner().invoke(app, ["solve", "bessel", "--json", "--out", str(tmp_path)])
    assert run.exit_code == 0, run.output
    summary, arrays = json.loads(run.stdout), np.load(tmp_path / "arrays.npz")
    largest = np.abs(arrays["mean"][0] - scipy.special.j1(arrays["test_points"][:, 0])).max()
    assert summary["error"]["max"] == pytest.approx(largest)
    assert largest <= 2e-4
    assert (summary["format"], summary["jitter"], summary["validity"]["guaranteed"]) == (1, 0, True)
    # The optimum of the marginal likelihood, found independently from the authors' set-up.
    assert summary["hyperparameters"]["variance"] == pytest.approx(0.857, abs=1e-3)
    assert summary["hyperparameters"]["lengthscale"] ** 2 == pytest.approx(8.547, abs=1e-3)
    assert 'alt="posterior"' in (tmp_path / "report.html").read_text("utf-8")


def test_operators_as_formulas_and_functions_whatever_jax_is_set_to():
    with jax.enable_x64(False):
        posterior = pinntk.solve(POISSON).posterior
        slopes = posterior.mean(X, "x*u_x + 1")
        again = posterior.mean(X, lambda u, x: x * jax.grad(u)(x) + 1)
    np.testing.assert_allclose(slopes, 3 * X * np.cos(3 * X) + 1, atol=1e-6)
    np.testing.assert_allclose(again, slopes, atol=1e-12)
    assert posterior.variance(X, "x*u_x + 1").max() < 1e-9
    np.testing.assert_allclose(posterior.samples(X, "x*u_x + 1", count=2), [slopes] * 2, atol=1e-4)
    for points, operator, message in [([2.0], None, "outside"), (X, "u^2", "linear")]:
        with pytest.raises(InputError, match=message):
            posterior.mean(points, operator)


@pytest.mark.parametrize("mean", ["sin(3*x)", {"u": "sin(3*x)"}, lambda x: jnp.sin(3 * x[0])])
def test_a_prior_mean_that_solves_the_problem_is_kept(mean):
    # With so short a length scale, the data alone would say nothing between the points.
    solution = pinntk.solve(POISSON | {"kernel": {"lengthscale": 0.005, "mean": mean}})
    assert solution["error"]["max"] < 1e-12


def test_noise_is_a_standard_deviation():
    term = {"equation": "u = 3", "points": [0.5], "noise": 2}
    study = {"domain": {"x": [0, 1]}, "terms": {"data": term}, "kernel": {"variance": 4}}
    posterior = pinntk.solve(study).posterior
    assert (*posterior.mean([0.5]), *posterior.variance([0.5])) == pytest.approx((1.5, 2))


def test_the_flux_form_of_a_step_with_the_ntk():
    solution = pinntk.solve(FLUX)
    assert solution["error"]["relative_l2"] < 0.03
    assert solution["relaxed"]
    assert solution["jitter_by_term"]["pde"] > solution["jitter_by_term"]["ends"]
    assert "misses terms.pde" in repr(solution)


def test_a_rough_kernel_meets_the_flux_form_and_covers_its_error():
    solution = pinntk.solve(FLUX | {"kernel": {"name": "matern", "nu": 1.5}})
    assert solution["error"]["relative_l2"] < 0.03
    assert (solution["jitter"], solution["notes"], solution["error"]["within_2_sigma"]) == (
        0,
        [],
        1,
    )


def test_the_nngp_matches_the_arcsine_formula():
    x, network = np.array([0.1, 0.6, 0.9]), {"depth": 1, "activation": "erf"}
    terms = {"data": {"equation": "u = x^2", "points": x, "noise": 0.1}}
    study = {"domain": {"x": [0, 1]}, "terms": terms, "network": network}
    solution = pinntk.solve(study | {"kernel": {"name": "nngp", "variance": 3}})

    def k(a, b):
        ab, aa, bb = (2.25 * p + 0.25 for p in (a[:, None] * b, a[:, None] ** 2, b**2))
        angle = np.arcsin(2 * ab / np.sqrt((1 + 2 * aa) * (1 + 2 * bb)))
        return 3 * (2.25 * 2 / np.pi * angle + 0.25)

    weights = np.linalg.solve(k(x, x) + 0.01 * np.eye(3), x**2)
    expected = k(solution.arrays["test_points"][:, 0], x) @ weights
    np.testing.assert_allclose(solution.arrays["mean"][0], expected, atol=1e-12)


def test_the_elasticity_example():
    solution = pinntk.solve("elasticity", overrides={"kernel.name": "squared_exponential"})
    assert solution["error"]["relative_l2"] < 1e-3
    assert "posterior" in solution.figures()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kernel": {"name": "matern", "nu": 1.5}}, NoKernelError, "Matérn 3/2"),
        ({"kernel": None, "network": {"activation": "relu"}}, NoKernelError, "relu"),
        ({"terms": {"pde": {"equation": "u*u_x = 1", "points": 4}}}, InputError, "pde: .*linear"),
        ({"kernel": {"mean": {"w": 1}}}, InputError, "kernel.mean: 'w' is not a field"),
        ({"kernel": {"mean": "u"}}, InputError, "kernel.mean: .*coordinates only"),
        ({"kernel": {"mean": "1/x"}}, InputError, "kernel.mean: .*not finite"),
        ({"kernel": {"nu": 1.5}}, InputError, "squared_exponential does not use nu"),
        ({"kernel": {"lengthscale": [1, 2]}}, InputError, "lengthscale has 2 numbers"),
        ({"kernel": {"name": "sum"}}, InputError, "needs parts"),
    ],
)
def test_what_cannot_be_solved_is_refused(change, error, message):
    with pytest.raises(error, match=message):
        pinntk.solve(POISSON | change)


def test_the_documented_study_recovers_its_unknown_source():
    page = (Path(__file__).parents[2] / "docs" / "gaussian-processes.md").read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.S | re.M)
    (study,) = (text for language, text in blocks if language == "toml")
    assert pinntk.solve(tomllib.loads(study))["error"]["fields"]["f"]["relative_l2"] < 0.01


def test_a_python_kernel_is_never_called_by_the_default_name():
    fit = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 3}}}
    study = pinntk.load_study(fit | {"kernel": lambda x, y: 1 + x @ y})
    assert pinntk.load_study(study.model_dump()).kernel.function is study.kernel.function
    result = pinntk.spectrum(study)
    assert "squared_exponential" not in result.json() + result.html()
    with pytest.raises(pinntk.InputError, match="not to a Python function"):
        pinntk.spectrum(study, engine="taylor")


@pytest.mark.parametrize("name", ["ntk", "nngp"])
def test_a_users_model_never_gets_the_kernel_of_the_studys_network(name):
    fit = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 3}}}
    with pytest.raises(pinntk.NoKernelError, match="your own model"):
        pinntk.solve(fit | {"kernel": {"name": name}}, model=(lambda p, x: p * x, np.ones(1)))
