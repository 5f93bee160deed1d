"""Shapes that bound nothing, walls that nearly coincide, and the axes of files."""

import math

import numpy as np
import pytest
import trimesh

from pinntk.errors import InputError
from pinntk.jobs import stored_model
from pinntk.problem.problem import Problem
from pinntk.problem.space import Space
from pinntk.results.migrations import migrate
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study

PLATE = {"x": [0, 2], "y": [0, 1]}


def study(region, shapes, domain=PLATE, on="boundary"):
    terms = {"wall": {"equation": "u = 0", "on": on, "points": 8}}
    return load_study({"domain": domain, "shapes": shapes, "region": region, "terms": terms})


def length(*arguments, **more):
    problem = Experiment(study(*arguments, **more)).problem
    return sum(wall.area for wall in problem.region.walls(problem.statements["wall"].parts))


def box(x, y=(0, 1)):
    return {"box": {"x": x, "y": y}}


def disc(x, y, radius):
    return {"ball": {"x": x, "y": y}, "radius": radius}


def polygon(x, y, unit=1):
    return {"polygon": {"x": [unit * v for v in x], "y": [unit * v for v in y]}}


HOLE, RAMP = disc(1.2, 0.4, 0.2), ([0, 2, 0], [0, 0, 1])
SLANT = {"a": polygon([0, 2, 0], [0, 0, 1]), "b": polygon([2, 2, 2 / 3], [0, 1, 0.66668])}


