"""Gradients of dense layers as sums of a few outer products.

For a layer y = a W, the gradient of an output u_f in W is a(x) ⊗ g_f(x), with g_f = ∂u_f/∂y. By
Leibniz's rule a row's gradient is Σ_s a_s ⊗ δ_s, where a_s runs over the derivatives of a, and δ_s
combines those of g. So the layer adds Σ_st (a_s·a′_t)(δ_s·δ′_t) to K, at a cost in proportion to
its width and not to its square.

A built-in network carries those streams itself, up to order 2, so there the a_s are simply a
layer's inputs, and one backward pass gives the δ_s.

Layers are observed through `nnx.Linear`'s public `dot_general` hook, so a user's model needs no
change.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from pinntk.networks.model import Graph, Model, Path
from pinntk.operators import combinations
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms
from pinntk.util.fusion import stored
from pinntk.util.pytrees import pytree

Pair = tuple[Float[Array, "streams rows fan_in"], Float[Array, "streams rows fan_out"]]
Layers = list[tuple[list[Array], list[Array]]]

# Gradients in the other parameters are stored for every row, so they must be few.
_MOST_OTHER_PARAMETERS = 50_000
# Storing and combining the two products of a pair of streams, in multiplications, as measured.
_COST_OF_A_PAIR = 72


@pytree
@dataclasses.dataclass(frozen=True)
class Factors:
    """The rows' gradients: `pairs` (a, δ) for the factored layers, and the rest `explicit`."""

    pairs: list[Pair]
    explicit: Float[Array, "rows parameters"]


def contract(left: Factors, right: Factors) -> Array:
    """The block J J′ᵀ between two batches of rows, from the factors of their gradients."""
    total = left.explicit @ right.explicit.T
    for (a, delta), (b, epsilon) in zip(left.pairs, right.pairs, strict=True):
        inputs, outputs = (jnp.einsum("sik,tjk->sitj", *p) for p in ((a, b), (delta, epsilon)))
        total += sum(
            inputs[s, :, t] * outputs[s, :, t] for s in range(len(a)) for t in range(len(b))
        )
    return total


