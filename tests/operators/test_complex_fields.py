"""Complex fields, against NumPy's complex numbers and the real system written by hand."""

import numpy as np
import pytest

import pinntk
from pinntk.operators.expressions import evaluate
from pinntk.operators.formulas import Scope

NETWORK = {"depth": 1, "width": 4, "activation": "erf"}


def study(equation, start, ends, **tables):
    terms = {
        "pde": {"equation": equation, "points": 5},
        "start": {"equation": start, "on": "t = 0", "points": 3},
        "ends": {"periodic": "x", "match": ends, "points": 2},
    }
    return {"domain": {"x": [0, 1], "t": [0, 1]}, "terms": terms, "network": NETWORK} | tables


COMPLEX = study(
    "I*psi_t = -laplace(psi)/2 - abs(psi)^2*psi + V*conj(psi)",
    "psi = exact(psi)",
    ["psi", "psi_x"],
    complex=["psi"],
    define={"V": "x + 2*I"},
    exact={"psi": "exp(I*(x - t))"},
    about={"psi": "exact(psi)"},
)
BY_HAND = study(
    [
        "-b_t = -a_xx/2 - (a^2 + b^2)*a + x*a + 2*b",
        "a_t = -b_xx/2 - (a^2 + b^2)*b + 2*a - x*b",
    ],
    ["a = cos(x)", "b = sin(x)"],
    ["a", "b", "a_x", "b_x"],
    fields=["a", "b"],
    about={"a": "cos(x - t)", "b": "sin(x - t)"},
)


@pytest.mark.parametrize("finite", [False, True])
def test_the_kernel_is_that_of_the_real_system(finite):
    ours, theirs = (pinntk.kernel_matrix(one, finite=finite) for one in (COMPLEX, BY_HAND))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("formula", "f"),
    [
        ("z^5 - 1/z^2 + I^2", lambda z: z**5 - 1 / z**2 - 1),
        ("sqrt(z) + 2^z + z^(I*x)", lambda z: np.sqrt(z) + 2**z + z ** (1j * z.real)),
        ("sin(z)*cos(I*z) + tan(z)", lambda z: np.sin(z) * np.cos(1j * z) + np.tan(z)),
        ("sinh(z) + sech(z) + tanh(z)", lambda z: np.sinh(z) + 1 / np.cosh(z) + np.tanh(z)),
        ("log(z)*exp(z^2) + sqrt(I)", lambda z: np.log(z) * np.exp(z**2) + np.sqrt(1j)),
        ("abs(z)*conj(z) + im(z)*re(I*z)", lambda z: abs(z) * z.conj() - z.imag**2),
        ("where(abs(z) < 1, z, I)", lambda z: np.where(abs(z) < 1, z, 1j)),
        ("diff(sin(z^2), y) + diff(abs(z)^2, x)", lambda z: 2j * z * np.cos(z**2) + 2 * z.real),
        ("dot([z, I], grad(z^2))", lambda z: 2 * z**2 - 2 * z),
    ],
)
def test_a_formula_has_numpys_value(formula, f):
    scope = Scope(["x", "y"], ["u_re", "u_im"], {"z": "x + I*y"}, complex=["u"])
    scope.box = dict.fromkeys(scope.coordinates.values(), (-1.0, 1.0))
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 20))
    at = dict(zip(scope.coordinates.values(), (x, y), strict=True))
    real, imaginary = (evaluate(part, at) for part in scope.components(formula))
    np.testing.assert_allclose(real + 1j * imaginary, f(x + 1j * y), rtol=1e-11)


def test_lists_of_fields_get_both_parts_once():
    tables = {"fields": ["n", "psi"], "judge": "psi", "networks": {"psi": NETWORK}}
    loaded = pinntk.load_study(COMPLEX | tables)
    assert loaded.fields == ("n", "psi_re", "psi_im")
    assert loaded.judge == loaded.networks["psi"].fields == ("psi_re", "psi_im")
    assert pinntk.load_study(loaded.model_dump()) == pinntk.load_study(loaded) == loaded
    assert pinntk.load_study(loaded, {"exact.psi": "I"}).exact["psi_im"] == "im(I)"


def test_a_real_equation_has_one_row_and_data_may_be_in_two_columns():
    data = {"equation": "u = a + I*b", "points": {"columns": {"x": [0.5], "a": [1], "b": [2]}}}
    terms = {"size": {"equation": "u*conj(u) = 5", "points": 3}, "data": data}
    line = {"complex": "u", "domain": {"x": [0, 1]}, "terms": terms, "network": NETWORK}
    assert pinntk.kernel_matrix(line, finite=True).shape == (5, 5)


def test_a_stored_model_gives_complex_formulas(tmp_path):
    terms = {
        "ode": {"equation": "z_t = I*z", "points": 16},
        "start": {"equation": "z = 1", "on": "t = 0"},
    }
    training = {"optimizer": "gauss-newton", "steps": 15, "checkpoints": 2}
    ode = {"complex": "z", "domain": {"t": [0, 1]}, "terms": terms, "training": training}
    pinntk.analyse(ode | {"network": NETWORK}, out=tmp_path)
    result = pinntk.load(tmp_path)
    assert list(result["diagnosis"]["fields"]) == ["z_re", "z_im"]
    found = result.predict([0.5], of=["z_t", "abs(z)"]).ravel()
    np.testing.assert_allclose(found, [-np.sin(0.5), np.cos(0.5), 1], atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fields": ["u"]}, "complex: 'psi' is not one of"),
        ({"define.I": 1}, "'I' is already used"),
        ({"unknowns.psi": 1}, "'psi' is already used"),
        ({"define.V": "where(psi > 0, 1, 2)"}, "have no order"),
        ({"define.V": "erf(I*x)"}, "erf takes only real"),
        ({"terms.pde.weight": "I"}, "weight: it must be real"),
        ({"ansatz.psi": "x*net"}, "ansatz.psi: state this for the two parts"),
        ({"define.V": "2i"}, "imaginary unit is I"),
    ],
)
def test_a_mistake_is_refused_by_name(changes, message):
    with pytest.raises(pinntk.InputError, match=message):
        pinntk.kernel_matrix(COMPLEX, overrides=changes, finite=True)


def test_without_the_key_the_name_I_is_free():
    epidemic = {"domain": {"t": [0, 1]}, "terms": {"ode": {"equation": "I_t = -I", "points": 3}}}
    assert pinntk.kernel_matrix(epidemic | {"fields": "I", "network": NETWORK}).shape == (3, 3)
    with pytest.raises(pinntk.InputError, match=r'complex = \["psi"\]'):
        pinntk.kernel_matrix(epidemic, overrides={"terms.ode.equation": "u_t = I*u"})
