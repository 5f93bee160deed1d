"""The computations that are timed: pinntk's, and what a competent JAX user would write instead.

Each takes points and returns a function that does the work. All are of the Laplacian at depth 4.
The baselines are jitted and tiled, and like pinntk they compute only the upper triangle's tiles.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from pinntk import stax
from pinntk.kernels.finite import finite_kernel
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.networks.model import Model, as_model
from pinntk.operators.functionals import Atoms, Functionals, single_point
from pinntk.operators.indices import from_axes
from pinntk.operators.pointwise import affine
from pinntk.problem.terms import LossTerm
from pinntk.spectra.routes import gram

Work = Callable[[], Any]
DEPTH = 4


def taylor(x: Array, activation: str) -> Work:
    kernel = infinite_kernel(Network(depth=DEPTH, activation=activation), x.shape[1])
    return functools.partial(kernel.matrix, _laplacian_rows(x))


def low_rank_spectrum(x: Array) -> Work:
    """The eigenvalues above 1e-8 · λmax, as `spectrum` finds them."""
    kernel = infinite_kernel(Network(depth=DEPTH, activation="erf"), x.shape[1])
    rows = _laplacian_rows(x)

    def work() -> np.ndarray:
        values = gram(kernel, rows, [slice(0, len(rows))], 1e-8).matrix.eigenvalues()
        return values[values > 1e-8 * values[0]]

    return work


def dense_spectrum(x: Array) -> Work:
    """With pinntk's own assembly, and without eigenvectors. Both favour this baseline."""
    matrix = taylor(x, "erf")
    return lambda: np.linalg.eigvalsh(matrix())[::-1]


def nested_jvp(x: Array, activation: str, tile: int) -> Work:
    kernel_fn = _stax_kernel(activation)

    def block(a: Array, b: Array) -> Array:
        return _by_jvp(lambda a: _by_jvp(lambda b: kernel_fn(a, b, "ntk"), b), a)

    return _tiled(jax.jit(block), x, tile)


def nested_hessian(x: Array, tile: int) -> Work:
    kernel_fn = _stax_kernel("erf")

    def entry(a: Array, b: Array) -> Array:
        def inner(a: Array) -> Array:
            return _by_hessian(lambda b: kernel_fn(a[None], b[None], "ntk")[0, 0], b)

        return _by_hessian(inner, a)

    return _tiled(jax.jit(jax.vmap(jax.vmap(entry, (None, 0)), (0, None))), x, tile)


def finite(x: Array, width: int, part: str = "matrix") -> Work:
    kernel = finite_kernel(_model(x, width), x.shape[1])
    return functools.partial(getattr(kernel, part), _laplacian_rows(x))


def jacobian_contraction(x: Array, width: int, tile: int) -> Work:
    """Each tile's Jacobian is computed once and kept, which favours time over memory."""
    model = _model(x, width)
    jacobian = jax.jit(jax.vmap(_gradient, (None, 0)))

    @jax.jit
    def contract(a: Any, b: Any) -> Any:
        pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
        return sum(u.reshape(len(u), -1) @ v.reshape(len(v), -1).T for u, v in pairs)

    return _tiled(contract, x, tile, functools.partial(jacobian, model))


def gradient_norms(x: Array, width: int, tile: int) -> Work:
    def norm(model: Model, point: Array) -> Any:
        return sum((g**2).sum() for g in jax.tree.leaves(_gradient(model, point)))

    @jax.jit
    def norms(model: Model, x: Array) -> Array:
        return jax.lax.map(functools.partial(norm, model), x, batch_size=tile)

    return functools.partial(norms, _model(x, width), x)


def training_step(x: Array, width: int, by: str) -> Work:
    """The gradient of the mean squared Laplacian. Ours is the route that training takes."""
    model = _model(x, width)
    atoms = _laplacian_rows(x).atoms
    rule = affine(atoms.coefficients[:, None], jnp.zeros((len(x), 1)), atoms.indices)

    def loss(params: Any, term: LossTerm) -> Array:
        moved = model.with_params(params)
        if by == "pinntk":
            values = term.residuals(moved, {})
        elif by == "folx":
            from folx import forward_laplacian

            laplacian = forward_laplacian(lambda point: moved(point)[0])
            values = jax.vmap(lambda point: laplacian(point).laplacian)(term.points)
        else:
            values = jax.vmap(functools.partial(_by_hessian, lambda p: moved(p)[0]))(term.points)
        return (values**2).mean()

    step = jax.jit(lambda params, term: ravel_pytree(jax.grad(loss)(params, term))[0])
    return functools.partial(step, model.params, LossTerm(x, rule, jnp.ones(()), "pde"))


def _laplacian_rows(x: Array) -> Functionals:
    count, dimension = x.shape
    indices = tuple(from_axes((axis, axis), dimension) for axis in range(dimension))
    return single_point(Atoms(x, jnp.ones((count, 1, dimension)), indices))


def _model(x: Array, width: int) -> Model:
    return as_model(Network(depth=DEPTH, width=width), x.shape[1])


def _stax_kernel(activation: str) -> Any:
    layer = stax.Erf()
    if activation == "tanh":
        layer = stax.ElementwiseNumerical(jnp.tanh, 25, lambda z: 1 - jnp.tanh(z) ** 2)
    dense = stax.Dense(1, Network().w_std, Network().b_std)
    return stax.serial(*[dense, layer] * DEPTH, dense)[2]


def _by_jvp(f: Callable[[Array], Array], x: Array) -> Array:
    """The Laplacian of `f` in all the points of `x` at once."""

    def second(direction: Array) -> Array:
        v = jnp.broadcast_to(direction, x.shape)
        return jax.jvp(lambda y: jax.jvp(f, (y,), (v,))[1], (x,), (v,))[1]

    return jax.vmap(second)(jnp.eye(x.shape[-1])).sum(axis=0)


def _by_hessian(f: Callable[[Array], Array], point: Array) -> Array:
    return jnp.trace(jax.hessian(f)(point))


def _gradient(model: Model, point: Array) -> Any:
    return jax.grad(lambda params: _by_jvp(model.with_params(params), point)[0])(model.params)


def _tiled(
    block: Callable[[Any, Any], Array],
    x: Array,
    tile: int,
    prepare: Callable[[Array], Any] = lambda a: a,
) -> Work:
    pieces = jnp.split(x, len(x) // min(tile, len(x)))
    numbers = range(len(pieces))

    def work() -> list[list[Any]]:
        sides = [prepare(piece) for piece in pieces]
        return [[block(sides[i], sides[j]) for j in numbers[i:]] for i in numbers]

    return work


def as_array(answer: Any) -> np.ndarray:
    """What a contestant returned. A baseline's tiles are joined here, outside its timing."""
    if not isinstance(answer, list):
        return np.asarray(answer)
    numbers = range(len(answer))
    return np.block(
        [
            [
                np.asarray(answer[i][j - i]) if i <= j else np.asarray(answer[j][i - j]).T
                for j in numbers
            ]
            for i in numbers
        ]
    )
