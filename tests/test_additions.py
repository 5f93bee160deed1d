"""The table in docs/code.md: a feature is one new file and one line, here in a copy of pinntk."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pinntk


def documented(name):
    """The example in docs/code.md that defines this class."""
    page = (Path(__file__).parents[1] / "docs/code.md").read_text("utf-8")
    return next(b for b in re.findall(r"```py\n(.*?)```", page, re.S) if f"class {name}(" in b)


ADDITIONS = {
    ("training/optimizers", "rmsprop", "RMSProp"): """
import optax
from pinntk.training.optimizers.base import Optimizer

class RMSProp(Optimizer):
    label, automatic_step = "RMSProp", 0.002

    def transformation(self):
        return optax.with_extra_args_support(optax.rmsprop(self.schedule))
""",
    ("training/controls", "by_rows", "ByRows"): """
from pinntk.training.controls.base import Weighting

class ByRows(Weighting):
    def sizes(self, objective, state):
        return [float(len(term)) for term in objective.terms]
""",
    ("networks/architectures", "squared", "Squared"): """
from pinntk.networks.architectures.base import Architecture

class Squared(Architecture):
    @staticmethod
    def forward(layers, activate, h):
        for layer in layers[:-1]:
            h = activate(layer(h))
            h = h * h
        return layers[-1](h)
""",
    ("error/estimators", "line", "Line"): documented("Line"),
    ("diagnosis/rules", "haste", "Haste"): documented("Haste"),
}
STUDY = """
domain = {x = [0, 1]}
exact = {u = "9*x"}
terms.pde = {equation = "u_x = 9", points = 6}
terms.ends = {equation = "u = 9*x", on = "boundary"}
network = {architecture = "squared", depth = 1, width = 4}
training = {optimizer = "rmsprop", weighting = "by_rows", steps = 3, checkpoints = 2}
"""
JOB = """
import jax, pinntk
result = pinntk.analyse("study.toml", out="out")
slope = jax.jacfwd(result.model)(jax.numpy.array([0.5]))
assert abs(pinntk.load("out").predict([0.5], "u_x") - slope).max() < 1e-5
"""


def test_an_optimiser_a_weighting_an_architecture_an_estimator_and_a_rule(tmp_path):
    package = shutil.copytree(Path(pinntk.__file__).parent, tmp_path / "pinntk")
    for (folder, name, title), text in ADDITIONS.items():
        (package / folder / f"{name}.py").write_text(text)
        table = package / folder / "__init__.py"
        line = f'        "{name}": "{name}:{title}",\n'
        table.write_text(table.read_text().replace("    {\n", f"    {{\n{line}"))
    (tmp_path / "study.toml").write_text(STUDY)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", JOB], cwd=tmp_path, env=environment, check=True)
    summary = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))
    assert summary["training"]["weight_factors"]["ends"][-1] == pytest.approx(8 / 2)
    assert "squared architecture" in summary["missing"]["infinite"]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "RMSProp at step size 0.002" in page and "Only 3 steps were taken." in page
    assert summary["diagnosis"]["method"] == "line"
    assert summary["diagnosis"]["estimated_error"] == pytest.approx(summary["error"]["relative_l2"])
