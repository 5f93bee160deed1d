"""Regions against closed forms: measures, normals, and the evenness of their points."""

import math

import numpy as np
import pytest
import scipy.stats
import trimesh

from pinntk.errors import InputError
from pinntk.geometry.outline import outline
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study

PI = math.pi
SQUARE = {"x": [-1, 1], "y": [-1, 1]}
CUBE = SQUARE | {"z": [-1, 1]}
SUPERELLIPSE = 4 * math.gamma(1.25) ** 2 / math.gamma(1.5)


def disc(x=0.0, y=0.0, radius=1.0, **more):
    return {"ball": {"x": x, "y": y, **more}, "radius": radius}


def problem(region, shapes, domain=SQUARE, terms=None, **more):
    terms = terms or {"pde": {"equation": "u = 0", "points": 8}}
    stated = {"domain": domain, "shapes": shapes, "region": region, "terms": terms, **more}
    return Experiment(load_study(stated)).problem


def drawn(found, on=None, count=4096, method=None):
    parts = on and found.region.parts([on], found.scope)
    return found.region.sample(parts, count, method, np.random.default_rng(0))


def area(found, on="boundary"):
    return sum(wall.area for wall in found.region.walls(found.region.parts([on], found.scope)))


def ball_in(count, radius=1.0):
    return {"ball": {f"x{k}": 0 for k in range(count)}, "radius": radius}


def cube_in(count):
    return {f"x{k}": [-1, 1] for k in range(count)}


TORUS = trimesh.creation.torus(0.6, 0.25, 24, 12)
NOTCH = {"box": {"x": [0, 1], "y": [0, 1]}}
ELL = {"polygon": {"x": [-1, 1, 1, 0, 0, -1], "y": [-1, -1, 0, 0, 1, 1]}}
LENS = 2 * 0.25 * (PI / 3 - math.sqrt(3) / 4)
HOLES = {f"h{i}_{j}": disc(i / 4 - 0.9, j / 4 - 0.9, 0.05) for i in range(8) for j in range(8)}
TWO = {"a": disc(-0.25, 0, 0.5), "b": disc(0.25, 0, 0.5)}

# region, shapes, domain, volume, area of the boundary
CASES = {
    "plate": ("domain - a", {"a": disc(0.2, 0.1, 0.3)}, SQUARE, 4 - 0.09 * PI, 8 + 0.6 * PI),
    "annulus": ("a - b", {"a": disc(), "b": disc(radius=0.5)}, SQUARE, 0.75 * PI, 3 * PI),
    "notched": ("domain - a", {"a": NOTCH}, SQUARE, 3, 8),
    "polygon": ("a", {"a": ELL}, SQUARE, 3, 8),
    "corner": ("domain - a", {"a": disc(1, 1, 1)}, SQUARE, 4 - PI / 4, 6 + PI / 2),
    "union": ("a | b", TWO, SQUARE, PI / 2 - LENS, 4 * PI / 3),
    "lens": ("a & b", TWO, SQUARE, LENS, 2 * PI / 3),
    "abutting": (
        "a | b",
        {"a": {"box": {"x": [-1, 0], "y": [0, 1]}}, "b": NOTCH},
        SQUARE,
        2,
        6,
    ),
    "twice": ("a | b", {"a": disc(), "b": {"inside": "x^2 + y^2 < 1"}}, SQUARE, PI, 2 * PI),
    "superellipse": ("a", {"a": {"inside": "x^4 + y^4 < 1"}}, SQUARE, SUPERELLIPSE, 7.0176979),
    "perforated": (" - ".join(["domain", *HOLES]), HOLES, SQUARE, 4 - 0.16 * PI, 8 + 6.4 * PI),
    "cylinder": ("a", {"a": disc(radius=0.5)}, CUBE, PI / 2, 2.5 * PI),
    "cavity": ("domain - a", {"a": disc(radius=0.5, z=0)}, CUBE, 8 - PI / 6, 24 + PI),
    "sphere": ("a", {"a": {"inside": "x^2 + y^2 + z^2 < 0.25"}}, CUBE, PI / 6, PI),
    "mesh": ("a", {"a": {"mesh": TORUS}}, CUBE, TORUS.volume, TORUS.area),
    "five": ("a", {"a": ball_in(5)}, cube_in(5), 8 * PI**2 / 15, 8 * PI**2 / 3),
    "twenty": ("a", {"a": ball_in(20)}, cube_in(20), PI**10 / 3628800, PI**10 / 181440),
}


@pytest.mark.parametrize("name", CASES)
def test_areas_and_the_divergence_theorem(name):
    *stated, volume, surface = CASES[name]
    found = problem(*stated)
    (points, normals), inside = drawn(found, "boundary"), drawn(found)[0]
    count = points.shape[1]
    assert len(points) == len(inside) == 4096
    assert found.region.contains(inside).all()
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=1e-12)
    assert area(found) == pytest.approx(surface, rel=0.01)
    assert surface * (points * normals).sum(1).mean() == pytest.approx(count * volume, rel=0.01)
    # div(x³) = 3x² ties the points inside to those on the boundary.
    flux = surface * (points**3 * normals).sum(1).mean()
    assert flux == pytest.approx(3 * volume * (inside**2).sum(1).mean(), rel=0.02)


