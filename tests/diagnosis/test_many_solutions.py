"""Many solutions are reported only where the model can really move between them."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk

LINE, TIME = {"x": [0, 1]}, {"t": [0, 1]}
SQUARE = {"x": [-1, 1], "y": [-1, 1]}
_RANDOM = np.random.default_rng(0)
_WAVES, _PHASES = 4 * _RANDOM.standard_normal((10, 24)), _RANDOM.uniform(0, 6, 24)


def diagnosed(study, build, fields=1):
    """`build(net, *coordinates)` makes the fields from a flexible network of small values."""

    def apply(weights, point):
        def net(*inputs, output=0):
            features = jnp.cos(jnp.stack(inputs) @ _WAVES[: len(inputs)] + _PHASES)
            return 0.02 + weights[output] @ features

        return jnp.stack(jnp.atleast_1d(jnp.asarray(build(net, *point))))

    return pinntk.diagnose(study, (apply, jnp.zeros((fields, 24))))


def assert_judged_as_usual(result):
    """The estimate is the error against the exact solution, which it has not seen."""
    said = result["diagnosis"]
    assert (said["verdict"], result["findings"]) == ("success", [])
    assert said["estimated_error"] == pytest.approx(result["error"]["relative_l2"], rel=0.05)
    assert said["estimated_error"] > 1e-4


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def interior(equation):
    return {"pde": {"equation": equation, "points": 16}}


def test_a_built_in_initial_speed_counts():
    study = {"domain": TIME, "terms": interior("u_tt = -4*u"), "exact": {"u": "sin(2*t)"}}
    assert_judged_as_usual(diagnosed(study, lambda net, t: jnp.sin(2 * t) + t**2 * net(t)))


def test_a_start_that_fixes_the_value_alone_still_lacks_its_speed():
    study = {"domain": TIME, "terms": interior("u_tt = -4*u")}
    result = diagnosed(study, lambda net, t: jnp.cos(2 * t) + t * net(t))
    assert kinds(result) == ["unidentifiable"] and "u_t at t = 0" in result["findings"][0]["remedy"]
    assert (
        result["diagnosis"]["verdict"] == result["diagnosis"]["fields"]["u"]["verdict"] == "failure"
    )


def test_a_clamped_beam_counts():
    study = {"domain": LINE, "terms": interior("u_xxxx = 24"), "exact": {"u": "x^2*(1 - x)^2"}}
    assert_judged_as_usual(diagnosed(study, lambda net, x: (x * (1 - x)) ** 2 * (1 + net(x))))


def test_built_in_robin_conditions_count():
    """The model has u' = u at 0 and u' = 0 at 1, so neither wall has a fixed value."""
    study = {"domain": LINE, "terms": interior("u_xx = -2"), "exact": {"u": "2 + 2*x - x^2"}}

    def build(net, x):
        return (2 + 2 * x - x**2) * (1 + net(jnp.cos(np.pi * x)))

    assert_judged_as_usual(diagnosed(study, build))


@pytest.mark.parametrize("wall", ["value", "slope"])
def test_a_constraint_on_a_circle_counts(wall):
    equation, exact = {
        "value": ("-laplace(u) = 4", "3 - x^2 - y^2"),
        "slope": ("u - laplace(u) = (1 - r2)^2 + 9 - 16*r2", "1 + (1 - r2)^2"),
    }[wall]
    study = {
        "domain": SQUARE,
        "shapes": {"disc": {"ball": {"x": 0, "y": 0}, "radius": 1}},
        "region": "disc",
        "define": {"r2": "x^2 + y^2"},
        "terms": interior(equation),
        "exact": {"u": exact},
    }

    def build(net, x, y):
        gap = 1 - x**2 - y**2
        if wall == "value":
            return 2 + gap * (1 + net(x, y))
        return 1 + gap**2 * (1 + net(x, y)) + net(0 * x, output=1)

    assert_judged_as_usual(diagnosed(study, build, fields=2))


def test_fixed_values_count_in_every_coordinate():
    names = list("abcdf")
    exact = "1 + " + " + ".join(f"{name}^2" for name in names)
    study = {
        "domain": dict.fromkeys(names, (0, 1)),
        "terms": interior("u_ff = 2"),
        "exact": {"u": exact},
    }

    def build(net, *point):
        return 1 + sum(x**2 for x in point) + point[4] * (1 - point[4]) * net(*point)

    assert_judged_as_usual(diagnosed(study, build))


def test_a_symmetry_counts():
    terms = interior("u_xx = 2") | {"middle": {"equation": "u = 1", "points": [0.0]}}
    study = {"domain": {"x": [-1, 1]}, "terms": terms, "exact": {"u": "1 + x^2"}}
    assert_judged_as_usual(diagnosed(study, lambda net, x: (1 + x**2) * (1 + net(x**2))))


def test_a_value_that_is_pinned_inside_counts():
    study = {"domain": LINE, "terms": interior("u_x = 1 - u"), "exact": {"u": "1 + exp(-x)"}}
    result = diagnosed(study, lambda net, x: 1 + jnp.exp(-x) + (x - 0.3) * net(x))
    assert_judged_as_usual(result)


def test_a_coefficient_that_cannot_depend_on_time_counts():
    """The value of q is stated at the start, and only the model carries it to later times."""
    study = {
        "domain": LINE | TIME,
        "fields": ["u", "q"],
        "exact": {"u": "1 + t*(1 + x)", "q": "1 + x"},
        "terms": interior("u_t = q")
        | {"start": {"equation": ["u = 1", "q = 1 + x"], "on": "t = 0", "points": 16}},
    }

    def build(net, x, t):
        return [1 + t * (1 + x) + net(x, t), 1 + x + net(x, output=1)]

    assert_judged_as_usual(diagnosed(study, build, fields=2))


def _two_layers(joint):
    return {
        "domain": LINE,
        "fields": ["a", "b"],
        "terms": {
            "pde": {
                "equation": ["(x < 0.3)*(a_xx - a) = 0", "(x > 0.3)*(b_xx - b) = 0"],
                "points": 16,
            },
            "left": {"equation": "a = 1", "on": "x = 0"},
            "right": {"equation": "b = exp(1)", "on": "x = 1"},
            "joint": {"equation": joint, "points": [0.3]},
        },
    }


def _wild_outside(net, x):
    a = jnp.exp(x) * (1.01 + 50 * jnp.maximum(x - 0.3, 0) ** 3) + 0 * net(x)
    return [a + (net(x) - 0.02), 1.03 * jnp.exp(x) + net(x, output=1) - 0.02]


def test_a_field_counts_only_where_an_equation_uses_it():
    result = diagnosed(_two_layers(["a = b", "a_x = b_x"]), _wild_outside, fields=2)
    fields = result["diagnosis"]["fields"]
    assert (
        result["diagnosis"]["verdict"] == "success" and "30% of the domain" in fields["a"]["note"]
    )
    assert (fields["a"]["error"], fields["b"]["error"]) == pytest.approx((0.01, 0.03), rel=0.01)


def test_two_layers_without_a_flux_condition_have_many_solutions():
    assert kinds(diagnosed(_two_layers("a = b"), _wild_outside, fields=2)) == ["unidentifiable"]


def test_a_flux_that_only_a_wall_uses_is_judged_on_that_wall():
    terms = interior("u_x = 1 + t") | {
        "ends": {"equation": "u = t", "on": "x = 0", "points": 16},
        "wall": {"equation": "u_x = q", "on": "x = 1", "points": 16},
    }
    study = {"domain": LINE | TIME, "fields": ["u", "q"], "terms": terms}

    def build(net, x, t):
        return [
            t + x * (1 + t) + net(x, t),
            1.04 * (1 + t) + 9 * (1 - x) + net(x, t, output=1) - 0.02,
        ]

    result = diagnosed(study, build, fields=2)
    assert result["diagnosis"]["verdict"] == "success"
    assert result["diagnosis"]["fields"]["q"]["error"] == pytest.approx(0.04, rel=0.01)


@pytest.mark.parametrize("nonlinear", ["0", "u^2 - (1 + x)^2"])
def test_a_level_that_drifts_in_time_is_no_error(nonlinear):
    """The pressure is stated at the first time only. The nonlinear case needs the splines."""
    terms = interior(["u_x = 1", f"p_x = u*(1 + t) + {nonlinear}"]) | {
        "inlet": {"equation": "u = 1", "on": "x = 0", "points": 16},
        "start": {"equation": "p = x + x^2/2", "on": "t = 0", "points": 16},
    }
    study = {"domain": LINE | TIME, "fields": ["u", "p"], "terms": terms, "target": 0.3}

    def build(net, x, t):
        pressure = 1.2 * (1 + t) * (x + x**2 / 2) + 7 * jnp.sin(5 * t)
        return [1 + x + net(x, t), pressure + net(x, t, output=1) - 0.02]

    result = diagnosed(study, build, fields=2)
    pressure = result["diagnosis"]["fields"]["p"]
    assert result["diagnosis"]["verdict"] == "success" and "function of time" in pressure["note"]
    assert pressure["error"] == pytest.approx(0.2, rel=0.02)


def test_a_level_that_two_fields_share_does_not_excuse_a_gap_between_them():
    study = {"domain": LINE, "fields": ["u", "v"], "terms": interior(["u_x = 1", "v = u + x"])}
    for gap, verdict in ((0, "success"), (1, "failure")):
        result = diagnosed(
            study, lambda net, x, gap=gap: [x + 5 + net(x), 2 * x + 5 + gap + net(x, output=1)], 2
        )
        assert result["diagnosis"]["verdict"] == verdict and "unidentifiable" not in kinds(result)


@pytest.mark.parametrize(("judge", "verdict"), [(None, "failure"), ("u", "success")])
def test_an_undetermined_field_leaves_the_others_judged(judge, verdict):
    terms = interior(["u_x = u", "v_xx = u"]) | {"start": {"equation": "u = 1", "on": "x = 0"}}
    study = {"domain": LINE, "fields": ["u", "v"], "terms": terms, "judge": judge}
    result = diagnosed(study, lambda net, x: [jnp.exp(x) * (1 + net(x)), net(x, output=1)], 2)
    fields = result["diagnosis"]["fields"]
    assert (result["diagnosis"]["verdict"], fields["v"]["verdict"]) == (verdict, "failure")
    assert fields["u"]["verdict"] == "success" and fields["u"]["error"] == pytest.approx(0.02)
    assert kinds(result) == ([] if judge else ["unidentifiable"])


def test_a_saturated_network_is_not_taken_for_a_periodic_one():
    terms = interior("u_xx = 0") | {"ends": {"equation": "u = x - 1000", "on": "boundary"}}
    result = diagnosed(
        {"domain": {"x": [1000, 1001]}, "terms": terms}, lambda net, x: net(jnp.tanh(x))
    )
    assert result["diagnosis"]["verdict"] == "failure" and "inconsistent" not in kinds(result)
    assert result["diagnosis"]["estimated_error"] == pytest.approx(0.97, abs=0.01)


def test_a_missing_initial_value_is_no_free_level():
    terms = interior(["h_t = v", "v_t = -2"]) | {"start": {"equation": "v = 1", "on": "t = 0"}}
    study = {"domain": TIME, "fields": ["h", "v"], "terms": terms}
    result = diagnosed(study, lambda net, t: [t - t**2 + net(t), 1 - 2 * t + net(t, output=1)], 2)
    assert kinds(result) == ["unidentifiable"] and "h at t = 0" in result["findings"][0]["remedy"]


@pytest.mark.parametrize(
    ("ansatz", "missing"), [({}, True), ({"u": "1 + t*net"}, True), ({"u": "1 + t^2*net"}, False)]
)
def test_a_missing_initial_speed_is_found_in_three_coordinates(ansatz, missing):
    terms = interior("u_tt = laplace(u)") | {
        "edge": {"equation": "u = 1", "on": "boundary", "points": 16}
    }
    if not ansatz:
        terms["start"] = {"equation": "u = 1", "on": "t = 0", "points": 16}
    study = {"domain": SQUARE | TIME, "terms": terms, "ansatz": ansatz}
    result = diagnosed(study, lambda net, *point: net(*point) + (0 if ansatz else 1))
    assert result["diagnosis"]["verdict"] == ("failure" if missing else "success")
    assert ("u_t at t = 0" in repr(result)) == missing


@pytest.mark.parametrize("dimension", [1, 2])
def test_each_material_may_have_points_of_its_own(dimension):
    cloud = np.random.default_rng(1).uniform(size=(120, dimension)) * [0.5, 1][:dimension]
    across = [[0.5, y][:dimension] for y in np.linspace(0, 1, 40 if dimension > 1 else 1)]
    terms = {
        "left": {"equation": "a_xx = 0", "points": cloud},
        "right": {"equation": "b_xx = 0", "points": cloud + [0.5, 0][:dimension]},
        "cold": {"equation": "a = 1", "on": "x = 0", "points": 16},
        "hot": {"equation": "b = 2.1", "on": "x = 1", "points": 16},
        "joint": {"equation": ["a = b", "a_x = 10*b_x"], "points": across},
    }
    study = {
        "domain": dict.fromkeys("xy"[:dimension], (0, 1)),
        "fields": ["a", "b"],
        "terms": terms,
    }

    def build(net, x, *others):
        return [1 + 2 * x + net(x, *others), 1.9 + 0.2 * x + net(x, *others, output=1)]

    result = diagnosed(study, build, fields=2)
    assert (result["diagnosis"]["verdict"], result["findings"]) == ("success", [])
    assert result["diagnosis"]["fields"]["b"]["error"] == pytest.approx(0.02 / 2.05, rel=0.05)


def test_a_constant_that_the_conditions_ask_for_is_no_trivial_solution():
    terms = interior("u_xx = u*u_x") | {"ends": {"equation": "u = 2", "on": "boundary"}}
    result = diagnosed({"domain": LINE, "terms": terms}, lambda net, x: 2 + net(x) * jnp.sin(3 * x))
    assert (result["diagnosis"]["verdict"], result["findings"]) == ("success", [])


@pytest.mark.parametrize(("walls", "verdict"), [("outer", "failure"), ("boundary", "success")])
def test_a_hole_needs_a_condition(walls, verdict):
    balls = {"outer": 1, "hole": 0.4}
    study = {
        "domain": SQUARE,
        "shapes": {name: {"ball": {"x": 0, "y": 0}, "radius": r} for name, r in balls.items()},
        "region": "outer - hole",
        "terms": interior("laplace(u) = 0")
        | {"edge": {"equation": "u = 2 + x", "on": walls, "points": 16}},
    }
    result = diagnosed(study, lambda net, x, y: 2 + x + net(x, y))
    assert result["diagnosis"]["verdict"] == verdict
    assert kinds(result) == (["unidentifiable"] if verdict == "failure" else [])
