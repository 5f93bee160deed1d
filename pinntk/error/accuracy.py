"""How far one network is from the solution of its problem, found without an exact solution."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from pinntk.error.approximation import Approximation
from pinntk.error.consistency import has_a_thin_layer
from pinntk.error.constant_solution import loss_at, zero_solves
from pinntk.error.copies.linearised import Refiner
from pinntk.error.estimate import ErrorEstimate, SteepestPlace
from pinntk.error.estimators.base import estimate_error
from pinntk.error.finer_rule import allowing_for_the_rule
from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import posterior_error
from pinntk.error.held_out import formulate, linearised
from pinntk.error.norm import ErrorNorm
from pinntk.error.quadrature import steepest_place
from pinntk.error.reference import Solutions
from pinntk.error.scale import Scale, scale_of
from pinntk.error.splines.refinement import SplineSolver
from pinntk.error.thresholds import THRESHOLDS
from pinntk.error.units import Balance
from pinntk.error.wellposedness import WellPosedness
from pinntk.operators.indices import order
from pinntk.problem.singularities import Feature


@dataclasses.dataclass(frozen=True)
class Accuracy:
    """The estimated error of a `network`, field by field. Each part is computed on first use.

    Attributes:
        judged: the mask of the fields that the run's verdict is about.
        spikes: the narrow sources of the problem.
        target: the relative error that the verdict is about.
        trained: whether the network has been trained at all.
        forecast_points: the numbers of the test points at which forecasts are made.
        of_this_run: what was solved for other networks of the same training, such as copies.
    """

    network: Approximation
    judged: Bool[np.ndarray, " fields"]
    spikes: Sequence[Feature]
    target: float
    trained: bool
    forecast_points: np.ndarray
    of_this_run: Solutions

    @property
    def fields(self) -> Float[np.ndarray, "fields points"]:
        return self.network.fields

    @functools.cached_property
    def refiner(self) -> Refiner:
        return Refiner(self.network)

    @functools.cached_property
    def formulation(self) -> Formulation:
        """The problem that the network is judged on."""
        return formulate(self.network, self.refiner, self.of_this_run, self.spikes, self.target)

    @functools.cached_property
    def well_posedness(self) -> WellPosedness:
        """The checks of whether the problem has one solution."""
        return WellPosedness(self.formulation, self.judged, self.trained, self._is_solved_by_a_copy)

    def _is_solved_by_a_copy(self) -> bool:
        return self.estimate.confirmed and self.estimate.copy is not None

    @property
    def spline_solver(self) -> SplineSolver:
        return self.formulation.spline_solver

    @property
    def is_solved_anew(self) -> bool:
        """Whether the second solver starts from this network, so that no earlier work serves."""
        return not self.formulation.spline_solver.ignores_the_network

    def share_solution(self) -> None:
        """Lets other networks be judged by the solution that has converged from this one."""
        if self.estimate.converged:
            self.formulation.share_splines()

    @functools.cached_property
    def estimate(self) -> ErrorEstimate:
        """The estimated error at the test points, in the fields' own units."""
        found = allowing_for_the_rule(estimate_error(self.formulation), self.network, self._anew)
        if found.confirmed and self._is_unchecked:
            return found.unconfirmed(len(self.fields))
        return found

    def _anew(self, network: Approximation) -> ErrorEstimate:
        other = dataclasses.replace(self, network=network, of_this_run=Solutions())
        return estimate_error(other.formulation)

    @property
    def _is_unchecked(self) -> bool:
        """Whether an equation is known at its training points alone, where any error can hide."""
        problem = self.network.problem
        orders = {term.name: order(term.pointwise.indices) for term in problem.terms}
        leading = {name for name in orders if orders[name] == max(orders.values())}
        return leading <= set(problem.held_out.fixed) or bool(problem.held_out.unchecked)

    @functools.cached_property
    def steepest(self) -> SteepestPlace | None:
        """Where the solution is steepest, if splines or a copy have found it."""
        found, formulation = self.estimate, self.formulation
        if found.steepest:
            return found.steepest
        # A layer may lie between the held-out points, where only the splines see it.
        has_a_layer = has_a_thin_layer(formulation.dimensionless)
        if has_a_layer and (solved := formulation.spline_solver.solution(lambda _: True)):
            return solved.level.steepest
        if found.copy is None or not found.confirmed:
            return None
        return steepest_place(found.copy, formulation)

    @property
    def known_sizes(self) -> Float[np.ndarray, " fields"]:
        """The root mean square of each field's solution, or NaN if it cannot be told from zero."""
        found = self.estimate
        fields, points = self.fields.shape
        if found.margins is None:
            return np.full(fields, np.nan)
        sizes = np.linalg.norm(self.fields - found.total.reshape(fields, points), axis=1)
        least = np.maximum(1e-10 * found.sizes(fields), 3 * found.margins)
        if found.resolution is not None:
            least = found.resolution * found.sizes(fields)
        return np.where(sizes > least, sizes / np.sqrt(points), np.nan)

    def loss_at(self, constants: np.ndarray | float) -> float:
        """The loss of fields that are these constants, or NaN if the model cannot be them."""
        return loss_at(self.formulation, constants)

    @functools.cached_property
    def errors_by_term(self) -> dict[str, float]:
        """The part of the judged fields' error that each term's residual causes, to first order."""
        parts = self.estimate.by_term
        if not parts:
            found = self.formulation.norm.of(posterior_error(self.formulation.dimensionless))
            parts = found.in_units(self.formulation.units.fields).by_term
        weights = self.field_weights[:, None]
        return {
            name: float(np.linalg.norm(weights * part.reshape(self.fields.shape)))
            for name, part in parts.items()
        }

    @property
    def field_weights(self) -> np.ndarray:
        """Factors that give each judged field the size of the largest, and the others none."""
        sizes = self.scale.sizes * self.judged
        if not sizes.any():
            return 1.0 * self.judged
        return np.divide(sizes.max(), sizes, out=np.zeros(len(sizes)), where=sizes > 0)

    @functools.cached_property
    def best(self) -> Float[np.ndarray, "fields points"]:
        """The best estimate of the true solution. If that is zero, no error is relative to it."""
        on_wall = self.formulation.support.on_wall[:, None]
        network = np.where(on_wall, self.formulation.fields, self.fields)
        best = network - self.estimate.total.reshape(network.shape)
        small = np.linalg.norm(best) < THRESHOLDS.nearly_zero * np.linalg.norm(network)
        return np.zeros_like(best) if small and zero_solves(self.formulation) else best

    @functools.cached_property
    def scale(self) -> Scale:
        """The size against which each field's error is taken."""

        def balance(zero: np.ndarray) -> Balance:
            if self.network.problem.linear:
                return Balance.of(self.formulation.system)
            return Balance.of(linearised(self.network, self.network.times(1.0 - zero)))

        return scale_of(self.best, self.estimate, self.formulation.norm, balance)

    @functools.cached_property
    def field_errors(self) -> np.ndarray:
        """Each field's estimated relative L2 error, or NaN if it has no size."""
        return _relative(self._expected_distances, self.scale.sizes)

    @property
    def errors_from_training(self) -> np.ndarray:
        """The part of each field's error that training could remove. The parts add as squares."""
        return np.sqrt(np.maximum(self.field_errors**2 - self.errors_from_data**2, 0))

    @property
    def errors_from_data(self) -> np.ndarray:
        """The error that the best fit of each field is expected to have, given these data."""
        return _relative(self.estimate.noise_std + np.zeros(len(self.fields)), self.scale.sizes)

    def error_from_data(self, fields: Bool[np.ndarray, " fields"]) -> tuple[float, float]:
        """The expected error of the best fit in the fields of a mask, and its likely bound."""
        deviation = np.linalg.norm(fields * self.estimate.noise_std)
        expected = float(deviation / (self.scale.size_of(fields) or np.inf))
        return expected, expected * scipy.special.ndtri((1 + THRESHOLDS.noise_coverage) / 2)

    @property
    def _expected_distances(self) -> np.ndarray:
        """The distance from the best fit, or that fit's own error if it is larger.

        They are not added, since a network that has not followed the noise is further from the fit
        for that very reason.
        """
        return np.maximum(self._distances, self.estimate.noise_std)

    @functools.cached_property
    def _distances(self) -> np.ndarray:
        """The norm of each field's error, with any thin feature that the test points miss."""
        at_points = self.estimate.sizes(len(self.fields))
        everywhere = self.field_errors_between * self.scale.sizes
        return np.where(everywhere > THRESHOLDS.missed_feature * at_points, everywhere, at_points)

    @property
    def field_errors_between(self) -> np.ndarray:
        """Each field's relative error with what lies between the test points, or NaN."""
        if self.estimate.on_mesh is None:
            return np.full(len(self.fields), np.nan)
        errors, sizes = self.estimate.on_mesh
        return _relative(errors, np.where(self.scale.zero, 0, sizes))

    @property
    def error(self) -> float:
        """The estimated relative L2 error of the judged fields in one norm."""
        error = np.linalg.norm(self._expected_distances[self.judged])
        return float(error / (self.scale.size_of(self.judged) or np.nan))

    def worst(self, field_errors: np.ndarray) -> float:
        """The largest of the judged fields' errors, or NaN if none has one."""
        return float(np.fmax.reduce(field_errors[self.judged]))

    def field_errors_after(self, move: np.ndarray) -> np.ndarray:
        """Each field's relative error, once its values at the forecast points have so moved."""
        return _relative(self._distances_after(move), self._forecast_scale.sizes)

    def error_after(self, move: np.ndarray) -> float:
        """The relative error of the judged fields in one norm, once they have so moved."""
        distance = np.linalg.norm(self._distances_after(move)[self.judged])
        return float(distance / (self._forecast_scale.size_of(self.judged) or np.nan))

    def _distances_after(self, move: np.ndarray) -> np.ndarray:
        errors = self.estimate.total.reshape(self.fields.shape)[:, self.forecast_points]
        moves = np.where(
            self.formulation.support.on_wall[:, None], 0, np.reshape(move, errors.shape)
        )
        return np.linalg.norm(self._forecast_norm.visible(errors + moves), axis=1)

    @functools.cached_property
    def _forecast_norm(self) -> ErrorNorm:
        return self.formulation.norm.on(self.formulation.norm.support.take(self.forecast_points))

    @functools.cached_property
    def _forecast_scale(self) -> Scale:
        norm = self._forecast_norm
        shares = norm.counts.sum(axis=1) / np.maximum(self.formulation.norm.counts.sum(axis=1), 1)
        own = np.linalg.norm(norm.visible(self.best[:, self.forecast_points]), axis=1)
        return dataclasses.replace(
            self.scale, own=own, implied=self.scale.implied * np.sqrt(shares)
        )


def _relative(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.divide(errors, sizes, out=np.full(len(sizes), np.nan), where=sizes > 0)
