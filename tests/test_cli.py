import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app

STUDY = """
[domain]
x = [0, 1]

[define]
kappa = "where(x < 0.5, 1, 10)"

[terms.pde]
equation = "u_x + kappa*u = 1"
points = 6

[terms.start]
equation = "u = 0"
on = "x = 0"

[network]
depth = 1
width = 8
activation = "erf"

[training]
steps = 5
"""


@pytest.fixture(autouse=True)
def study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(STUDY)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_analyse_prints_only_json_and_writes_its_folder(tmp_path):
    result = run(
        "analyze", "mine.toml", "--json", "--set", "training.optimizer=adam", "--seed", "3"
    )
    summary = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (summary["format"], summary["seed"], summary["training"]["optimizer"]) == (1, 3, "adam")
    assert "Training" in result.stderr
    written = {path.name for path in (tmp_path / "pinntk-out/mine").glob("[!.]*")}
    assert written == {"report.html", "summary.json", "arrays.npz"}


def test_a_model_from_a_factory_is_diagnosed_from_a_pilot(tmp_path):
    factory = "import numpy\ndef make():\n    return lambda p, x: p * x, numpy.ones(1)\n"
    (tmp_path / "own_model.py").write_text(factory)
    options = "--model", "own_model:make", "--no-train", "--set", "training.steps=5000", "--json"
    summary = json.loads(run("analyse", "mine.toml", *options).stdout)
    assert (summary["training"]["parameters"], summary["spectra"]["infinite"]) == (1, None)
    assert (summary["training"]["steps"][-1], summary["diagnosis"]["forecast_steps"]) == (500, 4500)
    assert run("analyse", "mine.toml", "--model", "own_model:absent").exit_code == 2


def test_kernel_and_spectrum_agree():
    assert run("kernel", "mine.toml", "--out", "K.npy").exit_code == 0
    eigenvalues = np.linalg.eigvalsh(np.load("K.npy"))[::-1]
    listed = json.loads(run("spectrum", "mine.toml", "--json", "--tolerance", "1e-3").stdout)
    kept = eigenvalues[eigenvalues >= 1e-3 * eigenvalues[0]]
    assert len(kept) < len(eigenvalues)
    assert listed["spectra"]["infinite"]["eigenvalues"] == pytest.approx(kept)
    assert "Finite width, by block" in run("spectrum", "mine.toml", "--finite").stdout


def test_examples_print_studies_that_load(tmp_path):
    listing = run("examples").stdout
    for name in pinntk.examples():
        assert name in listing
        (tmp_path / "copy.toml").write_text(run("examples", name).stdout)
        assert pinntk.load_study("copy.toml").terms == pinntk.load_study(name).terms


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("network.widht=3", "network.widht: unknown key; did you mean 'width'?"),
        ("network.activation=tahn", "network.activation: input should be 'tanh'"),
        ("network.depth=0", "network.depth: input should be greater than or equal to 1"),
        ("training.learning_rate=-1", "training.learning_rate: expected a positive number"),
        ("define.kapa=2", "did you mean 'kappa'?"),
        ("define.x=2", "define: the name 'x' is already used in domain"),
        ("domain.x=[1, 0]", "domain.x: the low end"),
        ("terms.pde.equation=u_x + = 1", "terms.pde.equation: expected a number"),
        ("terms.pde.equation=u_x = foo", "terms.pde.equation: unknown name 'foo'"),
        ("terms.pde.equation=x = 1", "involves none of the fields"),
        ("terms.pde.equation=div(kappa*grad(u)) = 0", "discontinuous at x = 0.5"),
        ("terms.pde.equation=dn(u) = 0", "terms.pde.equation: dn(...) needs a face"),
        ("terms.pde.equation=u*u_x = 0", "terms.pde is not linear"),
        ("terms.pde.equation=1e200*u_x = 0", "not finite"),
        ("terms.pde.points=0", "terms.pde.points: the term has no points"),
        ("terms.pde.points=[]", "terms.pde.points: the term has no points"),
        ("terms.pde.points=[0.5, 1.5]", "terms.pde.points: point 2, [1.5], is outside"),
        ("terms.pde.points=1000000000", "more than the limit"),
        ("terms.pde.points=1000000", "memory budget"),
        ("terms.pde.weight=0", "terms.pde.weight: it must be positive"),
        (
            "terms.start.equation=u/x = 0",
            "terms.start.equation: a coefficient or right side is not finite",
        ),
        ("terms.start.on=x = 0.5", "terms.start.on: 'x = 0.5' is not a face"),
        ("network.activation=relu", "does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(change, message, tmp_path):
    result = run("kernel", "mine.toml", "--out", "K.npy", "--set", change)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "K.npy").exists()


def test_bad_files_and_folders(tmp_path):
    (tmp_path / "broken.toml").write_text("[domain\n")
    (tmp_path / "report.html").write_text("mine")
    assert "line 1" in run("spectrum", "broken.toml").stderr
    assert "did you mean 'poisson'" in run("spectrum", "poison").stderr
    assert "did not write" in run("analyse", "mine.toml", "--out", ".").stderr
    assert (tmp_path / "report.html").read_text() == "mine"


def test_every_public_name_loads_and_the_command_line_starts_without_jax():
    assert all(getattr(pinntk, name) for name in pinntk.__all__)
    code = "import sys, pinntk.cli; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


WITHOUT_JAX = """
import json, sys
from typer.testing import CliRunner
from pinntk.cli import app
for arguments, code, words in json.loads(sys.argv[1]):
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == code and words in done.output, (arguments, done.output)
    assert "jax" not in sys.modules, arguments
"""


def test_help_examples_and_refusals_of_syntax_never_import_jax(tmp_path):
    texts = {
        "toml": "[domain\n",
        "key": STUDY + "optimizer = 'adam'\nstep = 3\n[kernel]\nname = 'matern'",
        "formula": STUDY.replace("kappa*u", "kappa*(u") + "batch = 4",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.toml").write_text(text)
    cases = [
        (["--help"], 0, "check"),
        (["analyse", "--help"], 0, "--seed"),
        (["examples"], 0, "burgers"),
        (["examples", "wave"], 0, "[domain]"),
        (["analyse", "toml.toml", "--memory", "4GB", "--model", "flax.nnx:Linear"], 2, "line 1"),
        (["sweep", "poisson", "toml.toml"], 2, "line 1"),
        (["solve", "key.toml"], 2, "training.step"),
        (["spectrum", "formula.toml"], 2, "terms.pde.equation: expected"),
        (["analyse", "wave", "--set", "exact.u=2 x"], 2, "exact.u: expected"),
    ]
    subprocess.run([sys.executable, "-c", WITHOUT_JAX, json.dumps(cases)], check=True, cwd=tmp_path)
