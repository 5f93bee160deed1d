"""A remedy for a finding, and the changes of a study that several rules recommend."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pinntk.diagnosis.measurements import Measurements
from pinntk.error.thresholds import THRESHOLDS
from pinntk.errors import InputError
from pinntk.networks.network_set import Overrides
from pinntk.results.flags import set_flags
from pinntk.results.record import Finding, plain
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study
from pinntk.study.runs import sought_step
from pinntk.study.schema import Study
from pinntk.training.description import StageTable
from pinntk.training.least_squares.linear_problems import sketch_size
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.util import limits

_FINISHING_STEPS = 200
_POINTS_OF_A_SUBDOMAIN = 32
_ROWS_PER_PARAMETER = 2  # with too few, the loss falls while the error stays large
_EXHAUSTED = "The study has the usual remedy already; try another optimiser or network."


class Remedy(NamedTuple):
    """A cure for one cause: `overrides` of the study where there are any, and otherwise `advice`.

    `forecast` is the error that the overrides are expected to reach. Overrides that do more than
    remove the cause may give the error that is expected `without_cause` instead.
    """

    overrides: Overrides = {}  # noqa: RUF012
    forecast: float | None = None
    advice: str = ""
    without_cause: float | None = None

    def __str__(self) -> str:
        return set_flags(self.overrides) or self.advice


def with_remedy(finding: Finding, remedy: Remedy, study: Study) -> Finding:
    """The finding with as much of `remedy` as is new to the study, and is accepted by it."""
    if remedy.overrides:
        remedy = _applicable(remedy, study)
    for key in ("forecast", "without_cause"):
        if (error := getattr(remedy, key)) is not None:
            finding = finding.changed(numbers=finding.numbers | {key: error})
    return finding.changed(remedy=str(remedy), overrides=remedy.overrides)


def _applicable(remedy: Remedy, study: Study) -> Remedy:
    changes = changing(remedy.overrides, study)
    if not changes:
        return Remedy(advice=remedy.advice or _EXHAUSTED)
    try:
        Experiment(load_study(study, changes)).checked()
    except InputError as error:
        refused = f"The usual remedy does not go with this study ({error})."
        return Remedy(advice=remedy.advice or refused)
    return remedy._replace(overrides=changes)


def changing(overrides: Mapping[str, Any], study: Study) -> Overrides:
    """The overrides whose values differ from those that the study has already."""

    def stated(key: str) -> Any:
        at: Any = study
        for name in key.split("."):
            if isinstance(at, tuple):
                at = {str(number): item for number, item in enumerate(at)}
            at = at.get(name) if isinstance(at, Mapping) else getattr(at, name, None)
        return plain(at)

    return {key: value for key, value in overrides.items() if plain(value) != stated(key)}


def allowed(experiment: Experiment, overrides: Overrides) -> Overrides:
    """The given overrides, or none if the problem refuses them or they do not fit in memory."""
    try:
        experiment.replace(overrides).checked().require_room_to_train()
    except InputError:
        return {}
    return overrides


def gauss_newton(experiment: Experiment) -> Overrides:
    """The overrides that change to Gauss–Newton, or none if it is in use or would not fit."""
    settings = experiment.study.training
    if any(table.method is GaussNewton for table in settings.stages.values()):
        return {}
    sizes = experiment.plan.rows_in_a_step(settings), experiment.model.size
    if min(sizes) > DENSE_ROWS or sketch_size(*sizes):  # and a sketch is not what was forecast
        return {}
    found = {"training.optimizer": "gauss-newton", "training.steps": min(settings.steps, 500)}
    for key, off in {"warmup": 0, "schedule": "exponential", "pseudo_time": False}.items():
        if getattr(settings, key) not in (off, None):
            found[f"training.{key}"] = off
    if settings.then:
        found["training.then"] = []
    return found


def plain_gauss_newton(experiment: Experiment, steps: int) -> Overrides:
    """The overrides for one stage of Gauss–Newton, on all of the same points in every step.

    Unit weights leave the balance of the terms to it.
    """
    settings, terms = experiment.study.training, experiment.study.terms
    found: Overrides = {"training.optimizer": "gauss-newton", "training.steps": steps}
    for key, default in StageTable():
        if getattr(settings, key) != default:
            found.setdefault(f"training.{key}", default)
    if settings.then:
        found["training.then"] = []
    weighted = (term.name for term in experiment.problem.terms if float(term.weight) != 1)
    found |= {f"terms.{name}.weight": 1.0 for name in weighted}
    return found | {f"terms.{name}.batch": None for name, term in terms.items() if term.batch}


def enough_points(experiment: Experiment, parameters: int) -> Overrides:
    """More points for each equation that has too few to determine so many `parameters`."""
    roles = experiment.plan.roles
    inside = [*roles.equations, *roles.constraints]
    terms = [term for term in experiment.problem.terms if term.name in inside]
    equations = sum(term.pointwise.equations for term in terms)
    count = math.ceil(_ROWS_PER_PARAMETER * parameters / max(equations, 1))
    return at_least(experiment, dict.fromkeys(inside, count))


def at_least(experiment: Experiment, counts: Mapping[str, int]) -> Overrides:
    """These `counts` of points, for the terms whose points pinntk draws and which have fewer."""
    drawn = experiment.plan.roles.drawn(list(counts))
    return {
        f"terms.{term.name}.points": min(counts[term.name], limits.POINTS)
        for term in experiment.problem.terms
        if term.name in drawn and term.count < counts[term.name]
    }


def finishing(run: Measurements, beside: Overrides | None = None) -> Overrides:
    """The overrides that add a last stage of Gauss–Newton, or none where that is of no use.

    They must suit the study with the overrides `beside` them. A user's own loop has no such stage.
    """
    experiment = run.experiment.replace(beside) if beside else run.experiment
    if run.in_users_loop or not gauss_newton(experiment):
        return {}
    stages = experiment.study.training.then
    earlier = [stage.model_dump(exclude_unset=True) for stage in stages]
    last: Overrides = {"optimizer": "gauss-newton", "steps": _FINISHING_STEPS}
    roles = experiment.plan.roles
    if roles.drawn(roles.equations) and not roles.drawn(roles.data):
        last["adaptive"] = True
    if sketch_size(sum(map(len, experiment.problem.terms)), experiment.model.size):
        return {}  # since this stage takes all rows, whatever batches came before
    return allowed(experiment, {"training.then": [*earlier, last]})


def or_finishing(remedy: Remedy, run: Measurements) -> Remedy:
    """A remedy for slow training, if its forecast reaches the target. Otherwise Gauss–Newton.

    The forecast for a nonlinear problem is not trusted, since it holds only near this network.
    """
    is_enough = remedy.forecast is not None and remedy.forecast < THRESHOLDS.concern * run.target
    if is_enough and run.experiment.problem.linear:
        return remedy
    if not (finished := finishing(run)):
        return remedy
    # Gauss–Newton balances the terms only if the study states neither a weighting nor weights.
    if all(table.weighting == "auto" for table in run.experiment.study.training.stages.values()):
        finished |= {f"terms.{name}.weight": 1.0 for name in run.stated_weights}
    return Remedy(finished, without_cause=remedy.forecast or remedy.without_cause)


def descent_step(run: Measurements, experiment: Experiment, place: str, limit: float) -> float:
    """A learning rate for the gradient descent at `place`, whose kernel is stable up to `limit`.

    Large residuals make the kernel grow. So where pinntk itself trains from the initial network,
    short runs of `experiment` check the rate. Elsewhere it keeps a wider margin.
    """
    if place == "training" and not run.in_users_loop:
        step = sought_step(experiment, limit / 2)
    else:
        step = limit / 4
    if not 0 < step < math.inf:
        return step
    unit = 10.0 ** (math.floor(math.log10(step)) - 1)  # to round down to two digits
    return float(f"{math.floor(step / unit) * unit:.2g}")


def more_points(experiment: Experiment, terms: list[str]) -> Remedy:
    """At least four times as many points for each of `terms` whose points pinntk draws.

    An equation also gets enough for every subdomain of a partition.
    """
    subdomains = experiment.networks.most_subdomains(experiment.problem.box.bounds)
    overrides = {}
    for name in terms:
        given = experiment.study.terms[name].points
        if isinstance(given, int | dict):
            count = given if isinstance(given, int) else math.prod(given.values())
            is_equation = name in experiment.plan.roles.equations
            needed = _POINTS_OF_A_SUBDOMAIN * subdomains if is_equation else 0
            power = 2 ** math.ceil(math.log2(max(4 * count, needed, 64)))  # any sampling accepts it
            overrides[f"terms.{name}.points"] = min(power, limits.POINTS)
    return Remedy(overrides, advice=f"Give {' and '.join(terms)} more points.")
