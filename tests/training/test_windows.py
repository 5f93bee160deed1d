"""Time windows, on an oscillator that one quartic cannot follow and eight can."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.kernels.windows import WindowedKernel
from pinntk.networks.windows import join_windows
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.objective import Objective
from pinntk.training.run import Checkpoint

STUDY = {
    "domain": {"t": [1, 4]},
    "exact": {"u": "sin(2*t)"},
    "terms": {
        "ode": {"equation": "u_tt + t*u = (t - 4)*sin(2*t)", "points": 8},
        "start": {"equation": ["u = exact(u)", "u_t = exact(u_t)"], "on": "t = 1"},
    },
    "training": {"optimizer": "gauss-newton", "steps": 25, "windows": 8, "checkpoints": 2},
}
QUARTIC = lambda p, t: p @ (t[0] - 2.5) ** np.arange(5), np.full(5, 0.1)


def test_the_stored_model_spans_all_windows_with_its_derivatives(tmp_path):
    result = pinntk.analyse(STUDY, model=QUARTIC, out=tmp_path)
    times = np.linspace(1, 4, 33)
    found = pinntk.load(tmp_path, model=QUARTIC).predict(times, of=["u", "u_t"])
    np.testing.assert_allclose(found, [np.sin(2 * times), 2 * np.cos(2 * times)], atol=5e-3)
    joints = 1 + 3 / 8 * np.arange(1, 8)
    before, after = (result.predict(joints + shift, of=["u", "u_t"]) for shift in (-1e-13, 1e-13))
    np.testing.assert_allclose(before, after, atol=1e-11, rtol=0)
    assert [stage["last_step"] for stage in result["training"]["stages"]][-2:] == [175, 200]
    assert result["diagnosis"]["estimated_error"] == pytest.approx(
        result["error"]["relative_l2"], rel=0.3
    )
    with pytest.raises(pinntk.InputError, match=r"training\.windows: .* a pilot cannot"):
        pinntk.analyse(STUDY, model=QUARTIC, train=False)


def test_the_kernel_over_windows_is_that_of_their_jacobian():
    network = pinntk.Network(depth=1, width=3, activation="erf")
    one, other = (pinntk.as_model(network, 1, seed=seed) for seed in (0, 1))
    model = join_windows(one, {"t": (0.0, 1.0)}, 2, 0, [one.params, other.params])
    points = np.array([[0.1], [0.4], [0.7]])

    def operator(u, t):
        return u(t) + jax.grad(u)(t)[0]

    def row(params, t):
        return operator(lambda s: model.with_params(params)(s)[0], t)

    slopes = jax.jit(jax.vmap(lambda t: ravel_pytree(jax.grad(row)(model.params, t))[0]))(points)
    kernel = WindowedKernel(model, pinntk.finite_kernel(one, 1).paths)
    found = kernel.matrix(pinntk.functionals(operator, points))
    np.testing.assert_allclose(found, slopes @ slopes.T, rtol=1e-12)


def test_the_estimate_sees_an_error_that_windows_hand_on():
    terms = {
        "ode": {"equation": "u_t = 1", "points": 4},
        "start": {"equation": "u = 0", "on": "t = 0"},
    }
    line = lambda p, t: p[0] + p[1] * t[0], np.zeros(2)
    experiment = Experiment(
        pinntk.load_study({"domain": {"t": [0, 1]}, "terms": terms}), own_model=line
    )
    model = join_windows(
        experiment.model, {"t": (0.0, 1.0)}, 2, 1, [np.array([0.1, 0.5]), np.array([0.7, 0.4])]
    )
    objective = Objective.of(WindowedKernel(model, ()), experiment.problem.terms)
    accuracy = Snapshot(experiment, Checkpoint(1, (model.params, {}), objective), ()).accuracy
    joined, error = accuracy.network, accuracy.estimate.total
    np.testing.assert_allclose(error, joined.fields[0] - experiment.test_points[:, 0], atol=1e-6)


def test_windows_yet_to_come_repeat_the_last_trained_one():
    one = pinntk.as_model((lambda p, x: p * jnp.ones(1), np.zeros(1)), 2)
    bounds = {"x": (0.0, 1.0), "t": (0.0, 3.0)}
    trained = [np.array([1.0]), np.array([2.0])]
    for backwards, expected in ((False, [1, 2, 2]), (True, [2, 2, 1])):
        model = join_windows(one, bounds, 3, 0, trained, backwards)
        assert [model(jnp.array([0.0, t])).item() for t in (0.5, 1.5, 2.5)] == expected
    assert model(jnp.array([0.0, 2.0])) == 1
    assert join_windows(one, bounds, 3, 1, trained, backwards=True)(jnp.array([0.0, 2.0])) == 2
