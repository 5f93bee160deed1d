"""Whether K is positive semi-definite, by the theorem and, separately, by its eigenvalues."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float

from pinntk.errors import NoKernelError
from pinntk.kernels.base import Kernel, Smoothness
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix
from pinntk.linalg.jitter import least_jitter
from pinntk.linalg.spectrum import Spectrum, spectrum
from pinntk.operators.functionals import Functionals


def validity(
    kernel: Kernel | Smoothness, rows: Functionals, assumed: bool = False
) -> dict[str, Any]:
    """Whether K must be positive semi-definite, as it is if k₀ is, and is C^{m,m} at order m.

    `assumed` says that some coefficients are Python functions, whose smoothness is unchecked.
    """
    order = rows.order
    try:
        smoothness = kernel if isinstance(kernel, Smoothness) else kernel.smoothness(rows.atoms)
    except NoKernelError as error:
        return {"guaranteed": False, "reason": f"Not guaranteed: {error}.", "order": order}
    guaranteed = smoothness.proven and order <= smoothness.order
    if order > smoothness.order:
        reason = f"Not guaranteed: {smoothness.shortfall(order)}"
    elif guaranteed:
        reason = (
            f"Guaranteed: {smoothness.name} is {smoothness.describe()} and the operators have "
            f"order {order}, so K is positive semi-definite for any finite coefficients, "
            "discontinuous ones included."
        )
    else:
        reason = (
            f"Not guaranteed, but supported by evidence: a numerical probe found {smoothness.name} "
            f"smooth enough for order {order}. If it is, and is itself positive "
            "semi-definite, so is K."
        )
    if assumed and order:
        reason += (
            " Any coefficient that a Python function differentiates is assumed to be smooth: JAX "
            "takes the derivative of a step as 0."
        )
    basis = "theorem" if smoothness.proven else "probe"
    return {"guaranteed": guaranteed, "reason": reason, "order": order, "basis": basis}


def zeros_by_cause(rows: Functionals, sites: np.ndarray) -> dict[str, int]:
    """How many eigenvalues are zero under every kernel, by cause.

    `sites` numbers the atoms' points as they were stated. The zeros that only the rounded points
    have are `merged`, and the others are harmless.
    """
    _, rounded = np.unique(np.asarray(rows.atoms.points) + 0.0, axis=0, return_inverse=True)
    found = _zeros(rows, rounded.ravel())
    harmless = found if rounded.max() >= sites.max() else _zeros(rows, sites)
    return harmless | {"merged": sum(found.values()) - sum(harmless.values())}


def _zeros(rows: Functionals, sites: np.ndarray) -> dict[str, int]:
    """Count the rows that vanish, repeat or depend on others.

    A row is a vector of coefficients over (point, field, derivative), so the counts follow from the
    rank of those vectors, with no kernel involved.
    """
    atoms = rows.atoms
    coefficients = np.asarray(atoms.coefficients, np.float64).reshape(len(atoms), -1)
    atom, slot = np.nonzero(coefficients)
    width = coefficients.shape[1]
    table = rows.all_weights() @ scipy.sparse.csr_array(
        (coefficients[atom, slot], (atom, sites[atom] * width + slot)),
        shape=(len(atoms), len(atoms) * width),
    )
    table = scipy.sparse.hstack([table, np.asarray(rows.sensitivities, np.float64)], format="csr")
    table.eliminate_zeros()
    counts = {"vanishing": int((np.diff(table.indptr) == 0).sum()), "repeated": 0, "dependent": 0}
    pattern = abs(table) @ abs(table).T
    _, groups = scipy.sparse.csgraph.connected_components(pattern, directed=False)
    tolerance = 16 * np.finfo(atoms.points.dtype).eps
    for group in np.flatnonzero(np.bincount(groups) > 1):
        block = table[np.flatnonzero(groups == group)]
        block = block[:, np.unique(block.indices)].toarray()
        distinct = np.unique(block, axis=0)
        counts["repeated"] += len(block) - len(distinct)
        distinct = distinct / np.abs(distinct).max(axis=0)
        distinct /= np.abs(distinct).max(axis=1, keepdims=True)
        counts["dependent"] += len(distinct) - int(np.linalg.matrix_rank(distinct, rtol=tolerance))
    return counts


def remedies(
    matrix: Float[Matrix, "rows rows"], own: Spectrum, double: Spectrum | None = None
) -> dict[str, Any]:
    """Measure the effect of each remedy for negative eigenvalues on the matrix's `own` spectrum.

    `double` is the spectrum of the same kernel in float64, if `matrix` is in float32.
    """
    diagonal = matrices.diagonal(matrix)
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    jitter = least_jitter(matrix, guess=-float(own.eigenvalues[-1]))
    shifted = Spectrum(own.eigenvalues + jitter)
    return {
        "diagonal_scaling": _effect(spectrum(matrices.scaled(matrix, scale))),
        "jitter": {"jitter": jitter, **_effect(shifted)},
        "float64": double and _effect(double),
    }


def _effect(found: Spectrum) -> dict[str, Any]:
    smallest, largest = map(float, found.eigenvalues[[-1, 0]])
    ratio = smallest / largest if largest else None
    return {
        "smallest": smallest,
        "smallest_over_largest": ratio,
        "rank": found.rank,
        "verdict": found.verdict,
    }


def explanation(found: Spectrum, zeros: Mapping[str, int], guaranteed: bool) -> str:
    """Say in words what the eigenvalues show about K's being positive semi-definite."""
    smallest = found.eigenvalues[-1]
    negative = int((found.eigenvalues < 0).sum())
    if found.verdict == "positive":
        return "Every eigenvalue is above the noise floor."
    if found.verdict == "indefinite":
        cause = (
            "The theorem holds, so the entries have lost digits: scale the inputs, or use float64."
            if guaranteed
            else "The base kernel may not be positive semi-definite, or not smooth enough."
        )
        bound = found.round_off_bound
        text = f"The eigenvalue {smallest:.2g} is beyond round-off ({bound:.2g}). {cause}"
    elif negative:
        text = (
            f"{negative} of them {'is' if negative == 1 else 'are'} negative,"
            f" down to {smallest:.2g}, all within round-off "
            f"({found.round_off_bound:.2g})."
        )
    else:
        text = "No eigenvalue is negative; those below the noise floor are round-off."
    causes = {
        "repeated": "repeated points",
        "vanishing": "vanishing coefficients",
        "dependent": "dependent rows",
    }
    named = [f"{zeros[key]} from {cause}" for key, cause in causes.items() if zeros[key]]
    if named:
        text += f" Zero by construction, and harmless: {', '.join(named)}."
    if zeros["merged"]:
        text += (
            f" Zero, and not harmless: {zeros['merged']} from distinct points that precision "
            "merged; use float64."
        )
    return text
