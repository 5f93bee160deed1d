"""The model that a result keeps, against the stored solution and JAX's own derivatives."""

import json
import pickle
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.jobs import analyse, evaluate

TESTS = Path(__file__).parents[1]
STUDY = """
[domain]
x = [0, 1]
t = [0, 2]
[define]
c = {table = "c.csv", interpolation = "cubic"}
[unknowns]
k = 0.5
[ansatz]
u = "x*(1 - x)*net + c"
[terms.seen]
equation = "u + k = m"
points = "seen.csv"
[network]
depth = 1
width = 4
fourier_scales = [0.3]
fourier_features = 2
[training]
optimizer = "adam"
learning_rate = 0.01
steps = 7
checkpoints = 2
"""
POINTS = np.array([[0, 0.5], [0.3, 1.7], [1, 2]])
FIT = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = x", "points": 4}},
    "training": {"optimizer": "adam", "steps": 3, "checkpoints": 2},
}


def own(seed=0, width=3, activation=nnx.tanh):
    rngs = nnx.Rngs(seed)
    layers = nnx.Linear(1, width, rngs=rngs), activation, nnx.Linear(width, 1, rngs=rngs)
    return nnx.Sequential(*layers)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A result whose study and data files are gone."""
    source, out = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("out")
    (source / "study.toml").write_text(STUDY)
    (source / "c.csv").write_text("t,c\n0,1\n0.5,1.5\n1,2\n2,3\n")
    (source / "seen.csv").write_text("x,t,m\n0.2,0.1,2\n0.5,1,3\n0.9,1.5,4\n")
    pinntk.analyse(source / "study.toml", out=out)
    shutil.rmtree(source)
    return out


def test_a_stored_model_gives_the_solution_and_its_derivatives_under_the_ansatz(folder):
    result = pinntk.load(folder)
    model, arrays = result.model, result.arrays
    for found in (result.predict(arrays["test_points"]), model(arrays["test_points"])[:, 0]):
        np.testing.assert_allclose(found, arrays["solution"][-1, 0], atol=1e-13)
    assert np.abs(arrays["solution"][-1] - arrays["solution"][0]).max() > 1e-3
    u, slope, mixed = result.predict(POINTS, ["u", "u_x", "k*u_xt"])
    np.testing.assert_allclose(u[[0, 2]], 1 + POINTS[[0, 2], 1], atol=1e-13)
    np.testing.assert_allclose(slope, jax.vmap(jax.jacfwd(model))(POINTS)[:, 0, 0], atol=1e-13)
    hessian, k = jax.jit(jax.vmap(jax.hessian(model)))(POINTS), model.unknowns["k"]
    np.testing.assert_allclose(mixed, k * hessian[:, 0, 0, 1], atol=1e-13)
    assert k == result["training"]["unknowns"]["k"][-1] != 0.5
    assert model.step == model.optimizer_state[0].count == 7
    assert pickle.loads(pickle.dumps(result)).predict(POINTS[1]) == pytest.approx(u[1])


def test_the_model_keeps_its_precision_whatever_jax_is_set_to(folder):
    wanted = pinntk.load(folder).predict(POINTS)
    with jax.enable_x64(False):
        result = pinntk.load(folder)
        np.testing.assert_allclose(np.asarray(result.model(POINTS))[:, 0], wanted, atol=1e-14)
        np.testing.assert_array_equal(result.predict(POINTS), wanted)


def test_evaluate_writes_the_coordinates_and_a_column_for_each_formula(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(evaluate, "_VALUES_AT_ONCE", 1)  # so that there are several chunks
    points = np.random.default_rng(0).random((150, 2))
    given, out = tmp_path / "points.csv", tmp_path / "u.csv"
    pd.DataFrame({"t": points[:, 1], "label": "a", "x": points[:, 0]}).to_csv(given, index=False)
    start, model = ("evaluate", folder, "--points", given, "--out", out), pinntk.load(folder).model
    assert command(*start).exit_code == 0
    table = pd.read_csv(out, dtype=str).astype(float)
    assert list(table) == ["x", "t", "u"] and (table[["x", "t"]] == points).all(axis=None)
    np.testing.assert_allclose(table["u"], model(points)[:, 0], atol=1e-13)
    for formulas in (["--of", "u_x", "2*u"], ["--of", "u_x", "--of", "2*u"]):
        facts = json.loads(command(*start, *formulas, "--json").stdout)
        assert facts["columns"] == list(pd.read_csv(out)) == ["x", "t", "u_x", "2*u"]
        np.testing.assert_allclose(pd.read_csv(out)["2*u"], 2 * table["u"])
    for formulas in (["--of", "-u", "-2*u"], ["--of=-u", "--of", "-2*u"]):
        assert command(*start, *formulas).exit_code == 0
        np.testing.assert_allclose(pd.read_csv(out).iloc[:, 2:], np.outer(table["u"], [-1, -2]))


def test_a_grid_over_a_hole_gets_empty_cells_and_a_pilot_says_what_it_is(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(pinntk.Result, "html", lambda _: "")
    monkeypatch.setattr(analyse, "with_verdict", lambda record, *__, **___: record)
    plate = FIT | {"domain": {"x": [-1, 1], "y": [-1, 1]}, "region": "domain - bore"}
    plate |= {"shapes": {"bore": {"ball": {"x": 0, "y": 0}, "radius": 0.6}}}
    small = {"network": {"depth": 1, "width": 3, "activation": "erf"}, "training.steps": 4000}
    result = pinntk.analyse(plate, overrides=small, train=False, out=tmp_path / "run")
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2), -1).reshape(-1, 2)
    in_hole = np.hypot(*grid.T) < 0.6
    wanted = np.where(in_hole, np.nan, result.model(grid)[:, 0])
    np.testing.assert_allclose(result.predict(grid), wanted, atol=1e-13)
    assert "5 of 25 points" in caplog.text and "a pilot, at step 400 of 4,000" in caplog.text
    with pytest.raises(pinntk.InputError, match="outside the region"):
        result.predict(grid[in_hole])

    np.savetxt(tmp_path / "grid.csv", grid, delimiter=",", header="x,y", comments="")
    out = tmp_path / "u.csv"
    start = "evaluate", tmp_path / "run", "--points", tmp_path / "grid.csv", "--out", out
    said = command(*start).stdout
    assert "5 of them lie outside" in said and "a pilot, at step 400" in said
    facts = json.loads(command(*start, "--json").stdout)
    assert (facts["rows"], facts["outside"], facts["pilot"], facts["step"]) == (25, 5, True, 400)
    np.testing.assert_allclose(pd.read_csv(out), np.column_stack([grid, wanted]), atol=1e-13)
    assert out.read_text().count(",\n") == 5


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("x,t\n0.5,3\n", [], "outside"),
        ("x\n0.5\n", [], " t"),
        ("x,t\n0.5,1\n", ["--of", "v_x"], "the formula 'v_x'"),
        ("x,t\n0.5,1\n", ["--of", "log(-u^2)"], "log(-u^2)"),
        ("x,t\n0.5,1\n", ["u_x"], "after one --of"),
        ("x,t\n0.5,1\n", ["--of", "u", "--off"], "--off: no such option"),
        ("x,t\n0.5,1\n", ["--of", "--json"], "--of needs a formula"),
        ("x,t\n0.5,1\n", ["--points", "mine.csv"], "--points: this command takes one"),
        ("x,t\n0.5,1\n", ["--model", "a:b", "--model", "a:c"], "--model: this command takes one"),
        ("x,t\n0.5,1\n", ["--out", "points.csv"], "is the file of points"),
        ("x,t\n0.5,1\n", ["--out", "mine.csv"], "did not write"),
    ],
)
def test_evaluate_refuses_and_loses_nothing(folder, tmp_path, monkeypatch, text, more, message):
    monkeypatch.chdir(tmp_path)
    texts = {"points.csv": text, "mine.csv": "x,t,u\n1,2,3\n"}
    for name, content in texts.items():
        Path(name).write_text(content)
    outcome = command("evaluate", folder, "--points", "points.csv", "--out", "u.csv", *more)
    assert outcome.exit_code == 2 and message in outcome.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == texts


def test_code_is_given_again_and_checked_against_the_stored_solution(tmp_path):
    ansatz = {"u": lambda x, net: x[0] * net}
    result = pinntk.analyse(FIT | {"ansatz": ansatz}, model=own, seed=2, out=tmp_path)
    wanted = result.predict([0, 0.4])
    assert wanted[0] == 0 != wanted[1]
    for model in (own, own(seed=5), result.model):
        again = pinntk.load(tmp_path, model=model, ansatz=ansatz)
        np.testing.assert_array_equal(again.predict([0, 0.4]), wanted)
    for given, message in [
        ({"ansatz": ansatz}, "model: it is your own"),
        ({"model": own}, "ansatz.u: it is a Python function"),
        ({"model": own(width=4), "ansatz": ansatz}, "not the network that was trained"),
        ({"model": own(activation=jnp.sin), "ansatz": ansatz}, "away from the stored solution"),
    ]:
        with pytest.raises(pinntk.InputError, match=message):
            pinntk.load(tmp_path, **given).predict([0.4])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("format1", "an earlier pinntk"),
        ("format1-solve", "no network"),
        ("format1-sweep", "one run"),
    ],
)
def test_a_result_without_a_model_says_why(name, message, tmp_path):
    outcome = command("evaluate", TESTS / name, "--points", "p.csv", "--out", tmp_path / "u.csv")
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_a_model_that_was_stored_earlier_still_gives_its_solution():
    result = pinntk.load(TESTS / "format1-model")
    points, solution = result.arrays["test_points"], result.arrays["solution"][-1, 0]
    np.testing.assert_allclose(result.predict(points), solution, atol=1e-12)
