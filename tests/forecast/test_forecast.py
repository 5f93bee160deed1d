"""The forecast against real training of a model that is its own linearisation."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.forecast.flow import forecast
from pinntk.forecast.preconditioned import optimizer_kernel, optimizer_modes
from pinntk.jobs.predictions import forecast_summary
from pinntk.kernels import jacobians
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.optimizers.adam import Adam

STUDY = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(5*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = 25*sin(5*x)", "points": 24},
        "ends": {"equation": "u = exact(u)", "on": "boundary", "weight": 3},
    },
}
RANDOM = np.random.default_rng(0)
SLOPES, SHIFTS = 2 * RANDOM.normal(size=(2, 6, 8))
FEATURES = lambda p, x: (p * jnp.tanh(SLOPES * (2 * x[0] - 1) + SHIFTS)).mean(), np.zeros((6, 8))
ADAM = {"optimizer": "adam", "learning_rate": 0.01}


def trained(training):
    experiment = Experiment(pinntk.load_study(STUDY | {"training": training}), own_model=FEATURES)
    run = runs.train(experiment)
    return run, Snapshot.after(experiment, run)


@pytest.mark.parametrize(
    ("training", "factor"),
    [
        ({"learning_rate": 0.01}, 1.02),
        ({"learning_rate": 0.01, "schedule": "cosine", "warmup": 600}, 1.02),
        ({"learning_rate": 0.01, "then": [{"learning_rate": 0.02, "decay": 0.1}]}, 1.02),
        (ADAM | {"learning_rate": 1e-3}, 2),
        (ADAM, 2),
        (ADAM | {"decay": 0.1}, 2),
        (ADAM | {"optimizer": "soap", "learning_rate": 1e-3}, 2),
        (ADAM | {"optimizer": "muon", "learning_rate": 1e-3}, 2),
        (ADAM | {"then": [{"optimizer": "gauss-newton", "steps": 8}]}, 2),
    ],
    ids=str,
)
def test_a_tenth_of_the_run_forecasts_the_size_of_the_last_residuals(training, factor):
    run, snapshot = trained(training)
    found = forecast_summary(assess(snapshot.at_pilot, forecast=True))
    real, (low, high) = run.history[-1], np.array(found["loss_range"])[:, -1]
    assert found["steps"][-1] == len(run.history) - 1 >= 10 * found["from_step"] - 9
    assert found["loss"][0] == pytest.approx(run.history[found["from_step"]])
    assert 1 / factor < np.sqrt(found["loss"][-1] / real) < factor and low < real < high
    assert 1 / factor < found["estimated_error"] / snapshot.accuracy.error < factor


@pytest.mark.parametrize(
    "training",
    [
        {"learning_rate": 0.01, "then": [ADAM]},
        ADAM | {"then": [{"optimizer": "lbfgs", "steps": 20}]},
    ],
    ids=["adam", "lbfgs"],
)
def test_a_stage_whose_p_is_yet_to_be_built_ends_within_the_range(training):
    run, snapshot = trained(training)
    found, real = forecast_summary(assess(snapshot.at_pilot, forecast=True)), run.history[-1]
    assert found["loss_range"][0][-1] < real < found["loss_range"][1][-1]
    assert found["error_range"][0] < snapshot.accuracy.error < found["error_range"][1]
    assert abs(np.log(found["loss"][-1] / real)) < np.log(found["loss"][0] / real) / 2


@pytest.mark.parametrize("name", ["adam", "gauss-newton"])
def test_the_optimisers_kernel_is_j_p_j(name, monkeypatch):
    monkeypatch.setattr(jacobians, "_TILE", 8)
    monkeypatch.setattr(jacobians, "_MOST_HELD", 1)
    run, snapshot = trained({"optimizer": name, "steps": 5})
    (_, state, objective, memory, _), optimizer = run.last, run.stages[0].optimizer
    vector, unravel = ravel_pytree(state)
    j = np.asarray(jax.jacfwd(lambda v: jnp.concatenate(objective.residuals(unravel(v))))(vector))
    s = np.repeat([1 / 24, 3 / 2], [24, 2])
    if name == "adam":
        p = np.diag(1e-3 / (np.sqrt(ravel_pytree(memory[0].nu)[0] / (1 - 0.999**5)) + 1e-8))
    else:
        curvature = 2 * j.T @ (s[:, None] * j)
        p = np.linalg.inv(curvature + memory * np.trace(curvature) * np.eye(48))
    modes = optimizer_modes(snapshot.linearisation, optimizer, 1e-3, memory)
    matrix = optimizer_kernel(snapshot.linearisation, optimizer, 1e-3, modes)
    expected = j @ p @ j.T
    np.testing.assert_allclose(matrix, expected, atol=1e-9 * np.abs(expected).max())
    rates = np.linalg.eigvalsh(2 * np.sqrt(np.outer(s, s)) * expected)[::-1]
    np.testing.assert_allclose(modes.rates[:4], rates[:4], rtol=1e-8)


def test_each_optimiser_has_its_own_preconditioned_kernel():
    class Doubled(Adam):
        @staticmethod
        def precondition(opt_state, tangent):
            return jax.tree.map(lambda part: 2 * part, Adam.precondition(opt_state, tangent))

    network = trained({"optimizer": "adam", "steps": 5})[1].linearisation
    once, twice = network.preconditioned(Adam), network.preconditioned(Doubled)
    assert network.preconditioned(Adam) is once
    np.testing.assert_allclose(twice.matrix, 2 * once.matrix, rtol=1e-12)
    np.testing.assert_allclose(twice.cross(), 2 * once.cross(), rtol=1e-12)


def test_a_forecast_under_other_weights_is_gradient_descent_with_those_weights():
    training = {"learning_rate": 0.01, "steps": 5}
    _, end = trained(training)  # under the weights 1 and 3
    other = Snapshot.at_start(end.experiment.replace({"terms.ends.weight": 7})).linearisation
    start = other.reweighted({"pde": 1, "ends": 3})
    assert start.matrix is other.matrix and start.cross() is other.cross()
    ahead = forecast(start, [5], learning_rate=0.01)
    np.testing.assert_allclose(ahead.residuals[0], end.linearisation.residuals, atol=1e-12)
    np.testing.assert_allclose(ahead.moves[0], end.linearisation.solution, atol=1e-12)
    rates = start.reweighted(start.balanced_weights()).term_rates
    assert rates["pde"] == pytest.approx(rates["ends"], rel=0.05)  # weights have two digits


def test_an_optax_transformation_trains_and_is_said_to_have_no_known_p(tmp_path):
    study = STUDY | {"training": {"optimizer": optax.lion(0.01), "steps": 250, "checkpoints": 2}}
    pinntk.analyse(study, model=FEATURES, out=tmp_path)
    result = pinntk.load(tmp_path)
    assert result["spectra"]["optimizer"] is None is result["forecast"]["estimated_error"]
    assert "P of your Optax transformation is not known" in result["forecast"]["assumptions"][0]
    assert "is not known" in result["missing"]["optimizer"]
    assert "is not known" in (tmp_path / "report.html").read_text("utf-8")
    assert result.arrays["loss_history"][-1] < result.arrays["loss_history"][0]


def test_compare_ranks_steps_and_optimisers_as_training_does():
    study = {"domain": STUDY["domain"], "terms": STUDY["terms"], "training": {"checkpoints": 2}}
    study["terms"] = study["terms"] | {"ends": {"equation": "u = sin(5*x)", "on": "boundary"}}
    vary = {"training.optimizer": ["gd", "adam"], "training.learning_rate": [1e-4, 0.01]}
    table = pinntk.compare(study, vary, model=FEATURES, seeds=1)
    real = pinntk.sweep(study | {"exact": STUDY["exact"]}, vary, model=FEATURES)
    real = real.assign(score=real.relative_l2_error * real.held_out_loss**0.5).sort_values("score")
    assert set(table["ranked_by"]) == {"optimizer"}
    assert table[list(vary)].to_numpy().tolist() == real[list(vary)].to_numpy().tolist()
    assert "2 of the variants are forecast to do hardly better" in table.summary["notes"][0]
    assert "geometric mean" in table.figures()["ranking"].get_supxlabel()


def test_compare_gives_no_figures_for_a_training_that_it_cannot_forecast(tmp_path):
    study = STUDY | {"training": {"optimizer": "gd", "learning_rate": 1e3, "then": [ADAM]}}
    table = pinntk.compare(study, model=FEATURES, seeds=1, out=tmp_path)
    assert table.loc[0, "status"] == "unranked" and "pilot diverged" in table.loc[0, "cause"]
    assert table[["score", "predicted_error"]].isna().all(axis=None)
    assert "pilot diverged" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("batch", "is_open"), [(1, True), (20, False)])
def test_tiny_batches_at_a_steady_step_may_undo_all_that_was_learnt(batch, is_open):
    _, snapshot = trained(ADAM | {"batch": batch, "learning_rate": 0.1})
    low, high = assess(snapshot.at_pilot, forecast=True).interval
    assert low < snapshot.accuracy.error < high
    assert (high > 1) == is_open
