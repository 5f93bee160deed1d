"""The estimated error of a network, as every estimator gives it."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.error.thresholds import THRESHOLDS
from pinntk.networks.model import Model


class SteepestPlace(NamedTuple):
    """The `place` of a solution's largest `slope`, which is in its range per side of the domain.

    `share` is the part of the domain that holds half of the squared slope.
    """

    place: Float[np.ndarray, " dim"]
    slope: float
    share: float

    @classmethod
    def among(
        cls,
        points: Float[np.ndarray, "points dim"],
        volumes: Float[np.ndarray, " points"],
        slopes: Float[np.ndarray, "points fields axes"],
        values: Float[np.ndarray, "points fields"],
    ) -> "SteepestPlace":
        """That of a solution with these `values`, and these `slopes` per side of the domain."""
        squares = (slopes**2).sum(axis=(1, 2)) * (volumes > 0)
        order = np.argsort(-squares)
        held, covered = np.cumsum((squares * volumes)[order]), np.cumsum(volumes[order])
        slope = np.sqrt(squares.max()) / (np.ptp(values, axis=0).max() or np.inf)
        share = covered[np.searchsorted(held, held[-1] / 2)] / covered[-1]
        return cls(points[order[0]], float(slope), float(share))


@dataclasses.dataclass(frozen=True)
class ErrorEstimate:
    """An estimate of the network less the true solution, with what is known of its accuracy.

    Only `total` is required. Sizes by field are 2-norms over that field's test points.

    Attributes:
        total: the error at the test points, by field and then by point.
        by_term: the part of `total` that each term's residual causes.
        relative_residual: the share of the network's residual that the estimate leaves unexplained.
        method: the estimator's name, which its table fills in.
        margins: bounds on the distance from the true error. Without them it is not confirmed.
        at_least: lower bounds on the error, for an estimate that is not confirmed.
        converged: whether it is the distance from a converged solution. No other estimator is then
            tried, and the margins are that solution's, so they stay as the network improves.
        resolution: the share of the error down to which the solution beneath it is told from zero,
            where that is finer than the margins say.
        unknowns: an estimate and a margin for each unknown constant.
        noise: the standard deviation of the noise in each data term.
        noise_std: how far the solution may be off since the data are noisy or few, by field.
        band: the most by which it may be off for that reason, at each point.
        plausible: the least and the most that each field's error would be, for each of many
            solutions that the data allow. They give a narrower range than the margins do.
        free: the share of a change of the solution that no term notices, at each point.
        copy: the model that the error is the distance from, if it is that from a model.
        elsewhere: another solution of the problem, if the estimator has come across one.
        doubt: why the estimate is not confirmed, as a clause for the user.
        steepest: where the solution is steepest.
        on_mesh: the root mean square of each field's error, and then of its solution, over a mesh
            that also sees what lies between the test points.
    """

    total: Float[np.ndarray, " outputs"]
    by_term: dict[str, Float[np.ndarray, " outputs"]] = dataclasses.field(default_factory=dict)
    relative_residual: float = np.inf
    method: str = ""
    margins: Float[np.ndarray, " fields"] | None = None
    at_least: Float[np.ndarray, " fields"] | float = 0.0
    converged: bool = False
    resolution: float | None = None
    unknowns: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    noise: dict[str, float] = dataclasses.field(default_factory=dict)
    noise_std: Float[np.ndarray, " fields"] | float = 0.0
    band: Float[np.ndarray, "fields points"] | None = None
    plausible: Float[np.ndarray, "2 draws fields"] | None = None
    free: Float[np.ndarray, "fields points"] | None = None
    copy: Model | None = None
    elsewhere: Float[np.ndarray, "fields points"] | None = None
    doubt: str | None = None
    steepest: SteepestPlace | None = None
    on_mesh: Float[np.ndarray, "2 fields"] | None = None

    @property
    def confirmed(self) -> bool:
        """Whether the error is bounded from above."""
        return self.margins is not None

    @property
    def size(self) -> float:
        """The norm of the error of all fields together."""
        return float(np.linalg.norm(self.total))

    def sizes(self, fields: int) -> Float[np.ndarray, " fields"]:
        """The norm of each field's error."""
        return np.linalg.norm(self.total.reshape(fields, -1), axis=1)

    def confirmed_within(self, share: float, fields: int) -> "ErrorEstimate":
        """This estimate, with a margin for every field of this `share` of the whole error."""
        return dataclasses.replace(self, margins=np.full(fields, share * self.size))

    def unconfirmed(self, fields: int) -> "ErrorEstimate":
        """This estimate without its margins, so that it only bounds the error from below."""
        at_least = self.sizes(fields) / THRESHOLDS.unconfirmed_factor
        return dataclasses.replace(self, margins=None, at_least=at_least)

    def in_units(self, units: Float[np.ndarray, " fields"]) -> "ErrorEstimate":
        """This estimate, with each field multiplied by its unit."""
        by_output = np.repeat(units, len(self.total) // len(units))
        return dataclasses.replace(
            self,
            total=by_output * self.total,
            by_term={name: by_output * part for name, part in self.by_term.items()},
            margins=None if self.margins is None else units * self.margins,
            at_least=units * self.at_least,
            noise_std=units * self.noise_std,
            band=None if self.band is None else units[:, None] * self.band,
            plausible=None if self.plausible is None else units * self.plausible,
            elsewhere=None if self.elsewhere is None else units[:, None] * self.elsewhere,
            on_mesh=None if self.on_mesh is None else units * self.on_mesh,
        )