@pytest.mark.parametrize("hole", [disc(0.2, 0.1, 0.3), {"inside": "(x-0.2)^2 + (y-0.1)^2 < 0.09"}])
@pytest.mark.parametrize("method", ["sobol", "grid", "random"])
def test_a_holes_normals_are_exact_and_point_into_it(hole, method):
    points, normals = drawn(problem("domain - a", {"a": hole}), "a", 64, method)
    np.testing.assert_allclose(points, [0.2, 0.1] - 0.3 * normals, atol=1e-12)
    angles = np.sort(np.arctan2(*normals.T))
    assert method == "random" or np.diff(angles, append=angles[0] + 2 * PI).max() < 2.5 * PI / 32


def test_points_inside_are_more_even_than_random_ones():
    found = problem(*CASES["annulus"][:3])
    squares = {m: (drawn(found, None, 1024, m)[0] ** 2).sum(1) for m in ("sobol", "random")}
    gaps = {m: scipy.stats.kstest(s, "uniform", (0.25, 0.75)).statistic for m, s in squares.items()}
    assert gaps["sobol"] < 0.015 < gaps["random"] < 0.05


def test_faces_are_clipped_and_planes_are_named():
    found = problem(*CASES["notched"][:3])
    lengths = {"x = 1": 1, "x = -1": 2, "y = 0": 1, "a": 2, "domain": 6}
    assert {on: area(found, on) for on in lengths} == pytest.approx(lengths, rel=1e-3)
    points, normals = drawn(found, "y = 0", 16)
    assert (points[:, 0] > 0).all()
    assert (normals == [0, 1]).all()


@pytest.mark.parametrize("width", [1e-3, 1e-7])
@pytest.mark.parametrize("implicit", [False, True])
def test_thin_rings(width, implicit):
    shapes = {"a": disc(radius=0.9 + width), "b": disc(radius=0.9)}
    if implicit:
        shapes = {"a": {"inside": f"abs(sqrt(x^2 + y^2) - {0.9 + width / 2}) < {width / 2}"}}
    found = problem("a" if implicit else "a - b", shapes)
    points = drawn(found, count=512)[0]
    across = (np.linalg.norm(points, axis=1) - 0.9) / width
    assert scipy.stats.kstest(across, "uniform").statistic < 0.08
    assert scipy.stats.kstest(np.arctan2(*points.T), "uniform", (-PI, 2 * PI)).statistic < 0.05
    assert area(found) == pytest.approx(3.6 * PI, rel=0.02)


@pytest.mark.parametrize(
    "hole", [disc(0.3, 0.2, 1e-5), {"inside": "(x - 0.3)^2 + (y - 0.2)^2 < 1e-10"}]
)
def test_a_tiny_hole_is_found(hole):
    found = problem("domain - a", {"a": hole})
    assert area(found, "a") == pytest.approx(2e-5 * PI, rel=0.02)
    distances = np.linalg.norm(drawn(found, "boundary", 64)[0] - [0.3, 0.2], axis=1)
    assert distances.min() == pytest.approx(1e-5)


def test_a_short_arc_of_a_large_circle():
    found = problem("domain - a", {"a": disc(0, 1000, 1000)})
    assert area(found, "a") == pytest.approx(2, rel=0.02)
    assert np.ptp(drawn(found, "a", 64)[0][:, 0]) > 1.9


def test_shapes_extend_in_time_or_move():
    domain = SQUARE | {"t": [0, 2]}
    found = problem("domain - a", {"a": disc(radius=0.5)}, domain)
    points, normals = drawn(found, "boundary", 512)
    assert not normals[:, 2].any()
    assert points[:, 2].mean() == pytest.approx(1, abs=0.02)
    points, _ = drawn(found, "t = 0", 512)
    assert not points[:, 2].any()
    assert np.linalg.norm(points, axis=1).min() > 0.5

    found = problem("domain - a", {"a": {"inside": "(x - t/4)^2 + y^2 < 0.09"}}, domain)
    points, normals = drawn(found, "a", 128)
    centres = np.outer(points[:, 2], [0.25, 0])
    np.testing.assert_allclose(points[:, :2], centres - 0.3 * normals[:, :2], atol=1e-12)


def test_two_intervals():
    found = problem("domain - a", {"a": {"box": {"x": [0.2, 0.5]}}}, {"x": [0, 1]})
    points, normals = drawn(found, "boundary", None)
    assert (points.ravel().tolist(), normals.ravel().tolist()) == ([0, 0.2, 0.5, 1], [-1, 1, -1, 1])


