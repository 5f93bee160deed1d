"""What programs and folders of the released pinntk rely on. Only ever add to this file."""

import inspect
import json
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app

HERE = Path(__file__).parent
FIGURES = {"format1": 8, "format1-solve": 3, "format1-compare": 4, "format1-sweep": 2}

# Each name's parameters in order, with those after * given by keyword.
PARAMETERS = {
    "Function": "function params",
    "GaussianProcess": "kernel prior_mean data factor",
    "Matern": "variance lengthscale nu",
    "Monitor": "study * precision",
    "Periodic": "variance lengthscale period",
    "Polynomial": "variance lengthscale offset degree",
    "RandomFourier": "variance lengthscale features seed",
    "Result": "summary arrays",
    "Solution": "summary arrays posterior",
    "SquaredExponential": "variance lengthscale",
    "as_model": "model domain fields seed",
    "bessel": "order",
    "concatenate": "batches",
    "diffusion": "kappa",
    "dynamics": "matrix row_weights",
    "elasticity": "lam mu * stiffness",
    "finite_kernel": "model dimension engine",
    "fit": "posterior steps rate",
    "functionals": "operator points fields",
    "helmholtz": "speed omega",
    "infinite_kernel": "network domain fields * kind engine seed",
    "load": "folder",
    "load_study": "source overrides",
    "schroedinger": "potential * hbar mass",
    "wave": "speed",
}
SHARED = "--set --seed --precision --engine --memory --model --json"
FLAGS = {
    "analyse": f"--out --train --no-train --try-remedies {SHARED}",
    "analyze": f"--out --train --no-train --try-remedies {SHARED}",
    "kernel": f"--out --finite {SHARED}",
    "spectrum": f"--finite --tolerance --prove {SHARED}",
    "solve": f"--out {SHARED}",
    "compare": f"--vary --seeds --out --scheduler {SHARED}",
    "sweep": f"--vary --seeds --out --scheduler --diagnose {SHARED}",
    "report": "--json",
    "examples": "--json",
}
OPTIONS = {
    "overrides": {},
    "seed": 0,
    "precision": "float64",
    "engine": "auto",
    "model": None,
    "stax": None,
    "memory": "4GB",
}


def stored(name):
    return json.loads((HERE / name / "summary.json").read_text("utf-8"))


def lost_keys(old, new, place=""):
    if isinstance(old, list) and isinstance(new, list):
        return [key for pair in zip(old, new, strict=False) for key in lost_keys(*pair, place)]
    if not isinstance(old, dict) or place.endswith("overrides."):  # those are keys of a study
        return []
    lost = [f"{place}{key}" for key in old if key not in (new or {})]
    return lost or [gone for key in old for gone in lost_keys(old[key], new[key], f"{place}{key}.")]


