"""Checks that a user's model is a deterministic function of one point, in the precision in force.

They read its traces, which needs no values and compiles nothing. Only a model under suspicion is
run, at parameters moved off the start, where a zero-initialised layer would hide the rest.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend.core import JaxprEqn, Literal
from jaxtyping import Array

from pinntk.errors import InputError, PrecisionError
from pinntk.networks.dataflow import Marks, follow, nested, shape, steps
from pinntk.util.devices import is_traced
from pinntk.util.precision import float_type

Apply = Callable[[Any, Any, Array], Array]
State = tuple[Any, Any]  # params and frozen

EVALUATION_MODE = (
    "A model must be a deterministic function of one point, so put it in evaluation mode: call "
    "model.eval() in NNX, or pass deterministic=True and use_running_average=True in Linen"
)
_LIVE, _RANDOM, _MIXED, _UNCLEAR, _LATER = "live", "random", "mixed", "unclear", "later"
_INDEXING = ("slice", "dynamic_slice", "gather", "split", "unstack")
_DRAWING = ("random_bits", "rng_bit_generator", "rng_uniform", "threefry2x32")


def require_sound(apply: Apply, state: State, dimension: int, batched: bool) -> None:
    """`apply(params, frozen, x)` takes a batch of one if `batched`, and otherwise a bare point."""
    point = (1, dimension) if batched else (dimension,)
    traced = _trace(apply, state, point)
    _require_precision(traced, len(jax.tree.leaves(state[0])))
    # Another name for "highest", under which a jitted function inside is traced again too.
    with jax.default_matmul_precision("float32"):
        again = _trace(apply, state, point)
    if _constants(traced) != _constants(again):
        raise _refusal("it draws random numbers, or changes otherwise from call to call")
    _require_separate_points(apply, state, traced, point)


def require_stateless(definition: Any, state: State, point: tuple[int, ...]) -> None:
    """Refuse an NNX module that a call changes. It may record an `nnx.Intermediate`."""
    written: list[bool] = []

    def run(params: Any, frozen: Any, x: Array) -> None:
        module = nnx.merge(definition, params, frozen, copy=True)
        before = _contents(module)
        module(x)
        after = _contents(module)
        written.extend(after.get(path) is not value for path, value in before.items())
        written.append(nnx.graphdef(module) != definition)

    _trace(run, state, point)
    if not any(written):
        return
    # Transforms such as nnx.scan write back what they were given, so only values can tell.
    with jax.ensure_compile_time_eval():
        same = _unchanged(definition, _moved(state), np.full(point, 0.37, float_type()))
        if not is_traced(same) and not same:
            raise _refusal("it changes its own state when called, as dropout and batch norm do")


def _refusal(cause: str, advice: str = "") -> InputError:
    return InputError(f"model: {cause}. {EVALUATION_MODE}{advice}")


def _trace(apply: Callable[..., Any], state: State, x: tuple[int, ...]) -> Any:
    """By a new function, so that JAX does not answer from its cache."""
    point = jax.ShapeDtypeStruct(x, float_type())
    return jax.make_jaxpr(lambda *arguments: apply(*arguments))(*state, point)


def _moved(state: State) -> State:
    """Values in general position. A traced array gets a stand-in."""
    random = np.random.default_rng(0)

    def known(leaf: Any) -> Any:
        if not is_traced(leaf):
            return leaf
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.split(jax.random.key(0), leaf.shape)
        return np.ones(leaf.shape, leaf.dtype)

    def move(leaf: Any) -> np.ndarray:
        start = 0 if is_traced(leaf) else np.asarray(leaf)
        return np.asarray(start + random.normal(0, 0.1, leaf.shape), leaf.dtype)

    return jax.tree.map(move, state[0]), jax.tree.map(known, state[1])


def _require_precision(traced: Any, parameters: int) -> None:
    """The narrowest type counts, of values that depend on the point or on the parameters."""

    def floats(variables: Any) -> set[Any]:
        types = (getattr(variable.aval, "dtype", bool) for variable in variables)
        found = (jnp.finfo(dtype) for dtype in types if jnp.issubdtype(dtype, jnp.inexact))
        return {(info.nmant, info.dtype.name) for info in found}

    def rule(step: JaxprEqn, operands: list[Marks]) -> set[Any]:
        if not any(_LIVE in marks for marks in operands):
            return set()
        if bits := step.params.get("mantissa_bits"):
            names = {7: "bfloat16", 10: "float16", 23: "float32"}
            return {(bits, names.get(bits, f"a type with {bits} bits of mantissa"))}
        return floats(step.outvars)

    live, frozen = Marks({_LIVE}), len(traced.in_avals) - parameters - 1
    marks = follow(traced, [live] * parameters + [Marks()] * frozen + [live], rule)[0]
    bits, name = min((marks - live) | floats(traced.jaxpr.outvars))
    if bits < jnp.finfo(float_type()).nmant:
        remedy = (
            'or choose precision="float32"' if name == "float32" else "as pinntk has no such mode"
        )
        raise PrecisionError(
            f"model: it computes in {name}, not {float_type()}; remove its fixed dtype or cast, "
            f"{remedy}",
            name,
        )


def _constants(traced: Any) -> list[Any]:
    """The steps of a trace and the numbers built into it, in a form that can be compared."""

    def content(value: Any) -> bytes | None:
        if is_traced(value):
            return None
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            with jax.ensure_compile_time_eval():
                value = jax.random.key_data(value)
        return np.asarray(value).tobytes()

    values = [value for inner in nested(traced) for value in getattr(inner, "consts", ())]
    values += [v.val for step in steps(traced) for v in step.invars if isinstance(v, Literal)]
    return [*(step.primitive for step in steps(traced)), *map(content, values)]


def _contents(module: Any, *others: type) -> dict[Any, Any]:
    state = nnx.state(module, nnx.Not(nnx.Any(nnx.Intermediate, *others)))
    return dict(jax.tree.leaves_with_path(state))


@functools.partial(jax.jit, static_argnums=0)
def _unchanged(definition: Any, state: State, x: Array) -> Array:
    """Whether a second call repeats the first, and leaves all but the parameters as they were.

    `nnx.WeightNorm` overwrites its layer's weights in each call, which is undone between the two.
    """
    module = nnx.merge(definition, *state, copy=True)
    before = _contents(module, nnx.Param)
    normalised = [node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.WeightNorm)]
    weights = [nnx.to_pure_dict(nnx.state(layer, nnx.Param)) for layer in normalised]
    first = module(x)
    for layer, original in zip(normalised, weights, strict=True):
        nnx.update(layer, original)
    second = module(x)
    after = _contents(module, nnx.Param)
    kept = [((after[path] == a) | (a != a)).all() for path, a in before.items() if path in after]
    rounding = 1e3 * jnp.finfo(x.dtype).eps * jnp.maximum(jnp.abs(first).max(), 1)
    return jnp.array([*kept, ~(jnp.abs(first - second) > rounding).any()]).all()


def _require_separate_points(
    apply: Apply, state: State, traced: Any, point: tuple[int, ...]
) -> None:
    """If the model gives a value for each point of a batch, each must be that point's own."""
    dimension, fields = point[-1], traced.out_avals[0].size
    sizes = {n for step in steps(traced) for v in (*step.invars, *step.outvars) for n in shape(v)}
    # A prime that divides no other size shows which axes run over the batch.
    taken = math.prod(sizes - {0}) * dimension
    primes = (n for n in itertools.count(11) if all(n % k for k in range(2, n)))
    count = next(n for n in primes if taken % n)
    try:
        batch = _trace(apply, state, (count, dimension))
        (output,) = batch.out_avals
    except Exception:  # it is written for one point
        return
    if count not in output.shape or output.size != count * fields:
        return
    inputs = [Marks()] * (len(batch.in_avals) - 1) + [Marks({_LIVE})]
    marks = follow(batch, inputs, functools.partial(_mixing, count, point))[0]
    certain = marks & {_RANDOM, _MIXED}
    if not certain and _UNCLEAR not in marks:
        return

    # Of all scales, since the model may expect any domain.
    random = np.random.default_rng(0)
    scales = random.permutation(np.geomspace(1e-5, 1e5, count))[:, None]
    points = (scales * np.sort(random.uniform(0.1, 1, (count, dimension)))).astype(float_type())
    with jax.ensure_compile_time_eval():
        model: Any = functools.partial(apply, *jax.tree.map(jnp.asarray, _moved(state)))
        found = model(jnp.asarray(points)), jax.vmap(model)(jnp.asarray(points.reshape(-1, *point)))
    if is_traced(found):  # it closes over traced arrays
        mixes = bool(certain)
    else:
        together = np.moveaxis(np.asarray(found[0]), output.shape.index(count), 0)
        together, alone = together.reshape(count, -1), np.asarray(found[1]).reshape(count, -1)
        with np.errstate(invalid="ignore"):
            mixes = _differ(alone, together) if certain else _blind(alone, together)
    if mixes and _RANDOM in marks:
        raise _refusal("it draws random numbers for each point")
    if mixes:
        raise _refusal(
            "its value at a point depends on the other points of a batch",
            ". Replace a batch's statistics by constants, and use axis=-1 within a point",
        )


