"""The cure of a user's own model, measured in the user's own library."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.cures import recipe
from pinntk.cures.runner import TrialRunner
from pinntk.study.experiment import Experiment
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.util.deadline import OutOfTime

T = np.linspace(0, 1, 101)[:, None]
LOGISTIC = 1 / (1 + np.exp(-2 * T))
STUDY = {
    "domain": {"t": [0, 1]},
    "terms": {
        "ode": {"equation": "u_t = 2*u*(1 - u)", "points": 16},
        "start": {"equation": "u = 0.5", "on": "t = 0"},
    },
}


@pytest.fixture(autouse=True)
def small_recipe(monkeypatch):
    monkeypatch.setattr(recipe, "_ROWS_ON_A_LINE", 96)
    monkeypatch.setattr(recipe, "STEPS", 30)


def error(values, true=LOGISTIC):
    return np.linalg.norm(np.reshape(values.tolist(), true.shape) - true) / np.linalg.norm(true)


def assert_reported(result, true_error):
    low, high = result["diagnosis"]["error_range"]
    assert low <= true_error <= high < 1e-4 and result["cure"]["reached"]


def test_a_pytorch_network_and_its_unknown_come_back_better_and_nothing_else_changes(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    rate, t = torch.nn.Parameter(torch.tensor(1.0)), torch.tensor(T, dtype=torch.float32)
    seen = torch.tensor(LOGISTIC[::25], dtype=torch.float32)

    def ode(net, t):
        u = net(t)
        return torch.autograd.grad(u.sum(), t, create_graph=True)[0] - rate * u * (1 - u)

    terms = {"ode": ode, "data": lambda net, t: net(t) - seen}
    loss = pinntk.Residuals(terms, {"ode": t[::4], "data": t[::25]}, {"t": (0, 1)})
    before, random = copy.deepcopy(net), torch.get_rng_state()
    result = pinntk.cure(loss, net, minutes=5, out=tmp_path)
    assert net(t).equal(before(t)) and rate.item() == 1 and net.training
    assert torch.get_rng_state().equal(random)

    assert result.load_into(net) is net and net[0].weight.dtype == torch.float32
    assert_reported(result, error(net(t).detach()))
    assert error(net(t).detach()) < 1e-5 and rate.item() == pytest.approx(2, rel=1e-4)
    np.testing.assert_allclose(result.predict(T)[:, None], net.double()(t.double()).detach(), 1e-7)
    assert result["cure"]["limit"]["kind"] == "precision" and "load_into" in str(result)

    other = torch.tensor(0.0)
    pinntk.load(tmp_path).load_into(before, unknowns={"rate": other})
    assert before[2].bias.item() == net[2].bias.item() and other.item() == rate.item()
    assert not (tmp_path / "cured.toml").exists()


@pytest.mark.slow
def test_a_deepxde_model_comes_back_better():
    dde = pytest.importorskip("deepxde")
    dde.config.set_random_seed(0)
    span = dde.geometry.TimeDomain(0, 1)
    start = dde.icbc.IC(span, lambda t: 0.5, lambda t, on: on)
    data = dde.data.PDE(span, lambda t, u: dde.grad.jacobian(u, t) - 2 * u * (1 - u), start, 16, 2)
    model = dde.Model(data, dde.nn.FNN([1, 8, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-2, verbose=0)
    model.train(iterations=50, verbose=0)
    before = model.predict(T)
    result = pinntk.cure(model, minutes=5)
    np.testing.assert_array_equal(model.predict(T), before)
    result.load_into(model)
    assert_reported(result, error(model.predict(T)))


def apply(params, t):
    return jnp.tanh(params["w"] * t[0] + params["b"]) @ params["v"]


def weights(width):
    return dict(zip("wbv", np.random.default_rng(0).normal(size=(3, width)) / 2, strict=True))


def values_of(model):
    return jax.vmap(apply, (None, 0))(model[1], T)


@pytest.mark.slow
def test_a_nonlinear_jax_function_is_linearised_anew_as_the_cure_goes_on():
    def ode(params, t):
        u = apply(params, t)
        return jax.grad(apply, 1)(params, t)[0] - 2 * u * (1 - u)

    terms = {"ode": ode, "start": lambda params, t: apply(params, t) - 0.5}
    loss = pinntk.Residuals(terms, {"ode": T[::4], "start": [0.0]}, {"t": (0, 1)})
    model = apply, weights(6)
    result = pinntk.cure(loss, model, minutes=5, target=1e-6)
    assert error(values_of(result.load_into(model))) < 1e-6 < 0.1 < error(values_of(model))
    assert result["cure"]["reached"]


def test_a_model_that_meets_its_stated_target_is_kept():
    def sigmoid(slope, t):
        return jax.nn.sigmoid(slope * t)

    result = pinntk.cure(STUDY, (sigmoid, 2.001), target=0.01)
    assert result["cure"]["reached"] and len(result["cure"]["trials"]) == 1
    assert result.load_into((sigmoid, 0.0))[1] == 2.001


@pytest.mark.slow
def test_a_network_that_is_too_small_is_named_as_the_limit():
    wave = {"ode": {"equation": "u_t = 9*cos(9*t)", "points": 16}}
    result = pinntk.cure(STUDY | {"terms": STUDY["terms"] | wave}, (apply, weights(1)), target=1e-3)
    limit = result["cure"]["limit"]
    assert not result["cure"]["reached"] and limit["kind"] == "network"
    assert limit["estimated_error"] < 1e-3 and "3 hidden layers of 20" in limit["remedy"]
    assert "Your network itself is the limit" in str(result)
    assert not any("windows" in str(trial["overrides"]) for trial in result["cure"]["trials"])


def test_a_trial_that_runs_out_of_time_is_judged_at_the_step_that_it_reached(tmp_path, monkeypatch):
    def experiment(steps, **more):
        training = {"optimizer": "gauss-newton", "steps": steps, "checkpoints": 2}
        study = pinntk.load_study(STUDY | {"training": training})
        return Experiment(study, own_model=(apply, weights(4)), **more)

    step, taken = GaussNewton.step, []

    def slow_step(*arguments):
        taken.append(None)
        if len(taken) > 3:
            raise OutOfTime
        return step(*arguments)

    monkeypatch.setattr(GaussNewton, "step", slow_step)
    monkeypatch.setattr("pinntk.training.loop._SAVE_EVERY", 0)
    monkeypatch.setattr("pinntk.training.loop._SAVING_SHARE", np.inf)
    long = experiment(50, checkpoints=tmp_path)
    runner = TrialRunner(long, began=0)
    monkeypatch.setattr("pinntk.cures.runner.symptoms", lambda assessment, _: {"of": 1})
    assert runner.outcome(long, allowed=1e3)["cut_at"] == 3
    cut = runner.assessed(long.replace({"training.steps": 3}))[0]
    monkeypatch.setattr(GaussNewton, "step", step)
    whole = TrialRunner(experiment(3), began=0).assessed(experiment(3))[0]
    np.testing.assert_array_equal(cut.last.state[0]["v"], whole.last.state[0]["v"])


def test_an_unknown_whose_value_is_zero_does_not_hide_a_gain(tmp_path):
    data = {"equation": "u = exp(-t)", "points": [[0.0], [0.3], [0.7], [1.0]]}
    terms = {"ode": {"equation": lambda u, t, unknowns: decay(u, t, **unknowns), "points": 16}}

    def decay(u, t, a, b):
        return jax.grad(u)(t)[0] + a * u(t) + b

    study = STUDY | {"terms": terms | {"data": data}, "unknowns": {"a": 0.3, "b": 0.2}}
    study |= {"training": {"optimizer": "gauss-newton", "steps": 60}}
    model = apply, weights(6)
    experiment = Experiment(pinntk.load_study(study), own_model=model, checkpoints=tmp_path)
    runner = TrialRunner(experiment, began=0)
    params = runner.assessed(experiment)[0].last.state[0]
    assert error(values_of((apply, params)), np.exp(-T)) < 1e-4
    assert runner.outcome(experiment)["score"] < 1e-2  # where b's relative error is about 1