def as_stored(new, old):
    """`new` without the keys that a migration has added to `old`."""
    if isinstance(old, dict):
        return {key: as_stored(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [as_stored(*pair) for pair in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize("name", FIGURES)
def test_a_stored_folder_opens_whole_and_is_drawn(name, tmp_path):
    folder = shutil.copytree(HERE / name, tmp_path / name)
    found = pinntk.load(folder)
    assert as_stored(found.summary, stored(name)) == stored(name)
    results = {folder: found}
    if isinstance(found, pinntk.Table):
        assert list(found) == list(pd.read_csv(folder / "results.csv")) and len(found) == 3
        results = {folder / "runs" / key: found.result(key) for key in found["run"].dropna()}
        assert len(results) == 2
    found.save(tmp_path / "copy")
    for path, result in results.items():
        for again in (result, pinntk.load(tmp_path / "copy" / path.relative_to(folder))):
            assert as_stored(again.summary, stored(path)) == stored(path)
            with np.load(path / "arrays.npz") as arrays:
                np.testing.assert_equal(again.arrays, dict(arrays))
        assert pinntk.load_study(result["study"]).network.width == 8
    for path in {folder, *results}:
        assert CliRunner().invoke(app, ["report", str(path)], catch_exceptions=False).exit_code == 0
    assert (folder / "report.html").read_text("utf-8").count("<figure>") == FIGURES[name]


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters_keep_their_names_and_places(name):
    placed, _, named = (part.split() for part in PARAMETERS[name].partition("*"))
    signature = inspect.signature(getattr(pinntk, name))
    assert list(signature.bind(*placed, **dict.fromkeys(named)).arguments) == placed + named


def test_commands_keep_their_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in FLAGS.items():
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(flags.split()) <= known


def test_the_jobs_take_their_arguments_and_keep_their_keys(tmp_path):
    def same_keys(name, found):
        assert lost_keys(stored(name), found.summary) == []
        return found

    study, out = stored("format1-sweep")["study"], tmp_path
    run = f"format1-sweep/runs/{stored('format1-sweep')['table'][0]['run']}"
    shared = {"models": None, "seeds": 1, "scheduler": None, **OPTIONS}
    vary = stored("format1-sweep")["varied"]
    table = pinntk.sweep(study=study, vary=vary, out=out / "a", diagnose=True, **shared)
    assert set(pinntk.load(HERE / run).arrays) <= set(table.result(row=0).arrays)
    assert list(same_keys("format1-sweep", table)["status"]) == ["finished", "diverged", "failed"]
    swept = same_keys(run, table.result(0))
    vary = stored("format1-compare")["varied"]
    ranked = same_keys("format1-compare", pinntk.compare(study=study, vary=vary, **shared))
    assert isinstance(ranked, pinntk.Table) and json.loads(ranked.json()) == ranked.summary

    result = pinntk.analyse(study=study, out=out / "b", train=False, try_remedies=True, **OPTIONS)
    assert lost_keys(swept.summary, result.summary) == ["held_out_loss"]
    assert {"remedy", "overrides", "status", "error", "estimated_error", "helped"} <= set(
        result["remedies"][0]
    )
    assert pinntk.load(folder=out / "b").summary == json.loads(result.json())
    assert pinntk.Result(summary=result.summary, arrays=result.arrays)["seed"] == 0

    solved = pinntk.solve(study=stored("format1-solve")["study"], out=None, **OPTIONS)
    assert isinstance(same_keys("format1-solve", solved), pinntk.Solution)
    assert solved.posterior.mean([0.5], operator="u") == pytest.approx(np.sin(1.5), abs=0.02)
    matrix = pinntk.kernel_matrix(study=study, finite=True, **OPTIONS)
    listed = pinntk.spectrum(study=study, finite=True, tolerance=1e-3, prove=False, **OPTIONS)
    largest = listed["spectra"]["finite"]["eigenvalues"][0]
    assert largest == pytest.approx(np.linalg.eigvalsh(matrix)[-1])

    monitor = pinntk.Monitor(study=study, precision="float64")
    model = pinntk.as_model(model=pinntk.Network(**study["network"]), domain=1, fields=1, seed=0)
    record = monitor(model=model, step=0, unknowns={})
    assert record["loss"]["pde"] == pytest.approx(result["training"]["loss"]["pde"][0])
    assert monitor.records == [record] and not lost_keys(swept["diagnosis"], record["diagnosis"])
    assert {"step", "precision", "drift", "eigenvalues", "status", "findings"} <= set(record)


def test_the_tables_of_a_study_take_their_keys():
    dump = stored("format1-solve")["study"]
    study = pinntk.Study(
        **{key: dump[key] for key in dump if key not in ("terms", "network", "kernel", "training")},
        terms={name: pinntk.Term(**term) for name, term in dump["terms"].items()},
        network=pinntk.Network(**dump["network"]),
        kernel=pinntk.Prior(**dump["kernel"]),
        training=pinntk.Training(**dump["training"]),
    )
    again = pinntk.load_study(source=study, overrides={"training.steps": 7})
    assert again.training == study.training.changed(steps=7) and again.terms == study.terms
    assert {"poisson", "schroedinger", "wave"} < set(pinntk.examples())
    assert issubclass(pinntk.NoKernelError, pinntk.InputError)
    assert isinstance(pinntk.InputError("cause"), ValueError)


def test_operators_and_kernels_take_their_arguments():
    def square(x):
        return x[0] ** 2

    x = jnp.array([3.0])
    for operator, expected in [
        (pinntk.schroedinger(potential=1.0, hbar=1.0, mass=0.5), 7),
        (pinntk.diffusion(kappa=2.0), -4),
        (pinntk.helmholtz(speed=1.0, omega=2.0), -38),
        (pinntk.bessel(order=1.0), 108),
    ]:
        assert operator(square, x) == pytest.approx(expected)
    assert pinntk.wave(speed=2.0)(square, jnp.ones(2)) == pytest.approx(-2)
    solid = pinntk.elasticity(lam=1.0, mu=1.0, stiffness=None)
    assert solid(lambda y: y**2, jnp.ones(2)).tolist() == pytest.approx([-6, -6])

    ends = [pinntk.functionals(operator=lambda u, x: u(x), points=[p], fields=1) for p in (0, 1)]
    rows = pinntk.concatenate(batches=ends)
    smooth = pinntk.SquaredExponential(variance=2.0, lengthscale=1.0)
    network = pinntk.Network(depth=1, width=8, activation="erf")
    twin = pinntk.stax.serial(
        pinntk.stax.Dense(8, 1.5, 0.5), pinntk.stax.Erf(), pinntk.stax.Dense(1, 1.5, 0.5)
    )
    limit = pinntk.infinite_kernel(network=network, domain=1, fields=1, kind="ntk", seed=0)
    line = pinntk.as_model((lambda p, x: p[0] + p[1] * x, jnp.zeros(2)), 1)
    for kernel, at_one in [
        (smooth, 2),
        (pinntk.Matern(variance=2.0, lengthscale=1.0, nu=1.5), 2),
        (pinntk.Periodic(variance=2.0, lengthscale=1.0, period=3.0), 2),
        (pinntk.Polynomial(variance=2.0, lengthscale=1.0, offset=1.0, degree=3), 16),
        (pinntk.RandomFourier(variance=2.0, lengthscale=1.0, features=8, seed=1), 2),
        (pinntk.Function(function=lambda x, y: 1 + x @ y, params=None), 2),
        (pinntk.finite_kernel(model=line, dimension=1, engine="auto"), 2),
        (pinntk.infinite_kernel(twin, engine="neural-tangents"), limit.diagonal(rows)[1]),
    ]:
        assert kernel.matrix(rows)[1, 1] == pytest.approx(at_one)

    modes = pinntk.dynamics(matrix=smooth.matrix(rows), row_weights=0.5)
    assert modes.stability_limit == pytest.approx(1 / (1 + np.exp(-0.5)))
    assert pinntk.prove(kernel=smooth, rows=rows, most_bits=256)["status"] == "positive-definite"
    process = pinntk.GaussianProcess(kernel=smooth, prior_mean=None).condition(rows, 1.0, noise=0.1)
    fitted = pinntk.fit(posterior=process, steps=3, rate=0.1).posterior
    assert fitted.log_marginal_likelihood() > process.log_marginal_likelihood()
