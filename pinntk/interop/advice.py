"""Remedies in the terms of the user's own library.

A finding's remedy is a change of the study, which a user with a training loop of their own cannot
apply. A `Dialect` says the same in sentences, with code in backticks that runs as it is printed.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from pinntk.interop.optimizer_facts import has_schedule
from pinntk.networks.adapters import libraries
from pinntk.networks.description import Network
from pinntk.networks.trained import TrainedModel
from pinntk.results.record import Finding
from pinntk.training.description import StageTable

_SECOND_ORDER = ("gauss-newton", "lbfgs")
_STAGE = re.compile(r"training(\.then\.\d+)?\.(?P<key>\w+)")
_TERM = re.compile(r"terms\.(?P<name>.+)\.(?P<key>weight|points)")
# What a change to a second-order optimiser replaces or switches off.
_OF_FIRST_ORDER = ("learning_rate", "schedule", "decay", "warmup", "pseudo_time", "steps")


@dataclasses.dataclass
class Changes:
    """A remedy's overrides, sorted by what they change.

    `training` has the keys of a stage's table, and `others` what no other field holds.
    With `second_order`, training is to be finished by an optimiser of that kind.
    """

    second_order: bool = False
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: dict[str, float] = dataclasses.field(default_factory=dict)
    points: dict[str, int] = dataclasses.field(default_factory=dict)
    unknowns: dict[str, float] = dataclasses.field(default_factory=dict)
    ansatz: dict[str, str] = dataclasses.field(default_factory=dict)
    others: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, overrides: Mapping[str, Any]) -> "Changes":
        changes = cls()
        for key, value in overrides.items():
            table, _, name = key.partition(".")
            if stage := _STAGE.fullmatch(key):
                changes.training[stage["key"]] = value
            elif term := _TERM.fullmatch(key):
                by_term = changes.weights if term["key"] == "weight" else changes.points
                by_term[term["name"].strip('"')] = value
            elif table == "unknowns":
                changes.unknowns[name] = value
            elif table == "ansatz":
                changes.ansatz[name] = value
            elif table != "about":  # which only the infinite-width kernel reads
                changes.others[key] = value
        if changes.training.pop("then", None):
            changes.second_order = True
        if changes.training.get("optimizer") in _SECOND_ORDER:
            changes.second_order = True
            for key in ("optimizer", *_OF_FIRST_ORDER):
                changes.training.pop(key, None)
        return changes


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where the user's training stands: its present stage, and the steps taken in that.

    With `scheduled`, their code has a schedule, whether or not the `table` states it.
    """

    table: StageTable
    taken: int
    scheduled: bool = False


class Dialect:
    """Words a remedy for any training loop. A subclass knows the code of one library."""

    to_float64: str

    def remedy(self, finding: Finding, progress: Progress) -> str:
        """The finding's remedy, with none of its overrides left out."""
        if finding.numbers.get("precision"):
            return finding.remedy.replace("Compute in float64", self.to_float64)
        if finding.kind == "unidentifiable" and not finding.overrides:
            return f"{finding.remedy} If your loss builds a condition in, move that into the model."
        if not finding.overrides:
            return finding.remedy
        changes = Changes.of(finding.overrides)
        clauses = self.problem_clauses(changes) + _control_clauses(changes.training)
        clauses += self.training_clauses(changes, progress)
        # Each method has taken out what it has worded.
        changes.others |= {f"training.{key}": value for key, value in changes.training.items()}
        clauses += [
            f"do in your own code what {key} = {value} does in a study"
            for key, value in changes.others.items()
        ]
        text = "; ".join(clauses)
        return f"{text[0].upper()}{text[1:]}." if text else finding.remedy

    def problem_clauses(self, changes: Changes) -> list[str]:
        """The changes of the model, the unknowns and the points."""
        clauses = [
            f"let the model return {field} = {formula}, where net is its present output"
            for field, formula in changes.ansatz.items()
        ]
        clauses += [f"start {name} at {value}" for name, value in changes.unknowns.items()]
        clauses += [f"give {name} {count} points" for name, count in changes.points.items()]
        if changes.training.pop("adaptive", None):
            clauses.append("draw new points with chances in proportion to the residual")
        return clauses

    def training_clauses(self, changes: Changes, progress: Progress) -> list[str]:
        """The changes of the weights, the optimiser and its steps."""
        training = changes.training
        clauses = [f"weight {name} by {weight:.3g}" for name, weight in changes.weights.items()]
        rate = training.pop("learning_rate", None)
        if training.get("optimizer") == "adam":
            del training["optimizer"]
            clauses.append(self.to_adam(rate or 1e-3))
        elif training.get("schedule") == "cosine":
            del training["schedule"]
            training.pop("decay", None)
            steps = training.get("steps", progress.table.steps)
            clauses.append(self.to_cosine(rate or progress.table.stated_rate, steps, progress))
        elif rate is not None:
            clauses.append(self.to_rate(rate, progress))
        if "steps" in training:
            clauses.append(f"train for {training.pop('steps')} steps")
        if changes.second_order:
            clauses.append(self.to_second_order(progress))
        return clauses

    def to_adam(self, rate: float) -> str:
        raise NotImplementedError

    def to_cosine(self, rate: float | None, steps: int, progress: Progress) -> str:
        raise NotImplementedError

    def to_rate(self, rate: float, progress: Progress) -> str:
        raise NotImplementedError

    def to_second_order(self, progress: Progress) -> str:
        raise NotImplementedError


