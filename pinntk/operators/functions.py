"""Operators written as plain JAX functions, `operator(u, x)`.

The function is given the Taylor polynomial of the fields at x in place of u. Its result is then a
function of the derivatives at x, whose slopes are the operator's coefficients.
"""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pinntk.errors import InputError
from pinntk.operators import indices as multi
from pinntk.operators.coefficients import declarations, find_step
from pinntk.operators.derivatives import derivatives
from pinntk.operators.formulas import Scope
from pinntk.operators.functionals import Atoms, Functionals, single_point
from pinntk.operators.jumps import jump_message
from pinntk.operators.pointwise import Pointwise, Unknowns, affine
from pinntk.util import limits
from pinntk.util.devices import is_traced
from pinntk.util.masks import require_unmasked
from pinntk.util.memory import require_memory
from pinntk.util.precision import float_type, full_precision_products

Field = Callable[[Array], Array]
Operator = Callable[..., Any]
"""`operator(u, x)`, where x has shape [dim], and u(x) is a scalar or has shape [fields].

It may also take the keywords `normal` (the outward normal), `unknowns` (a dict), `time` (the axis
of t, or None) and `space_axes` (those that are neither t nor a parameter). It returns one number
for each equation.
"""


@full_precision_products()
def functionals(operator: Operator, points: ArrayLike, fields: int = 1) -> Functionals:
    """The linear functionals u ↦ (L u)(x) of an operator L at points, as rows for a kernel.

    Args:
        operator: A JAX function `operator(u, x)` that is linear in u. A forcing term is dropped.
        points: An array of shape [count, dim], or [count] in one dimension.
        fields: The number of components of u. The rows are ordered by equation, then by point.

    >>> laplacian = lambda u, x: jnp.trace(jax.hessian(u)(x))
    >>> len(pinntk.functionals(laplacian, jnp.ones((5, 2))))
    5
    """
    require_unmasked(points)
    points = jnp.asarray(points, float_type())
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not points.size:
        raise InputError(f"points must have shape [count, dim] and not be empty: {points.shape}")
    pointwise = from_function(operator, points, fields)
    if not pointwise.linear:
        raise InputError("the operator is not linear in u; put it in a Study to linearise it")
    require_finite(pointwise.data[0], points)
    coefficients = jnp.concatenate(pointwise.data[0].swapaxes(0, 1))
    tiled = jnp.tile(points, (pointwise.equations, 1))
    return single_point(Atoms(tiled, coefficients, pointwise.indices))


def require_finite(data: Any, points: Any, names: tuple[str, ...] | None = None) -> None:
    """Refuse per-point `data` with an entry that is not finite, naming the point."""
    if is_traced((data, points)):
        return
    for leaf in jax.tree.leaves(data):
        bad = ~np.isfinite(np.asarray(leaf).reshape(len(points), -1)).all(axis=1)
        if bad.any():
            point = np.asarray(points)[bad.argmax()]
            labels = names or [f"x[{axis}]" for axis in range(len(point))]
            place = ", ".join(f"{n} = {v:.6g}" for n, v in zip(labels, point, strict=True))
            raise InputError(
                f"a coefficient or right side is not finite in {float_type()} at {place} "
                f"({bad.sum()} of {len(bad)} points)"
            )


def call(operator: Operator, u: Field, x: Array, **offered: Any) -> Array:
    """Call `operator(u, x)` with the `offered` keywords that it takes, and flatten the result."""
    asked = inspect.signature(operator).parameters
    result = operator(u, x, **{key: value for key, value in offered.items() if key in asked})
    if result is None:
        raise InputError("the function returned nothing")
    result = jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(result)])
    if jnp.iscomplexobj(result):
        raise InputError(
            "the function is complex; write its real and imaginary parts as two fields"
        )
    return result


