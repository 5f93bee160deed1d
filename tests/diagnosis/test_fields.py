"""Each field has its own verdict, whatever its units. The models are formulas with known errors."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import pinntk

LINE, SQUARE = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}


def diagnosed(study, function, factors=1.0):
    model = (lambda p, x: p * jnp.stack(function(*x))), jnp.ones(()) * jnp.asarray(factors)
    return pinntk.diagnose(study, model)


def verdicts(result):
    return {name: one["verdict"] for name, one in result["diagnosis"]["fields"].items()}


def errors(result):
    return [one["error"] for one in result["diagnosis"]["fields"].values()]


HEATED = {
    "domain": LINE,
    "fields": ["T", "c"],
    "terms": {
        "pde": {"equation": ["T_x = 5*c", "c_x = -c"], "points": 16},
        "inlet": {"equation": ["T = 295", "c = 0.01"], "on": "x = 0"},
    },
}


def heated(x):
    return 295.05 - 0.05 * jnp.exp(-x), 0.015 * jnp.exp(-x)


def test_a_large_field_does_not_hide_a_wrong_small_one():
    result = diagnosed(HEATED, heated)
    assert result["diagnosis"]["verdict"] == "failure" and "of c" in result["diagnosis"]["reason"]
    assert verdicts(result) == {"T": "success", "c": "failure"}
    assert errors(result)[1] == pytest.approx(0.5) and "in c, the worst field" in repr(result)


def test_the_verdict_is_about_the_fields_in_judge():
    result = diagnosed(HEATED | {"judge": "T"}, heated)
    assert result["diagnosis"]["verdict"] == "success" and not result["findings"]
    assert verdicts(result) == {"T": "success", "c": "failure"} and "not judged" in repr(result)
    with pytest.raises(pinntk.InputError, match="'C' is not one of the fields"):
        pinntk.load_study(HEATED | {"judge": ["C"]})


def _linear(x, miss):
    return jnp.sin(x) + 0.01 * x**2, jnp.cos(x) * (1 + miss * x)


def _with_zero(x, miss):
    return jnp.exp(-x) + 0.01 * x**2, miss * jnp.sin(2 * x) / 4


def _nonlinear(x, miss):
    return 1 / (1 + x) + 0.01 * x**2, (1 + miss * x) / (1 + x)


SYSTEMS = {  # the equations and the conditions in the unscaled U and V, and a model
    "linear": (["U_x - V", "V_x + U"], ["U", "V - 1"], _linear),
    "zero": (["U_x + U - V", "V_x + V + U - exp(-x)"], ["U - 1", "V"], _with_zero),
    "nonlinear": (["U_x + U*V", "V_x + V^2"], ["U - 1", "V - 1"], _nonlinear),
}


def _rescaled(system, miss, field_factor, equation_factor):
    """The same problem and model with v = field_factor · V, and V's equations times a factor."""
    equations, conditions, _ = SYSTEMS[system]

    def stated(formulas):
        first, second = (
            text.replace("U", "u").replace("V_x", "(v_x/a)").replace("V", "(v/a)")
            for text in formulas
        )
        return [f"{first} = 0", f"b*({second}) = 0"]

    study = {
        "domain": LINE,
        "fields": ["u", "v"],
        "define": {"a": field_factor, "b": equation_factor},
        "terms": {
            "pde": {"equation": stated(equations), "points": 16},
            "start": {"equation": stated(conditions), "on": "x = 0"},
        },
    }
    return pinntk.diagnose(study, (_MODELS[system], jnp.array([miss, 1, field_factor])))


def _model(function):
    def apply(p, x):
        u, v = function(x[0], p[0])
        return p[1:] * jnp.stack([u, v])

    return apply


_MODELS = {name: _model(function) for name, (_, _, function) in SYSTEMS.items()}
_POWERS = st.floats(-12, 12).map(lambda power: 10.0**power)


