"""The mean of a Gaussian process, and the values of functionals on it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array, Float

from pinntk.errors import InputError, located, suggestion
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.formulas import Scope
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.functions import require_finite
from pinntk.operators.pointwise import tabulate
from pinntk.util.devices import placed
from pinntk.util.precision import full_precision_products


@dataclasses.dataclass(frozen=True, eq=False)
class FieldMeans:
    """A prior mean for each field, as a SymPy expression in `scope` or as a JAX function."""

    scope: Scope
    means: tuple[Any, ...]

    def table(self, atoms: Atoms) -> Float[Array, "atoms fields indices"]:
        points = np.asarray(atoms.points, float)
        coefficients = np.asarray(atoms.coefficients)
        table = np.zeros(atoms.coefficients.shape)
        for field, mean in enumerate(self.means):
            if not isinstance(mean, sympy.Expr):
                table[:, field] = _function_table(mean, atoms, 1)[:, 0]
                continue
            for k in np.flatnonzero(coefficients[:, field].any(axis=0)):
                derivative = self.scope.derivative(mean, multi.to_axes(atoms.indices[k]))
                table[:, field, k] = tabulate(self.scope, [derivative], points)[:, 0]
        return jnp.asarray(table, atoms.points.dtype)


Mean = FieldMeans | Callable[[Array], Any] | float | None
"""A prior mean. A function gives one number for all fields, or one for each."""


def read_mean(given: Any, scope: Scope) -> Mean:
    """Read the `mean` of a `[kernel]` table. A field that it leaves out has mean 0."""
    if callable(given):
        return given
    table = given if isinstance(given, Mapping) else dict.fromkeys(scope.fields, given)
    for name in table:
        if name not in scope.fields:
            raise InputError(f"{name!r} is not a field{suggestion(name, scope.fields)}")
    means = [table.get(name, 0.0) for name in scope.fields]
    return FieldMeans(scope, tuple(m if callable(m) else _expression(m, scope) for m in means))


def _expression(formula: Any, scope: Scope) -> Any:
    expression = scope.scalar(formula)
    if expression.free_symbols - set(scope.coordinates.values()):
        raise InputError("a mean may depend on the coordinates only")
    return expression


@full_precision_products()
def apply_mean(mean: Mean, rows: Functionals) -> Float[Array, " rows"]:
    """The value of each of the functionals `rows` on the function `mean`."""
    atoms = rows.atoms
    if mean is None:
        return placed(np.zeros(len(rows), atoms.points.dtype))
    with located("kernel.mean"):
        if isinstance(mean, FieldMeans):
            table = mean.table(atoms)
        else:
            function = mean if callable(mean) else lambda x: mean
            table = _function_table(function, atoms, atoms.coefficients.shape[1])
        # A derivative that a row does not use may be infinite there, as √x's is at 0.
        table = jnp.where(atoms.coefficients == 0, 0, table)
        require_finite(table, atoms.points)
    return rows.fold((atoms.coefficients * table).sum(axis=(1, 2)))


def _function_table(function: Callable[[Array], Any], atoms: Atoms, fields: int) -> Array:
    def values(x: Array) -> Array:
        value = jnp.ravel(jnp.asarray(function(x), x.dtype))
        if len(value) not in (1, fields):
            raise InputError(f"expected one number for each field ({fields}), not {len(value)}")
        return jnp.broadcast_to(value, fields)

    return jax.vmap(lambda x: derivatives(values, x, atoms.indices).T)(atoms.points)