@dataclasses.dataclass(frozen=True)
class _FunctionRule:
    """A `Rule` that applies `operator` to the Taylor polynomial Σ D^α u(x) (y − x)^α / α!."""

    operator: Operator
    indices: multi.Indices
    time: int | None
    space_axes: tuple[int, ...]

    def __call__(self, data: tuple[Array, Array], values: Array, unknowns: Unknowns) -> Array:
        x, normal = data
        degree = max(multi.order(self.indices), 1)
        dimension = len(x)
        axes = [multi.to_axes(key) + (dimension,) * (degree - sum(key)) for key in self.indices]
        taylor = values / np.array([multi.factorial(key) for key in self.indices], values.dtype)

        def polynomial(y: Array) -> Array:
            step = jnp.append(jnp.reshape(y, x.shape) - x, 1)
            return taylor @ math.prod(step[column] for column in np.array(axes).T)

        return self.apply(polynomial, x, normal, unknowns)

    def apply(self, fields: Field, x: Array, normal: Array, unknowns: Unknowns) -> Array:
        def u(y: Array) -> Array:
            value = fields(jnp.reshape(y, x.shape))
            return value[0] if len(value) == 1 else value

        axes = {"time": self.time, "space_axes": self.space_axes}
        return call(self.operator, u, x, normal=normal, unknowns=unknowns, **axes)


def from_function(
    operator: Operator,
    points: Float[ArrayLike, "points dim"],
    fields: int,
    normals: Float[ArrayLike, "points dim"] | None = None,
    unknowns: Unknowns | None = None,
    scope: Scope | None = None,
) -> Pointwise:
    """The residuals of `operator` at `points`. Under `jit` it is assumed linear and local.

    Steps in its coefficients are sought in the region of `scope`, or else among the points.
    """
    points = jnp.asarray(points)
    unknowns = unknowns or {}
    normals = jnp.full_like(points, jnp.nan) if normals is None else jnp.asarray(normals)
    data = points, normals
    dimension = points.shape[1]
    time, space = (scope.time, scope.space) if scope else (None, range(dimension))
    rule = _FunctionRule(operator, (), time, tuple(space))
    with declarations() as declared:
        order, equations = _order(rule, data, fields, unknowns)
    if order > limits.ORDER or math.comb(dimension + order, order) > limits.DERIVATIVES:
        raise InputError(
            f"order {order} in {dimension} dimensions is too high; write it as a formula"
        )
    slopes = len(points) * equations * fields * math.comb(dimension + order, order)
    work = f"examining a function of order {order} at {len(points):,} points"
    require_memory(10 * slopes * points.itemsize, work, "write it as a formula, use fewer points")
    rule = dataclasses.replace(rule, indices=multi.up_to(order, dimension))
    general = Pointwise(data, rule, rule.indices, fields, equations)
    coefficients, offsets, used, linear, local = jax.jit(_examine)(general, unknowns)
    if is_traced(coefficients):
        return affine(coefficients, offsets, rule.indices)
    require_finite(used, points)
    if not local:
        raise InputError(
            "the function must use u and its derivatives at x only, and in the precision of x; "
            "use a periodic term to tie two points together"
        )
    if declared:
        _require_no_step(rule, np.asarray(points), fields, unknowns, scope)
    kept = np.flatnonzero(np.asarray(used).any(axis=0)).tolist() or [0]
    indices = tuple(rule.indices[i] for i in kept)
    if linear:
        return affine(np.asarray(coefficients)[..., kept], offsets, indices)
    return Pointwise(data, dataclasses.replace(rule, indices=indices), indices, fields, equations)


def _require_no_step(
    rule: _FunctionRule, points: np.ndarray, fields: int, unknowns: Unknowns, scope: Scope | None
) -> None:
    """Refuse a named operator whose coefficient jumps under its derivative."""
    if scope is None:
        names = [f"x{axis}" for axis in range(points.shape[1])]
        bounds = np.array([points.min(axis=0), points.max(axis=0)])
    else:
        names = list(scope.coordinates)
        bounds = np.array(list(scope.box.values()), points.dtype).T
    jump = find_step(rule, fields, unknowns, bounds, scope.encloses if scope else None)
    if jump:
        values = zip(names, jump.point.tolist(), strict=True)
        place = ", ".join(f"{name} = {round(x, 12) + 0:.5g}" for name, x in values)
        raise InputError(jump_message(place, names[jump.axis]))