def _control_clauses(training: dict[str, Any]) -> list[str]:
    """The changes that need code of the user's own in any library. They leave `training`."""
    clauses = []
    if windows := training.pop("windows", None):
        clause = f"cut time into {windows} windows, and train them in turn"
        if "steps" in training:
            clause += f", for {training.pop('steps')} steps each"
        clauses.append(clause)
    if training.pop("causal", None):
        clauses.append("weight each time by exp(−the residual loss of earlier times)")
    if training.get("weighting") == "gradient-norm":
        del training["weighting"]
        clause = "now and then, set each term's weight to the inverse of its gradient's norm"
        if kept := training.pop("weight_smoothing", None):
            clause += f", as a running mean that keeps {kept} of the last weight"
        clauses.append(clause)
    if batch := training.pop("batch", None):
        clauses.append(f"use batches of {batch} points")
    return clauses


_GAUSS_NEWTON = (
    "finish with Gauss–Newton, by giving your model and a study with the optimiser "
    '"gauss-newton" to pinntk.analyse'
)


class OptaxDialect(Dialect):
    """Words a remedy for a JAX model. Its code needs the names `jax` and `optax`."""

    to_float64 = (
        'Call `jax.config.update("jax_enable_x64", True)`, and give the model float64 parameters'
    )

    def to_adam(self, rate: float) -> str:
        return f"use `optax.adam({rate})` as your optimiser"

    def to_cosine(self, rate: float | None, steps: int, progress: Progress) -> str:
        if rate is None:
            return f"multiply your step by `optax.cosine_decay_schedule(1.0, {steps})`"
        table = progress.table.model_copy(update={"schedule": "cosine", "decay": 1, "steps": steps})
        return f"pass `learning_rate={_optax_schedule(table, rate)}` to your Optax optimiser"

    def to_rate(self, rate: float, progress: Progress) -> str:
        if progress.scheduled and not has_schedule(progress.table):
            return f"keep your schedule, and scale it so that its largest step is {rate}"
        schedule = _optax_schedule(progress.table, rate)
        return f"pass `learning_rate={schedule}` to your Optax optimiser"

    def to_second_order(self, progress: Progress) -> str:
        if progress.table.name == "lbfgs":
            return _GAUSS_NEWTON
        return "finish with `optax.lbfgs()`, on the same loss and with any unknowns still trained"


def _optax_schedule(table: StageTable, rate: float) -> str:
    """The code for the table's schedule, with `rate` as its largest step."""
    if not has_schedule(table):
        return str(rate)
    steps = max(table.steps - table.warmup, 1)
    if table.schedule == "cosine":
        end = table.decay if table.decay < 1 else 0.0
        falling = f"optax.cosine_decay_schedule({rate}, {steps}, {end})"
    else:
        falling = f"optax.exponential_decay({rate}, {steps}, {table.decay})"
    if not table.warmup:
        return falling
    rising = f"optax.linear_schedule(0.0, {rate}, {table.warmup})"
    return f"optax.join_schedules([{rising}, {falling}], [{table.warmup}])"


class PyTorchDialect(Dialect):
    """Words a remedy for a PyTorch module. Its code needs `torch`, `model` and `optimizer`."""

    to_float64 = "Call `model.double()`, and give it points in float64"
    _TRAINED = '[p for group in optimizer.param_groups for p in group["params"]]'

    def to_adam(self, rate: float) -> str:
        return f"use `torch.optim.Adam({self._TRAINED}, lr={rate})` as your optimiser"

    def to_cosine(self, rate: float | None, steps: int, progress: Progress) -> str:
        scheduler = f"torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, {steps})"
        start = "" if rate is None else f" from {rate}"
        return f"let the step fall{start} with `{scheduler}`"

    def to_rate(self, rate: float, progress: Progress) -> str:
        return f"pass `lr={rate}` to your optimiser, and keep any scheduler"

    def to_second_order(self, progress: Progress) -> str:
        if progress.table.name == "lbfgs":
            return _GAUSS_NEWTON
        lbfgs = f'torch.optim.LBFGS({self._TRAINED}, line_search_fn="strong_wolfe")'
        return f"finish with `{lbfgs}`, on the same loss"


def dialect_for(model: Any) -> Dialect | None:
    """The dialect of the model's library, or None for a model that pinntk itself trains."""
    if isinstance(model, TrainedModel | Network):
        return None
    return PyTorchDialect() if "torch" in libraries(model) else OptaxDialect()
