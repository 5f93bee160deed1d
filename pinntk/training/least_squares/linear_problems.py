"""Three ways to find the move δ that minimises ‖r + J δ‖² + μ ‖δ‖², for any r and damping μ.

Each builds one Gram matrix. Another μ then costs a Cholesky factorisation, and another r costs only
products with vectors.
"""

import abc
import functools
import math
from collections.abc import Callable

import numpy as np

from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix
from pinntk.linalg.normal_equations import (
    damped_factor,
    damped_triangle,
    divided,
    gram_of_columns,
    gram_of_rows,
    product,
    solved,
    trace,
    triangle_of,
)
from pinntk.training.least_squares.residuals import Jacobian, Move, Rows, WeightedResiduals
from pinntk.util.memory import device_budget
from pinntk.util.precision import float_type

Solver = Callable[[Rows], tuple[Move, Rows]]  # from r to δ and J δ

_COPIES = 4  # of its largest matrix that a step holds at once, with a block of J
_LARGEST_SIDE = 8192  # of a Gram matrix; beyond it, sketched steps gain more in the same time
_FEW_PARAMETERS = 4096  # up to here, J Jᵀ is quicker from J than from the layers
_SKETCH_SIZES = 32, 1024  # the least and the most rows that span a sketch


class LinearProblem(abc.ABC):
    """The least-squares problem of one Jacobian, with its `gram` matrix."""

    def __init__(self, jacobian: Jacobian, gram: Matrix) -> None:
        self.jacobian, self.gram = jacobian, gram
        self.trace = float(trace(gram))

    def solver(self, damping: float) -> Solver | None:
        """The solver for μ = `damping`, or None if the Gram matrix's round-off exceeds that."""
        lower = damped_factor(self.gram, damping)
        return None if lower is None else functools.partial(self._solve, lower, damping)

    @abc.abstractmethod
    def _solve(self, lower: Matrix, damping: float, r: Rows) -> tuple[Move, Rows]:
        """δ and J δ, given the Cholesky factor of the damped Gram matrix."""


class InParameters(LinearProblem):
    """The form δ = −(JᵀJ + μ I)⁻¹ Jᵀ r, for more rows than parameters."""

    def __init__(self, jacobian: Jacobian) -> None:
        gram = None
        for block in jacobian.blocks():
            gram = gram_of_columns(block, gram)
        assert gram is not None
        super().__init__(jacobian, gram)

    def solver(self, damping: float) -> Solver | None:
        """Below the Gram matrix's round-off, the factor comes from a QR factorisation of J."""
        found = super().solver(damping)
        if found or not (self.jacobian.held and damping > 0):
            return found
        return functools.partial(self._solve, damped_triangle(self._upper, damping), damping)

    @functools.cached_property
    def _upper(self) -> Matrix:
        return triangle_of(self.jacobian.held)

    def _solve(self, lower: Matrix, damping: float, r: Rows) -> tuple[Move, Rows]:
        move = -np.asarray(solved(lower, self.jacobian.transposed_times(r)))
        return move, self.jacobian.times(move)


class InRows(LinearProblem):
    """The form δ = −Jᵀ (J Jᵀ + μ I)⁻¹ r, which is kernel regression with the network's own NTK."""

    def __init__(self, jacobian: Jacobian) -> None:
        if jacobian.fits and jacobian.shape[1] <= _FEW_PARAMETERS:
            super().__init__(jacobian, gram_of_rows(list(jacobian.blocks())))
        else:
            super().__init__(jacobian, jacobian.kernel())

    def _solve(self, lower: Matrix, damping: float, r: Rows) -> tuple[Move, Rows]:
        coefficients = np.asarray(solved(lower, r))
        return -self.jacobian.transposed_times(coefficients), damping * coefficients - r


class InSketch(LinearProblem):
    """The problem within the span of the gradients of some `chosen` rows, for all else.

    With J_S those rows of J and L Lᵀ = J_S J_Sᵀ, the columns of Q = J_Sᵀ L⁻ᵀ are orthonormal. A
    move Q α changes all residuals by U α, where U = J J_Sᵀ L⁻ᵀ needs only columns of the kernel.
    So U Uᵀ is the Nyström approximation of J Jᵀ (Williams and Seeger, 2001).
    """

    def __init__(self, jacobian: Jacobian, chosen: np.ndarray) -> None:
        columns = jacobian.kernel(chosen)
        square = matrices.part(columns, chosen, slice(None))
        jitter = float(np.finfo(float_type()).eps * trace(square))
        while (basis := damped_factor(square, jitter)) is None and 0 < jitter < math.inf:
            jitter *= 10
        self._chosen, self._basis = chosen, square if basis is None else basis
        self._changes = matrices.transposed(divided(self._basis, matrices.transposed(columns)))
        super().__init__(jacobian, gram_of_columns(self._changes))

    def _solve(self, lower: Matrix, damping: float, r: Rows) -> tuple[Move, Rows]:
        alpha = -np.asarray(solved(lower, product(self._changes, r, transposed=True)))
        coefficients = np.zeros_like(r)
        coefficients[self._chosen] = divided(self._basis, alpha, transposed=True)
        move = self.jacobian.transposed_times(coefficients)
        return move, np.asarray(product(self._changes, alpha))


def sketch_size(rows: int, parameters: int) -> int | None:
    """The number of rows that span a sketch, or None if the whole problem can be solved."""
    room = device_budget() // (_COPIES * float_type().itemsize)
    least, most = _SKETCH_SIZES
    if min(rows, parameters) <= max(min(math.isqrt(room), _LARGEST_SIDE), least):
        return None
    return min(max(room // rows, least), most)


def memory_bytes(rows: int, parameters: int) -> int:
    """The bytes of the matrices that `linear_problem` makes."""
    size = sketch_size(rows, parameters)
    entries = min(rows, parameters) ** 2 if size is None else rows * size
    return _COPIES * entries * float_type().itemsize


def linear_problem(residuals: WeightedResiduals, seed: int) -> LinearProblem:
    """The cheapest form of the problem that fits in memory. `seed` chooses a sketch's rows."""
    jacobian = Jacobian(residuals)
    rows, parameters = jacobian.shape
    size = sketch_size(rows, parameters)
    if size is None:
        return InRows(jacobian) if rows < parameters else InParameters(jacobian)
    # Half of the chances follow the loss, so that the few rows of a condition are not missed.
    squares = np.nan_to_num(residuals.present.astype(np.float64) ** 2, posinf=0)
    chances = squares / (squares.sum() or 1) + 1 / rows
    random = np.random.default_rng(seed)
    return InSketch(jacobian, np.sort(random.choice(rows, size, False, chances / chances.sum())))
