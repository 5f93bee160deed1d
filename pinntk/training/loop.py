"""Full-batch training, in compiled stretches between checkpoints."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from pinntk.networks.model import Model
from pinntk.operators.pointwise import Unknowns
from pinntk.problems.terms import LossTerm
from pinntk.progress import track

Trainable = tuple[Any, Unknowns]  # a model's parameters, and the unknowns

_STRETCH = 50  # steps between two looks from the host
_BLOW_UP = 1e12  # times the initial loss


@dataclasses.dataclass(frozen=True)
class Run:
    """`states` follow `steps`, which end early if the run did not finish."""

    status: str
    learning_rate: float | None
    steps: list[int]
    states: list[Trainable]
    history: Float[np.ndarray, " steps"]  # the total loss at every step from 0


@jax.jit
def residuals(model: Model, terms: Sequence[LossTerm], state: Trainable) -> list[Array]:
    return [term.residuals(model.with_params(state[0]), state[1]) for term in terms]


def checkpoints(steps: int, count: int) -> list[int]:
    return sorted({0, *map(round, np.geomspace(steps, 1, count - 1))}) if steps else [0]


def train(
    model: Model,
    terms: Sequence[LossTerm],
    unknowns: Unknowns,
    optimizer: str,
    learning_rate: float | None,
    stops: Sequence[int],
    label: str = "Training",
) -> Run:
    """Train up to each of `stops`, which start at 0. Divergence is a status, not an error."""
    state: Trainable = (model.params, unknowns)
    rate = jnp.asarray(np.float64(learning_rate or 1))
    # Through NumPy, to drop weak types that would cost a second compilation.
    memory = jax.tree.map(np.asarray, _optimizer(optimizer, rate).init(state))
    ends = sorted({*stops, *range(0, stops[-1], _STRETCH)})
    steps, states, status = [0], [state], "finished"
    history = [np.atleast_1d(_total_loss(model, terms, state))]
    if not np.isfinite(history[0][0]):
        return Run("failed", learning_rate, steps, states, history[0])
    for start, end in track(list(itertools.pairwise(ends)), label):
        state, memory, losses = _advance(optimizer, model, terms, rate, state, memory, end - start)
        # Each is the loss before its step, so the first repeats the last stretch's end.
        losses = np.append(np.asarray(losses)[1 : end - start], _total_loss(model, terms, state))
        sound = losses <= _BLOW_UP * history[0][0]
        history.append(losses if sound.all() else losses[: sound.argmin()])
        if not sound.all():
            status = "diverged"
            break
        if end in stops:
            steps.append(end)
            states.append(state)
    return Run(status, learning_rate, steps, states, np.concatenate(history))


@jax.jit
def _total_loss(model: Model, terms: Sequence[LossTerm], state: Trainable) -> Array:
    pairs = zip(terms, residuals(model, terms, state), strict=True)
    return jnp.stack([term.weight * jnp.mean(r**2) for term, r in pairs]).sum()


def _optimizer(name: str, rate: Array) -> optax.GradientTransformationExtraArgs:
    return optax.lbfgs() if name == "lbfgs" else {"gd": optax.sgd, "adam": optax.adam}[name](rate)


@functools.partial(jax.jit, static_argnums=0)
def _advance(
    name: str,
    model: Model,
    terms: Sequence[LossTerm],
    rate: Array,
    state: Trainable,
    memory: Any,
    count: int,
) -> tuple[Trainable, Any, Array]:
    """Take `count` steps. The scan's length is fixed, so that any count compiles once."""
    optimizer, loss = _optimizer(name, rate), functools.partial(_total_loss, model, terms)

    def step(state: Trainable, memory: Any) -> tuple[Any, Array]:
        if name == "lbfgs":
            value, gradient = optax.value_and_grad_from_state(loss)(state, state=memory)
        else:
            value, gradient = jax.value_and_grad(loss)(state)
        updates, memory = optimizer.update(
            gradient, memory, state, value=value, grad=gradient, value_fn=loss
        )
        return (optax.apply_updates(state, updates), memory), value

    def maybe(carry: Any, number: Array) -> tuple[Any, Array]:
        return lax.cond(number < count, step, lambda *same: (same, jnp.zeros_like(rate)), *carry)

    (state, memory), losses = lax.scan(maybe, (state, memory), jnp.arange(_STRETCH))
    return state, memory, losses