def test_periodic_pairs_lie_in_the_region_at_both_ends():
    terms = {"ring": {"periodic": "x", "points": 32}}
    (term,) = problem("domain - a", {"a": NOTCH}, terms=terms).terms
    points = np.vstack([term.points, term.sums[0].places])
    assert len(points) == 64
    assert points[:, 1].max() <= 0


def test_an_outline_has_the_regions_area():
    loops = outline(problem(*CASES["plate"][:3]).region).loops
    shoelace = loops[:-1, 0] * loops[1:, 1] - loops[1:, 0] * loops[:-1, 1]
    assert abs(np.nansum(shoelace)) / 2 == pytest.approx(CASES["plate"][3], rel=1e-3)


def test_an_stl_file_in_any_units(tmp_path):
    trimesh.creation.box((2e-4, 4e-4, 6e-4)).export(tmp_path / "part.stl")
    domain = {"x": [-1e-4, 1e-4], "y": [-2e-4, 2e-4], "z": [-1e-3, 1e-3]}
    found = problem("a", {"a": {"mesh": str(tmp_path / "part.stl")}}, domain)
    assert area(found, "a") == pytest.approx(88e-8, rel=1e-3)


def flux(point):
    return (point[0] ** 2 + point[1] ** 2)[None]


@pytest.mark.parametrize("formula", ["dn(u)", "nx*u_x + ny*u_y", "dot(normal, grad(u))"])
def test_formulas_use_the_normal(formula):
    terms = {"wall": {"equation": f"{formula} = 0", "on": "b", "points": 4}}
    term = problem(*CASES["annulus"][:3], terms=terms).terms[0]
    np.testing.assert_allclose(term.residuals(flux, {}), -1)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"points": [[0.353553, 0.353553], [0, 1]]}, [-1, 2]),
        ({"points": [[0.6, 0], [0, 0.7]], "normals": [[3, 0], [0, -1]]}, [1.2, -1.4]),
        ({"points": [[0.6, 0], [0, 0.7]], "normals": ["x", "y"]}, [1.2, 1.4]),
        ({"points": {"x": [0.6, 0.0], "y": [0.0, 0.7], "nx": [1, 1], "ny": [0, 0]}}, [1.2, 0]),
    ],
)
def test_normals_at_a_users_points(more, expected):
    term = problem(*CASES["annulus"][:3], terms={"a": {"equation": "dn(u) = 0", **more}}).terms[0]
    np.testing.assert_allclose(term.residuals(flux, {}), expected, atol=1e-5)


def on(part):
    return {"terms": {"wall": {"equation": "u = 0", "on": part, "points": 8}}}


OPEN = {"vertices": TORUS.vertices, "faces": TORUS.faces[1:]}
BOW = {"polygon": {"x": [0, 1, 0, 1], "y": [0, 1, 1, 0]}}
NESTED = {"a": disc(radius=0.2), "b": disc(radius=0.5)}


@pytest.mark.parametrize(
    ("region", "shapes", "more", "message"),
    [
        ("a - b", NESTED, {}, "region: 'a - b': it is empty"),
        ("a", {"a": disc(5, 5)}, {}, "it is empty"),
        ("a", {"a": {"inside": "x^2 + y^2 < 0"}}, {}, "it is empty"),
        ("domain - a - b", NESTED, on("a"), "terms.wall.on: 'a' bounds nothing"),
        ("b", NESTED, on("x = 1"), "'x = 1' bounds nothing"),
        ("a", {"a": disc()}, on("x = 1"), "'x = 1' bounds nothing"),
        ("domain - hole", {"hole": disc()}, on("hoel"), "did you mean 'hole'"),
        ("a", {"a": BOW}, {}, r"shapes.a.polygon: the polygon crosses .* at \(0.5, 0.5\)"),
        ("a", {"a": {"mesh": OPEN}}, {"domain": CUBE}, "shapes.a.mesh: the mesh is not closed"),
        ("a", {"a": {"mesh": "none.stl"}}, {"domain": CUBE}, "none.stl: there is no such file"),
        ("a", {"a": {"inside": "x + y"}}, {}, "shapes.a.inside: expected a condition"),
        ("a", {"a": {"ball": {"q": 0}, "radius": 1}}, {}, "'q' is not one of the coordinates"),
        ("a", {"a": disc() | {"raduis": 1}}, {}, "did you mean 'radius'"),
        ("a + b", NESTED, {}, r"\| \(union\)"),
        ("domain - c", NESTED, {}, "there is no shape 'c'"),
        (None, NESTED, {}, "region: it is missing"),
        (None, NESTED | {"region": "b - a"}, {}, "region belongs at the top level"),
        (
            "b - a",
            NESTED,
            {"terms": {"data": {"equation": "u = 0", "points": [[0.3, 0], [0.1, 0]]}}},
            r"point 2, \[0.1, 0.0\], is outside the region",
        ),
    ],
)
def test_refusals(region, shapes, more, message):
    with pytest.raises(InputError, match=message):
        problem(region, shapes, **more)