def _order(rule: _FunctionRule, data: Any, fields: int, unknowns: Unknowns) -> tuple[int, int]:
    """How many times the operator differentiates u, and how many equations it has."""
    reached = [0]

    def counter(depth: int) -> Field:
        reached.append(depth)
        f = jax.custom_jvp(lambda x: jnp.zeros(fields, x.dtype) + x.sum())

        @f.defjvp
        def differentiated(primals: Any, tangents: Any) -> tuple[Array, Array]:
            return f(*primals), counter(depth + 1)(*primals) * tangents[0].sum()

        return f

    shape = jax.eval_shape(
        functools.partial(rule.apply, counter(0)), data[0][0], data[1][0], unknowns
    )
    return max(reached), shape.shape[0]


def _examine(general: Pointwise, unknowns: Unknowns) -> tuple[Array, ...]:
    """Probe an operator with trial values of the fields' derivatives.

    Returns its slopes and its value at u = 0, the derivatives that it uses at each point, whether
    it is linear, and whether it is local, which is to say that it reads u at x alone.
    """
    points, normals = general.data
    rule: Any = general.rule
    random = np.random.default_rng(0)
    shape = (len(points), general.fields, len(general.indices))
    # Positive trial values keep roots and logarithms of u defined; the others expose clipping.
    trial = random.uniform(0.5, 1, shape)
    trials = jnp.asarray(np.stack([trial, 1e-2 * trial, -1e3 * trial, 1e3 * trial, 0 * trial]))
    _, slopes, by_unknown = jax.vmap(general.tangent, (0, None))(trials, unknowns)
    values = jax.vmap(general, (0, None))(trials, unknowns)
    tolerance = 1e3 * jnp.finfo(points.dtype).eps

    def close(a: Array, b: Array, scale: Array) -> Array:
        return (jnp.abs(a - b) <= tolerance * (scale + jnp.abs(b))) | (a == b)

    products = slopes[-1] * trials[:, :, None]
    linear = close(values, products.sum((3, 4)) + values[-1], jnp.abs(products).sum((3, 4))).all()
    linear &= close(slopes, slopes[-1], jnp.abs(slopes[-1]).max((2, 3), keepdims=True)).all()
    for slope in by_unknown.values():
        linear &= (slope == 0).all()

    # On a function that is no polynomial, u(x + 1) or u(0) would give another result.
    size = jnp.maximum(jnp.abs(points).max(axis=0), 1e-3)
    waves = random.uniform(1, 2, (general.fields, points.shape[1])) / size

    def smooth(y: Array) -> Array:
        return 2 + jnp.sin(waves @ y + 1)

    direct = jax.vmap(functools.partial(rule.apply, smooth), (0, 0, None))(
        points, normals, unknowns
    )
    local_values = jax.vmap(lambda x: derivatives(smooth, x, general.indices, one_trace=True).T)(
        points
    )
    finite_slopes = jnp.where(jnp.isfinite(slopes), slopes, 0)
    scale = jnp.abs(finite_slopes[0] * local_values[:, None]).sum((2, 3)).max(axis=0)
    local = close(general(local_values, unknowns), direct, scale) | ~jnp.isfinite(direct)
    # Only a point at which no trial is finite has a coefficient that is not.
    defined = (jnp.isfinite(values).all(2) & jnp.isfinite(slopes).all((2, 3, 4))).any(0)
    used = jnp.where(defined[:, None], (finite_slopes != 0).any((0, 2, 3)), jnp.nan)
    return slopes[-1], values[-1], used, linear, local.all()
