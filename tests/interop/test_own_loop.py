import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app

X = np.linspace(0.03, 0.97, 12)
STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {
        "pde": {"equation": "-u_xx = pi^2*sin(pi*x)", "points": 32},
        "ends": {"equation": "u = 0", "on": "boundary"},
    },
    "training": {"optimizer": "adam", "learning_rate": 0.01, "steps": 400},
}


def apply(params, x):
    return jnp.tanh(params["w"] * x[0] + params["b"]) @ params["v"]


def first():
    return dict(zip("wbv", jnp.array(np.random.default_rng(0).normal(size=(3, 8))), strict=True))


def made():
    return apply, first()


def pde(params, x, sign=1):
    return -sign * jax.hessian(apply, 1)(params, x)[0, 0] - np.pi**2 * jnp.sin(np.pi * x[0])


def loss(params, sign=1):
    inside = jax.vmap(pde, (None, 0, None))(params, X[:, None], sign)
    return jnp.mean(inside**2) + (apply(params, [0.0]) ** 2 + apply(params, [1.0]) ** 2) / 2


@jax.jit
def train(params, state, steps, sign=1):
    def step(_, pair):
        updates, state = optax.adam(0.01).update(jax.grad(loss)(pair[0], sign), pair[1])
        return optax.apply_updates(pair[0], updates), state

    return jax.lax.fori_loop(0, steps, step, (params, state))


def started(steps, sign=1):
    return train(first(), optax.adam(0.01).init(first()), steps, sign)


def true_error(params):
    x = np.linspace(0, 1, 500)
    u = jax.vmap(apply, (None, 0))(params, x[:, None])
    return np.linalg.norm(u - np.sin(np.pi * x)) / np.linalg.norm(np.sin(np.pi * x))


def test_a_model_is_judged_as_it_stands_at_its_own_points_and_its_optimiser_is_forecast():
    params, state = started(300)
    result = pinntk.diagnose(STUDY, (apply, params), points={"pde": X}, optimizer_state=state)
    said, ahead = result["diagnosis"], result["forecast"]
    assert result["rows"] == {"pde": 12, "ends": 2} and not said["forecast_steps"]
    assert sum(each[0] for each in result["training"]["loss"].values()) == pytest.approx(
        loss(params)
    )
    assert said["estimated_error"] == pytest.approx(true_error(params), rel=0.02)
    assert (ahead["from_step"], ahead["for_step"]) == (300, 400)
    assert (
        ahead["loss_range"][0][-1] < loss(train(params, state, 100)[0]) < ahead["loss_range"][1][-1]
    )
    assert result.predict([0.5])[0] == pytest.approx(apply(params, [0.5]))
    assert "Verdict" in result.html()


def test_residual_functions_give_the_kernel_and_the_error_of_the_study():
    model, points = (apply, started(300)[0]), {"pde": X, "ends": [0.0, 1.0]}
    own = pinntk.Residuals({"pde": pde, "ends": apply}, points, STUDY["domain"])
    ours, stated = pinntk.diagnose(own, model), pinntk.diagnose(STUDY, model, points=points)
    np.testing.assert_allclose(
        ours.arrays["kernel_finite"], stated.arrays["kernel_finite"], 1e-6, 1e-8
    )
    assert ours["diagnosis"]["estimated_error"] == pytest.approx(true_error(model[1]), rel=0.02)


def test_residual_functions_can_name_their_parameters():
    def decay(size, x):
        return size * jnp.exp(-x[1] * x[0])

    terms, points = {"fit": decay}, {"fit": [[0.2, 1.5], [0.7, 1.1]]}
    own = pinntk.Residuals(terms, points, {"x": (0, 1), "k": (1, 2)}, parameters=("k",))
    assert list(own.study((decay, 2.0)).parameters) == ["k"]


def test_a_residual_that_reaches_another_point_is_refused():
    def pair(params, x):
        return apply(params, x) - apply(params, x + 1)

    with pytest.raises(pinntk.InputError, match=r"terms\.ring: it depends on the parameters other"):
        pinntk.diagnose(pinntk.Residuals({"ring": pair}, {"ring": [0.0]}, STUDY["domain"]), made())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monitor_sees_a_wrong_sign_and_gives_flat_numbers(sign):
    (params, state), monitor = started(300, sign), pinntk.Monitor(STUDY)
    theirs = {"loss": loss(params, sign), "optimizer_state": state, "points": {"pde": X}}
    record = monitor((apply, params), 300, weights={"ends": 1}, learning_rate=0.01, **theirs)
    assert ("different-loss" in [one["kind"] for one in record["findings"]]) == (sign < 0)
    assert all(isinstance(value, int | float) for value in record["scalars"].values())
    assert record["scalars"]["present/error"] == pytest.approx(true_error(params), rel=0.02)
    assert record["diagnosis"]["success"] == (true_error(params) < 0.1)
    assert not any("--set" in one["remedy"] for one in record["findings"])
    assert monitor.report()["findings"] == record["findings"]


def test_the_command_and_its_refusals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(__import__("sys").modules, "mine", type("Mine", (), {"made": made}))
    done = CliRunner().invoke(app, ["diagnose", "poisson", "--model", "mine:made", "--json"])
    assert json.loads(done.stdout)["diagnosis"]["verdict"] == "failure"
    assert "--model" in CliRunner().invoke(app, ["diagnose", "poisson"]).stderr
    for wrong, message in (
        ({"pdf": X}, "did you mean 'pde'"),
        ({"pde": X + 1}, "outside the domain"),
    ):
        with pytest.raises(pinntk.InputError, match=message):
            pinntk.diagnose(STUDY, made(), points=wrong)
