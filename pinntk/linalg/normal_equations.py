"""The dense algebra of damped least squares: Gram matrices and their Cholesky factors.

On the host these call BLAS and LAPACK, which compute only the lower triangle of a symmetric matrix.
So nothing here reads a Gram matrix or a factor above its diagonal.
"""

from typing import Any

import numpy as np
import scipy.linalg

from pinntk.linalg.device import algebra, solvers, triangle


@algebra
def gram_of_columns(xp: Any, block: Any, total: Any = None) -> Any:
    """The matrix blockᵀ block, added to `total` if that is given. It may overwrite `total`."""
    if xp is not np:
        return block.T @ block if total is None else total + block.T @ block
    syrk = scipy.linalg.get_blas_funcs("syrk", [block])
    if total is None:
        return syrk(1.0, block.T, lower=True)
    return syrk(1.0, block.T, 1.0, total, lower=True, overwrite_c=True)


@algebra
def gram_of_rows(xp: Any, blocks: list[Any]) -> Any:
    """The matrix block blockᵀ, where `block` has the rows of all `blocks`."""
    block = xp.concatenate(blocks)
    if xp is not np:
        return block @ block.T
    return scipy.linalg.get_blas_funcs("syrk", [block])(1.0, block.T, trans=True, lower=True)


@algebra
def trace(xp: Any, matrix: Any) -> Any:
    return xp.trace(matrix)


def damped_factor(gram: Any, damping: float) -> Any:
    """The lower Cholesky factor of gram + damping · I, or None if round-off leaves it none."""
    lower, is_sound = _cholesky(gram, damping)
    return lower if is_sound else None


@algebra
def _cholesky(xp: Any, gram: Any, damping: float) -> tuple[Any, Any]:
    if xp is not np:
        damped = gram + damping * xp.eye(len(gram), dtype=gram.dtype)
        lower = xp.linalg.cholesky(damped, symmetrize_input=False)
        return lower, xp.isfinite(xp.trace(lower))
    damped = np.array(gram, order="F")
    damped[np.diag_indices(len(damped))] += damping
    potrf = scipy.linalg.get_lapack_funcs("potrf", [damped])
    lower, failed_at = potrf(damped, lower=True, overwrite_a=True, clean=False)
    return lower, not failed_at and np.isfinite(np.trace(lower))


@algebra
def triangle_of(xp: Any, blocks: list[Any]) -> Any:
    """The R of the QR factorisation of the tall matrix that has the rows of all `blocks`."""
    if xp is not np:
        return triangle(xp, xp.concatenate(blocks))
    shape = sum(map(len, blocks)), blocks[0].shape[1]
    return triangle(xp, np.concatenate(blocks, out=np.empty(shape, blocks[0].dtype, order="F")))


@algebra
def damped_triangle(xp: Any, upper: Any, damping: float) -> Any:
    """The lower factor L with L Lᵀ = upperᵀ upper + damping · I, found without that product.

    Forming the product would square the condition number. So this resolves a damping down to the
    square of the machine epsilon, where `damped_factor` stops at the epsilon itself.
    """
    root = xp.sqrt(damping).astype(upper.dtype) * xp.eye(len(upper), dtype=upper.dtype)
    if xp is not np:
        return triangle(xp, xp.concatenate([upper, root])).T
    tpqrt = scipy.linalg.get_lapack_funcs("tpqrt", [upper])
    factored = tpqrt(len(upper), min(32, len(upper)), upper, root.T, overwrite_b=True)[0]
    return np.asfortranarray(factored.T)


def damped_solution(upper: Any, damping: float) -> Any:
    """The x that minimises ‖A x − b‖² + damping · ‖x‖², where `upper` is the R of [A b]."""
    return _back_substituted(damped_triangle(upper, damping))


@algebra
def _back_substituted(xp: Any, lower: Any) -> Any:
    solve = solvers(xp).solve_triangular
    return solve(lower[:-1, :-1], lower[-1, :-1], lower=True, trans=1, check_finite=False)


@algebra
def solved(xp: Any, lower: Any, vector: Any) -> Any:
    """The product (lower lowerᵀ)⁻¹ vector."""
    if xp is not np:
        return solvers(xp).cho_solve((lower, True), vector)
    trsv = scipy.linalg.get_blas_funcs("trsv", [lower])
    return trsv(lower, trsv(lower, vector, lower=True), lower=True, trans=True)


@algebra
def divided(xp: Any, lower: Any, sides: Any, *, transposed: bool = False) -> Any:
    """The product lower⁻¹ sides, or lower⁻ᵀ sides if `transposed`."""
    solve = solvers(xp).solve_triangular
    return solve(lower, sides, lower=True, trans=int(transposed), check_finite=False)


@algebra
def product(xp: Any, matrix: Any, vector: Any, *, transposed: bool = False) -> Any:
    """The product matrix · vector, or matrixᵀ · vector if `transposed`."""
    if xp is not np:
        return vector @ matrix if transposed else matrix @ vector
    # By SciPy's BLAS, like the rest: NumPy has another, whose idle threads would take the cores.
    gemv = scipy.linalg.get_blas_funcs("gemv", [matrix])
    return gemv(1.0, matrix.T, vector, trans=not transposed)
