"""The questions and overrides of a set of networks hold for any number of them."""

import numpy as np
import pytest
from flax import nnx

from pinntk import Network, as_model, kernel_matrix
from pinntk.networks.architectures import ARCHITECTURES
from pinntk.networks.architectures.base import Architecture
from pinntk.networks.network_set import NetworkSet, is_network_key
from pinntk.networks.wide import Role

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
    assert TWO.width == 5
    assert TWO.unused_keys == ["b.omega"]
    assert not TWO.limit_depends_on_seed
    assert is_network_key("network.width") and not is_network_key("terms.network.weight")


def test_overrides_name_only_the_networks_that_they_suit():
    assert TWO.with_more_width(1.5, least=8) == {"a.width": 15, "b.width": 8}
    assert TWO.with_least_depth(2) == {"a.depth": 3, "b.depth": 2}
    assert TWO.with_scaled_inputs() == {"b.scale_inputs": True}
    assert TWO.with_detail({"x": 4}) == {"a.harmonics": 4, "b.stretch": {"x": 6}}
    assert {key[0] for key in TWO.with_sines()} == {"b"}
    assert TWO.with_small_networks(20, ["y"])["a"]["periodic"] == ["x", "y"]
    assert NetworkSet({}).with_more_width(2) == NetworkSet({}).with_activation("tanh") == {}


def test_fourier_scales_are_in_the_units_that_each_network_sees():
    overrides = TWO.with_fourier_features(cycles=4, side=10)
    assert overrides == {"a.fourier_scales": [2], "b.fourier_scales": [0.4]}
    assert TWO.raises_fourier_scales(overrides)
    finer = NetworkSet({"a": Network(fourier_scales=3)})
    assert finer.limit_depends_on_seed and not finer.raises_fourier_scales(overrides)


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
