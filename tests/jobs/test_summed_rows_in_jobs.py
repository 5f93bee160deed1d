"""Joints, weak forms and integrals in each job, against their closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.training.controls.ceiling import Ceiling

SMALL = {"depth": 1, "width": 8, "parameterization": "standard"}
NEWTON = {"optimizer": "gauss-newton", "steps": 25, "checkpoints": 2}
WEAK = pinntk.load_study("weak_bar", {"network": SMALL, "training": NEWTON, "terms.pde.points": 48})
VOLTERRA = pinntk.load_study("volterra", {"network": SMALL, "training": NEWTON})
BAR = {
    "domain": {"x": [0, 1]},
    "shapes": {"left": {"inside": "x < s"}},
    "define": {"s": 0.4, "k": "where(left, 1, 100)", "q": "1/(s + (1 - s)/100)"},
    "exact": {"u": "where(left, q*x, 1 - q*(1 - x)/100)"},
    "terms": {
        "pde": {"equation": "div(k*grad(u)) = 0", "points": 32},
        "ends": {"equation": "u = x", "on": "boundary"},
        "joint": {"equation": ["jump(u) = 0", "jump(k*dn(u)) = 0"], "on": "left"},
    },
    "networks": {
        name: SMALL | {"fields": ["u"], "on": on}
        for name, on in {"a": "left", "b": "domain - left"}.items()
    },
    "training": NEWTON,
}
STUDIES = {"joint": BAR, "weak": WEAK, "volterra": VOLTERRA}


def assert_holds(result):
    low, high = result["diagnosis"]["error_range"]
    assert low <= result["error"]["relative_l2"] <= high


@pytest.mark.parametrize("name", STUDIES)
def test_the_verdict_is_right_on_a_full_and_on_a_short_run(name):
    for steps, target, verdict in ((25, 0.05, "success"), (1, 0.005, "failure")):
        changes = {"training.steps": steps, "target": target}
        result = pinntk.analyse(STUDIES[name], overrides=changes)
        assert (result["error"]["relative_l2"] < target) == (verdict == "success")
        assert result["diagnosis"]["verdict"] == verdict and result["validity"]["guaranteed"]
        assert_holds(result)


def test_the_flux_of_a_stiff_material_does_not_drown_the_value_at_its_joint():
    (ceiling,) = Ceiling.where_needed((experiment := Experiment(pinntk.load_study(BAR))).plan.roles)
    value, flux = ceiling.weigh(experiment.start.objective, [])[-1].tolist()
    assert (value, flux) == pytest.approx((1, (2 / 101) ** 2))


def test_two_networks_are_saved_and_evaluated_as_one_field(tmp_path):
    pinntk.analyse(BAR, out=tmp_path)
    assert "as a function of x on domain - left" in (tmp_path / "report.html").read_text()
    loaded, flux = pinntk.load(tmp_path), 1 / 0.406
    assert loaded.predict([0.2, 0.7]).ravel() == pytest.approx([0.2 * flux, 1 - 0.003 * flux], 1e-4)
    assert loaded.predict([0.2, 0.7], "k*u_x").ravel() == pytest.approx(flux, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "kernel", "most"),
    [
        ("joint", None, 1e-4),
        ("joint", {"name": "squared_exponential", "fit": True, "steps": 5}, 1e-3),
        ("volterra", {"name": "squared_exponential"}, 1e-4),
        ("weak", {"name": "matern", "lengthscale": 0.1}, 0.02),
    ],
)
def test_a_gaussian_process_solves_it(name, kernel, most):
    study = "weak_bar" if name == "weak" else STUDIES[name]
    result = pinntk.solve(study, overrides={"kernel": kernel} if kernel else {})
    assert result["error"]["relative_l2"] < most


def test_varying_a_network_that_gives_no_field_is_named():
    table = pinntk.compare(BAR, {"network.width": [4, 8]}, seeds=1)
    assert any("vary networks.NAME.width" in note for note in table.summary["notes"])


def test_a_sweep_moves_the_joint():
    training = {"optimizer": "adam", "steps": 300, "learning_rate": 1e-2, "checkpoints": 2}
    study = BAR | {"training": training}
    table = pinntk.sweep(study, {"define.s": [0.3, 0.6]})
    alone = pinntk.analyse(study, overrides={"define.s": 0.6})["error"]["relative_l2"]
    assert table["relative_l2_error"].tolist()[1] == pytest.approx(alone, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_it_is_compared_and_cured(name):
    adam = {"training": {"optimizer": "adam", "steps": 20}, "target": 0.02}
    key = "networks.a.width" if name == "joint" else "network.width"
    compared = pinntk.compare(STUDIES[name], {key: [4, 8]}, overrides=adam)
    assert (compared["status"] == "finished").all()
    cured = pinntk.cure(STUDIES[name], overrides=adam, minutes=2)
    assert cured["cure"]["reached"] and cured["error"]["relative_l2"] < 0.02


def test_a_network_that_cheats_its_quadrature_is_found_out():
    changes = {"terms.memory.nodes": 2, "target": 1e-3}
    result = pinntk.analyse(VOLTERRA, overrides=changes)
    (finding,) = result["findings"]
    assert result["diagnosis"]["verdict"] == "failure" and finding["kind"] == "coarse-quadrature"
    assert_holds(result)
    assert_holds(cured := pinntk.analyse(VOLTERRA, overrides=changes | finding["overrides"]))
    assert cured["diagnosis"]["verdict"] == "success"


def judged(equation, function, domain=None, **term):
    terms = {"it": {"equation": equation, "points": 16} | term}
    if domain:
        terms["wall"] = {"equation": "u = exp(y)*sin(x)", "on": "boundary", "points": 16}
    model = (lambda p, x: p * function(x)), np.ones(1)
    return pinntk.diagnose({"domain": domain or {"x": [0, 1]}, "terms": terms}, model)["diagnosis"]


def test_a_peak_that_every_usual_rule_misses_is_no_success():
    peak = "exp(-((x - 0.5)/0.0005)^2)/0.0005/sqrt(pi)"
    assert judged(f"u + integral({peak}*u) = 2 + x", lambda x: 2 + x)["verdict"] != "success"


def test_a_thin_step_in_an_integrand_leaves_one_solution():
    equation = "u + integral(where(abs(x - 0.437) < 0.001, 500, 0)*u) = 2.437 + x"
    assert judged(equation, lambda x: 1.001 + x)["verdict"] == "success"


@pytest.mark.slow
def test_a_weak_form_in_a_plane_is_confirmed():
    square, near = {"x": [0, 1], "y": [0, 1]}, lambda x: 1.01 * jnp.exp(x[1]) * jnp.sin(x[0])
    low, high = judged("laplace(u) = 0", near, square, form="weak")["error_range"]
    assert low < 0.01 < high < 0.02


STRING = {
    "domain": {"x": [0, 1]},
    "unknowns": {"E": 90.0},
    "exact": {"u": "sqrt(2)*sin(pi*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = E*u", "points": 32},
        "ends": {"equation": "u = 0", "on": "boundary"},
        "norm": {"equation": "integral(u^2) = 1"},
    },
    "network": SMALL,
    "training": NEWTON,
}


@pytest.mark.parametrize("sign", ["+", "-"])
def test_the_lowest_state_is_reached_from_a_high_start_and_judged_up_to_its_sign(sign):
    result = pinntk.analyse(STRING, overrides={"lowest": "E", "exact.u": f"{sign}2^0.5*sin(pi*x)"})
    assert result["diagnosis"]["unknowns"]["E"]["value"] == pytest.approx(np.pi**2, rel=1e-3)
    assert result["diagnosis"]["verdict"] == "success"
    assert not result["diagnosis"]["other_solutions"]
    assert_holds(result)


def test_the_lowest_eigenvalue_is_within_reach_of_where_it_really_starts():
    changes = {"lowest": "E", "training": {"optimizer": "adam", "steps": 50}, "target": 1e-6}
    result = pinntk.analyse(STRING, overrides=changes)
    assert result["diagnosis"]["verdict"] == "failure"
    assert "in its place" not in str(result["findings"])


def test_an_excited_state_fails_only_where_the_lowest_is_sought():
    excited = (lambda p, x: p[0] * np.sqrt(2) * jnp.sin(p[1] * x)), np.array([1.0, 2 * np.pi])
    study = STRING | {"unknowns": {"E": 4 * np.pi**2}}
    assert pinntk.diagnose(study, excited)["diagnosis"]["verdict"] == "success"
    result = pinntk.diagnose(study | {"lowest": "E"}, excited)
    assert result["diagnosis"]["verdict"] == "failure"
    assert result["diagnosis"]["unknowns"]["E"]["estimate"] == pytest.approx(np.pi**2)
    assert_holds(result)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lowest": "e"}, "did you mean 'E'"),
        ({"unknowns.c": 1.0, "terms.pde.equation": "-c*u_xx = E*u"}, "the only one"),
        ({"terms.pde.equation": "-u_xx = E^2*u"}, "must be linear in E"),
        ({"terms.pde.equation": "u^3 - u_xx = E*u"}, "terms.pde is nonlinear"),
        ({"terms.norm.equation": "integral(u) = 0"}, "exactly one equation"),
    ],
)
def test_a_problem_with_no_lowest_state_is_refused(changes, words):
    with pytest.raises(pinntk.InputError, match=f"lowest: .*{words}"):
        pinntk.analyse(STRING, overrides={"lowest": "E"} | changes)
