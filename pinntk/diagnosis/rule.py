"""What a rule states: a cause of failure, its evidence and its remedy."""

import abc
import dataclasses
import json
import shlex
from typing import Any, ClassVar, NamedTuple

from pinntk.diagnosis.evidence import Evidence
from pinntk.results.record import Finding
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.training.run import Stage

NEWTON = Stage(GaussNewton(), 1)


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
    kind: ClassVar[str] = ""
    picture: ClassVar[str] = ""
    hides: ClassVar[tuple[str, ...]] = ()
    slow: ClassVar[bool] = False
    denies_success: ClassVar[bool] = False

    @abc.abstractmethod
    def check(self, evidence: Evidence) -> Finding | None: ...

    def finding(self, words: str, remedy: Remedy, **numbers: Any) -> Finding:
        kind, forecast = self.kind or self.cause, {"forecast": remedy.forecast}
        names = {"kind": kind, "cause": self.cause, "picture": self.picture or kind}
        numbers |= {} if remedy.forecast is None else forecast
        given = {"remedy": str(remedy), "overrides": remedy.overrides}
        return Finding(**names, evidence=words, numbers=numbers, **given)


def newton(evidence: Evidence) -> dict[str, Any]:
    """The overrides that change to Gauss–Newton, or none where it does not suit."""
    settings = evidence.setup.study.training
    if settings.method is GaussNewton or len(evidence.now.rows) > DENSE_ROWS:
        return {}
    return {"training.optimizer": "gauss-newton", "training.steps": min(settings.steps, 500)}