@pytest.mark.parametrize("system", SYSTEMS)
@settings(max_examples=4, deadline=None, phases=[Phase.explicit, Phase.generate])
@given(miss=st.floats(0.003, 1), field_factor=_POWERS, equation_factor=_POWERS)
@example(miss=0.02, field_factor=1e-12, equation_factor=1e-12)
@example(miss=1.0, field_factor=1e-9, equation_factor=1e6)
def test_rescaling_a_field_with_its_equations_changes_no_verdict(
    system, miss, field_factor, equation_factor
):
    plain, scaled = (
        _rescaled(system, miss, 1, 1),
        _rescaled(system, miss, field_factor, equation_factor),
    )
    assert verdicts(scaled) == verdicts(plain)
    assert scaled["diagnosis"]["verdict"] == plain["diagnosis"]["verdict"]
    assert errors(scaled) == pytest.approx(errors(plain), rel=1e-3)
    if miss in (0.02, 1.0):
        assert verdicts(plain)["v"] == ("success" if miss < 1 else "failure")


CHANNEL = {
    "domain": SQUARE,
    "fields": ["u", "v", "p"],
    "terms": {
        "flow": {
            "equation": ["p_x = laplace(u)", "p_y = laplace(v)", "u_x + v_y = 0"],
            "points": 16,
        },
        "walls": {"equation": ["u = 4*y*(1 - y)", "v = 0"], "on": "boundary", "points": 16},
    },
}


@pytest.mark.parametrize(("cross_flow", "verdict"), [(0.003, "success"), (0.5, "failure")])
def test_a_channel_flow_is_judged_up_to_its_pressure_and_against_its_speed(cross_flow, verdict):
    def flow(x, y):
        return 4.02 * y * (1 - y), cross_flow * jnp.cos(x + y), 1e4 - 8.08 * x

    result = diagnosed(CHANNEL, flow)
    fields = result["diagnosis"]["fields"]
    assert result["diagnosis"]["verdict"] == fields["v"]["verdict"] == verdict
    assert (fields["u"]["error"], fields["p"]["error"]) == pytest.approx((0.005, 0.01), rel=0.01)
    assert "solution for v is zero" in fields["v"]["note"] and "level" in fields["p"]["note"]
    assert "unidentifiable" not in [finding["kind"] for finding in result["findings"]]


def test_a_small_field_is_not_taken_for_a_zero_one():
    terms = {"fit": {"equation": ["u = 1 + x", "v = u - 1 - x + 1e-4*x"], "points": 16}}
    study = {"domain": LINE, "fields": ["u", "v"], "terms": terms}
    result = diagnosed(study, lambda x: (1 + x, 3e-4 * x))
    assert verdicts(result)["v"] == "failure" and errors(result)[1] == pytest.approx(2)


def test_a_zero_field_that_its_equations_give_no_size_is_no_failure():
    terms = {
        "pde": {"equation": ["u_x = -u", "v_x = -u*v"], "points": 16},
        "start": {"equation": ["u = 1", "v = 0"], "on": "x = 0"},
    }
    study = {"domain": LINE, "fields": ["u", "v"], "terms": terms}
    result = diagnosed(study, lambda x: (jnp.exp(-x), 1e-4 * jnp.cos(x)))
    assert verdicts(result) == {"u": "success", "v": "unknown"}
    assert "`judge`" in result["diagnosis"]["to_settle"]


def test_a_pilot_forecasts_each_field():
    network = {"depth": 1, "width": 8, "activation": "erf"}
    study = HEATED | {"ansatz": {"T": "295 + x*net"}, "network": network}
    result = pinntk.analyse(study | {"training": {"optimizer": "adam", "steps": 300}}, train=False)
    fields = result["diagnosis"]["fields"]
    assert result["diagnosis"]["forecast_steps"] == 100 and verdicts(result)["T"] == "success"
    assert result["diagnosis"]["verdict"] == fields["c"]["verdict"] != "success"
    assert fields["c"]["forecast_error"] > 100 * fields["T"]["forecast_error"]
    assert np.less(*fields["c"]["forecast_range"])