def _rounding(values: np.ndarray) -> float:
    """NaN, which fails every comparison, if a value is not finite."""
    size = np.abs(values).max() if np.isfinite(values).all() else np.nan
    return np.finfo(values.dtype).eps * size


def _differ(alone: np.ndarray, together: np.ndarray) -> bool:
    return not (np.abs(alone - together) <= 1e3 * _rounding(together)).all()


def _blind(alone: np.ndarray, together: np.ndarray) -> bool:
    """Whether only a batch gives values that vary, as with x - x.mean() in one dimension."""
    flat = not np.isfinite(alone).any() or np.ptp(alone, 0).max() <= 16 * _rounding(alone)
    return bool(flat and np.ptp(together, 0).max() > 1e3 * _rounding(together))


def _mixing(count: int, point: tuple[int, ...], step: JaxprEqn, operands: list[Marks]) -> set[str]:
    """What a step does to a batch of `count` points, in a model that takes the shape `point`.

    Code for a bare point may index it or reduce the whole of it, so that leaves it `_UNCLEAR`.
    """

    def axes(variable: Any) -> set[int]:
        return {axis for axis, size in enumerate(shape(variable)) if size and size % count == 0}

    if not step.outvars:
        return set()
    name, options, result = step.primitive.name, step.params, step.outvars[0]
    batched = len(point) == 2
    if name in _DRAWING and axes(result):
        return {_RANDOM}
    if not any(_LIVE in marks for marks in operands):
        return set()
    if name == "concatenate":  # the end before the start: a roll, unless it swaps coordinates
        rolled = _LATER in operands[0] - operands[-1] and options["dimension"] in axes(result)
        swapped = not batched and point[0] > 1 and math.prod(shape(result)) == count * point[0]
        return {_MIXED} if rolled and not swapped else set()
    if not any(map(axes, step.invars)):
        return set()
    source = step.invars[0]
    along: Any = ()
    if name in ("scan", "while"):
        return {_MIXED} if options.get("length", 1) % count == 0 else set()
    if name in _INDEXING:
        if not axes(source) or axes(result):
            return set()
        later = {_LATER} if any(options.get("start_indices", ())) else set()
        return {_MIXED if batched and count - 1 in shape(result) else _UNCLEAR} | later
    if name.startswith(("cum", "sort")):
        along = options.get("axis"), options.get("dimension")
    elif name == "dot_general":
        along = options["dimension_numbers"][0][0]
    elif name == "conv_general_dilated":
        along = options["dimension_numbers"].lhs_spec[1:]
    elif name == "rev" and batched:
        along = options["dimensions"]
    if axes(source) & set(along) or not axes(result):
        return {_MIXED if shape(result) or batched else _UNCLEAR}
    return set()
