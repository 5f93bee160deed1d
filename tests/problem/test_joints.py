"""Terms that lie where two networks meet."""

import numpy as np
import pytest
import trimesh

import pinntk
from pinntk.problem.problem import Problem

LINE, SQUARE = {"x": [-1, 1]}, {"x": [-1, 1], "y": [-1, 1]}
CUBE = SQUARE | {"z": [-1, 1]}
JOINED = ["jump(u) = 0", "jump(k*dn(u)) = 0"]
SHAPES = {
    "points": (LINE, {"box": {"x": [-0.5, 0.25]}}),
    "a circle": (SQUARE, {"ball": {"x": 0, "y": 0}, "radius": 0.5}),
    "a triangle": (SQUARE, {"polygon": {"x": [-0.5, 0.5, 0], "y": [-0.3, -0.3, 0.6]}}),
    "an ellipse": (SQUARE, {"inside": "(x/0.2)^2 + (y/0.5)^2 < 1"}),
    "a sphere": (CUBE, {"ball": dict.fromkeys(CUBE, 0), "radius": 0.5}),
    "a moving front": (LINE | {"t": [0, 1]}, {"inside": "abs(x) < 0.2 + t/2"}),
}


def study(domain=SQUARE, shape=SHAPES["a circle"][1], joint=JOINED, **changes):
    terms = {"pde": {"equation": "div(k*grad(u)) = 0", "points": 16}}
    if joint:
        terms["joint"] = {"equation": joint, "on": "core", "points": 24}
    sides = {"a": "core", "b": "domain - core"}
    return {
        "domain": domain,
        "shapes": {"core": shape},
        "define": {"k": "where(core, 2, 5)"},
        "terms": terms,
        "networks": {name: {"fields": ["u"], "on": on} for name, on in sides.items()},
    } | changes


def problem(*given, **changes):
    return Problem.of(pinntk.load_study(study(*given, **changes)))


@pytest.mark.parametrize("name", SHAPES)
def test_a_jump_is_the_outside_less_the_inside(name):
    sides = ["jump(u) = 0", "jump(k*u_x) = 0", "inside(k*u) = 0", "jump(dn(x^2)*k) + jump(u) = 0"]
    found = problem(*SHAPES[name], sides)
    term = found.terms[1]
    rows = term.residuals(found.state({"u": "where(core, x, 3*x + 1)"}), {})
    x = np.asarray(term.points)[:, 0]
    value, flux, inner, outward = np.asarray(rows).reshape(4, -1)
    assert value == pytest.approx(2 * x + 1, abs=1e-9)
    assert flux == pytest.approx(13) and inner == pytest.approx(2 * x, abs=1e-9)
    assert (outward - value > -1e-9).all() and (outward - value).max() > 0.1


def test_a_closed_form_meets_the_conditions_of_its_joint():
    found = problem()
    solution = found.state({"u": "where(core, 10*x/7, x*(1 + 3/28/(x^2 + y^2)))"})
    assert all(np.abs(term.residuals(solution, {})).max() < 1e-11 for term in found.terms)


def test_a_joint_with_too_few_conditions_is_named():
    assert any("has 1 condition" in note for note in problem(joint=JOINED[:1]).notes)
    assert not problem().notes


def test_a_joint_that_matches_the_slope_and_not_the_flux_is_named():
    (note,) = problem(joint=["jump(u) = 0", "jump(dn(u)) = 0"]).notes
    assert "match the flux instead" in note


def test_a_joint_within_one_material_may_match_the_slope():
    elsewhere = {"k": "where(x < 0.8, 2, 5)"}
    terms = study(joint=["jump(u) = 0", "jump(dn(u)) = 0"])["terms"]
    terms["pde"]["equation"] = "k*laplace(u) = 1"
    (note,) = problem(define=elsewhere, terms=terms).notes
    assert note.startswith("In terms.pde") and "x = 0.8" in note


def test_a_joint_lies_on_the_walls_of_a_mesh(tmp_path):
    trimesh.creation.box((0.4, 1, 1.6)).export(tmp_path / "core.stl")
    found = problem(CUBE, {"mesh": str(tmp_path / "core.stl")})
    term = found.terms[1]
    shares = np.abs(term.points) / [0.2, 0.5, 0.8]
    assert shares.max(axis=1) == pytest.approx(1, abs=1e-6)
    # On the face across each axis, the outward slope of the squared radius is the side's length.
    rows = term.residuals(found.state({"u": "x^2 + y^2 + z^2"}), {})
    value, flux = np.asarray(rows).reshape(2, -1)
    assert value == pytest.approx(0, abs=1e-8)
    assert flux == pytest.approx((5 - 2) * np.array([0.4, 1, 1.6])[shares.argmax(axis=1)], rel=1e-6)


def test_a_small_part_gets_held_out_points():
    found = problem(SQUARE, {"ball": {"x": 0, "y": 0}, "radius": 0.02})
    assert (np.linalg.norm(found.held_out.terms[0].points, axis=1) < 0.02).sum() >= 16


INNER = {"fields": ["u"], "on": "core"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"joint": None}, "no term says how u is joined"),
        ({"networks": {"a": INNER}}, "no network gives u at"),
        ({"networks": {"a": INNER, "b": INNER | {"on": "domain"}}}, "overlaps networks.a.on"),
        ({"networks": {}, "define": {"k": 1}}, "no two networks meet on 'core'"),
        ({"terms": {"all": {"equation": "jump(u) = 0", "points": 4}}}, "lies on no wall"),
    ],
)
def test_a_fault_is_refused_by_name(changes, words):
    with pytest.raises(pinntk.InputError, match=words):
        problem(**changes)
