"""The study that is printed for two materials under one network."""

import tomllib

import numpy as np
import pytest

import pinntk
from pinntk.problem.problem import Problem
from pinntk.study.materials import materials_of

BAR = pinntk.load_study(
    "weak_bar", {"terms.pde.form": "strong", "terms.pde.points": 32, "training.steps": 20}
)
PLATE = {
    "domain": {"x": [-1, 1], "y": [-1, 1]},
    "shapes": {"disc": {"ball": {"x": 0, "y": 0}, "radius": 0.5}},
    "define": {"k": "where(disc, 3, 1)"},
}


def printed(text):
    return tomllib.loads(text.partition("\n\n")[2])


def test_the_refusal_prints_a_study_that_the_true_solution_meets():
    with pytest.raises(pinntk.InputError, match="discontinuous at x = 0") as refusal:
        pinntk.spectrum(BAR)
    problem = Problem.of(pinntk.load_study(printed(str(refusal.value))))
    solution = problem.state({"u": BAR.exact["u"]})
    assert [len(term) for term in problem.terms] == [32, 2, 2]
    assert all(np.abs(term.residuals(solution, {})).max() < 1e-12 for term in problem.terms)


@pytest.mark.parametrize(
    "changes", [{"terms.pde.equation": "k*u_xx = 0"}, {"terms.pde.form": "weak", "target": 1e-4}]
)
def test_the_finding_prints_a_study_that_succeeds(changes):
    findings = pinntk.analyse(BAR, overrides=changes)["findings"]
    (finding,) = (one for one in findings if one["kind"] == "interface")
    assert "x = 0.4" in finding["evidence"] and not finding["overrides"]
    assert pinntk.analyse(printed(finding["remedy"]))["error"]["relative_l2"] < 1e-4


@pytest.mark.parametrize(
    ("equation", "fields", "joined", "networks"),
    [
        ("-div(k*grad(u)) + u_x = 1", ["u"], ["u", "k*dn(u)"], 2),
        (["[p, q] = k*grad(u)", "p_x + q_y = 1"], ["u", "p", "q"], ["u", "nx*p + ny*q"], 2),
        ("diff(k*u_x, x) + u_yy = 0", ["u"], ["u", "k*nx*u_x + ny*u_y"], 2),
        ("div(k*(2 + sign(x))*grad(u)) = 0", ["u"], None, 4),
    ],
)
def test_the_joint_has_the_normal_flux(equation, fields, joined, networks):
    terms = {"pde": {"equation": equation, "points": 8}}
    study = tomllib.loads(materials_of(pinntk.Study(**PLATE, fields=fields, terms=terms)).text)
    assert len(study["networks"]) == networks
    assert not joined or study["terms"]["joint"]["equation"] == [f"jump({f}) = 0" for f in joined]


@pytest.mark.parametrize("equation", ["laplace(u) = k*u + k", "div((1 + abs(x))*grad(u)) = k"])
def test_a_jump_outside_the_flux_is_no_interface(equation):
    terms = {"pde": {"equation": equation, "points": 8}}
    assert materials_of(pinntk.Study(**PLATE, terms=terms)) is None