def factors(model: Model, paths: tuple[Path, ...], atoms: Atoms, partner: multi.Indices) -> Factors:
    """Compute the rows' gradients, each layer's in whichever form is cheaper to contract."""
    layers, explicit = _gradients(model, paths, atoms)
    own, other = (
        stream_count(model, keys, atoms.coefficients.shape[1]) for keys in (atoms.indices, partner)
    )
    kept = []
    for a, delta in layers:
        calls = max(len(a) // own, 1)  # a layer that sees few coordinates has fewer streams
        if _factoring_pays(own * other * calls**2, a[0].shape[1], delta[0].shape[1]):
            kept.append((jnp.stack(a), jnp.stack(delta)))
        else:
            explicit.append(_multiplied_out(a, delta))
    flat = [jnp.zeros((len(atoms), 0)), *(g.reshape(len(atoms), -1) for g in explicit)]
    return Factors(kept, jnp.concatenate(flat, axis=1))


def gradients(model: Model, paths: tuple[Path, ...], atoms: Atoms) -> Float[Array, "atoms size"]:
    """The rows' whole gradients, with the parameters in the order of their leaves."""
    layers, others = _gradients(model, paths, atoms)
    pairs = zip(paths, layers, strict=True)
    weights = {(*path, "kernel"): _multiplied_out(*layer) for path, layer in pairs}
    rest = iter(others)
    places = [path for path, held in nnx.to_flat_state(model.params) for _ in jax.tree.leaves(held)]
    in_order = [weights[path] if path in weights else next(rest) for path in places]
    return jnp.concatenate([part.reshape(len(atoms), -1) for part in in_order], axis=1)


def _multiplied_out(a: list[Array], delta: list[Array]) -> Float[Array, "rows fan_in fan_out"]:
    """The gradient Σ_s a_s ⊗ δ_s of one layer."""
    if len(a) > 8:
        return jnp.einsum("sni,sno->nio", jnp.stack(a), jnp.stack(delta))
    pairs = stored(list(zip(a, delta, strict=True)))
    return sum(u[:, :, None] * v[:, None] for u, v in pairs)  # type: ignore[return-value]


def entries(model: Model, paths: tuple[Path, ...], atoms: Atoms) -> Float[Array, " atoms"]:
    """The diagonal of the kernel between a batch of atoms and itself."""
    layers, explicit = _gradients(model, paths, atoms)

    def gram(streams: list[Array]) -> Array:
        stacked = jnp.stack(streams, 1)
        return jnp.einsum("nsk,ntk->nst", stacked, stacked)

    total = jnp.zeros(len(atoms))
    for g in explicit:
        total += (g * g).reshape(len(g), -1).sum(axis=1)
    for a, delta in layers:
        total += (gram(a) * gram(delta)).sum(axis=(1, 2))
    return total


def _gradients(model: Model, paths: tuple[Path, ...], atoms: Atoms) -> tuple[Layers, list[Any]]:
    """Each layer's a_s and δ_s, and the gradients in all other parameters, with rows first."""

    def by_streams(point: Array, coefficients: Array) -> tuple[Layers, list[Array]]:
        def row(module: Any) -> Array:
            def streams(x: Array, sums: Any) -> Any:
                return module.streams(x, sums, range(len(x))).arrays()

            return combinations.combined(streams, point, atoms.indices, coefficients[None])[0]

        inputs, signals, others = _observe_layers(model, paths, row)
        return list(zip(inputs, signals, strict=True)), others

    def by_leibniz(point: Array, coefficients: Array) -> tuple[Layers, list[Array]]:
        keys = multi.lower_set(atoms.indices)
        inputs, signals, others = derivatives(
            functools.partial(_layers_at, model, paths), point, keys
        )
        mix_inputs, mix_signals = _leibniz(atoms.indices, coefficients)
        layers = [
            (
                list(jnp.einsum("sk,kcw->scw", mix_inputs, a).reshape(-1, a.shape[-1])),
                list(jnp.einsum("sfk,kfcw->scw", mix_signals, g).reshape(-1, g.shape[-1])),
            )
            for a, g in zip(inputs, signals, strict=True)
        ]
        places = np.array([keys.index(index) for index in atoms.indices])
        return layers, [jnp.einsum("fk,kf...->...", coefficients, g[places]) for g in others]

    row = by_streams if combinations.streamed(model, atoms.indices) else by_leibniz
    return jax.vmap(row)(atoms.points, atoms.coefficients)


def stream_count(model: Model, indices: multi.Indices, fields: int) -> int:
    """The number of outer products a_s ⊗ δ_s in a layer's gradient, for these derivatives."""
    if combinations.streamed(model, indices):
        return combinations.stream_count(indices, fields)
    lower, top = _split_at_top(indices)
    return len(lower) + min(len(top), fields)


def numbers_per_row(model: Model, paths: tuple[Path, ...], streams: list[int]) -> int:
    """The most numbers in a row's `Factors` on either side, if each layer is called once."""
    flat = dict(nnx.to_flat_state(model.params))
    total = model.size
    for path in paths:
        fan_in, fan_out = flat[*path, "kernel"].shape
        if _factoring_pays(math.prod(streams), fan_in, fan_out):
            total += max(streams) * (fan_in + fan_out) - fan_in * fan_out
    return total


def _factoring_pays(products: int, fan_in: int, fan_out: int) -> bool:
    """Whether `products` pairs of streams are cheaper to contract than two whole gradients."""
    return products * (fan_in + fan_out + _COST_OF_A_PAIR) < fan_in * fan_out


def _split_at_top(indices: multi.Indices) -> tuple[multi.Indices, multi.Indices]:
    keys = multi.lower_set(indices)
    top = tuple(key for key in keys if sum(key) == multi.order(indices))
    return keys[: -len(top)], top


def _leibniz(
    indices: multi.Indices, coefficients: Float[Array, "fields indices"]
) -> tuple[Float[Array, "streams keys"], Float[Array, "streams fields keys"]]:
    """The matrices that combine the derivatives of a and of g into the streams a_s and δ_s.

    The derivatives of a of the highest order all meet g itself, so they collapse into one stream
    for each field: d + 2 streams for a Laplacian.
    """
    keys = multi.lower_set(indices)
    fields = len(coefficients)
    dtype = coefficients.dtype
    place = {key: i for i, key in enumerate(keys)}
    source, weight = np.zeros((len(keys),) * 2, int), np.zeros((len(keys),) * 2, dtype)
    for k, alpha in enumerate(indices):
        for beta in multi.below(alpha):
            at = place[beta], place[multi.subtract(alpha, beta)]
            source[at], weight[at] = k, math.prod(map(math.comb, alpha, beta))
    signals = (coefficients[:, source] * weight).swapaxes(0, 1)
    inputs = jnp.eye(len(keys), dtype=dtype)
    lower, top = map(len, _split_at_top(indices))
    if top <= fields:
        return inputs, signals
    collapsed = signals[lower:, :, 0].T @ inputs[lower:]
    plain = np.eye(fields, dtype=dtype)[:, :, None] * (np.arange(len(keys)) == 0)
    return jnp.concatenate([inputs[:lower], collapsed]), jnp.concatenate([signals[:lower], plain])


def _layers_at(
    model: Model, paths: tuple[Path, ...], x: Array
) -> tuple[list[Array], list[Array], list[Array]]:
    """Observe the dense layers at `paths` as the model is evaluated at x.

    Returns each layer's inputs as [calls, fan_in], its ∂u/∂y as [fields, calls, fan_out], and the
    Jacobians of u in all other parameters.
    """
    graph: Any = model.apply
    inputs, signals, others = _observe_layers(
        model, paths, lambda module: jnp.ravel(graph.run(module, x))
    )
    return (
        [jnp.concatenate([a.reshape(-1, a.shape[-1]) for a in calls]) for calls in inputs],
        [
            jnp.concatenate([g.reshape(len(g), -1, g.shape[-1]) for g in calls], 1)
            for calls in signals
        ],
        others,
    )


def _observe_layers(
    model: Model, paths: tuple[Path, ...], output: Callable[[Any], Array]
) -> tuple[list[list[Array]], list[list[Array]], list[Array]]:
    """Observe the dense layers at `paths` as `output(module)` is computed.

    Returns the input a of each call of each layer, the Jacobian of the output in that call's y = a
    W, and the output's Jacobians in all other parameters.
    """
    graph: Any = model.apply
    flat = dict(nnx.to_flat_state(model.params))
    weights = {(*path, "kernel"): flat.pop((*path, "kernel")) for path in paths}

    def run(others: Any, nudges: list[list[Array]] | None) -> tuple[Array, list[list[Array]]]:
        module = graph.module(nnx.from_flat_state(others | weights), model.frozen)
        seen: list[list[Any]] = [[] for _ in paths]

        def observe(number: int, a: Array, kernel: Array, *args: Any, **options: Any) -> Array:
            y = jax.lax.dot_general(a, kernel, *args, **options)
            seen[number].append(y if nudges is None else a)
            return y if nudges is None else y + nudges[number][len(seen[number]) - 1]

        layers = {path: node for path, node in nnx.iter_graph(module) if path in paths}
        for number, path in enumerate(paths):
            layers[path].dot_general = functools.partial(observe, number)
        return output(module), seen

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(run, flat, None)[1])
    (others, signals), inputs = jax.jacrev(run, (0, 1), has_aux=True)(flat, zeros)
    return inputs, signals, jax.tree.leaves(others)


