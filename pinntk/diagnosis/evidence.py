"""The named measurements of a run, from which the rules find the causes of a failure.

`measurements.py` makes them for a real run. A test can give them as plain numbers.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.error.consistency import Incompatibility
from pinntk.error.estimate import SteepestPlace
from pinntk.error.thresholds import Thresholds
from pinntk.geometry.box import Box
from pinntk.kernels.base import Smoothness
from pinntk.problem.singularities import Feature
from pinntk.study.materials import Materials
from pinntk.study.snapshot import History
from pinntk.training.controls.ceiling import Peak
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Status


class Steps(NamedTuple):
    """How the latest stage of training takes its steps."""

    method: type[Optimizer]
    taken: int
    learning_rate: float | None  # None if the optimiser has none, or the user has not told it
    is_stated: bool = True  # whether the study states that rate, and does not leave it to pinntk
    final_share: float = 1.0  # the last learning rate of its schedule, against the largest
    batch: int | None = None  # the points in the smallest mini-batch
    adapts_weights: bool = False
    moves: bool = False  # whether the points or the weights change during the run
    is_noisy: bool = False  # whether the losses of two steps cannot be compared
    keeps_its_loss: bool = True  # whether the whole run is one stage, with no adaptive points
    windows: int = 1


class Undetermined(NamedTuple):
    """The `fields` and `unknowns` that can change while the residuals move by only `response`."""

    response: float
    fields: Sequence[str]
    unknowns: Sequence[str] = ()
    unused: Sequence[str] = ()  # those of the fields that no term uses
    lacking: Sequence[str] = ()  # the conditions that no term states, with the likeliest first


class StrandedUnknown(NamedTuple):
    """An unknown whose `estimate` does not suit the size of the optimiser's steps."""

    name: str
    value: float
    estimate: float
    range: Sequence[float]
    distance: float  # by which all steps together can move it
    largest_step: float


class Unreached(NamedTuple):
    """The number of `modes` that an optimiser can reach, and the `share` of the loss beyond."""

    modes: float
    share: float
    slowest_rate: float


class Evidence:
    """All that a rule may look at. Many measurements are costly, so read the cheap ones first.

    Errors are relative L2 errors of the worst judged field. A mode is an eigenvector of the
    weighted kernel, and its rate is how fast gradient flow shrinks it. Mappings are by term.
    """

    # The run.
    status: Status
    step: int
    steps_ahead: int  # the steps that are forecast
    in_users_loop: bool  # whether the user trains the model, and not pinntk
    steps: Steps
    history: History
    dtype: np.dtype  # in which the model is run

    # The error.
    target: float
    failing: bool  # whether the error is, or may well be, above the target
    error: float  # of the network as it stands
    errors_by_term: Mapping[str, float]  # the part of it that each term's residual causes
    error_by_time: np.ndarray  # for each span of time: its middle, the error and the solution
    amplification: float  # of an initial error, if it is huge and no estimate is confirmed, or 1
    solution_size: float  # the root mean square of the estimated solution
    field_sizes: Mapping[str, float]  # the same by field, where it is known
    steepest: SteepestPlace | None
    round_off: tuple[str | None, float] | None  # as in `Assessment.round_off`
    stranded_unknown: StrandedUnknown | None

    # The statement of the problem.
    box: Box
    is_linear: bool  # whether every residual is linear in the fields
    fields: Sequence[str]
    equations: Sequence[str]
    conditions: Sequence[str]  # the terms that are not equations, including data
    interior: Sequence[str]  # the terms that are not on the boundary
    point_counts: Mapping[str, int]
    stated_weights: Mapping[str, float]
    features: Sequence[Feature]  # the spikes, jumps and corners of its data
    materials: Materials | None  # if a flux has a coefficient that jumps under one network
    has_an_unmatched_flux: bool  # whether such a coefficient stands outside the divergence
    peak: Peak | None  # the row whose coefficients blow up most, unless training lowers such rows
    time_direction: int  # 1 from complete initial conditions, −1 from terminal ones, or else 0
    constant_solution: tuple[np.ndarray, float] | None  # constant fields, and their loss
    incompatibility: Incompatibility | None
    misfit: Mapping[str, float]  # by how much the equations miss the data that they cannot follow
    undetermined: Undetermined | None
    failing_points: Mapping[str, int]  # where a term is not finite for the initial network
    undefined_at_start: Mapping[str, Sequence[str]]  # sentences on the operations that fail there
    bounded_operations: Sequence[str]  # those that are undefined for some values of the fields

    # The network.
    parameters: int
    operator_order: int
    smoothness: Smoothness | None  # of a built-in network's activation
    is_piecewise_linear: bool
    can_scale_inputs: bool
    has_random_features: bool  # whether the fields are linear in all that a built-in network trains

    # The residuals.
    training_losses: Mapping[str, float]  # at the points of the last step
    held_out_losses: Mapping[str, float]
    quadrature_losses: Mapping[str, tuple[float, float]]  # as stated, and with twice the nodes
    largest_term: str  # by its held-out loss
    residual_cycles: float  # across the domain, of the strongest wave in that term, or else 0
    residual_peak: np.ndarray  # the point at which that term's residual is largest

    # The kernel, and what it forecasts.
    kernel_rows: int
    term_rates: Mapping[str, float]  # the largest rate of each term on its own
    initial_term_rates: Mapping[str, float]
    mode_counts: tuple[int, int]  # the modes above round-off at the start, and now
    stability_limit: float  # of gradient descent: the lesser of that at the start and now
    preconditioned_rate: float | None  # the largest under the optimiser's own kernel, if known
    equivalent_steps: float  # the steps of gradient descent that one budget is worth
    slow_share: float  # of the loss, in modes that one budget does not remove
    beyond_any_optimiser: Unreached
    below_round_off: Unreached
    error_if_continued: float  # after one more budget
    error_if_balanced: float  # after one more budget, with weights that equalise the terms' rates
    calm_error: float | None  # after `calm_share` more of the steps, taken without noise


def error_share(evidence: Evidence, terms: Collection[str]) -> float:
    """The share of the estimated error that the residuals of these terms cause."""
    errors = evidence.errors_by_term
    return sum(errors[name] for name in terms) / (sum(errors.values()) or 1)


def overfitted(evidence: Evidence, t: Thresholds) -> list[str]:
    """The terms whose loss is far larger between the training points than on them."""
    losses = evidence.training_losses
    least = t.overfit_of_total * sum(losses.values())
    return [
        name
        for name, loss in losses.items()
        if evidence.held_out_losses[name] > max(t.overfit * loss, least)
    ]


def place_of(box: Box, point: np.ndarray, axes: np.ndarray | None = None) -> str:
    """A point in words, such as "x = 0.37, t = 0". The mask `axes` picks the coordinates."""
    sides = box.high - box.low
    rounded = np.round(np.asarray(point) / sides, 5) * sides + 0.0  # so that 1e-9 and −0 read 0
    shown = range(len(sides)) if axes is None else np.flatnonzero(axes)
    return ", ".join(f"{box.names[axis]} = {rounded[axis]:.3g}" for axis in shown)
