"""The limits of the architectures that are more than a chain of layers, against wide networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import qmc

import pinntk
from pinntk import Network, as_model, concatenate, finite_kernel, functionals, infinite_kernel
from pinntk.errors import NoKernelError
from pinntk.util.precision import computing

BOX = {"x": (-1, 1), "y": (0, 2)}
POINTS = np.random.default_rng(0).uniform([-1, 0], [1, 2], (5, 2))
NETWORKS = {
    "kan": Network(architecture="kan", depth=2, w_std=0.8),
    "modified": Network(architecture="modified", depth=2, activation="gelu", w_std=1),
    "separable": Network(architecture="separable", depth=1, activation="erf", periodic="y"),
    "partition": Network(architecture="partition", depth=2, activation="erf", subdomains=6),
    "random-features": Network(architecture="random-features", depth=2, activation="erf"),
}


def rows_of(operator, points=POINTS):
    return concatenate([functionals(operator, points), functionals(value, points[:2] + 0.1)])


def value(u, x):
    return u(x)


def second_order(u, x):
    hessian = jax.hessian(u)(x)
    return hessian[0, 0] + x[0] * hessian[1, 1] + hessian[0, 1] + jax.grad(u)(x)[1] + u(x)


def distance(matrix, limit):
    """The root mean square of the differences, relative to the limit's diagonal."""
    sizes = np.sqrt(np.diag(limit))
    return np.sqrt(np.mean(np.square((matrix - limit) / np.outer(sizes, sizes)), axis=(-2, -1)))


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_wide_networks_approach_the_limit_as_one_over_the_root_of_the_width(name):
    network, rows = NETWORKS[name], rows_of(second_order)
    limit = np.asarray(infinite_kernel(network, BOX).matrix(rows))

    def draws(width):
        sizes = {"width": width} | ({"rank": width} if name == "separable" else {})
        models = (as_model(network.changed(**sizes), BOX, seed=seed) for seed in range(24))
        return np.array([finite_kernel(model, 2).matrix(rows) for model in models])

    narrow, wide = draws(128), draws(1152)
    typical = np.median(distance(wide, limit))
    assert np.median(distance(narrow, limit)) / typical == pytest.approx(3, rel=0.35)
    assert distance(wide.mean(axis=0), limit) < typical / 2  # so what is left is no bias


@pytest.mark.parametrize("parameterization", ["ntk", "standard"])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_engines_agree(name, parameterization):
    network = NETWORKS[name].changed(parameterization=parameterization)
    rows = functionals(lambda u, x: jax.grad(u)(x)[0] + u(x), POINTS[:3])
    ours, theirs = (
        np.asarray(infinite_kernel(network, BOX, engine=engine).matrix(rows))
        for engine in ("taylor", "neural-tangents")
    )
    assert distance(ours, theirs) < 1e-9


def kan_by_quadrature(degree, w, b):
    """The NTK of a KAN with one hidden layer, from a product rule over its two Gaussians."""
    nodes = np.linspace(-9, 9, 601)
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    polynomials = [np.polynomial.Chebyshev.basis(n) for n in range(1, degree + 1)]

    def kernel(x, y):
        def first(one, other):
            return w * np.mean([p(np.tanh(one)) * p(np.tanh(other)) for p in polynomials]) + b

        q, c, other = first(x, x), first(x, y), first(y, y)
        u = np.sqrt(q) * nodes[:, None]
        v = c / q * u + np.sqrt(max(other - c * c / q, 0)) * nodes
        s, t = np.tanh(u), np.tanh(v)
        values = np.mean([p(s) * p(t) for p in polynomials], axis=0)
        slopes = np.mean([p.deriv()(s) * p.deriv()(t) for p in polynomials], axis=0)
        slopes = slopes * (1 - s**2) * (1 - t**2)
        return weights @ (w * values + b + w * c * slopes) @ weights

    return kernel


@pytest.mark.parametrize("degree", [1, 4, 12])
def test_the_limit_of_a_kan_is_that_of_a_quadrature(degree):
    points, kernel = [-1.5, 0.0, 0.3, 0.31], kan_by_quadrature(degree, 1.5**2, 0.5**2)
    expected = np.array([[kernel(x, y) for y in points] for x in points])
    network = Network(architecture="kan", depth=1, degree=degree)
    assert distance(infinite_kernel(network).matrix(functionals(value, points)), expected) < 1e-9


def test_a_kan_has_no_limit_in_a_precision_that_cannot_hold_it():
    with computing("float32"), pytest.raises(NoKernelError, match=r"degree 20.*float32"):
        infinite_kernel(Network(architecture="kan", degree=20))
    with computing("float32"), pytest.raises(NoKernelError, match="too many digits"):
        infinite_kernel(Network(architecture="kan", degree=8), engine="neural-tangents")


def test_the_ntk_of_random_features_is_the_covariance_of_a_perceptron():
    network, rows = NETWORKS["random-features"], rows_of(second_order)
    plain = infinite_kernel(network.changed(architecture="mlp"), BOX, kind="nngp")
    assert distance(infinite_kernel(network, BOX).matrix(rows), plain.matrix(rows)) < 1e-12


@pytest.mark.parametrize("name", ["modified", "separable", "partition"])
def test_the_nngp_kernel_is_the_covariance_of_the_outputs(name):
    network = NETWORKS[name].changed(width=64)
    limit = infinite_kernel(network, BOX, kind="nngp").matrix(functionals(value, POINTS))
    outputs = jax.jit(lambda model: jax.vmap(model)(POINTS))
    # Each field is a draw of its own from the last layer.
    draws = np.hstack([outputs(as_model(network, BOX, 48, seed)) for seed in range(24)])
    assert distance(draws @ draws.T / draws.shape[1], limit) < 0.1


def test_an_outside_spectrum_is_reproduced_by_a_users_own_model():
    """The eigenvalues are those that github.com/zifanlyu/pinn-ntk-certificates (MIT) stores."""
    published = [0.415347, 0.355799, 0.122824, 7.54884e-2, 2.00590e-2, 4.66069e-3, 2.46141e-4]
    units = 2 * qmc.Sobol(3, rng=0).random_base2(16).T - 1  # evenly spread, as infinitely many are

    def apply(params, x):
        a, w, b = params
        return a @ jnp.tanh(w * x[0] + b) / np.sqrt(len(a))

    study = {
        "domain": {"x": [-1, 1]},
        "terms": {
            "pde": {"equation": "-u_xx = 0", "points": [-0.79, -0.34, 0.07, 0.43, 0.82]},
            "ends": {"equation": "u = 0", "on": "boundary"},
        },
    }
    result = pinntk.spectrum(study, model=(apply, tuple(units)), finite=True)
    halved_rates = np.array(result["spectra"]["finite"]["rates"]) / 2
    assert halved_rates == pytest.approx(published, rel=5e-4)
