"""Pseudo-time stepping (arXiv:2604.23528): r + ω (u − u one step earlier) in place of r."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array

from pinntk.problem.directions import Direction, directions
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective, StepControl, Trainable, residuals
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree, static

_FIRST_UPDATE = 10
_TINY = 1e-8


@pytree
@dataclasses.dataclass(frozen=True)
class PseudoTime(StepControl):
    """A step control that damps each equation by ω times the last step's change in its field.

    `omega`, its `sign` and the `initial` loss are held by term and then by equation, and `fields`
    gives each equation's field. Once in `every` steps, unless that is 0, ω moves towards
    ‖Δr‖ / ‖Δu‖, which is how fast the residual changes with its field.
    """

    omega: dict[str, Any]
    sign: dict[str, Any]
    initial: dict[str, Any]
    previous: Any
    fields: tuple[tuple[str, tuple[int, ...]], ...] = static()
    every: int = static()

    @classmethod
    def of(cls, roles: Roles, omega: float, every: int) -> Self:
        pairs = paired(roles)
        signs = {name: np.array([s for _, s in rows], float_type()) for name, rows in pairs.items()}
        fields = tuple((name, tuple(f for f, _ in rows)) for name, rows in pairs.items())
        omegas = {name: np.full_like(sign, omega) for name, sign in signs.items()}
        losses = {name: np.zeros_like(sign) for name, sign in signs.items()}
        return cls(omegas, signs, losses, None, fields, every)

    def started(self, state: Trainable) -> Self:
        return dataclasses.replace(self, previous=state)

    def shift(self, objective: Objective, state: Trainable, rows: list[Array]) -> list[Array]:
        def shifted(term: LossTerm, r: Array) -> Array:
            pull = (self.sign[term.name] * self.omega[term.name])[:, None]
            return r + (pull * self._moved(objective, term, state)).ravel()

        pairs = zip(objective.terms, rows, strict=True)
        return [shifted(term, r) if term.name in self.omega else r for term, r in pairs]

    def after(self, objective: Objective, state: Trainable) -> Self:
        step = objective.step
        found = self.omega, self.initial
        if self.every:
            due = (step == _FIRST_UPDATE) | (step % self.every == 0)
            found = jax.lax.cond(due, lambda: self._updated(objective, state), lambda: found)
        return dataclasses.replace(self, omega=found[0], initial=found[1], previous=state)

    def _moved(self, objective: Objective, term: LossTerm, state: Trainable) -> Array:
        """The change in each equation's field since the last step, as [equations, points]."""
        model = objective.kernel.model
        now, before = (
            jax.vmap(model.with_params(s[0]))(term.points) for s in (state, self.previous)
        )
        change = (now - before) * (1 if term.gains is None else term.gains)
        return change.T[np.array(dict(self.fields)[term.name])]

    def _updated(self, objective: Objective, state: Trainable) -> tuple[Any, Any]:
        """The next `omega` and `initial`. The aim for ω shrinks by γ as the loss falls."""
        terms = [term for term in objective.terms if term.name in self.omega]
        omega, initial = {}, {}
        both = (residuals(objective.kernel.model, terms, s) for s in (state, self.previous))
        for term, *rows in zip(terms, *both, strict=True):
            name = term.name
            now, before = (r.reshape(-1, term.count) for r in rows)
            loss = jnp.mean(now**2, axis=1)
            first = objective.step == 0
            initial[name] = jnp.where(first, loss, self.initial[name])
            decades = jnp.log10((initial[name] + _TINY) / (loss + _TINY))
            gamma = 0.1 + 0.45 * (1 + jnp.cos(jnp.pi * jnp.clip((decades - 2) / 4, 0, 1)))
            moved = jnp.linalg.norm(self._moved(objective, term, state), axis=1)
            aim = jnp.clip(
                gamma * jnp.linalg.norm(now - before, axis=1) / (moved + _TINY), 0.01, 100
            )
            omega[name] = jnp.where(first, self.omega[name], 0.9 * self.omega[name] + 0.1 * aim)
        return omega, initial


def paired(roles: Roles) -> dict[str, list[tuple[int, float]]]:
    """The field of each equation, and the sign that makes its flow in pseudo-time a damping.

    A field goes to the equation that has its time derivative, or else its highest derivative. A
    field that is left over goes to an equation that is left over, as pressure does to continuity.
    """
    time = roles.problem.box.time
    count = len(roles.problem.fields)
    rows = [(name, row) for name in roles.equations for row in roles.slopes(name)]
    scores, signs = np.zeros((len(rows), count)), np.ones((len(rows), count))
    ways = directions(roles)
    for e, (_, row) in enumerate(rows):
        for (f, index), slope in row.items():
            in_time = 0 if time is None else index[time]
            order = sum(index)
            score = 1e6 * in_time + 4**order
            if score > scores[e, f]:
                # So that u_t − u_xx, −u_xx and u_xxxx count as positive, and −u_t backwards.
                if not in_time or ways[f] is Direction.inwards:
                    flips = order // 2
                else:
                    flips = in_time if ways[f] is Direction.backwards else 0
                scores[e, f] = score
                signs[e, f] = np.sign(slope) * (-1) ** flips
    fields = scores.argmax(axis=1)
    if len(rows) <= count:
        fields = scipy.optimize.linear_sum_assignment(scores, maximize=True)[1]
    found: dict[str, list[tuple[int, float]]] = {}
    for e, ((name, _), f) in enumerate(zip(rows, fields, strict=True)):
        found.setdefault(name, []).append((int(f), float(signs[e, f])))
    return found
