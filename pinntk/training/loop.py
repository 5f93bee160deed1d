"""Full-batch training, in compiled stretches between checkpoints."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from pinntk.kernels.finite import FiniteKernel
from pinntk.networks.model import Model
from pinntk.operators.pointwise import Unknowns
from pinntk.problems.terms import LossTerm
from pinntk.progress import track
from pinntk.training import gauss_newton, weights
from pinntk.training.description import Training

Trainable = tuple[Any, Unknowns]  # a model's parameters, and the unknowns

_STRETCH = 50  # steps between two looks from the host
_BLOW_UP = 1e12  # times the initial loss


@dataclasses.dataclass(frozen=True)
class Run:
    """`states` and the weighting's `factors` follow `steps`, which end early after divergence."""

    status: str
    learning_rate: float | None
    steps: list[int]
    states: list[Trainable]
    factors: list[Float[np.ndarray, " terms"]]
    history: Float[np.ndarray, " steps"]  # the total loss at every step, without the factors


@jax.jit
def residuals(model: Model, terms: Sequence[LossTerm], state: Trainable) -> list[Array]:
    return [term.residuals(model.with_params(state[0]), state[1]) for term in terms]


def checkpoints(steps: int, count: int) -> list[int]:
    return sorted({0, *map(round, np.geomspace(steps, 1, count - 1))}) if steps else [0]


def train(
    kernel: FiniteKernel,
    terms: Sequence[LossTerm],
    unknowns: Unknowns,
    settings: Training,
    learning_rate: float | None,
    stops: Sequence[int],
    label: str = "Training",
    redraw: Callable[[int], Sequence[LossTerm]] | None = None,
) -> Run:
    """Train the kernel's model up to each of `stops`, which start at 0.

    `redraw(n)` gives the terms at their n-th new points. Divergence is a status, not an error.
    """
    name, model = settings.optimizer, kernel.model
    state: Trainable = (model.params, unknowns)
    rates = jnp.asarray(np.array([learning_rate or 1, settings.decay_per_step], np.float64))
    reweigh = range(0, stops[-1], settings.weight_every) if settings.weighting != "none" else ()
    resample = range(0, stops[-1], settings.resample_every)[1:] if settings.resample_every else ()
    ends = sorted({*stops, *range(0, stops[-1], _STRETCH), *reweigh, *resample})
    factors, memory = np.ones(len(terms)), None
    steps, states, used, status = [0], [state], [factors], "finished"
    history = [np.atleast_1d(np.sum(_losses(model, terms, state)))]
    if not np.isfinite(history[0][0]):
        return Run("failed", learning_rate, steps, states, used, history[0])
    for start, end in track(list(itertools.pairwise(ends)), label):
        if redraw and start in resample:
            terms = redraw(start // settings.resample_every)
        if start in reweigh:
            now = kernel.at(model.with_params(state[0]))
            factors = weights.factors(settings.weighting, now, terms, state[1])
        # What these two remember of one objective would mislead them on the next.
        forget = name in ("lbfgs", "gauss-newton") and (start in reweigh or start in resample)
        if memory is None or forget:
            memory = _fresh_memory(name, rates, state)
        state, memory, losses = _advance(
            name,
            kernel,
            terms,
            jnp.asarray(factors, rates.dtype),
            rates,
            state,
            memory,
            end - start,
        )
        # Each is the loss before its step, so the first repeats the last stretch's end.
        losses = np.append(
            np.asarray(losses)[1 : end - start], np.sum(_losses(model, terms, state))
        )
        sound = losses <= _BLOW_UP * history[0][0]
        history.append(losses if sound.all() else losses[: sound.argmin()])
        if not sound.all():
            status = "diverged"
            break
        if end in stops:
            steps.append(end)
            states.append(state)
            used.append(factors)
    return Run(status, learning_rate, steps, states, used, np.concatenate(history))


@jax.jit
def _losses(model: Model, terms: Sequence[LossTerm], state: Trainable) -> Float[Array, " terms"]:
    pairs = zip(terms, residuals(model, terms, state), strict=True)
    return jnp.stack([term.weight * jnp.mean(r**2) for term, r in pairs])


def _optimizer(name: str, rates: Array) -> optax.GradientTransformationExtraArgs:
    if name == "lbfgs":
        return optax.lbfgs()
    return {"gd": optax.sgd, "adam": optax.adam}[name](lambda step: rates[0] * rates[1] ** step)


def _fresh_memory(name: str, rates: Array, state: Trainable) -> Any:
    if name == "gauss-newton":
        return np.asarray(gauss_newton.INITIAL_DAMPING, rates.dtype)
    # Through NumPy, to drop weak types that would cost a second compilation.
    return jax.tree.map(np.asarray, _optimizer(name, rates).init(state))


@functools.partial(jax.jit, static_argnums=0)
def _advance(
    name: str,
    kernel: FiniteKernel,
    terms: Sequence[LossTerm],
    factors: Array,
    rates: Array,
    state: Trainable,
    memory: Any,
    count: int,
) -> tuple[Trainable, Any, Array]:
    """Take `count` steps. The scan's length is fixed, so that any count compiles once."""
    losses = functools.partial(_losses, kernel.model, terms)

    def objective(at: Trainable) -> tuple[Array, Array]:
        each = losses(at)
        return (factors * each).sum(), each.sum()

    def step(state: Trainable, memory: Any) -> tuple[Any, Array]:
        if name == "gauss-newton":
            scaled = [
                dataclasses.replace(t, weight=t.weight * f)
                for t, f in zip(terms, factors, strict=True)
            ]
            return gauss_newton.step(kernel, scaled, state, memory), losses(state).sum()
        (value, loss), gradient = jax.value_and_grad(objective, has_aux=True)(state)
        updates, memory = _optimizer(name, rates).update(
            gradient,
            memory,
            state,
            value=value,
            grad=gradient,
            value_fn=lambda at: objective(at)[0],
        )
        return (optax.apply_updates(state, updates), memory), loss

    def maybe(carry: Any, number: Array) -> tuple[Any, Array]:
        return lax.cond(
            number < count, step, lambda *same: (same, jnp.zeros_like(rates[0])), *carry
        )

    (state, memory), history = lax.scan(maybe, (state, memory), jnp.arange(_STRETCH))
    return state, memory, history
