"""What a rule states: a cause of failure, its evidence and its remedy."""

import abc
import dataclasses
import json
import shlex
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from pinntk.diagnosis.evidence import Evidence
from pinntk.errors import InputError
from pinntk.results.record import Finding, plain
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.studies.study import Study
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.training.run import Stage

NEWTON = Stage(GaussNewton(), 1)

_EXHAUSTED = "The study has the usual remedy already; try another optimiser or network."


class Remedy(NamedTuple):
    """`overrides` of the study where possible, and otherwise `advice`. `forecast` is its error."""

    overrides: dict[str, Any] = {}  # noqa: RUF012
    forecast: float | None = None
    advice: str = ""

    def __str__(self) -> str:
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self.overrides.items()}
        return " ".join(f"--set {shlex.quote(f'{k}={v}')}" for k, v in texts.items()) or self.advice


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC):
    """A `slow` rule explains slow training, and is checked only in a run that fails.

    A finding `hides` the later rules of these causes, or all "slow" ones. The report draws its
    `picture`. That and its `kind` are the `cause` unless stated.
    """

    cause: str
    study: Study
    kind: ClassVar[str] = ""
    picture: ClassVar[str] = ""
    hides: ClassVar[tuple[str, ...]] = ()
    slow: ClassVar[bool] = False
    denies_success: ClassVar[bool] = False

    @abc.abstractmethod
    def check(self, evidence: Evidence) -> Finding | None: ...

    def finding(self, words: str, remedy: Remedy, **numbers: Any) -> Finding:
        """Overrides that the study has already are left out."""
        if remedy.overrides and not (changes := changing(remedy.overrides, self.study)):
            remedy = Remedy(advice=remedy.advice or _EXHAUSTED)
        elif remedy.overrides:
            remedy = remedy._replace(overrides=changes)
        kind, forecast = self.kind or self.cause, {"forecast": remedy.forecast}
        names = {"kind": kind, "cause": self.cause, "picture": self.picture or kind}
        numbers |= {} if remedy.forecast is None else forecast
        given = {"remedy": str(remedy), "overrides": remedy.overrides}
        return Finding(**names, evidence=words, numbers=numbers, **given)


def changing(overrides: Mapping[str, Any], study: Study) -> dict[str, Any]:
    def stated(key: str) -> Any:
        at: Any = study
        for name in key.split("."):
            at = at.get(name) if isinstance(at, Mapping) else getattr(at, name, None)
        return plain(at)

    return {key: value for key, value in overrides.items() if plain(value) != stated(key)}


def newton(evidence: Evidence) -> dict[str, Any]:
    """The overrides that change to Gauss–Newton, or none where it does not suit or fit."""
    settings = evidence.setup.study.training
    if settings.method is GaussNewton or len(evidence.now.rows) > DENSE_ROWS:
        return {}
    try:
        evidence.setup.require_room(GaussNewton.kernel_copies)
    except InputError:
        return {}
    return {"training.optimizer": "gauss-newton", "training.steps": min(settings.steps, 500)}
