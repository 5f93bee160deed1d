"""The Taylor engine against neural-tangents, and both against independent calculations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinntk.errors import InputError, NoKernelError
from pinntk.kernels.infinite import infinite_kernel
from pinntk.kernels.taylor.frames import Collapsed, Coordinates, Invariants, frame
from pinntk.networks.description import Network
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, single_point

ENGINES = ("taylor", "neural-tangents")
BOX = {"x": (-1.0, 2.0), "y": (-1.0, 1.0)}
VALUES, SLOPES, CURVATURES = (multi.up_to(order, 1) for order in range(3))


def both(network, domain, *rows, fields=1, kind="ntk"):
    kernels = (infinite_kernel(network, domain, fields, kind=kind, engine=e) for e in ENGINES)
    return [np.asarray(kernel.matrix(*rows)) for kernel in kernels]


@pytest.mark.parametrize(
    "activation", ["tanh", "erf", "sin", "gelu", "swish", "sigmoid", "softplus"]
)
def test_engines_agree_for_every_smooth_activation(activation, random_rows, error):
    rows = random_rows(SLOPES)
    for settings in ({}, {"parameterization": "standard", "width": 16}):
        network = Network(depth=2, activation=activation, **settings)
        assert error(*both(network, 1, rows)) < 1e-12
    network = Network(depth=2, activation=activation)
    assert error(*both(network, 1, random_rows(VALUES), kind="nngp")) < 1e-12


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "residual", "activation": "erf", "depth": 3},
        {"architecture": "siren", "omega": 3.0, "width": 16},
        {"activation": "sin", "fourier_scales": [0.5, 1], "fourier_features": 3, "periodic": "x"},
        {
            "activation": "sin",
            "periodic": "y",
            "scale_inputs": True,
            "parameterization": "standard",
        },
    ],
    ids=["residual", "siren", "fourier", "periodic"],
)
def test_engines_agree_for_every_architecture(settings, random_rows, error):
    network = Network(**{"depth": 2} | settings)
    assert error(*both(network, BOX, random_rows(multi.up_to(1, 2)))) < 1e-12


@pytest.mark.parametrize(
    ("left", "right", "kind", "expected"),
    [
        (multi.up_to(2, 3), multi.up_to(2, 3), "ntk", Invariants),
        (multi.up_to(2, 3), multi.up_to(1, 3), "nngp", Invariants),
        (
            [(0, 0, 0), (1, 1, 0), (0, 0, 1), (2, 0, 0)],
            [(0, 0, 1), (0, 2, 0), (1, 0, 0)],
            "ntk",
            Collapsed,
        ),
        ([(0, 0, 0)], [(3, 0, 0), (0, 1, 0)], "nngp", Coordinates),
    ],
    ids=["invariants", "invariants-unequal", "collapsed-unequal", "coordinates-values"],
)
def test_frames_with_mixed_derivatives_and_two_fields(left, right, kind, expected, random_rows):
    a, b = random_rows(left, fields=2), random_rows(right, fields=2)  # at the same points
    assert isinstance(frame(a.atoms.indices, b.atoms.indices, True, 2), expected)
    network = Network(depth=2, activation="sin", scale_inputs=True)
    taylor, definition = both(network, BOX | {"z": (0.0, 5.0)}, a, b, fields=2, kind=kind)
    np.testing.assert_allclose(taylor, definition, atol=1e-12 * np.abs(definition).max(), rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_tanh_at_large_variance_matches_quadrature(engine, error):
    """With one hidden layer, K is an integral over one unit's weight and bias."""
    w_std, b_std = 3.0, 0.5
    x = np.array([0.0, 5.0, -5.0, 4.9])
    order = np.array([2, 2, 1, 0])
    rows = single_point(Atoms(jnp.asarray(x[:, None]), jnp.eye(3)[order, None], CURVATURES))
    # The trapezoid rule converges geometrically, at a rate set by tanh's pole at iπ/2.
    grid_w, grid_b = np.linspace(-9, 9, 1801), np.linspace(-9, 9, 91)
    w, b = (axis.ravel() for axis in np.meshgrid(w_std * grid_w, b_std * grid_b))
    density = np.exp(-((w / w_std) ** 2 + (b / b_std) ** 2) / 2)
    gradients = []
    for point, n in zip(x, order, strict=True):
        t = np.tanh(w * point + b)
        phi = [t, 1 - t**2, -2 * t * (1 - t**2), (6 * t**2 - 2) * (1 - t**2)]
        in_weight = point * w**n * phi[n + 1] + (n * w ** (n - 1) * phi[n] if n else 0)
        gradients.append([w**n * phi[n], w_std * in_weight, b_std * w**n * phi[n + 1]])
    expected = w_std**2 * np.einsum("ikn,jkn,n->ij", gradients, gradients, density / density.sum())
    expected += b_std**2 * np.outer(order == 0, order == 0)

    network = Network(depth=1, w_std=w_std, b_std=b_std)
    assert error(infinite_kernel(network, 1, engine=engine).matrix(rows), expected) < 1e-8


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("kind", "indices"), [("ntk", SLOPES), ("nngp", CURVATURES)])
def test_relu_is_refused_where_its_kernel_does_not_exist(engine, kind, indices, random_rows):
    kernel = infinite_kernel(Network(activation="relu"), 1, kind=kind, engine=engine)
    values, derivatives = random_rows(VALUES), random_rows(indices)
    for compute in (
        lambda: kernel.matrix(values, derivatives),
        lambda: kernel.diagonal(derivatives),
        lambda: jax.jit(kernel.matrix)(derivatives),
    ):
        with pytest.raises(NoKernelError, match="does not exist"):
            compute()


