"""Users' own `stax` models: the right ones work, and the silently wrong ones are refused."""

import importlib
import inspect
import sys

import jax
import pytest

from pinntk import stax
from pinntk.errors import NoKernelError
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.operators.indices import up_to


def model(*layers, b_std=0.5):
    return stax.serial(stax.Dense(8, 1.5, b_std), *layers, stax.Dense(1, 1.5, b_std))


@pytest.mark.parametrize(("name", "order"), [("Erf", 1), ("Tanh", 0)])
def test_own_model_matches_the_description(name, order, random_rows, error):
    rows, own = random_rows(up_to(order, 1)), model(getattr(stax, name)())
    expected = infinite_kernel(Network(depth=1, activation=name.lower()), engine="neural-tangents")
    for given in (own, own[2]):
        assert error(infinite_kernel(given).matrix(rows), expected.matrix(rows)) < 1e-13
    assert not infinite_kernel(own).smoothness(rows.atoms).proven
    assert "tensorflow" not in sys.modules


def product(layers):
    return layers.FanOut(2), layers.parallel(layers.Erf(), layers.Sin()), layers.FanInProd()


@pytest.mark.filterwarnings("ignore::UserWarning:neural_tangents")
@pytest.mark.parametrize("module", ["pinntk.stax", "neural_tangents.stax"])
@pytest.mark.parametrize(
    ("make", "order", "message"),
    [
        (lambda s: [s.ElementwiseNumerical(jax.nn.tanh, 25, jax.nn.tanh)], 0, "quadrature"),
        (lambda s: [s.Relu()], 1, "kink"),
        (lambda s: [s.LeakyRelu(0.1)], 1, "kink"),
        (lambda s: [s.Hermite(2)], 0, "unit variance"),
        (lambda s: [s.Gelu(approximate=True)], 0, "exact Gelu"),
        (product, 0, "independent"),
        (lambda s: [s.Polynomial([1.0, 1.0, 1.0])], 0, "origin"),
        (lambda s: [s.LayerNorm(), s.Erf()], 1, "origin"),
    ],
    ids=["numerical", "relu", "leaky", "hermite", "gelu", "product", "polynomial", "layer-norm"],
)
def test_silently_wrong_layers_are_refused(module, make, order, message, random_rows):
    stax.Dense  # noqa: B018 - loads the package
    kernel_fn = model(*make(importlib.import_module(module)), b_std=0.0)[2]
    kernel = infinite_kernel(jax.jit(kernel_fn, static_argnums=2))
    rows = random_rows(up_to(order, 1))
    for compute in (kernel.matrix, kernel.matrix, jax.jit(kernel.diagonal)):
        with pytest.raises(NoKernelError, match=message):
            compute(rows)


@pytest.mark.parametrize(
    ("make", "order"),
    [
        (lambda: [stax.Relu()], 0),
        (lambda: [stax.Gelu()], 1),
        (lambda: [stax.Polynomial([1.0, 1.0, 1.0])], 1),
        (lambda: [stax.LayerNorm(), stax.Erf()], 1),
    ],
    ids=["relu", "gelu", "polynomial", "layer-norm"],
)
def test_the_same_layers_are_accepted_where_they_are_right(make, order, random_rows):
    infinite_kernel(model(*make())).check(random_rows(up_to(order, 1)))


@pytest.mark.parametrize("name", ["Relu", "Abs"])
def test_probe_catches_kinks_in_unguarded_layers(name, random_rows):
    kernel = infinite_kernel(model(inspect.unwrap(getattr(stax, name))()))
    with pytest.raises(NoKernelError, match="numerical probe"):
        kernel.check(random_rows(up_to(1, 1)))
