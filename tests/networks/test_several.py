"""Several networks in one study, each with its own fields and inputs."""

import jax
import numpy as np
import pytest

import pinntk
from pinntk import InputError
from pinntk.kernels import assembly
from pinntk.study.experiment import Experiment

SMALL = {"depth": 1, "width": 6, "activation": "erf"}
PAIR = {
    "fields": ["k", "u"],
    "domain": {"x": [0, 1], "t": [0, 1]},
    "terms": {
        "pde": {"equation": "u_t = u_xx + x*k_x + k_t + k", "points": 7},
        "start": {"equation": ["u = 0", "k = 1"], "on": "t = 0", "points": 3},
    },
    "network": SMALL,
    "networks": {"k": SMALL | {"inputs": "x", "w_std": 2}},
    "training": {"optimizer": "adam", "steps": 3, "checkpoints": 2},
}


def test_a_network_gives_its_own_fields_from_its_own_inputs():
    model = Experiment(pinntk.load_study(PAIR)).model
    slopes = np.asarray(jax.jacfwd(model)(np.array([0.3, 0.6])))
    assert (slopes == 0).tolist() == [[False, True], [False, False]]
    assert model.size == (2 * 6 + 7) + (3 * 6 + 7)


@pytest.mark.parametrize("other", [{}, {"architecture": "partition", "subdomains": 3}])
def test_the_finite_kernel_is_that_of_the_jacobian(other):
    study = pinntk.load_study(PAIR, {f"networks.k.{key}": value for key, value in other.items()})
    model = Experiment(study).model
    bare = lambda params, x: model.with_params(params)(x), model.params
    expected = pinntk.kernel_matrix(study, finite=True, model=bare)
    assert pinntk.kernel_matrix(study, finite=True) == pytest.approx(expected, abs=1e-10)


def test_the_limit_is_the_sum_of_the_networks_own():
    points = np.random.default_rng(0).random((5, 2))

    def matrix(study, equation, at):
        return pinntk.kernel_matrix(study | {"terms": {"a": {"equation": equation, "points": at}}})

    of_u = matrix({"domain": PAIR["domain"], "network": SMALL}, "u_t = u_xx", points)
    on_line = {"domain": {"x": [0, 1]}, "network": SMALL | {"w_std": 2}}
    of_k = matrix(on_line, "x*u_x + u = 0", points[:, :1])
    assert matrix(PAIR, PAIR["terms"]["pde"]["equation"], points) == pytest.approx(of_u + of_k)


def test_a_stored_model_has_all_its_networks(tmp_path):
    result = pinntk.analyse(PAIR, out=tmp_path)
    assert pinntk.load(tmp_path).predict([[0.2, 0.7]]) == pytest.approx(
        result.predict([[0.2, 0.7]])
    )
    assert "The network for k as a function of x" in (tmp_path / "report.html").read_text()


def test_a_sweep_varies_one_network_and_keeps_the_other():
    table = pinntk.sweep(PAIR, {"networks.k.w_std": [1, 2]}, seeds=1)
    assert list(table["status"]) == ["finished"] * 2 and table["initial_loss"].nunique() == 2
    studies = (pinntk.load_study(PAIR, {"networks.k.width": width}) for width in (3, 4))
    one, other = (Experiment(study).model(np.array([0.2, 0.7])) for study in studies)
    assert one[0] != other[0] and one[1] == other[1]


def test_a_rough_network_may_give_a_field_that_is_not_differentiated():
    rough = {"networks.k.activation": "relu"}
    assert Experiment(pinntk.load_study(PAIR, rough)).roughness(strict=True)
    plain = rough | {"terms.pde.equation": "u_t = u_xx + k"}
    assert Experiment(pinntk.load_study(PAIR, plain)).roughness(strict=True) is None


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"networks.b.fields": ["u", "k"]}, "networks.b.fields: k is a field of networks.k too"),
        ({"networks.b.width": 3}, "networks.b.fields: it is missing"),
        ({"networks.k.fields": "p"}, "networks.k.fields: 'p' is not one of the fields k, u"),
        ({"networks.k.inputs": "z"}, "networks.k.inputs: 'z' is not one of the coordinates"),
        ({"networks.k.periodic": "t"}, "networks.k.periodic: t is not one of this network's"),
        ({"networks.k.input": "x"}, "networks.k.input: unknown key; did you mean 'inputs'"),
        ({"networks.k.rank": 3}, "networks.k.rank: it belongs to"),
        ({"training.windows": 2}, "training.windows: networks.k does not depend on t"),
    ],
)
def test_faults_are_refused_by_name(overrides, message):
    with pytest.raises(InputError, match=message):
        pinntk.kernel_matrix(PAIR, overrides=overrides)


def test_the_limit_of_many_rows_is_that_of_few(monkeypatch):
    others = {"network.architecture": "separable", "networks.k.architecture": "partition"}
    few = pinntk.kernel_matrix(PAIR, overrides=others)
    monkeypatch.setattr(assembly, "_SMALL_BLOCK", 0)
    assert pinntk.kernel_matrix(PAIR, overrides=others) == pytest.approx(few, rel=1e-9)


def test_a_comparison_sees_the_width_of_each_network():
    study = PAIR | {"training": {"steps": 100}}
    table = pinntk.compare(study, {"network.width": [7, 9]}, seeds=1)
    assert list(table["ranked_by"]) == ["finite"] * 2 and table["score"].nunique() == 2


def test_a_plain_description_serves_as_a_named_network():
    study = pinntk.Study(**PAIR | {"networks": {"k": pinntk.Network(width=3)}})
    assert study.networks["k"].width == 3
