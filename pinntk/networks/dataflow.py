"""What a traced function's outputs depend on, through every nested jaxpr."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

Marks = frozenset[Any]
Rule = Callable[[JaxprEqn, list[Marks]], set[Any]]


def follow(traced: Any, inputs: Sequence[Marks], rule: Rule) -> list[Marks]:
    """The marks of each output. A value has those of its operands, and those that `rule` adds.

    The rule sees each primitive step with its operands' marks, and each loop with those of a value
    that it carries.
    """
    jaxpr = _open(traced)
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(variables: Sequence[Any]) -> list[Marks]:
        return [Marks() if isinstance(v, Literal) else known.get(v, Marks()) for v in variables]

    for step in jaxpr.eqns:
        operands = read(step.invars)
        bodies = [_through(step, body, operands, rule) for body in _bodies(step)]
        if not bodies:
            bodies = [[Marks().union(*operands, rule(step, operands))] * len(step.outvars)]
        for variable, *found in zip(step.outvars, *bodies, strict=True):
            known[variable] = Marks().union(*found)
    return read(jaxpr.outvars)


def nested(traced: Any) -> Iterator[Any]:
    """`traced`, and every jaxpr inside it."""
    yield traced
    for step in _open(traced).eqns:
        for inner in _inner(step):
            yield from nested(inner)


def steps(traced: Any) -> Iterator[JaxprEqn]:
    return (step for inner in nested(traced) for step in _open(inner).eqns)


def shape(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())


def _open(traced: Any) -> Jaxpr:
    return getattr(traced, "jaxpr", traced)


def _inner(step: JaxprEqn) -> list[Any]:
    values = (v for p in step.params.values() for v in (p if isinstance(p, tuple) else [p]))
    return [value for value in values if isinstance(value, Jaxpr | ClosedJaxpr)]


def _bodies(step: JaxprEqn) -> list[Jaxpr]:
    """The jaxprs that give the step's results from its last operands."""
    if step.primitive.name.startswith(("scatter", "reduce")):  # theirs combine two numbers
        return []
    return [
        body
        for body in map(_open, _inner(step))
        if len(body.outvars) == len(step.outvars) and len(body.invars) <= len(step.invars)
    ]


def _through(step: JaxprEqn, body: Jaxpr, operands: list[Marks], rule: Rule) -> list[Marks]:
    first = len(operands) - len(body.invars)
    deciding, inputs = Marks().union(*operands[:first]), operands[first:]
    carried: list[tuple[int, int]] = []
    if step.primitive.name in ("scan", "while"):
        # Constants come before carried values, and what is scanned over gains or loses an axis.
        ends = (body.invars, step.invars[first:]), (body.outvars, step.outvars)
        whole = (
            [i for i, (a, b) in enumerate(zip(*end, strict=True)) if shape(a) == shape(b)][::-1]
            for end in ends
        )
        carried = list(zip(*whole, strict=False))
    while True:
        outputs, before = follow(body, inputs, rule), list(inputs)
        for i, j in carried:
            inputs[i] |= outputs[j] | rule(step, [outputs[j]])
        if inputs == before:
            return [marks | deciding for marks in outputs]
