"""A parameter is a coordinate that is neither space nor time."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles

SLAB = {"domain": {"a": [1, 2], "x": [0, 1], "y": [0, 1]}, "parameters": ["a"]}


def term_of(study=SLAB, **term):
    stated = study | {"terms": {"only": {"points": 64} | term}}
    return Problem.of(pinntk.load_study(stated)).terms[0]


def applied(term, function):
    """The term's rows for the field `function`, with their points."""
    rows = term.residuals(lambda x: function(*x)[None], {})
    return np.asarray(rows), np.asarray(term.points).T


@pytest.mark.parametrize(
    "equation",
    [
        "-laplace(u) = 0",
        "-div(grad(u)) = 0",
        pinntk.diffusion(),
        pinntk.diffusion(lambda x: 1 + 0 * x[0]),
        pinntk.schroedinger(),
        pinntk.helmholtz(omega=0.0),
    ],
)
def test_vector_calculus_skips_a_parameter(equation):
    found, (a, x, _) = applied(term_of(equation=equation), lambda a, x, y: a**3 * (x**3 + y**2))
    np.testing.assert_allclose(found, -(a**3) * (6 * x + 2))


def test_the_wave_operator_takes_no_parameter_for_its_time():
    study = {"domain": {"x": [0, 1], "s": [0, 1], "c": [1, 2]}, "parameters": "c"}
    term = term_of(study, equation=pinntk.wave(lambda x: x[2]))
    found, _ = applied(term, lambda x, s, c: jnp.sin(x - c * s))
    np.testing.assert_allclose(found, 0, atol=1e-12)


def test_a_derivative_along_a_parameter_can_still_be_asked_for():
    found, (a, x, _) = applied(term_of(equation="u_a = 0"), lambda a, x, y: a**2 * x)
    np.testing.assert_allclose(found, 2 * a * x)


def test_the_boundary_has_no_face_at_a_parameters_ends():
    a, x, y = np.asarray(term_of(equation="u = 0", on="boundary").points).T
    assert (np.isin(x, [0, 1]) | np.isin(y, [0, 1])).all()
    assert 1 < a.min() < 1.1 and 1.9 < a.max() < 2


def test_a_wall_that_moves_with_a_parameter_has_its_normal_in_space():
    disc = {"shapes": {"disc": {"inside": "x^2 + y^2 < a^2"}}, "region": "disc"}
    study = {"domain": {"a": [1, 2], "x": [-3, 3], "y": [-3, 3]}, "parameters": "a"} | disc
    term = term_of(study, equation="dn(u) = 0", on="boundary")
    found, (a, x, y) = applied(term, lambda a, x, y: x**2 + y**2 + 5 * a)
    np.testing.assert_allclose(np.hypot(x, y), a, rtol=1e-6)
    np.testing.assert_allclose(found, 2 * a, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "walls"),
    [
        ({"inside": "a + b < 1"}, [0, 1]),
        ({"inside": "max(x - 0.9, a + b - 1) < 0"}, [0, 0.9]),
        ({"ball": {"t": 0, "a": 0}, "radius": 1}, [0, 1]),
    ],
)
def test_a_limit_on_the_parameters_is_no_wall(shape, walls):
    study = {"domain": dict.fromkeys("xtab", (0, 1)), "parameters": ["a", "b"]}
    study |= {"shapes": {"allowed": shape}, "region": "allowed"}
    x = np.asarray(term_of(study, equation="u = 0", on="boundary").points)[:, 0]
    assert np.unique(x.round(6)).tolist() == walls


def test_measurements_at_the_end_of_a_parameter_are_data():
    seen = {"equation": "u = 1", "points": [[0.3, 1], [0.6, 1], [0.5, 3]]}
    study = pinntk.load_study(ROD | {"terms": ROD["terms"] | {"seen": seen}})
    assert Roles(Problem.of(study)).data == ["seen"]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["t"], "t is the time"), (["nuu"], "did you mean 'nu'"), (["k"], r"as k = \[0, 1\]")],
)
def test_a_parameter_must_be_a_coordinate_of_its_own(names, message):
    study = {"domain": {"t": [0, 1], "nu": [1, 2]}, "parameters": names}
    with pytest.raises(pinntk.InputError, match=f"parameters: .*{message}"):
        term_of(study, equation="u_t = -nu*u")


