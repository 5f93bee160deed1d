"""Against the real library, on its PyTorch back end."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pinntk

torch, dde = pytest.importorskip("torch"), pytest.importorskip("deepxde")
_spec = importlib.util.spec_from_file_location(
    "deepxde_problems", Path(__file__).parents[2] / "experiments/deepxde_problems.py"
)
problems = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(problems)

pytestmark = pytest.mark.usefixtures("deepxde_in_float64")


def trained(name, steps=30):
    model = problems.PROBLEMS[name](32, 6)
    model.train(iterations=steps, verbose=0)
    return model


def true_error(model, result):
    points = result.arrays["test_points"]
    true = model.data.soln(points)
    return np.linalg.norm(model.predict(points) - true) / np.linalg.norm(true)


@pytest.mark.parametrize(
    "name",
    [n if n == "robin" else pytest.param(n, marks=pytest.mark.slow) for n in problems.PROBLEMS],
)
def test_the_kernel_is_that_of_pytorchs_jacobians(name):
    from pinntk.interop.deepxde.reader import Reading
    from pinntk.interop.observer import Observer
    from pinntk.util.precision import computing

    model = trained(name)
    with computing():
        ours = np.asarray(Observer().observe(Reading(model).subject())[0].linearisation.matrix)
    theirs = problems.pytorch_kernel(model)
    if name == "periodic":  # a pair may run either way
        ours, theirs = np.abs(ours), np.abs(theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-9 * theirs.max())


def test_a_float32_model_is_judged_and_left_as_it_was(tmp_path):
    dde.config.set_default_float("float32")
    model = trained("neumann")

    def state():
        tensors = [*model.net.parameters(), torch.get_rng_state()]
        tensors += [one["exp_avg_sq"] for one in model.opt.state.values()]
        modes = [model.net.training, np.random.get_state()[1].tolist(), np.random.get_state()[2]]
        return [tensor.tolist() for tensor in tensors] + modes

    before, result = state(), pinntk.diagnose(model, out=tmp_path)
    assert state() == before
    error, said = true_error(model, result), result["diagnosis"]
    assert said["verdict"] == "failure" and said["estimated_error"] == pytest.approx(
        error, rel=0.01
    )
    assert result["error"]["relative_l2"] == pytest.approx(error, rel=1e-4)
    assert "--set" not in repr(result) and pinntk.load(tmp_path)["job"] == "diagnose"


@pytest.mark.slow
def test_a_trained_variable_gets_its_true_value_and_keeps_its_own():
    model = trained("inverse")
    (variable,) = model.external_trainable_variables
    before, found = variable.item(), pinntk.diagnose(model)["diagnosis"]["unknowns"]["C1"]
    assert variable.item() == before == found["value"]
    assert found["estimate"] == pytest.approx(0.2, rel=0.01)


def test_a_callback_follows_the_training_and_changes_none_of_it(tmp_path):
    plain, logged = trained("dirichlet", 40), []
    dde.config.set_random_seed(0)
    model = problems.PROBLEMS["dirichlet"](32, 6)
    monitor = pinntk.DeepXDEMonitor(20, steps=400, log=logged.append, out=tmp_path)
    model.train(iterations=40, callbacks=[monitor], verbose=0)
    assert all(map(torch.equal, plain.net.parameters(), model.net.parameters()))
    assert [one["step"] for one in logged] == [20, 40] and "forecast/error" in logged[0]
    result = pinntk.load(tmp_path)
    assert logged[-1]["present/error"] == pytest.approx(true_error(model, result), rel=0.01)


def test_what_is_out_of_reach_is_refused_by_name():
    model = problems.PROBLEMS["dirichlet"](32, 6)
    model.compile("adam", lr=1e-3, loss="MAE", verbose=0)
    with pytest.raises(pinntk.InputError, match="DeepXDE's loss of pde"):
        pinntk.diagnose(model)
    with pytest.raises(pinntk.InputError, match="compile"):
        pinntk.diagnose(dde.Model(model.data, model.net))
    branches = np.ones((2, 3)), np.ones((4, 1))
    operators = dde.data.TripleCartesianProd(branches, np.ones((2, 4)), branches, np.ones((2, 4)))
    with pytest.raises(pinntk.InputError, match="operator networks"):
        pinntk.diagnose(dde.Model(operators, model.net))


ON_JAX = """
import deepxde as dde, jax.numpy as jnp, numpy as np, pinntk

def pde(x, y):
    return -dde.grad.hessian(y, x)[0] - np.pi**2 * jnp.sin(np.pi * x)

line = dde.geometry.Interval(-1, 1)
ends = dde.icbc.DirichletBC(line, lambda x: 0 * x, lambda x, on: on)
net = dde.nn.FNN([1, 8, 1], "tanh", "Glorot normal")
model = dde.Model(dde.data.PDE(line, pde, ends, 16, 2), net)
model.compile("adam", lr=1e-2, decay=("exponential", 100, 0.5), loss_weights=[1, 3])
model.train(iterations=50)
result = pinntk.diagnose(model)
x = result.arrays["test_points"]
error = np.linalg.norm(model.predict(x) - np.sin(np.pi * x)) / np.linalg.norm(np.sin(np.pi * x))
assert abs(result["diagnosis"]["estimated_error"] / error - 1) < 0.01
assert result["training"]["learning_rate"] == 1e-2

import optax, re
from pinntk.interop.deepxde.reader import Reading
from pinntk.interop.advice import Progress
from pinntk.results.record import Finding
from pinntk.training.description import StageTable

overrides = {"training.learning_rate": 1e-3, "ansatz.u": "3*net", "training.adaptive": True}
finding = Finding(kind="", evidence="", remedy="", numbers={}, overrides=overrides)
progress = Progress(StageTable(learning_rate=1e-2), 50, True)
before, said = model.predict(x), Reading(model).subject().dialect.remedy(finding, progress)
for code in re.findall("`([^`]+)`", said):
    exec(code)
np.testing.assert_allclose(model.predict(x), 3 * before, atol=1e-5)
model.train(iterations=1)
sizes = Reading(model).subject().optimizer.step_sizes(np.array([50, 150]))
np.testing.assert_allclose(sizes, [1e-3, 5e-4], rtol=1e-4)
assert model.loss_weights == [1, 3]
assert pinntk.diagnose(model)["diagnosis"]["verdict"] == "failure"

model.data.pde = lambda x, y: pde(x, y) + 1e-3 * y[0].mean()
with np.testing.assert_raises_regex(pinntk.InputError, "depends on the other points"):
    pinntk.diagnose(model)
"""


@pytest.mark.slow
def test_the_jax_back_end():
    subprocess.run(
        [sys.executable, "-c", ON_JAX], check=True, env=os.environ | {"DDE_BACKEND": "jax"}
    )
