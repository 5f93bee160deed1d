"""A partition for a solution of many scales, with the points that its subdomains need."""

import math
from collections.abc import Mapping

from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.remedies import Remedy, allowed, at_least, enough_points, plain_gauss_newton
from pinntk.diagnosis.waves import fastest_waves
from pinntk.errors import InputError
from pinntk.forecast.flow import round_off_steps
from pinntk.networks.network_set import Overrides
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

PARTITION_STEPS = 60  # of Gauss–Newton

_MOST_COORDINATES = 3
# With fewer cycles than these, along one coordinate and over all, one network does as well.
_FEWEST_CYCLES, _FEWEST_CELLS = 8, 16
_POINTS_ON_A_SIDE = 8  # of a subdomain, along each coordinate of a wall
_LOST = 0.1  # an error from which a residual shows the problem's waves, and not the network's own


def partitioned(experiment: Experiment, cycles: Mapping[str, int]) -> Overrides:
    """The overrides for a partition that follows waves of so many `cycles`, by coordinate.

    There are none if the waves are few, if Gauss–Newton could not train all the subdomains, or if
    the study lists the points of an equation, so that it cannot be given more.
    """
    domain, roles = experiment.problem.box.bounds, experiment.plan.roles
    cells = math.prod(cycles.values())
    has_many_waves = cells >= _FEWEST_CELLS and max(cycles.values()) >= _FEWEST_CYCLES
    can_get_points = roles.equations and roles.drawn(roles.equations) == roles.equations
    if not (has_many_waves and can_get_points and len(domain) <= _MOST_COORDINATES):
        return {}
    if not (networks := experiment.networks.with_partitions(cycles, domain)):
        return {}
    try:
        parameters = experiment.replace(networks).model.size
    except InputError:  # such as more subdomains than a study may have
        return {}
    if parameters > DENSE_ROWS:
        return {}
    inside = enough_points(experiment, parameters)
    return networks | inside | _points_on_walls(experiment, cycles, parameters)


def partition_remedy(run: Measurements) -> Remedy | None:
    """A partition that Gauss–Newton trains on fixed points, if the solution has many scales."""
    experiment = run.experiment
    if experiment.own_model is not None or experiment.study.training.windows > 1:
        return None
    network = None if run.error < _LOST else run.now.network
    if not (found := partitioned(experiment, fastest_waves(experiment.problem, network))):
        return None
    found |= plain_gauss_newton(experiment, PARTITION_STEPS)
    return Remedy(found, _forecast(run, found)) if allowed(experiment, found) else None


def _forecast(run: Measurements, overrides: Overrides) -> float | None:
    """The error that Gauss–Newton would reach if the new network's kernel stayed as it starts.

    There is none for a nonlinear problem, or without a confirmed solution to measure it from.
    """
    if not (run.is_linear and run.assessment.confirmed):
        return None
    fresh = Snapshot.at_start(run.experiment.replace(overrides)).linearisation
    return run.snapshot.forecast_error(
        fresh.reweighted(fresh.balanced_weights()), round_off_steps()
    )


def _points_on_walls(
    experiment: Experiment, cycles: Mapping[str, int], parameters: int
) -> Overrides:
    """More points for each condition that has too few to follow the waves along the walls."""
    along = [_POINTS_ON_A_SIDE * cycles.get(name, 1) for name in experiment.problem.box.names]
    if len(along) == 1:
        return {}
    count = min(2 * sum(math.prod(along) // points for points in along), parameters // 2)
    conditions = [
        name for name in experiment.study.terms if name not in experiment.plan.roles.interior
    ]
    return at_least(experiment, dict.fromkeys(conditions, count))
