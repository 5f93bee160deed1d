import json

import jax
import numpy as np
import pytest

import pinntk
from pinntk.operators.expressions import evaluate
from pinntk.problem.terms import row_weights
from pinntk.study import runs as running
from pinntk.study.experiment import Experiment
from pinntk.training.objective import residuals

SMALL = {
    "terms.pde.points": 12,
    "network.activation": "erf",
    "network.width": 32,
    "training.checkpoints": 4,
}


def total(losses):
    return np.sum(list(losses.values()), axis=0)


def test_schroedinger_as_shipped_follows_its_prediction(tmp_path):
    result = pinntk.analyse("schroedinger", out=tmp_path)
    real, predicted = (total(result["training"][key]) for key in ("loss", "predicted_loss"))
    assert real[-1] < real[0] / 10
    assert np.abs(np.log2(real / predicted)).max() < 1
    assert result["trust"]["reliable"] and not result["findings"]
    assert result["spectra"]["infinite"]["engine"] == "taylor"
    assert result["error"]["relative_l2"] < result["training"]["error"][0] / 10

    assert json.loads((tmp_path / "summary.json").read_text()) == result.summary
    matrix = np.load(tmp_path / "arrays.npz")["kernel_infinite"]
    root = np.sqrt([1 / 100] * 100 + [1 / 2] * 2)
    rates = np.linalg.eigvalsh(2 * root[:, None] * matrix * root)[::-1]
    np.testing.assert_allclose(result["spectra"]["infinite"]["rates"], rates, atol=1e-12 * rates[0])
    page = (tmp_path / "report.html").read_text()
    assert page.count("<figure>") == 9
    assert "http" not in page and "<script" not in page


def test_the_gap_between_real_and_predicted_training_shrinks_with_width(train):
    gaps, steps = [], [0, 10, 100]
    for width in (32, 512, 8192):
        study = pinntk.load_study("schroedinger", SMALL | {"network.width": width})
        experiments = [Experiment(study, seed) for seed in range(4)]
        terms = experiments[0].problem.terms
        modes = pinntk.dynamics(
            experiments[0].matrix(experiments[0].infinite_kernel()), row_weights(terms)
        )
        rate, errors = modes.stability_limit / 8, []
        for experiment in experiments:
            run = train(experiment.finite_kernel, experiment.problem, study.training, rate, steps)
            real = np.array(
                [np.concatenate(residuals(experiment.model, terms, s)) for s in run.states]
            )
            gap = real - modes.residuals(real[0], steps, rate)
            errors.append(np.linalg.norm(gap) / np.linalg.norm(real[0]))
        gaps.append(np.mean(errors))
    # Theory gives a factor of 4 for each factor of 16 in width.
    assert gaps[0] > 2 * gaps[1] > 4 * gaps[2]


@pytest.mark.parametrize("size", [40, 1000])
def test_the_automatic_step_trains_under_large_forcing(size):
    forcing = {"terms.pde.equation": f"-u_xx = {size}*sin(2*pi*x)"}
    training = pinntk.analyse("poisson", overrides=SMALL | forcing)["training"]
    assert training["status"] == "finished"
    assert total(training["loss"])[-1] < total(training["loss"])[0] / 10


@pytest.mark.parametrize("size", [1e4, 1e6])
def test_where_no_step_gets_far_the_automatic_one_is_near_the_best(size, train):
    forcing = {"terms.pde.equation": f"-u_xx = {size}*sin(2*pi*x)"}
    experiment = Experiment(pinntk.load_study("poisson", SMALL | forcing))
    arguments = experiment.finite_kernel, experiment.problem, experiment.study.training
    runs = [train(*arguments, rate, [0, 2000]) for rate in np.geomspace(1e-10, 1e-3, 15)]
    runs.append(running.train(experiment, [0, 2000]))
    gains = [np.log(run.history[0] / run.history[-1]) for run in runs]
    assert gains[-1] >= max(gains) / 2 > 0