@pytest.mark.parametrize(
    ("region", "shapes", "message"),
    [
        ("domain - a", {"a": HOLE, "b": disc(0.5, 0.5, 0.1)}, "shapes.b: .* neither `region`"),
        ("domain - a", {"a": disc(1200, 400, 200)}, "shapes.a: .* outside .* x from 1000 to 1400"),
        ("domain - a", {"a": box([2, 3])}, "shapes.a: it bounds nothing"),
        ("domain - a", {"a": {"inside": "x^2 + y^2 > 900"}}, "shapes.a: it bounds nothing"),
        ("domain - a - b", {"a": HOLE, "b": disc(1.2, 0.4, 0.1)}, "shapes.b: it bounds nothing"),
        ("a", {"a": disc(0, 0, 800)}, "shapes.a: .* holds the whole domain"),
        ("a", {"a": polygon(*RAMP, 3.28)}, "shapes.a: .* holds the whole domain"),
        ("a - b", {"a": polygon(*RAMP, 100), "b": HOLE}, "shapes.a: .* holds the whole domain"),
        ("a", {"a": polygon(*RAMP, 0.001)}, "shapes.a: the region is a speck"),
        ("domain - a", {"a": disc(0.0012, 0.0004, 0.0002)}, "shapes.a: it is a speck"),
        ("a | b", {"a": box([0, 0.333]), "b": box(["1/3", 2])}, "shapes.a and shapes.b .* crack"),
        ("a | b", SLANT, "shapes.a and shapes.b .* crack"),
        ("domain - a", {"a": box([1, 1.9999], [0, 0.5])}, "shapes.a and the domain .* sliver"),
        (
            "(domain - a) | b",
            {"a": disc(1, 0.5, "1/3"), "b": disc(1, 0.5, 0.333333)},
            "shapes.a and shapes.b .* crack",
        ),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name_but_a_stored_model_opens(region, shapes, message):
    stated = study(region, shapes)
    with pytest.raises(InputError, match=message):
        _ = Experiment(stated).problem
    assert len(Space.of(stated).region.test_points(None))


@pytest.mark.parametrize(
    ("region", "shapes", "on", "expected"),
    [
        ("domain - a", {"a": disc(0.7, 0.6, 1e-6)}, "a", 2e-6 * math.pi),
        ("domain - a", {"a": disc(0, 0, 1e-3)}, "a", 5e-4 * math.pi),
        ("domain", {"a": box([-1, 0], [0.2, 0.5])}, "a", 0.3),
        ("a - b", {"a": box([0, 2]), "b": HOLE}, "a", 6),
        ("domain - a", {"a": disc(1, 0.5, 0.5)}, "boundary", 6 + math.pi),
        ("domain - a", {"a": box([1, 1.000001], [0, 0.5])}, "boundary", 7),
        ("a | b", {"a": box([0, 1]), "b": box([1, 2], [0, 1e-6])}, "boundary", 6),
        ("domain - a", {"a": box([0, 2], [0, 0.999999])}, "boundary", 4),
        ("a | b", {"a": box([0, 1]), "b": box([1.01, 2])}, "boundary", 7.98),
    ],
)
def test_small_thin_and_marking_shapes_keep_working(region, shapes, on, expected):
    assert length(region, shapes, on=on) == pytest.approx(expected, rel=0.02)


def test_a_shape_in_time_alone_has_a_use():
    assert length("a", {"a": {"box": {"t": [0, 2]}}}, {"x": [0, 1], "t": [0, 3]}) == pytest.approx(
        4
    )


@pytest.mark.parametrize(
    ("region", "shapes", "expected"),
    [
        ("a | b", {"a": box([0, 0.666666]), "b": box(["2/3", 2], [0, 0.5])}, 6),
        ("a | b", {"a": box([0, "2/3"]), "b": polygon([0.666667, 2, 0.666667], [0, 0, 1])}, 16 / 3),
        ("domain - a - b", {"a": box([1, "4/3"], [0, 0.5]), "b": box([1.333334, 2], [0, 0.5])}, 6),
        ("domain - a", {"a": box([1, 1.999999], [0.5, 0.999999])}, 6),
    ],
)
def test_walls_that_rounding_has_parted_are_joined(region, shapes, expected):
    assert length(region, shapes) == pytest.approx(expected, rel=0.005)


def test_a_plane_is_found_by_either_of_its_joined_numbers():
    shapes = {"a": box([0, 0.666666]), "b": box(["2/3", 2], [0, 0.5])}
    for on in ("x = 2/3", "x = 0.666666"):
        assert length("a | b", shapes, on=on) == pytest.approx(0.5, rel=0.005)


@pytest.mark.parametrize(
    ("listed", "axes", "along"),
    [
        ("z y x", None, "x y z"),
        ("t y k z x", None, "x y z"),
        ("x3 x1 x2", None, "x1 x2 x3"),
        ("z a b", None, "a b z"),
        ("x y z", ["x", "z", "y"], "x z y"),
    ],
)
def test_the_axes_of_an_stl_follow_the_names(tmp_path, listed, axes, along):
    trimesh.creation.box((0.4, 1, 1.6)).export(tmp_path / "bar.stl")
    shapes = {"a": {"mesh": {"file": str(tmp_path / "bar.stl"), "axes": axes}}}
    stated = study("a", shapes, dict.fromkeys(listed.split(), (-1, 1)))
    problem = Experiment(load_study(stated.model_dump())).problem
    points = problem.test_points()[:, list(map(problem.box.axis, along.split()))]
    np.testing.assert_allclose(np.ptp(points, axis=0), [0.4, 1, 1.6], rtol=0.02)


def test_the_columns_of_a_polygon_follow_their_names(tmp_path):
    (tmp_path / "ramp.csv").write_text("x,y\n0,0\n2,0\n0,1\n")
    shapes = {"a": {"polygon": str(tmp_path / "ramp.csv")}}
    y, x = Experiment(study("a", shapes, {"y": [0, 2], "x": [0, 2]})).problem.test_points().T
    assert (x / 2 + y <= 1).all() and x.max() > 1.9


def test_a_mesh_that_was_stored_without_axes_stays_where_it_was_trained():
    bar = {"a": {"mesh": trimesh.creation.box((0.4, 1, 1.6))}}
    dump = study("a", bar, dict.fromkeys("zyx", (-1, 1))).model_dump()
    del dump["shapes"]["a"]["mesh"]["axes"]
    migrate({"job": "analyse", "study": dump})
    stored = stored_model.stored_study({"study": dump}, {})
    points = Space.of(stored).region.test_points(None)
    np.testing.assert_allclose(np.ptp(points, axis=0), [0.4, 1, 1.6], rtol=0.02)


@pytest.mark.parametrize(
    ("radius", "on", "noted"),
    [(3e-4, "boundary", True), (3e-4, "hole", False), (0.3, "boundary", False)],
)
def test_a_tiny_hole_that_no_term_names_gets_a_note(radius, on, noted):
    stated = {
        "domain": dict.fromkeys("xy", (-1, 1)),
        "shapes": {"hole": {"ball": {"x": 0, "y": 0}, "radius": radius}},
        "region": "domain - hole",
        "terms": {"wall": {"equation": "u = 0", "on": on, "points": 16}},
    }
    notes = Problem.of(load_study(stated)).notes
    assert any("shapes.hole is too small" in note for note in notes) == noted
