"""The arithmetic of a traced program, counted in operations of a matrix product.

A product of matrices runs near the processor's peak, while other work waits for memory or for a
library's function. So each primitive is weighted by its time on a CPU in double precision, which
`benchmarks/step_cost.py` compares with the count.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

from jax.extend.core import Jaxpr

from pinntk.util.programs.primitives import VIEWS
from pinntk.util.programs.size import inner_programs, needed_equations

SMALL_FACTORISATION = 40
"""The weight of an operation in the factorisation of a small matrix."""

_ENTRY = 10  # the weight of reading or writing one entry, or of simple arithmetic on it
_FUNCTIONS = {  # the weight of one value
    **dict.fromkeys(["tanh", "exp", "expm1", "logistic", "erf", "erfc", "sqrt", "rsqrt"], 100),
    **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "pow"], 1000),
    **dict.fromkeys(["sinh", "cosh", "log", "log1p"], 500),
}
_FREE = {*VIEWS, "reshape", "copy", "stop_gradient"}
_FACTORISATIONS = {"cholesky", "eigh", "lu", "qr", "svd"}

Choice = Callable[[Iterable[float]], float]


def operations(program: Jaxpr, branch: Choice = max) -> float:
    """The weighted operations in one call of a `program`, without those whose result is unused.

    A scan counts each of its turns. A `while` loop counts one, since a trace does not show how many
    it takes. Of the branches of a condition, the one that `branch` picks is counted.
    """
    return sum(_of_equation(equation, branch) for equation, _ in needed_equations(program))


def _of_equation(equation: Any, branch: Choice) -> float:
    name = equation.primitive.name
    programs = inner_programs(list(equation.params.values()))
    inner = [operations(program, branch) for program in programs]
    if name == "cond":
        return branch(inner)
    if name == "scan":
        return equation.params["length"] * sum(inner)
    if name.startswith("scatter"):  # whose inner program combines one pair of entries
        return _ENTRY * equation.invars[-1].aval.size
    if inner or name in _FREE:
        return sum(inner)

    read = [atom.aval.size for atom in equation.invars]
    written = max((atom.aval.size for atom in equation.outvars), default=0)
    if name in ("dot_general", "conv_general_dilated"):
        return 2 * written * _summed_entries(equation) + _ENTRY * (sum(read) + written)
    if name in _FACTORISATIONS:
        return SMALL_FACTORISATION * read[0] * min(equation.invars[0].aval.shape[-2:])
    if name == "gather":
        return _ENTRY * written
    if name == "dynamic_update_slice":
        return _ENTRY * read[1]
    return _FUNCTIONS.get(name, _ENTRY) * max([written, *read])


def _summed_entries(equation: Any) -> int:
    """The number of products that are summed for each entry of a product or a convolution."""
    numbers, right = equation.params["dimension_numbers"], equation.invars[1].aval.shape
    summed = numbers[0][1] if equation.primitive.name == "dot_general" else numbers.rhs_spec[1:]
    return math.prod(right[axis] for axis in summed)