def test_a_run_that_diverges_is_a_result_with_a_report():
    result = pinntk.analyse("poisson", overrides=SMALL | {"training.learning_rate": 50})
    assert result["training"]["status"] == "diverged"
    assert result["error"] is None and not result["trust"]["reliable"]
    assert [finding["kind"] for finding in result["findings"]] == ["unstable-step"]
    assert "diverged" in result.html()


def test_under_adam_the_prediction_is_only_a_reference():
    result = pinntk.analyse(
        "poisson", overrides=SMALL | {"training.optimizer": "adam", "training.steps": 20}
    )
    assert result["training"]["learning_rate"] == 1e-3
    assert not result["trust"]["reliable"] and "reference" in result["trust"]["reason"]


def test_relu_under_a_derivative_gives_what_exists():
    result = pinntk.analyse(
        "poisson", overrides=SMALL | {"network.activation": "relu", "training.steps": 20}
    )
    assert result["spectra"]["infinite"] is None and result["distance"] is None
    assert result["training"]["predicted_from"] == "finite"
    assert result["findings"][0]["kind"] == "rough-activation"


def test_an_unknown_of_a_nonlinear_problem_is_recovered():
    study = pinntk.Study(
        domain={"x": (0, 1)},
        unknowns={"k": 0.5},
        terms={
            "ode": pinntk.Term(equation="u_x = -k*u^2", points=12),
            "data": pinntk.Term(equation="u = 1/(1 + 2*x)", points=6),
        },
        network=pinntk.Network(depth=1, width=16),
        training=pinntk.Training(optimizer="lbfgs", steps=500, checkpoints=2),
    )
    result = pinntk.analyse(study)
    assert "no fixed infinite-width limit" in result["missing"]["infinite"]
    assert result["training"]["unknowns"]["k"][-1] == pytest.approx(2, rel=0.01)


def test_python_operators_give_the_files_kernel_in_float64_whatever_jax_is_set_to():
    study = pinntk.load_study("diffusion", SMALL)
    pde = study.terms["pde"].changed(equation=pinntk.diffusion(lambda x: 1 + x**2))
    with jax.enable_x64(False):
        matrix = pinntk.kernel_matrix(study.changed(terms={**study.terms, "pde": pde}))
        assert not jax.config.jax_enable_x64
    assert matrix.dtype == np.float64
    np.testing.assert_allclose(matrix, pinntk.kernel_matrix(study), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["schroedinger", "diffusion", "poisson"])
def test_the_examples_exact_solutions_satisfy_their_terms(name):
    study = pinntk.load_study(name)
    scope = Experiment(study).problem.scope
    for term, points in (
        (study.terms["pde"], np.linspace(0.01, 0.99, 15)),
        (study.terms["ends"], [0, 1]),
    ):
        residual = scope.substitute(scope.residuals(term.equation[0])[0], scope.exact)
        values = [evaluate(residual, {scope.coordinates["x"]: x}) for x in points]
        np.testing.assert_allclose(values, 0, atol=1e-13)


def test_a_nonlinear_term_about_a_solution_has_the_kernel_of_its_linearisation():
    burgers = {"terms.pde.equation": "u*u_x = 0.1*u_xx", "about.u": "sin(x)"}
    linear = {"terms.pde.equation": "sin(x)*u_x + cos(x)*u = 0.1*u_xx"}
    found, expected = (
        pinntk.kernel_matrix("poisson", overrides=SMALL | c) for c in (burgers, linear)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13)


def test_a_proof_is_of_the_matrix_linearised_about_the_stated_solution():
    stated = {"terms.pde.equation": "u*u_x = 0.1*u_xx", "about.u": "sin(x)", "terms.pde.points": 3}
    kernel = {"kernel.name": "squared_exponential", "kernel.lengthscale": 0.3}
    result = pinntk.spectrum("poisson", overrides=SMALL | stated | kernel, prove=True)
    expected = result["spectra"]["prior"]["eigenvalues"]
    assert result["proof"]["eigenvalues"] == pytest.approx(expected, rel=1e-9)
