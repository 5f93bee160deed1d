"""What a rule states: a cause of failure, its evidence and its remedy."""

import abc
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.errors import InputError
from pinntk.results.flags import set_flags
from pinntk.results.record import Finding, plain
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study
from pinntk.study.runs import sought_step
from pinntk.study.schema import Study
from pinntk.training.description import Training
from pinntk.training.optimizers.gauss_newton import GaussNewton, side

_EXHAUSTED = "The study has the usual remedy already; try another optimiser or network."


class Remedy(NamedTuple):
    """`overrides` of the study where possible, and otherwise `advice`. `forecast` is its error."""

    overrides: dict[str, Any] = {}  # noqa: RUF012
    forecast: float | None = None
    advice: str = ""

    def __str__(self) -> str:
        return set_flags(self.overrides) or self.advice


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC):
    """A `slow` rule explains slow training, and is checked only in a run that fails.

    A finding `hides` the later rules of these causes, or all "slow" ones. The report draws its
    `picture`. That and its `kind` are the `cause` unless stated. A rule `of_statement` is also
    checked before training.
    """

    cause: str
    study: Study
    kind: ClassVar[str] = ""
    picture: ClassVar[str] = ""
    hides: ClassVar[tuple[str, ...]] = ()
    slow: ClassVar[bool] = False
    of_statement: ClassVar[bool] = False

    @abc.abstractmethod
    def check(self, evidence: Evidence) -> Finding | None: ...

    def finding(self, words: str, remedy: Remedy, **numbers: Any) -> Finding:
        """The finding with these words as its evidence, and a remedy that the study accepts."""
        remedy = self._applicable(remedy)
        kind, forecast = self.kind or self.cause, {"forecast": remedy.forecast}
        names = {"kind": kind, "cause": self.cause, "picture": self.picture or kind}
        numbers |= {} if remedy.forecast is None else forecast
        given = {"remedy": str(remedy), "overrides": remedy.overrides}
        return Finding(**names, evidence=words, numbers=numbers, **given)

    def _applicable(self, remedy: Remedy) -> Remedy:
        """The remedy without what the study states already, or its advice if that is refused."""
        if not remedy.overrides:
            return remedy
        changes = changing(remedy.overrides, self.study)
        if not changes:
            return Remedy(advice=remedy.advice or _EXHAUSTED)
        try:
            Experiment(load_study(self.study, changes)).checked()
        except InputError as error:
            refused = f"The usual remedy does not go with this study ({error})."
            return Remedy(advice=remedy.advice or refused)
        return remedy._replace(overrides=changes)


def changing(overrides: Mapping[str, Any], study: Study) -> dict[str, Any]:
    def stated(key: str) -> Any:
        at: Any = study
        for name in key.split("."):
            at = dict(enumerate(at)) if isinstance(at, tuple) else at
            place = int(name) if name.isdecimal() and int(name) in at else name
            at = at.get(place) if isinstance(at, Mapping) else getattr(at, name, None)
        return plain(at)

    return {key: value for key, value in overrides.items() if plain(value) != stated(key)}


def newton(evidence: Evidence) -> dict[str, Any]:
    """The overrides that change to Gauss–Newton, or none where it does not suit or fit."""
    experiment, settings = evidence.experiment, evidence.experiment.study.training
    if any(table.method is GaussNewton for table in settings.stages.values()):
        return {}
    resets = {"warmup": 0, "schedule": "exponential", "pseudo_time": False}
    found = {"training.optimizer": "gauss-newton", "training.steps": min(settings.steps, 500)}
    default = Training()
    found |= {
        f"training.{k}": v for k, v in resets.items() if getattr(settings, k) != getattr(default, k)
    }
    found |= {"training.then": []} if settings.then else {}
    if side(experiment.plan.rows_in_a_step(settings), experiment.model.size) > DENSE_ROWS:
        return {}
    try:
        experiment.require_room_for(GaussNewton, settings, "training")
    except InputError:
        return {}
    return found


def descent_step(
    evidence: Evidence, place: str, limit: float, experiment: Experiment | None = None
) -> float:
    """A step for the gradient descent at `place`, whose kernel is stable up to `limit`.

    Large residuals make the kernel grow. So where pinntk itself trains from the initial network,
    pilot runs of `experiment` check the step. Elsewhere it keeps a wider margin.
    """
    if place == "training" and not evidence.standing:
        step = sought_step(experiment or evidence.experiment, limit / 2)
    else:
        step = limit / 4
    if not 0 < step < math.inf:
        return step
    unit = 10.0 ** (math.floor(math.log10(step)) - 1)
    return float(f"{math.floor(step / unit) * unit:.2g}")


def allowed(evidence: Evidence, overrides: dict[str, Any]) -> dict[str, Any]:
    """`overrides`, or none if the problem refuses them."""
    try:
        evidence.experiment.replace(overrides).checked().require_room_to_train()
    except InputError:
        return {}
    return overrides


def place_of(evidence: Evidence, point: Any, axes: Any = None) -> str:
    """Such as "x = 0.37, t = 0". What is nearly at the start of an axis is said to be there."""
    box = evidence.experiment.problem.box
    rounded = np.round(np.asarray(point) / (box.high - box.low), 5) * (box.high - box.low) + 0.0
    pairs = enumerate(zip(box.names, rounded, strict=True))
    return ", ".join(f"{name} = {x:.3g}" for a, (name, x) in pairs if axes is None or axes[a])
