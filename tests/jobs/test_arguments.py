"""No argument is passed over in silence."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.jobs import arguments

STUDY = """
[domain]
x = [0, 1]
[unknowns]
slope = 1
[terms.law]
equation = "u_x = slope"
points = 5
[terms.ends]
equation = "u = 4*x"
on = "boundary"
"""
FACTORIES = """
import numpy

def line():
    return (lambda p, x: p[0] + p[1] * x), numpy.array([0.0, 4.0])

def forgetful():
    line()

def number():
    return 3

def sized(width):
    return line()
"""
LINE = (lambda p, x: p[0] + p[1] * x), np.array([0.0, 4.0])
FIT = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 3}}}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(pinntk.Result, "html", lambda _: "")
    Path("s.toml").write_text(STUDY)
    Path("factories.py").write_text(FACTORIES)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "command", ["analyse", "diagnose", "cure", "solve", "spectrum", "kernel --out K.npy", "sweep"]
)
@pytest.mark.parametrize(
    ("factory", "cause"), [("forgetful", "None"), ("number", "int"), ("sized", "width")]
)
def test_a_function_that_gives_no_model_is_refused(command, factory, cause):
    outcome = run(f"{command} s.toml --model factories:{factory}")
    assert outcome.exit_code == 2 and cause in outcome.stderr
    assert not list(Path().rglob("summary.json"))


@pytest.mark.parametrize("command", ["analyse", "diagnose", "cure", "solve", "spectrum"])
def test_a_command_for_one_model_refuses_two(command):
    outcome = run(f"{command} s.toml --model factories:line --model network")
    assert outcome.exit_code == 2 and "takes one" in outcome.stderr


def test_a_setting_that_a_later_one_overrules_is_named(monkeypatch):
    seen = {}

    def analyse(study, **options):
        seen.update(options, study=study)
        raise pinntk.InputError("far enough")

    monkeypatch.setattr("pinntk.analyse", analyse)
    width = "--set network.width=3 --set network={depth=1} --set network.width=5"
    flags = f"--seed 1 --seed 2 --no-train --train --json --json {width} --set target=0.5"
    said = run(f"analyse s.toml {flags} --target 0.25").stderr
    for flag in ("--seed", "--no-train", "--set network.width", "--set target"):
        assert flag in said
    assert "--json" not in said and (seen["seed"], seen["train"]) == (2, True)
    study = seen["study"]
    assert (study.network.width, study.network.depth, study.target) == (5, 1, 0.25)


def test_diagnose_asks_for_the_trained_unknowns():
    start = "diagnose s.toml --model factories:line --json"
    asked = run(start)
    assert asked.exit_code == 2 and "--unknown slope=VALUE" in asked.stderr
    assert "NAME=VALUE" in run(f"{start} --unknown 4").stderr
    assert "did you mean 'slope'" in run(f"{start} --unknown slope=4 --unknown slop=4").stderr
    for flags in ("--unknown slope=4", "--set unknowns.slope=4"):
        diagnosis = json.loads(run(f"{start} {flags}").stdout)["diagnosis"]
        assert (diagnosis["verdict"], diagnosis["unknowns"]["slope"]["value"]) == ("success", 4)
    with pytest.raises(pinntk.InputError, match="starting value of slope"):
        pinntk.diagnose("s.toml", LINE)


def test_the_unknowns_of_a_study_that_a_program_built_are_judged_with_a_warning(caplog):
    result = pinntk.diagnose(pinntk.load_study("s.toml", {"unknowns.slope": 4}), LINE)
    assert result["diagnosis"]["verdict"] == "success"
    assert "own slope = 4" in caplog.text and "own slope = 4" in " ".join(result["notes"])


def test_a_model_that_pinntk_trained_brings_its_unknowns():
    model = pinntk.diagnose("s.toml", LINE, unknowns={"slope": 4}).model
    assert pinntk.diagnose("s.toml", model)["diagnosis"]["unknowns"]["slope"]["value"] == 4
    study = pinntk.load_study("s.toml")
    assert arguments.trained_unknowns(study, model, {"slope": 2}, {}) == {"slope": 2}


def test_arguments_that_would_have_no_effect_are_refused():
    residuals = pinntk.Residuals({"fit": lambda p, x: p[0]}, {"fit": [0.5]}, {"x": (0, 1)})
    classical = FIT | {"kernel": {}}
    for name, call in [
        ("unknowns", lambda: pinntk.diagnose(residuals, LINE, unknowns={"k": 1})),
        ("model", lambda: pinntk.solve(classical, model=LINE)),
        ("model", lambda: pinntk.spectrum(classical, model=LINE)),
        ("stax", lambda: pinntk.kernel_matrix(classical, stax=object())),
        ("stax", lambda: pinntk.kernel_matrix("poisson", finite=True, stax=object())),
        ("seed", lambda: pinntk.sweep(FIT, seeds=[1, 2], seed=3)),
    ]:
        with pytest.raises(pinntk.InputError, match=f"^{name}: it would have no effect"):
            call()


@pytest.mark.parametrize("name", ["points", "unknowns", "optimizer_state"])
def test_a_deepxde_model_takes_no_state_from_elsewhere(name):
    foreign = type("Model", (), {"__module__": "deepxde.model"})()
    with pytest.raises(pinntk.InputError, match=f"^{name}: it would have no effect"):
        pinntk.diagnose(foreign, **{name: {"a": 1}})


def test_options_that_change_nothing_get_a_warning(caplog):
    options = {"seed": 3, "engine": "taylor", "target": 0.5, "overrides": {"network.width": 9}}
    pinntk.kernel_matrix(FIT, finite=True, model=LINE, **options)
    for name in ("The seed", "The engine", "The target", "network.width"):
        assert f"{name} has no effect" in caplog.text
