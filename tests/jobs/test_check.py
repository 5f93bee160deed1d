import json

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.jobs import check, check_methods
from pinntk.study.experiment import Experiment

STORED = json.loads(check.STORED.read_bytes())


def gap(matrix, name):
    stored = np.array(STORED[name])
    return np.abs((matrix - stored) / np.sqrt(np.outer(*[np.diag(stored)] * 2))).max()


@pytest.mark.slow
def test_the_stored_kernels_are_those_of_the_other_engines():
    string, plate = (Experiment(pinntk.load_study(study)) for study in (check.STRING, check.PLATE))
    shown = plate.rows.take(check.SHOWN[0].ravel())
    for experiment, rows, name in (string, string.rows, "tanh"), (plate, shown, "erf"):
        bounds = experiment.problem.box.bounds
        wide = pinntk.infinite_kernel(experiment.study.network, bounds, engine="neural-tangents")
        assert gap(wide.matrix(rows), f"infinite-width {name} kernel") < 1e-8
        finite = pinntk.finite_kernel(experiment.model, len(bounds), engine="jacobian")
        assert gap(finite.matrix(rows), f"finite-width {name} kernel") < 1e-11


def test_the_stored_training_is_that_of_a_plain_loop():
    import optax

    model, optimizer = Experiment(pinntk.load_study(check.STRING)).model, optax.adam(1e-3)
    points = np.asarray(Experiment(pinntk.load_study(check.STRING)).problem.terms[0].points)[:, 0]

    def loss(params):
        def error(x):
            return model.with_params(params)(x[None])[0] - jax.numpy.sin(2 * x)

        inside = jax.vmap(lambda x: x * error(x) - jax.grad(jax.grad(error))(x))(points)
        return (inside**2).mean() + (jax.vmap(error)(np.array([0.0, 1.0])) ** 2).mean()

    def step(carry, _):
        value, slope = jax.value_and_grad(loss)(carry[0])
        updates, memory = optimizer.update(slope, carry[1])
        return (optax.apply_updates(carry[0], updates), memory), value

    losses = jax.lax.scan(step, (model.params, optimizer.init(model.params)), length=101)[1]
    np.testing.assert_allclose(STORED["loss under Adam"], losses[::20], rtol=1e-8)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda values: values, 0, "Every result matches"),
        (lambda values: np.multiply(values, 1 + 1e-5), 1, "MISMATCH, 1e-05 of 1e-06"),
        (lambda values: np.multiply(values, np.nan), 1, "FAILED"),
        (lambda values: values[1:], 1, "FAILED"),
    ],
)
def test_a_mismatch_is_named_and_sets_the_exit_status(monkeypatch, change, code, words):
    values = STORED | {"loss under Adam": change(STORED["loss under Adam"])}
    monkeypatch.setattr(check, "_computed", lambda _: (values, {"Adam step": 0.002}, []))
    monkeypatch.setattr(check, "METHODS", {})
    shown, listed = (CliRunner().invoke(app, ["check", *flag]) for flag in ([], ["--json"]))
    assert shown.exit_code == listed.exit_code == code
    assert words in shown.stdout and "2.0 ms" in shown.stdout
    assert json.loads(listed.stdout)["passed"] == (not code)


def test_a_device_that_raises_is_a_mismatch(monkeypatch):
    def broken(*_):
        raise RuntimeError("cuSolver is missing")

    monkeypatch.setattr(check, "Experiment", broken)
    monkeypatch.setattr(check_methods, "Experiment", broken)
    done = CliRunner().invoke(app, ["check"])
    assert done.exit_code == 1 and "cuSolver is missing" in done.stdout


def test_a_method_that_misses_its_bound_is_a_mismatch(monkeypatch):
    method = check_methods.Method(lambda: 0.5, {"float64": 0.1, "float32": 1.0})
    monkeypatch.setattr(check, "_computed", lambda _: (STORED, {}, []))
    monkeypatch.setattr(check, "METHODS", {"a method": method})
    done = CliRunner().invoke(app, ["check"])
    assert done.exit_code == 1 and "MISMATCH, 5e-01 of 1e-01" in done.stdout


@pytest.mark.slow
def test_this_machine_passes_in_both_precisions():
    done = CliRunner().invoke(app, ["check", "--json"])
    found = json.loads(done.stdout)["precisions"]
    assert done.exit_code == 0, found
    assert [len(found[name]["speeds"]) for name in ("float64", "float32")] == [4, 4]
