"""Checks that a user's model is a deterministic function of one point, in the precision in force.

pinntk evaluates a model one point at a time. If it behaved otherwise in the user's own training,
the kernel would be that of another function.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jaxtyping import Array

from pinntk.errors import InputError, PrecisionError
from pinntk.util.devices import is_traced
from pinntk.util.precision import float_type

Apply = Callable[[Any, Any, Array], Array]
State = tuple[Any, Any]  # params and frozen
OnPoints = Callable[[np.ndarray], np.ndarray]  # from [points, coordinates] to [points, fields]

EVALUATION_MODE = (
    "A model must be a deterministic function of one point, so put it in evaluation mode: call "
    "model.eval() in NNX, or pass deterministic=True and use_running_average=True in Linen"
)
_SCALES = (1.0, 1e-4, 1e4)  # of the points that are tried, since a model may expect any domain
_MARKER = 7919  # the size of an axis that marks some values in a trace


def require_sound(apply: Apply, state: State, point: tuple[int, ...]) -> None:
    """Refuse `apply(params, frozen, x)` if it is too coarse, is random, or couples points.

    `point` is the shape in which it takes one point: (dimension,) or (1, dimension).
    """
    _require_precision(apply, state, point)
    first = _constants(_trace(apply, state, point))
    # Another name for "highest", under which a jitted function inside is traced again too.
    with jax.default_matmul_precision("float32"):
        second = _constants(_trace(apply, state, point))
    if first != second:
        raise _refusal("it draws random numbers, or changes otherwise from call to call")
    _require_separate_points(apply, state, point)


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


def _trace(apply: Callable[..., Any], state: State, x: tuple[int, ...]) -> ClosedJaxpr:
    """The jaxpr of a call. A new function is traced, so that JAX does not answer from its cache."""
    point = jax.ShapeDtypeStruct(x, float_type())
    return jax.make_jaxpr(lambda *arguments: apply(*arguments))(*state, point)


def _inner_traces(step: JaxprEqn) -> list[Any]:
    values = (v for p in step.params.values() for v in (p if isinstance(p, tuple) else [p]))
    return [value for value in values if isinstance(value, Jaxpr | ClosedJaxpr)]


def _steps(traced: Any) -> Iterator[JaxprEqn]:
    """The steps of a trace that lead to its outputs, with those inside loops and calls."""
    jaxpr = getattr(traced, "jaxpr", traced)
    needed = set(map(id, jaxpr.outvars))
    for step in reversed(jaxpr.eqns):
        if not needed.isdisjoint(map(id, step.outvars)):
            needed.update(map(id, step.invars))
            yield step
            for inner in _inner_traces(step):
                yield from _steps(inner)


def _constants(traced: ClosedJaxpr) -> list[Any]:
    """The operations of a trace and the numbers built into it, in a form that can be compared."""

    def content(value: Any) -> bytes | None:
        if is_traced(value):
            return None
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            with jax.ensure_compile_time_eval():
                value = jax.random.key_data(value)
        return np.asarray(value).tobytes()

    steps = list(_steps(traced))
    values = list(traced.consts)
    for step in steps:
        values += [v.val for v in step.invars if isinstance(v, Literal)]
        values += [c for inner in _inner_traces(step) for c in getattr(inner, "consts", ())]
    return [*(step.primitive for step in steps), *map(content, values)]


def _outline(traced: ClosedJaxpr) -> list[Any]:
    """The arithmetic of a trace, without the broadcasts and axes of size 1 that `vmap` changes."""

    def sizes(variables: Any) -> list[list[int]]:
        return [[n for n in getattr(v.aval, "shape", ()) if n != 1] for v in variables]

    def matters(step: JaxprEqn) -> bool:
        if step.primitive.name in ("reshape", "squeeze"):
            return sizes(step.invars) != sizes(step.outvars)
        return step.primitive.name != "broadcast_in_dim" and not _inner_traces(step)

    steps = filter(matters, _steps(traced))
    return [(step.primitive, str(step.params), sizes(step.outvars)) for step in steps]


def _require_precision(apply: Apply, state: State, point: tuple[int, ...]) -> None:
    """Refuse a model in which a value that depends on the point or the parameters is too coarse.

    Under a `vmap` over both, exactly those values have the mapped axis.
    """
    params = jax.tree.map(lambda p: jax.ShapeDtypeStruct((_MARKER, *p.shape), p.dtype), state[0])
    traced = _trace(jax.vmap(apply, (0, None, 0)), (params, state[1]), (_MARKER, *point))
    names = {7: "bfloat16", 10: "float16", 23: "float32"}
    bits = jnp.finfo(float_type()).nmant
    for step in _steps(traced):
        for value in (variable.aval for variable in step.outvars):
            if not (isinstance(value, jax.core.ShapedArray) and _MARKER in value.shape):
                continue
            if jnp.issubdtype(value.dtype, jnp.inexact):
                bits = min(bits, step.params.get("mantissa_bits", jnp.finfo(value.dtype).nmant))
    if bits < jnp.finfo(float_type()).nmant:
        name = names.get(bits, f"a type with {bits} bits of mantissa")
        remedy = 'or choose precision="float32"' if bits == 23 else "as pinntk has no such mode"
        raise PrecisionError(
            f"model: it computes in {name}, not {float_type()}; remove its fixed dtype or cast, "
            f"{remedy}",
            name,
        )


def _moved(state: State) -> State:
    """The state with its parameters moved at random, since a layer of zeros would hide the rest.

    A traced array gets a stand-in.
    """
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


def _require_separate_points(apply: Apply, state: State, point: tuple[int, ...]) -> None:
    """If the model gives a value for each point of a batch, refuse it unless each is its own."""
    dimension = point[-1]
    # In an odd batch, the middle row stays in place under `x[::-1]`, which may mean coordinates.
    count = 2 * dimension + (101 if len(point) == 1 else 102)
    mapped = jax.vmap(apply, (None, None, 0))
    try:
        on_batch = _trace(apply, state, (count, dimension))
        (output,) = on_batch.out_avals
    except Exception:  # it is written for one point
        return
    by_point = _trace(mapped, state, (count, *point))
    if count not in output.shape or output.size != by_point.out_avals[0].size:
        return
    if _outline(on_batch) == _outline(by_point):  # as for most models, which then need not run
        return

    def table(values: Array) -> np.ndarray:
        return np.moveaxis(np.array(values), values.shape.index(count), 0).reshape(count, -1)

    def together(points: np.ndarray) -> np.ndarray:
        return table(apply(params, rest, jax.device_put(points)))

    def alone(points: np.ndarray) -> np.ndarray:
        return table(mapped(params, rest, jax.device_put(points.reshape(count, *point))))

    unit = np.random.default_rng(0).uniform(0.1, 1, (count, dimension)).astype(float_type())
    batches = [scale * unit for scale in _SCALES]
    with jax.ensure_compile_time_eval(), jax.debug_nans(False), np.errstate(all="ignore"):
        params, rest = jax.device_put(_moved(state))
        try:
            if any(_differ(alone(batch), together(batch)).any() for batch in batches):
                _explain_difference(alone, together, batches, takes_bare_point=len(point) == 1)
        except jax.errors.TracerArrayConversionError:
            return  # it closes over traced arrays, so it has no values yet


def _explain_difference(
    alone: OnPoints, together: OnPoints, batches: list[np.ndarray], takes_bare_point: bool
) -> None:
    """Refuse a model whose values in a batch are not its values alone, unless it is for one point.

    Code for a bare point may happen to run on a batch. There `x[0]` picks one of the outer rows
    and not a coordinate, and `x.sum()` runs over all rows.
    """
    count, dimension = batches[0].shape
    reached = np.any([_reached_rows(together, batch) for batch in batches], axis=0)
    whole = takes_bare_point and reached[0] and reached[-1] and _ignores_axes(together, batches[0])
    if (reached.any() and not whole) or _is_blind(alone, together, batches):
        raise _refusal(
            "its value at a point depends on the other points of a batch",
            ". Replace a batch's statistics by constants, and use axis=-1 within a point",
        )
    inner = together(np.tile(batches[0][0], (count, 1)))[dimension:-dimension]
    if _differ(inner, inner[0], np.finfo(inner.dtype).eps ** 0.5).any():
        raise _refusal("it draws random numbers for each point")
    if whole:
        warnings.warn(
            "model: it reduces a whole array, as x.sum() or h.mean() does, so it gives other "
            "values on a batch than on one point. pinntk evaluates it one point at a time. If that "
            "is how you train it, write axis=-1; if you train it on batches, its kernel is wrong",
            stacklevel=1,
        )


def _differ(a: np.ndarray, b: np.ndarray, tolerance: float | None = None) -> np.ndarray:
    """Which rows differ by more than `tolerance` of the largest value: by default, round-off."""
    tolerance = tolerance or 1e3 * np.finfo(a.dtype).eps
    size = np.abs(a[np.isfinite(a)]).max(initial=0)
    return ((np.abs(a - b) > tolerance * size) | (np.isfinite(a) != np.isfinite(b))).any(axis=1)


def _reached_rows(together: OnPoints, batch: np.ndarray) -> np.ndarray:
    """Which other rows change when the middle point goes from below all others to above them."""
    middle = len(batch) // 2
    low, high = batch.copy(), batch.copy()
    low[middle] /= 20
    high[middle] *= 20
    values = together(low), together(high)
    for side in values:
        side[middle] = 0
    return _differ(*values)


def _ignores_axes(together: OnPoints, batch: np.ndarray) -> bool:
    """Whether the model couples points only by reductions that name no axis, such as `x.sum()`.

    Those give the same under one more leading axis, and for rows in reverse order. The outer rows
    are made equal, so that indexing gives the first row its own point in each case.
    """
    dimension = batch.shape[1]
    batch = batch.copy()
    batch[:dimension] = batch[-dimension:] = batch[0]
    try:
        nested = together(batch[None])
    except Exception:  # the user's code, so any kind
        return False
    values = together(batch)
    mirrored = together(batch[::-1])[::-1]
    tolerance = np.finfo(batch.dtype).eps ** 0.5
    inner = slice(dimension, -dimension)
    same_nested = not _differ(values, nested, tolerance)[0]
    return same_nested and not _differ(values[inner], mirrored[inner], tolerance).any()


def _is_blind(alone: OnPoints, together: OnPoints, batches: list[np.ndarray]) -> bool:
    """Whether the model cannot see a single point shift or scale, though a batch's values vary.

    That is what `x - x.mean()` and `x / x.max()` do to one point, so they were meant for a batch.
    """
    varies = sees_shift = sees_scale = False
    for batch in batches:
        values = together(batch)
        if np.isfinite(values).all() and _differ(values, values[0]).any():
            varies = True
            noticeable = 1e-3 * np.ptp(values, axis=0).max()
            own = alone(batch)
            sees_shift |= (np.abs(alone(batch + batch.max()) - own) > noticeable).any()
            sees_scale |= (np.abs(alone(2 * batch) - own) > noticeable).any()
    return varies and not (sees_shift and sees_scale)
