"""Where a user's terms are taken to hold, from their points alone."""

import numpy as np
import pytest

from pinntk.geometry.box import Box
from pinntk.interop.placement import placed
from pinntk.operators.foreign import Foreign, Tangent
from pinntk.problem.space import Space

BOX = Box(("x", "y"), np.array([-1.0, -1.0]), np.array([1.0, 1.0]))
SIDE = np.linspace(-1, 1, 21)
ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


class Derivative(Foreign):
    fields, equations, linear = 1, 1, True

    def __init__(self, order):
        self.indices = ((order, 0),)

    def tangent(self, points, values, unknowns):
        return Tangent(values[:, 0], values[:, None], values[:, :, :0])


def line(axis, place, along=SIDE):
    return np.insert(along[:, None], axis, place, axis=1)


def cloud(inside=lambda x, y: x == x, count=600, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return points[inside(*points.T)]


def places(inside, **conditions):
    terms = {name: (Derivative(0), points) for name, points in conditions.items()}
    return placed({"pde": (Derivative(2), inside)} | terms, BOX, {})


EDGE = np.vstack([line(axis, end) for axis in (0, 1) for end in (-1, 1)])


@pytest.mark.parametrize("seed", range(4))
def test_terms_that_fill_the_box_and_its_faces_hold_there_and_data_stay(seed):
    found, region = places(cloud(seed=seed), edge=EDGE, data=cloud(count=30, seed=seed + 9))
    assert found["pde"].table["points"] == 600 and not region
    assert found["edge"].table["on"] == ["x = -1.0", "x = 1.0", "y = -1.0", "y = 1.0"]
    assert len(found["data"].table["points"]) == 30 and found["data"].fresh is None


def test_a_condition_on_a_part_of_a_face_is_not_spread_over_it():
    most, rest = line(0, -1, SIDE[:-2]), line(0, -1, np.linspace(0.85, 1, 8))
    found, _ = places(cloud(), most=most, rest=rest, inlet=line(0, 1, SIDE / 2), top=line(1, 1))
    assert [name for name, one in found.items() if one.table.get("on")] == ["top"]


def test_a_few_points_stand_for_a_face_that_no_other_points_share():
    few, other = line(1, -1, SIDE[::5]), line(1, -1, SIDE[1:4])
    assert places(cloud(), start=few, speed=few)[0]["start"].table["on"] == ["y = -1.0"]
    assert not places(cloud(), start=few, inlet=other)[0]["start"].table.get("on")


NOTCH = np.vstack([line(0, 0.2, np.linspace(0, 1, 12)), line(1, 0, np.linspace(0.2, 1, 12))])
HOLE = (0.15 * CIRCLE + [0.3, 0]).astype(np.float32).astype(float)
REGIONS = {
    "disc": (lambda x, y: x**2 + y**2 < 1, {"rim": CIRCLE}),
    "hole in float32": (lambda x, y: np.hypot(x - 0.3, y) > 0.15, {"rim": HOLE, "edge": EDGE}),
    "ring": (lambda x, y: abs(np.hypot(x, y) - 0.7) < 0.3, {"rim": CIRCLE, "in": 0.4 * CIRCLE}),
    "L": (lambda x, y: (x < 0.2) | (y < 0), {"rim": NOTCH}),
    "L by sides": (lambda x, y: (x < 0.2) | (y < 0), {"rim": NOTCH[:12], "other": NOTCH[12:]}),
}


@pytest.mark.parametrize("name", REGIONS)
def test_round_and_rectangular_walls_give_the_region(name):
    inside, conditions = REGIONS[name]
    found, tables = places(cloud(inside), **conditions)
    region, tried = Space(BOX.bounds, **tables).region, cloud(count=3000, seed=5)
    np.testing.assert_array_equal(region.contains(tried), inside(*tried.T))
    assert inside(*found["pde"].fresh.T).all() and region.on_edge(conditions["rim"]).all()
    assert bool(found["rim"].table.get("on")) == (name != "L by sides")


@pytest.mark.parametrize(
    ("inside", "conditions"),
    [
        (lambda x, y: x**2 + y**2 < 1, {}),
        (lambda x, y: x < y, {}),
        (lambda x, y: np.hypot(x / 0.1, y / 0.05) > 1, {"rim": CIRCLE * [0.1, 0.05], "edge": EDGE}),
    ],
)
def test_in_a_region_of_unknown_shape_an_equation_holds_among_its_points(inside, conditions):
    points = cloud(inside)
    found, tables = places(points, **conditions)
    assert not tables and found["pde"].table["points"] is points
    more = found["pde"].with_points(2000, BOX).table["points"]
    assert len(more) == 2000 and inside(*more.T).mean() > 0.995


def test_an_equation_is_not_spread_over_a_gap_or_an_electrode():
    interval = Box(("x",), np.zeros(1), np.ones(1))
    apart = np.append(np.linspace(0, 0.42, 20), np.linspace(0.58, 1, 20))[:, None]
    found, _ = placed({"pde": (Derivative(2), apart)}, interval, {})
    assert found["pde"].points is None and np.abs(found["pde"].fresh - 0.5).min() >= 0.08
    around = cloud(lambda x, y: np.maximum(abs(x), abs(y)) > 0.15)
    assert places(around, electrode=0.15 * cloud(count=30))[0]["pde"].points is None
    assert not places(cloud(), inlet=line(0, 1, 0.7 * SIDE))[0]["inlet"].table.get("on")


def test_a_wall_of_the_equations_order_is_no_equation_and_an_algebraic_term_may_be():
    inside = cloud(lambda x, y: np.hypot(x, y) > 0.3)
    terms = {"pde": (Derivative(1), inside), "rim": (Derivative(1), 0.3 * CIRCLE)}
    found, _ = placed(terms | {"state": (Derivative(0), inside)}, BOX, {})
    assert found["rim"].table["on"] == ["wall1"] and found["state"].table["points"] == len(inside)
