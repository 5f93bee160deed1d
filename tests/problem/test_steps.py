"""Steps outside the divergence get a note, and hidden jumps under a derivative are refused."""

import logging

import pytest

import pinntk
from pinntk.errors import InputError
from pinntk.jobs.analyse import run_analysis
from pinntk.problem.space import Space
from pinntk.study.experiment import Experiment

SLAB = {"x": [-1, 1], "y": [-1, 1], "t": [0, 1]}
STEP = "where(x < 0.3, 2, 7)"


def set_up(equation, k=STEP, terms=None, **more):
    stated = {"heat": {"equation": equation, "points": 4}} | (terms or {})
    study = {"domain": SLAB, "fields": ["u", "q"], "define": {"k": k}, "terms": stated}
    return Experiment(pinntk.load_study(study | more))


@pytest.mark.parametrize(
    ("equation", "k"),
    [
        ("k*laplace(u) = 1", STEP),
        ("u_t = k*u_xx", "3 + sign(x - 0.3)"),
        ("u_tt + u_xxxx/k = 0", "1 + heaviside(x - 0.3)"),
        ("u_t = k*(1 + u^2)*u_xx", STEP),
        ("where(x < 0.3, u_xx, 5*u_xx) = 1", 1),
        (["(x < 0.3)*u_xx = 0", "(x >= 0.3)*5*u_xx = 0"], 1),
        ("k*u_xx = 1", {"table": {"x": [-0.7, 1.3], "k": [2, 7]}, "interpolation": "nearest"}),
    ],
)
def test_a_step_outside_the_divergence_gets_a_note_with_its_place(equation, k):
    (note,) = set_up(equation, k).problem.layer_notes
    assert "terms.heat" in note and "x = 0.3" in note and "no flux condition" in note


JOINT = {"joint": {"equation": ["u = q", "2*u_x = 7*q_x"], "points": [[0.3, 0, 0.5]]}}


@pytest.mark.parametrize(
    ("equation", "k", "terms"),
    [
        ("u_xx = k", STEP, None),
        ("k*u_t = u_xx + k*u + k*u_x", STEP, None),
        ("u_xx + k*u_yy = 0", STEP, None),  # no flux along y crosses this joint
        ("u_t = k*u_xx", "where(t < 0.5, 1, 2)", None),
        ("k*u_xx = 1", "where(x < 4, 1, 2)", None),
        ("k*u_xx = 1", "abs(x)", None),
        (["q = k*u_x", "q_x = 1"], STEP, None),
        (["q = k*u_x", "q_x = 1", "k*u_xx = 1"], STEP, None),
        (["(x < 0.3)*k*u_xx = 0", "(x > 0.3)*k*q_xx = 0"], STEP, None),
        (["k*u_xx = 0", "k*q_xx = 0"], STEP, JOINT),
    ],
)
def test_other_steps_get_none(equation, k, terms):
    assert not set_up(equation, k, terms).problem.layer_notes


def test_the_note_is_logged_before_training_and_kept_in_the_summary(caplog):
    tiny = {"network": {"depth": 1, "width": 2}, "training": {"steps": 0}}
    experiment = set_up("k*u_xx = 1", domain={"x": [0, 1]}, fields=["u"], **tiny)
    with caplog.at_level(logging.WARNING, "pinntk"):
        notes = run_analysis(experiment).notes
    assert "no flux condition" in notes[0] and notes[0] in caplog.text


@pytest.mark.parametrize(
    ("equation", "place"),
    [
        ("diff(atan2(y - 0.2, x)*u, y) = 0", "y = 0.2"),
        ("laplace(u) = laplace(sin(atan2(y, x)/2))", "y = 0"),
        ("diff(atan(y/(x - 0.4))*u, x) = 0", "x = 0.4"),
        ("u_xx = diff(sqrt((x - 0.4)^2), x, 2)", "x = 0.4"),
        ("u_xx = diff(acos(cos(2*x - 1)), x, 2)", "x = 0.5"),
        ("u_x = diff(atan(tan(x + 1)), x)", "x = 0.570796"),
    ],
)
def test_a_hidden_jump_under_a_derivative_is_refused(equation, place):
    with pytest.raises(InputError, match=f"terms.heat.*discontinuous at .*{place}"):
        _ = set_up(equation).problem


@pytest.mark.parametrize(
    "formula",
    [
        "atan2(y, x + 1.5)",
        "atan2(y + 1, x)",  # whose cut lies on a face
        "cos(3*atan2(y, x))",
        "sqrt(x^2 + y^2)",
        "(exp(x) - 1)/x + exp(-1/x^2)",
        "sqrt(x^2 + 1e-8)",
        "diff(erf(x/0.005), x)",  # whose tail underflows
        "atan2(q, u)",
    ],
)
def test_a_formula_without_a_jump_in_the_domain_can_be_differentiated(formula):
    assert len(set_up(f"u = laplace({formula})").problem.terms[0]) == 4


def test_a_cut_may_lie_outside_the_region_or_in_a_stored_models_definitions():
    slit = {"shapes": {"slit": {"box": {"x": [-1, 0], "y": [-0.01, 0.01]}}}}
    assert set_up("u = laplace(atan2(y, x))", region="domain - slit", **slit).problem.terms
    stored = Space(SLAB, define={"swirl": "diff(atan2(y, x), y)"})
    assert len(stored.scope.components("swirl")) == 1
