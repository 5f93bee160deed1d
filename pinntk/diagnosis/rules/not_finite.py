"""The rule that finds a term which has no finite value for the network, and the cause in it."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, changing, newton
from pinntk.diagnosis.starts import Start, Variable
from pinntk.errors import InputError
from pinntk.operators.indices import order, to_axes
from pinntk.operators.pointwise import tabulate
from pinntk.operators.undefined import Undefined, operations, undefined
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status

_ADVICE = (
    "Keep the fields where the term is defined: start them there with an [ansatz], or state the "
    "problem in a field that has no bound, such as the logarithm of a positive one."
)
_CALM_STEPS = 10  # before the end, in which a run that is not unstable has not raised its loss
_HEAVIER = 100.0

State = Callable[[Experiment, list[sympy.Symbol], np.ndarray], np.ndarray]
"""Gives values of fields' derivatives and unknowns at points, as [symbols, points]."""


class NotFinite(Rule):
    """Fires if a term or its slope is not finite at the start, or if training leaves its range."""

    hides = ("slow", "unstable-step")

    def check(self, evidence: Evidence) -> Finding | None:
        if evidence.snapshot.status == Status.failed:
            return self.at_start(evidence)
        return (
            self._in_training(evidence)
            if evidence.snapshot.diverged and not evidence.standing
            else None
        )

    def at_start(self, evidence: Evidence) -> Finding:
        experiment = evidence.experiment
        start = Start(experiment)
        failing = start.failing_terms()
        if not failing or not np.isfinite(Snapshot.at_start(experiment).network.fields).all():
            words = (
                "The initial network itself, its gradient or the weighted sum of the terms is not "
                "finite."
            )
            advice = "Check the model's parameters, and the sizes of the inputs and the weights."
            return self.finding(words, Remedy(advice=advice), failing_points=failing)
        sentences, variables = list[str](), list[Variable]()
        for name, count in failing.items():
            causes = _causes(experiment, name, _initial_state)
            sentences += [_sentence(experiment, name, cause) for cause in causes]
            if not causes:
                sentences.append(
                    f"The term {name}, or its slope, is not finite for the initial network at "
                    f"{count:,} of its points."
                )
            variables += _variables(experiment, causes)
        overrides = start.overrides(list(dict.fromkeys(variables)))
        if overrides and not evidence.standing:
            overrides = _lasting(evidence, overrides, experiment.plan.pilot_steps) or overrides
        words = " ".join(list(dict.fromkeys(sentences))[:4])
        return self.finding(words, Remedy(overrides, advice=_ADVICE), failing_points=failing)

    def _in_training(self, evidence: Evidence) -> Finding | None:
        """A loss that falls and then has no value has left a function's range, and not blown up."""
        experiment, losses = evidence.experiment, evidence.snapshot.history.losses
        if len(losses) <= _CALM_STEPS or losses[-1] > min(losses[0], 2 * losses[-_CALM_STEPS]):
            return None
        bounded = [
            f"{cause.operation.text} in terms.{name}"
            for name in experiment.study.terms
            for cause in _causes(experiment, name, _any_state)
        ]
        if not bounded:
            return None
        words = (
            f"The loss had fallen from {losses[0]:.2g} to {losses[-1]:.2g} when it ceased to be "
            f"finite, at step {len(losses):,}. Training has probably left the range in which "
            f"{' or '.join(bounded[:4])} is defined."
        )
        remedy = Remedy(
            _lasting(evidence, {}, experiment.plan.pilot_steps + 4 * len(losses)), advice=_ADVICE
        )
        return self.finding(words, remedy)


def finding(evidence: Evidence) -> Finding:
    """The cause of a run that has failed before its first step."""
    return NotFinite("not-finite", evidence.experiment.study).at_start(evidence)


def _lasting(evidence: Evidence, overrides: dict[str, Any], steps: int) -> dict[str, Any]:
    """`overrides` with what keeps a pilot of so many steps finite, or none if nothing does.

    Heavier conditions hold the fields in place. Gauss–Newton takes no step that spoils the loss.
    """
    experiment = evidence.experiment
    roles = experiment.plan.roles
    heavier = {
        f"terms.{term.name}.weight": float(f"{_HEAVIER * float(term.weight):.2g}")
        for term in experiment.problem.terms
        if roles.equations and term.name not in roles.equations and term.pointwise.linear
    }
    for more in ({}, heavier, heavier | newton(evidence)):
        if changing(tried := overrides | more, experiment.study):
            with contextlib.suppress(InputError):
                changed = experiment.replace(tried)
                stops = sorted({0, min(steps, changed.study.training.total)})
                if train(changed, stops).outcome == "finished":
                    return tried
    return {}


def _causes(experiment: Experiment, name: str, state: State) -> list[Undefined]:
    """The operations in a term's formulas that fail. A Python function cannot be looked into."""
    problem, stated = experiment.problem, experiment.study.terms[name]
    formulas = stated.equation or stated.match or ()
    if callable(formulas) or not (listed := operations(problem.scope, formulas)):
        return []
    points, normals, columns = problem.placed(name, stated)
    symbols = sorted({symbol for operation in listed for symbol in operation.variables}, key=str)
    known = dict(zip(symbols, state(experiment, symbols, points), strict=True))
    values = functools.partial(
        tabulate, problem.scope, points=points, normals=normals, columns=columns, state=known
    )
    term = problem.terms[list(problem.stated).index(name)]
    return undefined(listed, values, order(term.pointwise.indices) + 1)


def _initial_state(
    experiment: Experiment, symbols: list[sympy.Symbol], points: np.ndarray
) -> np.ndarray:
    (rows,) = Snapshot.at_start(experiment).network.residuals(
        [experiment.problem.space.term_of(symbols, points)]
    )
    return rows.reshape(len(symbols), -1)


def _any_state(
    experiment: Experiment, symbols: list[sympy.Symbol], points: np.ndarray
) -> np.ndarray:
    """Values of both signs that are large, but short of an overflow."""
    return np.random.default_rng(0).uniform(-100, 100, (len(symbols), len(points)))


def _variables(experiment: Experiment, causes: list[Undefined]) -> list[Variable]:
    """What the causes depend on, or all fields and unknowns if no cause is known."""
    scope, study = experiment.problem.scope, experiment.study
    if not causes:
        values = [(field, (0,) * len(study.domain)) for field in range(len(study.fields))]
        return [*values, *study.unknowns]
    symbols = (symbol for cause in causes for symbol in cause.operation.variables)
    return [scope.field_symbols.get(symbol, str(symbol)) for symbol in symbols]


def _sentence(experiment: Experiment, name: str, cause: Undefined) -> str:
    names = " and ".join(
        _name(experiment, variable) for variable in _variables(experiment, [cause])
    )
    lack = "has no finite slope" if cause.has_a_value else "is not finite"
    return (
        f"In terms.{name}, {cause.operation.text} {lack} at {cause.points.sum():,} of "
        f"{len(cause.points):,} points, for the values that {names} can have before training."
    )


def _name(experiment: Experiment, variable: Variable) -> str:
    if isinstance(variable, str):
        return f"the unknown {variable}"
    field, index = variable
    suffix = "".join(experiment.problem.box.names[axis] for axis in to_axes(index))
    name = experiment.study.fields[field]
    return f"{name}_{suffix}" if suffix else f"the field {name}"
