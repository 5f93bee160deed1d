import itertools

import jax
import numpy as np
import pytest

from pinntk import InputError, load_study
from pinntk.study.experiment import Experiment

LINE = np.array([0, 0.1, 0.3, 0.45, 0.7, 0.9, 1])
GRID = np.random.default_rng(0).permutation(list(itertools.product(LINE, LINE)))
CLOUD = np.concatenate([np.random.default_rng(0).random((30, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]])
AT = np.array([[0.22, 0.6], [1, 0.02]])


def table(interpolation, f, points=GRID, name="k"):
    columns = {"y": points[:, 1], name: f(*points.T), "x": points[:, 0]}
    return {"table": columns, "interpolation": interpolation}


def experiment(equation="u = 0", points=AT, **tables):
    terms = {"a": {"equation": equation, "points": points}}
    return Experiment(load_study({"domain": {"x": (0, 1), "y": (0, 1)}, "terms": terms} | tables))


def values(formula, k, **others):
    problem = experiment(f"u = {formula}", define={"k": k} | others).problem
    return -np.asarray(problem.terms[0].pointwise.data[1])[:, 0]


@pytest.mark.parametrize(
    ("method", "points", "f", "formula", "expected"),
    [
        ("nearest", GRID, lambda x, y: x + 10 * y, "k", lambda x, y: [7.3, 1]),
        ("nearest", CLOUD, lambda x, y: 1.0 * (x > 0.6), "k", lambda x, y: [0, 1]),
        ("linear", GRID, lambda x, y: x * y, "k", lambda x, y: x * y),
        ("linear", CLOUD, lambda x, y: x - 2 * y, "k", lambda x, y: x - 2 * y),
        ("cubic", GRID, lambda x, y: x**3 * y**2, "k_xxy", lambda x, y: 12 * x * y),
        ("cubic", GRID, lambda x, y: x * y, "laplace(k^2)", lambda x, y: 2 * x**2 + 2 * y**2),
        ("quintic", GRID, lambda x, y: x**5 + y, "diff(k, x, 4)", lambda x, y: 120 * x),
    ],
)
def test_each_interpolation_is_exact_on_its_own_polynomials(method, points, f, formula, expected):
    found = values(formula, table(method, f, points))
    np.testing.assert_allclose(found, expected(*AT.T), rtol=1e-9)


def test_two_tables_stay_apart_and_depend_on_their_own_coordinates_only():
    k = {"table": {"X": [1, 0], "value": [3, 1]}, "interpolation": "linear"}
    m = {"table": {"x": [0, 1], "a": [0, 0], "b": [0, 1]}, "interpolation": "linear", "column": "b"}
    np.testing.assert_allclose(values("diff(y*k, y) - m", k, m=m), 1 + AT[:, 0])


@pytest.mark.parametrize(
    ("method", "formula", "remedy"),
    [
        ("nearest", "k_y", '"cubic"'),
        ("linear", "div(k*grad(u))", '"cubic"'),
        ("cubic", "k_xxx", '"quintic"'),
        ("quintic", "diff(k, y, 5)", "derivative itself"),
    ],
)
def test_a_table_that_is_not_smooth_enough_is_not_differentiated(method, formula, remedy):
    with pytest.raises(InputError, match=f"define.k.*{method}.*not smooth enough.*{remedy}"):
        values(formula, table(method, np.hypot))


@pytest.mark.parametrize("points", [GRID, CLOUD])
def test_a_table_is_not_extrapolated(points):
    half = table("linear", np.add, points * [0.5, 1])
    for formula in ("k", "max(k, 0)", "where(k > 0, 1, 2)"):
        with pytest.raises(InputError, match=r"needed at x = 1, y = 0.02.*x from 0 to 0.5"):
            values(formula, half)
    np.testing.assert_allclose(values("where(x < 0.5, k, 7)", half), [0.82, 7])
    assert experiment(define={"k": half, "m": "x"}).problem.definitions == ["m"]
    rounded = table("linear", np.add, points * [0.999999, 1])
    np.testing.assert_allclose(values("k", rounded), AT.sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize(
    ("k", "message"),
    [
        ("k.csv", "state its interpolation"),
        ({"table": {"x": [0, 1], "k": [1, 2]}}, "interpolation: it is missing"),
        (table("cubic", np.add, CLOUD), "needs a full grid"),
        (table("cubic", np.add, GRID[GRID[:, 0] < 0.4]), "at least 4 values of x"),
        (table("linear", np.add, np.column_stack([LINE, LINE])), "on a line"),
        ({"table": {"x": [0, 1, 1], "k": [1, 2, 3]}, "interpolation": "linear"}, "two values at"),
        ({"table": {"x": [0], "a": [1], "b": [2]}, "interpolation": "linear"}, "column ="),
    ],
)
def test_tables_that_make_no_function(k, message):
    with pytest.raises(InputError, match=message):
        values("k", k)


def test_a_reference_may_stop_one_spacing_short_of_the_edge_but_no_more():
    problem = experiment(exact={"u": table("linear", np.add, 0.05 + 0.9 * GRID, "u")}).problem
    points = problem.test_points()
    assert len(points) == 44**2
    np.testing.assert_allclose(problem.exact(points)[0], points.sum(axis=1))
    problem = experiment(exact={"u": table("linear", np.add, GRID / 2, "u")}).problem
    with pytest.raises(InputError, match=r"exact.u.*never extrapolated"):
        problem.exact(problem.test_points())


def test_a_nonlinear_term_is_linearised_about_a_table():
    def state(method):
        exact = {"u": table(method, lambda x, y: x**3 * y**2, name="u")}
        return experiment("u*u_x = 0", exact=exact).problem.state({"u": "exact(u)"})

    np.testing.assert_allclose(jax.jit(jax.jacfwd(state("cubic")))(AT[0]), [[0.052272, 0.0127776]])
    with pytest.raises(InputError, match="not smooth enough"):
        state("linear")


RING = np.random.default_rng(1).random((6000, 2))
RING = RING[np.hypot(*(RING - 0.5).T) > 0.3]


def rough(x, y):
    return np.sin(40 * x) * y


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("own", [RING[:200], GRID[(GRID != 0.45).any(axis=1)]])
def test_a_scattered_reference_is_compared_at_its_own_points(method, own):
    given = np.concatenate([own, [[1.5, 0.5]]])
    problem = experiment(exact={"u": table(method, rough, given, "u")}).problem
    points = problem.test_points()
    np.testing.assert_array_equal(points, np.unique(own, axis=0))
    np.testing.assert_array_equal(problem.exact(points)[0], rough(*points.T))
    assert f"at {len(own)} of the {len(given)} scattered points of exact.u" in problem.notes[0]


def test_a_large_reference_is_thinned():
    problem = experiment(exact={"u": table("linear", rough, RING, "u")}).problem
    points = problem.test_points()
    assert len(points) == 4096 < len(RING)
    np.testing.assert_array_equal(problem.exact(points)[0], rough(*points.T))


def test_a_reference_that_lacks_a_coordinate_is_compared_all_along_it():
    domain = {"t": (2, 3), "x": (0, 1), "y": (0, 1)}
    exact = {"u": table("linear", rough, RING[:100], "u")}
    problem = experiment(points=4, domain=domain, exact=exact).problem
    points = problem.test_points()
    np.testing.assert_array_equal(problem.exact(points)[0], rough(*points.T[1:]))
    assert len(np.unique(points[:, 1:], axis=0)) == 100
    np.testing.assert_allclose(np.quantile(points[:, 0], [0, 0.5, 1]), [2, 2.5, 3], atol=0.01)


def test_references_on_different_points_meet_at_those_of_the_coarsest():
    def problem(coarse):
        exact = {"u": table("linear", np.add, RING[:900], "u")}
        exact["v"] = table("linear", rough, coarse, "v")
        return experiment(fields=["u", "v"], exact=exact).problem

    nested, apart = problem(RING[:100]), problem(np.concatenate([RING[900:1000], [[0.5, 0.5]]]))
    assert len(nested.test_points()) == 100 and len(nested.notes) == 1
    points = apart.test_points()
    assert len(points) > 80 and np.hypot(*(points - 0.5).T).min() > 0.3
    np.testing.assert_allclose(apart.exact(points), [points.sum(axis=1), rough(*points.T)])
    assert "exact.u is interpolated" in apart.notes[1]


def test_a_reference_at_the_training_points_says_so():
    problem = experiment(points=CLOUD[:30], exact={"u": table("linear", rough, CLOUD, "u")}).problem
    assert "30 of the 34 test points are training points" in problem.notes[1]
