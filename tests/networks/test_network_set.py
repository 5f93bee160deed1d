"""The questions and overrides of a set of networks hold for any number of them."""

import numpy as np
import pytest
from flax import nnx

from pinntk import Network, as_model, kernel_matrix, load_study
from pinntk.cures.overrides import between
from pinntk.networks.architectures import ARCHITECTURES
from pinntk.networks.architectures.base import Architecture
from pinntk.networks.network_set import NetworkSet, is_network_key
from pinntk.networks.wide import Role
from pinntk.study.experiment import Experiment
from pinntk.study.write import Draft

BOX = {"x": (0.0, 5.0), "y": (0.0, 20.0)}
TWO = NetworkSet(
    {
        "a": Network(architecture="siren", width=10, omega=2, periodic="x", scale_inputs=True),
        "b": Network(activation="relu", width=5, depth=1, omega=2),
    },
    {"a": Role((0,), (0, 1)), "b": Role((1,), (0, 1))},
)


def test_answers_cover_every_network():
    assert TWO.periodic == ("x",)
    assert TWO.roughest([2, 1]) == ("relu", 1)
    assert TWO.widths == [10, 5]
    assert TWO.unused_keys == ["b.omega"]
    assert not TWO.limit_depends_on_seed
    assert is_network_key("network.width") and not is_network_key("terms.network.weight")


def test_overrides_name_only_the_networks_that_they_suit():
    assert TWO.with_more_width(1.5) == {"a.width": 15, "b.width": 7}
    assert TWO.with_more_capacity() == {"a.width": 40, "a.depth": 3, "b.width": 24, "b.depth": 2}
    assert TWO.with_smooth_activation() == {"b.activation": "tanh"}
    assert TWO.with_scaled_inputs() == {"b.scale_inputs": True}
    assert TWO.with_detail({"x": 4}, BOX) == {"a.harmonics": 4, "b.stretch": {"x": 6}}
    assert {key[0] for key in TWO.with_sines()} == {"b"}
    assert TWO.with_small_networks(20, ["y"])["a"]["periodic"] == ["x", "y"]
    assert NetworkSet({}).with_more_width(2) == NetworkSet({}).with_smooth_activation() == {}


def test_fourier_scales_are_in_the_units_that_each_network_sees():
    overrides = TWO.with_fourier_features(cycles=4, domain=BOX)
    assert overrides == {"a.fourier_scales": [2], "b.fourier_scales": [0.4]}
    assert TWO.raises_fourier_scales(overrides)
    finer = NetworkSet({"a": Network(fourier_scales=3)})
    assert finer.limit_depends_on_seed and not finer.raises_fourier_scales(overrides)


def with_coefficient(**network):
    """A study of u(x, y) under this network, beside a coefficient k(x) that has its own."""
    return {
        "fields": ["u", "k"],
        "domain": BOX,
        "terms": {"pde": {"equation": "k*u_xx + u_yy = 1", "points": 8}},
        "network": {"depth": 1, "width": 4} | network,
        "networks": {"k": {"inputs": ["x"], "architecture": "kan", "degree": 2, "width": 3}},
    }


def test_a_partition_and_a_coefficient_have_scales_in_their_own_inputs():
    study = with_coefficient(architecture="partition", subdomains={"x": 8}, overlap=1.0)
    networks = load_study(study).network_set
    # A subdomain is a quarter of x and all of y, so 12 cycles are 3 and 12 across [−1, 1].
    assert networks.with_fourier_features(12, BOX) == {
        "network.fourier_scales": [np.sqrt(3 / 2 * 12 / 2)],
        "networks.k.fourier_scales": [12 / 5],
    }
    assert networks.with_detail({"x": 12, "y": 4}, BOX) == {
        "network.stretch": {"x": 1.5 * 3, "y": 1.5 * 4},
        "networks.k.stretch": {"x": 1.5 * 12},
    }
    assert networks.with_scaled_inputs() == {"networks.k.scale_inputs": True}
    assert networks.with_partitions({"x": 8}, BOX) == {}
    finer = networks.with_partitions({"x": 4, "y": 5}, BOX)
    assert list(finer) == ["network"] and finer["network"]["subdomains"] == {"x": 8, "y": 5}


def test_a_periodic_coordinate_gets_harmonics_and_no_subdomains():
    networks = load_study(with_coefficient(periodic="x")).network_set
    assert networks.with_partitions({"x": 20}, BOX) == {}
    table = networks.with_partitions({"x": 20, "y": 9}, BOX)["network"]
    assert (table["subdomains"], table["harmonics"]) == ({"y": 9}, 20)


def test_capacity_grows_where_each_architecture_lacks_it():
    def larger(**keys):
        return NetworkSet({"n": Network(width=10, depth=1, **keys)}).with_more_capacity()

    assert larger(architecture="separable", rank=8) == {"n.width": 40, "n.rank": 32, "n.depth": 2}
    assert larger(architecture="random-features") == {"n.width": 40}
    assert larger(architecture="partition") == {"n.width": 20}


OWN_KEYS = {
    "kan": {"degree": 5},
    "siren": {"omega": 3.0},
    "piratenet": {"alpha": 0.5},
    "separable": {"rank": 3},
    "partition": {"subdomains": 4, "overlap": 0.5},
}
CHANGES = {
    "with_more_width": (0.8,),
    "with_more_capacity": (),
    "with_smooth_activation": (),
    "with_scaled_inputs": (),
    "with_fourier_features": (3, BOX),
    "with_small_networks": (5, ["x"]),
    "with_partitions": ({"x": 9}, BOX),
    "with_random_waves": (2, 16),
    "with_sines": (),
    "with_detail": ({"x": 5}, BOX),
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_change_suits_every_architecture_and_can_be_written_and_undone(
    architecture, tmp_path
):
    assert set(CHANGES) == {name for name in vars(NetworkSet) if name.startswith("with_")}
    stated = with_coefficient(architecture=architecture, **OWN_KEYS.get(architecture, {}))
    original = load_study(stated)
    path = tmp_path / "study.toml"
    path.write_text(Draft(stated).text([], tmp_path))
    for name, arguments in CHANGES.items():
        changed = load_study(original, getattr(original.network_set, name)(*arguments))
        assert Experiment(changed).model.size
        overrides = between(original, changed)
        cured = tmp_path / "cured.toml"
        cured.write_text(Draft(path).text([overrides], tmp_path))
        for again in load_study(stated, overrides), load_study(cured):
            assert again.network_set.tables == changed.network_set.tables
        undone = load_study(changed, between(changed, original))
        assert undone.network_set.tables == original.network_set.tables


def test_the_structure_ignores_what_changes_only_values():
    def structure(**keys):
        return NetworkSet({"network": Network(**keys)}).structure

    assert structure(fourier_scales=1, w_std=2) == structure(fourier_scales=5)
    assert structure(fourier_scales=1) != structure(fourier_scales=(1, 5))


def test_an_architecture_may_be_any_module(monkeypatch):
    class Powers(nnx.Module):
        def __init__(self):
            self.coefficients = nnx.Param(np.ones(2))

        def __call__(self, x):
            return self.coefficients[0] * x + self.coefficients[1] * x**2

    class Polynomial(Architecture):
        def module(self, domain, fields, seed):
            return Powers()

    monkeypatch.setattr(ARCHITECTURES, "load", lambda name: Polynomial)
    assert as_model(Network(), 1).size == 2
    study = {"domain": {"x": (0, 1)}, "terms": {"a": {"equation": "u_x = 0", "points": [0.5]}}}
    assert kernel_matrix(study, finite=True).item() == pytest.approx(2)