ROD = {
    "domain": {"x": [0, 1], "k": [1, 3]},
    "parameters": ["k"],
    "terms": {
        "pde": {"equation": "laplace(u) = 2*k", "points": 64},
        "ends": {"equation": "u = k*x^2 + 1", "on": "boundary", "points": 32},
    },
}


def diagnosed(study, function):
    return pinntk.diagnose(study, (lambda p, x: p * jnp.stack(function(*x)), jnp.ones(())))


def test_the_error_along_a_parameter_is_that_of_its_closed_form():
    result = diagnosed(ROD, lambda x, k: [(k * x**2 + 1) * (1 + 0.01 * (4 - k) ** 2)])
    along = result["diagnosis"]["parameters"]["k"]
    middles = np.convolve(along["edges"], [0.5, 0.5], "valid")
    np.testing.assert_allclose(along["error"], 0.01 * (4 - middles) ** 2, rtol=0.02)
    assert along["worst"] == [1, 1.25] and "worst for k from 1 to 1.25" in repr(result)
    assert {"parameters", "slices"} <= set(result.figures())


@pytest.mark.parametrize("time", [{}, {"t": [0, 1]}])
def test_a_level_that_is_free_for_each_value_of_a_parameter_is_no_error(time):
    study = ROD | {"domain": ROD["domain"] | time}
    study["terms"] = {"pde": {"equation": "u_x = 2*k*x", "points": 64}}
    result = diagnosed(study, lambda x, k, t=0: [1.02 * k * x**2 + jnp.sin(k + t) * 9])
    field = result["diagnosis"]["fields"]["u"]
    assert result["diagnosis"]["verdict"] == "success" and "a function of k" in field["note"]
    assert field["error"] == pytest.approx(0.02, rel=0.05)


def test_an_initial_level_leaves_the_later_ones_free_for_each_parameter():
    start = {"equation": "u = k*x^2", "on": "t = 0", "points": 32}
    study = ROD | {"domain": ROD["domain"] | {"t": [0, 1]}}
    study["terms"] = {"pde": {"equation": "u_x = 2*k*x", "points": 64}, "start": start}
    diagnosis = diagnosed(study, lambda x, k, t: [1.02 * k * x**2 + t * k])["diagnosis"]
    assert diagnosis["verdict"] == "success" and "k and time" in diagnosis["fields"]["u"]["note"]


def test_a_problem_without_space_may_limit_its_parameters():
    study = {"domain": dict.fromkeys("tab", (0, 1)), "parameters": ["a", "b"]}
    study |= {"shapes": {"allowed": {"inside": "a + b < 1"}}, "region": "allowed"}
    start = {"equation": "u = 1", "on": "t = 0", "points": 32}
    study["terms"] = {"law": {"equation": "u_t = a + b", "points": 64}, "start": start}
    result = diagnosed(study, lambda t, a, b: [1.03 * (1 + t * (a + b))])
    assert result["diagnosis"]["estimated_error"] == pytest.approx(0.03, rel=1e-3)
    with pytest.raises(pinntk.InputError, match="only"):
        term_of(study, equation="u = 0", on="boundary")


def test_a_stored_model_keeps_its_parameters(tmp_path):
    tiny = {"network": {"depth": 1, "width": 4}, "training": {"optimizer": "adam", "steps": 2}}
    pinntk.analyse(ROD | tiny, out=tmp_path / "rod")
    stored, points = pinntk.load(tmp_path / "rod"), [[0.3, 2.0]]
    np.testing.assert_allclose(stored.predict(points, "laplace(u)"), stored.predict(points, "u_xx"))