def usable_layers(model: Model, dimension: int) -> tuple[Path, ...]:
    """The paths of the layers to factor, or none if the model uses their weights elsewhere too."""
    graph = model.apply
    if not isinstance(graph, Graph) or not graph.linears:
        return ()
    if graph.built_in:
        return graph.linears
    flat = dict(nnx.to_flat_state(model.params))
    paths = tuple(path for path in graph.linears if (*path, "kernel") in flat)
    factored = sum(flat[*path, "kernel"].size for path in paths)
    if model.size - factored > _MOST_OTHER_PARAMETERS:
        return ()
    try:
        return paths if _factors_are_exact(model, paths, dimension) else ()
    except Exception:  # such as a layer inside the model's own vmap or scan, or one never called
        return ()


@functools.partial(jax.jit, static_argnums=(1, 2))
def _factors_are_exact(model: Model, paths: tuple[Path, ...], dimension: int) -> Array:
    """Whether the factors give the true gradients, at a random point and random parameters."""
    random = np.random.default_rng(0)
    x = jnp.asarray(random.uniform(0.1, 0.9, dimension))
    # Moved off the start, where a zero-initialised layer would hide the paths behind it.
    model = model.with_params(
        jax.tree.map(lambda p: p + jnp.asarray(random.normal(0, 0.01, p.shape)), model.params)
    )
    inputs, signals, _ = _layers_at(model, paths, x)
    true = dict(nnx.to_flat_state(jax.jacrev(lambda p: model.with_params(p)(x))(model.params)))
    agree = []
    for path, a, g in zip(paths, inputs, signals, strict=True):
        expected = true[*path, "kernel"].get_value()
        error = jnp.abs(jnp.einsum("ci,fco->fio", a, g) - expected).max()
        agree.append(error <= 1e3 * jnp.finfo(x.dtype).eps * jnp.abs(expected).max())
    return jnp.array(agree).all()
