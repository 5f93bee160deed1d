"""Products are at full precision, whatever the caller has set."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import pinntk


@pytest.fixture
def watch():
    """A function of a value that notes the setting under which it is called."""
    seen = set()

    def watched(value):
        seen.add(jax.config.jax_default_matmul_precision)
        return value

    with jax.default_matmul_precision("bfloat16"):
        yield watched
        assert jax.config.jax_default_matmul_precision == "bfloat16"
    assert seen and seen <= {"highest", "float32"}  # two names of one setting


def test_operators_kernels_and_means(watch):
    rows = pinntk.functionals(lambda u, x: watch(u(x)), [0.0, 0.5])
    kernel = pinntk.Function(lambda x, y: watch(1 + x @ y))
    assert kernel(np.ones(1), np.ones(1)) == 2
    process = pinntk.GaussianProcess(kernel, lambda x: watch(x[0])).condition(rows, 1.0, 0.1)
    for method in (process.mean, process.marginals, process.samples):
        jax.eval_shape(method, rows)
    jax.eval_shape(lambda: (process.log_marginal_likelihood(), process.residuals()))


def test_the_probe_of_a_kernels_smoothness(watch):
    def stop(x, y):
        raise watch(LookupError)

    rows = pinntk.functionals(lambda u, x: jax.grad(u)(x), [0.5])
    kernel = pinntk.Function(stop)
    for method in (kernel.matrix, kernel.diagonal, kernel.columns):
        with pytest.raises(LookupError):
            method(rows)


def test_models(watch):
    layer = nnx.Linear(1, 1, kernel_init=lambda *_: jnp.ones((1, 1)), rngs=nnx.Rngs(0))
    model = pinntk.as_model(nnx.Sequential(layer, watch), 1)
    pinntk.finite_kernel(model, 1)
    traced = str(jax.make_jaxpr(model.__call__)(np.ones(1)))
    assert set(re.findall(r"Precision\.(\w+)", traced)) == {"HIGHEST"}
