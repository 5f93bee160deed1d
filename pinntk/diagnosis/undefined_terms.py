"""Finds the operations in a term's formulas, such as a root, that have no finite value."""

import functools
from collections.abc import Callable, Collection

import numpy as np
import sympy

from pinntk.diagnosis.starts import Variable
from pinntk.operators.indices import order, to_axes
from pinntk.operators.pointwise import tabulate
from pinntk.operators.undefined import Undefined, operations, undefined
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

Values = Callable[[Experiment, list[sympy.Symbol], np.ndarray], np.ndarray]
"""Gives values of the fields' derivatives and the unknowns at points, as [symbols, points]."""


def at_start(experiment: Experiment, terms: Collection[str]) -> dict[str, list[str]]:
    """For each of `terms`, a sentence on each operation that fails for the initial network.

    The result is empty if that network is not finite itself, since then no term is to blame.
    """
    if not np.isfinite(Snapshot.at_start(experiment).network.fields).all():
        return {}
    return {
        term: [_sentence(experiment, term, one) for one in _failing(experiment, term, _initial)]
        for term in terms
    }


def bounded_operations(experiment: Experiment) -> list[str]:
    """The operations that fail for some values of the fields, each with its term."""
    return [
        f"{one.operation.text} in terms.{term}"
        for term in experiment.study.terms
        for one in _failing(experiment, term, _arbitrary)
    ]


def variables_at_fault(experiment: Experiment, terms: Collection[str]) -> list[Variable]:
    """What the failing operations depend on. If a term's are not known, that is everything."""
    study, found = experiment.study, list[Variable]()
    for term in terms:
        failing = _failing(experiment, term, _initial)
        for one in failing:
            found += _variables(experiment, one)
        if not failing:
            found += [(field, (0,) * len(study.domain)) for field in range(len(study.fields))]
            found += study.unknowns
    return list(dict.fromkeys(found))


def _failing(experiment: Experiment, name: str, values: Values) -> list[Undefined]:
    """The operations of a term that fail at `values`. A function or a sum is not looked into."""
    problem, stated = experiment.problem, experiment.study.terms[name]
    formulas = stated.equation or stated.match or ()
    is_opaque = callable(formulas) or problem.statements[name].sums
    listed = [] if is_opaque else operations(problem.scope, formulas)
    if not listed:
        return []
    points, normals, columns = problem.placed(name, stated)
    symbols = sorted({symbol for operation in listed for symbol in operation.variables}, key=str)
    known = dict(zip(symbols, values(experiment, symbols, points), strict=True))
    evaluate = functools.partial(
        tabulate, problem.scope, points=points, normals=normals, columns=columns, state=known
    )
    term = problem.terms[list(problem.stated).index(name)]
    return undefined(listed, evaluate, order(term.pointwise.indices) + 1)


def _initial(experiment: Experiment, symbols: list[sympy.Symbol], points: np.ndarray) -> np.ndarray:
    term = experiment.problem.space.term_of(symbols, points)
    (rows,) = Snapshot.at_start(experiment).network.residuals([term])
    return rows.reshape(len(symbols), -1)


def _arbitrary(_: Experiment, symbols: list[sympy.Symbol], points: np.ndarray) -> np.ndarray:
    """Values of both signs that are large, but short of an overflow."""
    return np.random.default_rng(0).uniform(-100, 100, (len(symbols), len(points)))


def _variables(experiment: Experiment, failing: Undefined) -> list[Variable]:
    derivatives = experiment.problem.scope.field_symbols
    return [derivatives.get(symbol, str(symbol)) for symbol in failing.operation.variables]


def _sentence(experiment: Experiment, term: str, failing: Undefined) -> str:
    names = " and ".join(_name(experiment, one) for one in _variables(experiment, failing))
    lack = "has no finite slope" if failing.has_a_value else "is not finite"
    return (
        f"In terms.{term}, {failing.operation.text} {lack} at {failing.points.sum():,} of "
        f"{len(failing.points):,} points, for the values that {names} can have before training."
    )


def _name(experiment: Experiment, variable: Variable) -> str:
    if isinstance(variable, str):
        return f"the unknown {variable}"
    field, index = variable
    suffix = "".join(experiment.problem.box.names[axis] for axis in to_axes(index))
    name = experiment.study.fields[field]
    return f"{name}_{suffix}" if suffix else f"the field {name}"