def test_relu_nngp_takes_first_derivatives(random_rows, error):
    """For one hidden layer, ∂ₓ∂ᵧ k = w⁴ E[W² 1(z > 0) 1(z′ > 0)], an integral over an angle."""
    x = np.array([0.0, 0.5, -0.7, 0.5])
    slopes = single_point(Atoms(jnp.asarray(x[:, None]), jnp.eye(2)[[1] * 4, None], SLOPES))
    angle = np.arctan2(0.5, 1.5 * x)
    low = np.maximum.outer(angle, angle) - np.pi / 2
    high = np.minimum.outer(angle, angle) + np.pi / 2
    expected = 1.5**4 * (high - low + (np.sin(2 * high) - np.sin(2 * low)) / 2) / (2 * np.pi)
    for matrix in both(Network(depth=1, activation="relu"), 1, slopes, kind="nngp"):
        assert error(matrix, expected) < 1e-12
    deep = Network(depth=3, activation="relu")
    assert error(*both(deep, 1, random_rows(SLOPES), kind="nngp")) < 1e-12


@pytest.mark.parametrize("settings", [{}, {"parameterization": "standard"}])
def test_relu_ntk_of_values(settings, random_rows, error):
    network = Network(depth=2, activation="relu", **settings)
    assert error(*both(network, 1, random_rows(VALUES))) < 1e-12


@pytest.mark.parametrize(("activation", "indices"), [("erf", SLOPES), ("tanh", CURVATURES)])
def test_float32_keeps_five_digits(activation, indices, random_rows, error):
    network = Network(depth=2, activation=activation)
    expected = infinite_kernel(network, 1).matrix(random_rows(indices))
    with jax.enable_x64(False):
        matrix = infinite_kernel(network, 1).matrix(random_rows(indices))
    assert matrix.dtype == np.float32
    assert error(matrix, expected) < 1e-5


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (Network(architecture="piratenet"), {}, "no infinite-width kernel"),
        (Network(), {"kind": "ntg"}, "kind: expected"),
        (Network(), {"engine": "fast"}, "engine: expected"),
        (Network(scale_inputs=True), {}, "bounds"),
        (lambda x, y, get: x @ y.T, {"engine": "taylor"}, "needs the neural-tangents engine"),
        ("tanh", {}, "expected a Network"),
    ],
)
def test_unusable_requests(network, options, message):
    with pytest.raises(InputError, match=message):
        infinite_kernel(network, 1, **options)
