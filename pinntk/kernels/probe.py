"""A numerical test of the smoothness of a kernel that is known by its values alone.

With G = ∂ₓᵐ ∂ᵧᵐ⁻¹ k along a direction, a C^{m,m} kernel has [G(x, x + h) − G(x, x − h)] / 2h close
to the diagonal's (m, m) derivative for some h. Comparing values near the diagonal would miss
Matérn 3/2 at order 2, whose G jumps there while its derivative on either side looks fine.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.kernels.base import Smoothness
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms
from pinntk.util.devices import is_traced

_STEPS = 10.0 ** -np.arange(1, 9)


def probe(values: Callable[[Array, Array], Array], atoms: Atoms, name: str) -> Smoothness:
    """Find the highest order, up to that of `atoms`, at which the kernel `values` seems smooth."""
    advice = (
        "If it is smooth in theory, its formula differentiates wrongly on the diagonal, as a "
        "textbook Matérn does; use a built-in kernel, or a smoother one."
    )
    passed = atoms.order
    if atoms.order:
        with jax.ensure_compile_time_eval(), jax.disable_jit():
            passed = _highest_order(values, atoms)
    return Smoothness(name, passed, advice, proven=False)


def _highest_order(values: Callable[[Array, Array], Array], atoms: Atoms) -> int:
    random = np.random.default_rng(0)
    dimension = atoms.points.shape[1]
    order = atoms.order
    dtype = atoms.points.dtype
    if is_traced(atoms.points):
        points = random.uniform(0, 1, (3, dimension))
    else:
        points = np.asarray(atoms.points)
        # The point nearest the origin is among them: some layers break there without a bias.
        chosen = [np.abs(points).sum(axis=1).argmin(), len(points) // 2, len(points) - 1]
        points = points[chosen]
    direction = random.uniform(0.5, 1, dimension) * np.any(atoms.indices, axis=0)
    steps = _STEPS * max(np.abs(points).max(), 1e-3) * 10
    offsets = np.concatenate([[0], steps, -steps])
    neighbours = (points[:, None] + offsets[:, None] * direction).reshape(-1, dimension)
    keys = tuple((n,) for n in range(order + 1))
    x, y, v, zero = (jnp.asarray(a, dtype) for a in (points, neighbours, direction, [0]))

    def by_second(s: Array) -> Array:
        return derivatives(lambda t: values(x + s * v, y + t * v), zero, keys)

    table = derivatives(by_second, zero, keys)
    if is_traced(table):  # its own parameters are being traced, so it has no values to probe
        return order
    table = np.einsum("abiih->abih", np.reshape(table, (*table.shape[:3], len(points), -1)))
    tolerance = 1e-3 if dtype == np.float64 else 3e-2
    for m in range(1, order + 1):
        ahead, behind = np.split(table[m, m - 1, :, 1:], 2, axis=1)
        secants = (ahead - behind) / (2 * steps)
        diagonal = table[m, m, :, :1]
        noise = 100 * np.finfo(dtype).eps * np.abs(table[m - 1, m - 1, :, :1]) / steps[0] ** 2
        agree = np.abs(secants - diagonal) <= tolerance * np.abs(diagonal) + noise
        # Far from the diagonal any decaying kernel has secant 0, and a crossing can be chance.
        near = np.abs(table[0, 0, :, 1 : 1 + len(steps)] - table[0, 0, :, :1])
        agree &= near <= 0.1 * np.abs(table[0, 0, :, :1]) + (table[0, 0, :, :1] == 0)
        if not (agree & np.isfinite(diagonal)).any(axis=1).all():
            return m - 1
    return order
