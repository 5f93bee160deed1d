"""The lowest state of a linear eigenvalue problem (A − E B) u = 0, from polynomials.

The rows are more than the polynomials, so the matrices are not square. For a shift σ, each state is
an eigenvector of (A − σ B)⁺ B with the eigenvalue 1 / (E − σ), where ⁺ is the pseudo-inverse. That
is the shift-and-invert method, with a least-squares solve in place of the inverse. An eigenvector
that leaves most of its residual is spurious, and is passed over.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Float

from pinntk.error.basis import Basis, design, row_sizes
from pinntk.error.formulation import Formulation
from pinntk.error.held_out import MOST_ROWS, linearised
from pinntk.error.legendre import ROWS_PER_FUNCTION, lowest_polynomials, row_scales
from pinntk.error.residuals import LinearisedSystem
from pinntk.operators.indices import Indices
from pinntk.problem.eigenproblem import normalisation
from pinntk.util.devices import placed
from pinntk.util.precision import float_type

_ON_AN_INTERVAL, _ELSEWHERE = 96, 900  # polynomials, for each cell of an interval or else in all
_SPURIOUS = 0.5  # the share of its residual that a spurious eigenvector leaves
_REAL = 1e-3  # the most that round-off adds to an eigenvalue's imaginary part, as a share
_CAUTION = 3  # the factor on the difference between two degrees


class State(NamedTuple):
    """An eigenvalue, with its normalised `fields` at the test points.

    `error` bounds the relative error of the fields, and `margin` the error of the eigenvalue.
    """

    eigenvalue: float
    fields: Float[np.ndarray, "fields points"]
    error: float
    margin: float = np.inf


def lowest_state(formulation: Formulation) -> State | None:
    """The state with the lowest eigenvalue, or None if the polynomials find no state."""
    pencil = _Pencil(formulation)
    dimension, system = len(formulation.system.bounds), formulation.system
    most = _ON_AN_INTERVAL * system.cell_count if dimension == 1 else _ELSEWHERE
    most = min(most, int(len(system.rows) / ROWS_PER_FUNCTION))
    fewer = most * 2 // 3 if dimension == 1 else most // 2
    first = pencil.lowest(fewer, below=pencil.present)
    coarse = first and pencil.lowest(fewer, below=first.eigenvalue)
    fine = pencil.lowest(most, below=coarse.eigenvalue if coarse else pencil.present)
    if coarse is None or fine is None:
        return fine and fine._replace(error=np.inf)
    gap = min(np.linalg.norm(fine.fields - sign * coarse.fields) for sign in (1, -1))
    error = max(_CAUTION * float(gap / np.linalg.norm(fine.fields)), fine.error)
    margin = max(_CAUTION * abs(fine.eigenvalue - coarse.eigenvalue), fine.margin)
    return fine._replace(error=error, margin=margin)


@dataclasses.dataclass(frozen=True)
class _Pencil:
    """The rows A − E B of a problem at held-out points, with the model's hard constraints."""

    formulation: Formulation

    @property
    def present(self) -> float:
        """The network's own eigenvalue."""
        (value,) = self.formulation.network.unknowns.values()
        return value

    def lowest(self, count: int, below: float) -> State | None:
        """The lowest state among `count` polynomials, with a shift well `below` some value."""
        system, shift = self.formulation.system, below - self._gap
        basis = lowest_polynomials(system, count)
        rows = np.asarray(design(system.rows, basis), np.float64)
        slopes = np.zeros_like(rows)
        slopes[: len(self._raised.rows)] = design(self._raised.rows, basis)
        slopes[: len(self._raised.rows)] -= rows[: len(self._raised.rows)]
        slopes /= self._scales[:, None] * self._step
        shifted = rows / self._scales[:, None] + (shift - self.present) * slopes

        norms = np.linalg.norm(shifted, axis=0)
        norms[norms == 0] = 1
        left, sizes, right = scipy.linalg.svd(shifted / norms, full_matrices=False)
        kept = sizes > 1e4 * np.finfo(np.float64).eps * sizes[0]
        left, inverse = left[:, kept], right[kept].T / sizes[kept] / norms[:, None]
        pushed = -slopes @ inverse
        inverses, vectors = scipy.linalg.eig(left.T @ pushed)

        is_real = np.abs(inverses.imag) < _REAL * np.abs(inverses.real)
        inverses, vectors = inverses.real[is_real], vectors.real[:, is_real]
        wanted = pushed @ vectors
        shares = np.linalg.norm(wanted - left @ vectors * inverses, axis=0)
        shares /= np.linalg.norm(wanted, axis=0)
        eigenvalues = np.where(shares < _SPURIOUS, shift + 1 / inverses, np.inf)
        if not np.isfinite(eigenvalues).any():
            return None
        k = eigenvalues.argmin()
        fields = self._normalised(basis, inverse @ vectors[:, k])
        margin = shares[k] / abs(inverses[k])
        return State(float(eigenvalues[k]), fields, float(shares[k]), float(margin))

    @property
    def _step(self) -> float:
        return max(abs(self.present), 1.0)

    @functools.cached_property
    def _raised(self) -> LinearisedSystem:
        """The terms at an eigenvalue that is one `_step` higher."""
        network = self.formulation.network
        raised = {name: placed(np.float64(self.present + self._step)) for name in network.unknowns}
        other = dataclasses.replace(network, state=(network.state[0], raised))
        return linearised(other, network.model).thinned(MOST_ROWS)

    @functools.cached_property
    def _normalisation(self) -> tuple[str, int]:
        return normalisation(self.formulation.problem)

    @functools.cached_property
    def _scales(self) -> Float[np.ndarray, " rows"]:
        """The divisors of the rows. Those of the normalisation are infinite."""
        system, (name, number) = self.formulation.system, self._normalisation
        is_left_out = system.equations == system.equations[system.blocks[name].start] + number
        is_left_out[: len(self.formulation.met)] |= self.formulation.met
        return np.where(is_left_out, np.inf, row_scales(system))

    @functools.cached_property
    def _gap(self) -> float:
        """About the distance between the two lowest eigenvalues, from the sizes of A and B.

        It is the median ratio of A − E B to B, on a wave whose half period spans the domain.
        """
        system, raised = self.formulation.system, self._raised.rows
        waves = np.pi / np.ptp(system.bounds, axis=1)
        own = system.rows.take(np.arange(len(raised)))
        change = np.asarray(raised.atoms.coefficients) - np.asarray(own.atoms.coefficients)
        atoms = dataclasses.replace(own.atoms, coefficients=change / self._step)
        slopes = row_sizes(dataclasses.replace(own, atoms=atoms), waves).sum(axis=1)
        sizes = row_sizes(own, waves).sum(axis=1)
        return float(np.median(sizes[slopes > 0] / slopes[slopes > 0])) if slopes.any() else 1.0

    def _normalised(self, basis: Basis, weights: np.ndarray) -> Float[np.ndarray, "fields points"]:
        """The multiple of a sum of polynomials that meets the normalisation."""
        system, (name, number) = self.formulation.system, self._normalisation
        values = np.asarray(design(system.outputs, basis), np.float64) @ weights
        weights = weights.reshape(system.fields, -1) / np.abs(values).max()

        def table(indices: Indices, points: np.ndarray) -> np.ndarray:
            at, ones = np.asarray(points, np.float64), np.ones((len(points), 1, 1))
            return np.stack([basis(at, ones, (i,))[:, 0] @ weights.T for i in indices], axis=2)

        (term,) = (one for one in self.formulation.problem.held_out.terms if one.name == name)
        own, tables = term.tables(table)
        unknowns = self.formulation.network.state[1]

        def residual(factor: float) -> float:
            first, *others = (placed(factor * np.asarray(x)) for x in (own, *tables))
            return float(term.of_tables(first, others, unknowns)[0, number])

        return _root(residual) * values.reshape(system.fields, -1) / np.abs(values).max()


def _root(residual: Callable[[float], float]) -> float:
    """The factor nearest to zero at which a residual changes its sign, or NaN if there is none."""
    at_zero = residual(0)
    for power in range(-12, 13):
        for factor in (10.0**power, -(10.0**power)):
            if residual(factor) * at_zero <= 0:
                least = np.finfo(float_type()).eps * abs(factor)
                return scipy.optimize.brentq(residual, 0, factor, xtol=least)
    return np.nan
