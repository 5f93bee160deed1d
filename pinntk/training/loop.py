"""Full-batch training of one run or several at once, in compiled stretches between checkpoints."""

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
from pinntk.static import static
from pinntk.training import gauss_newton, weights
from pinntk.training.description import Training
from pinntk.training.lanes import Lanes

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


@dataclasses.dataclass(frozen=True)
class Job:
    """The arguments of `train` that each run has for itself."""

    kernel: FiniteKernel
    terms: Sequence[LossTerm]
    unknowns: Unknowns
    settings: Training
    learning_rate: float | None
    redraw: Callable[[int], Sequence[LossTerm]] | None = None

    @property
    def start(self) -> Trainable:
        return self.kernel.model.params, self.unknowns

    @property
    def rates(self) -> Float[Array, " 2"]:
        return jnp.asarray(np.array([self.learning_rate or 1, self.settings.decay_per_step], float))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Stretch:
    steps: int
    optimizer: str = static()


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
    job = Job(kernel, terms, unknowns, settings, learning_rate, redraw)
    return train_together([job], stops, label, Lanes())[0]


def train_together(
    jobs: Sequence[Job], stops: Sequence[int], label: str, lanes: Lanes
) -> list[Run]:
    """`train` for jobs that differ only in the values of arrays, learning rate and decay."""
    settings, count = jobs[0].settings, len(jobs)
    name = settings.optimizer
    reweigh = range(0, stops[-1], settings.weight_every) if settings.weighting != "none" else ()
    resample = range(0, stops[-1], settings.resample_every)[1:] if settings.resample_every else ()
    ends = sorted({*stops, *range(0, stops[-1], _STRETCH), *reweigh, *resample})
    kernel, terms, rates, state = lanes.stack([(j.kernel, j.terms, j.rates, j.start) for j in jobs])

    def totals() -> list[np.ndarray]:
        losses = lanes.apply(_losses, kernel.model, terms, state)
        return [np.sum(np.asarray(each), keepdims=True) for each in lanes.split(losses, count)]

    logs = [_Log(job, loss) for job, loss in zip(jobs, totals(), strict=True)]
    memory = factors = None
    for start, end in track(list(itertools.pairwise(ends)), label):
        if not any(log.running for log in logs):
            break
        if start in resample:
            terms = lanes.stack([log.redraw(start // settings.resample_every) for log in logs])
        if start in reweigh:
            for log, now in zip(logs, lanes.split(state, count), strict=True):
                log.reweigh(now)
        if factors is None or start in reweigh:
            factors = lanes.stack([np.asarray(log.factors, rates.dtype) for log in logs])
        # What these two remember of one objective would mislead them on the next.
        forget = name in ("lbfgs", "gauss-newton") and (start in reweigh or start in resample)
        if memory is None or forget:
            memory = lanes.stack([_fresh_memory(name, jobs[0].rates, jobs[0].start)])
        stretch = _Stretch(end - start, name)
        state, memory, losses = lanes.apply(
            _advance, kernel, terms, factors, rates, state, memory, stretch=stretch
        )
        for log, before, last in zip(logs, lanes.split(losses, count), totals(), strict=True):
            # Each is the loss before its step, so the first repeats the last stretch's end.
            log.record(np.append(np.asarray(before)[1 : end - start], last))
        if end in stops:
            for log, now in zip(logs, lanes.split(state, count), strict=True):
                log.checkpoint(end, now)
    return [log.run() for log in logs]


class _Log:
    """One job's part of the work, on the host. It notes nothing more once the job has stopped."""

    def __init__(self, job: Job, first_loss: np.ndarray) -> None:
        self.job, self.terms, self.factors = job, job.terms, np.ones(len(job.terms))
        self.status = "finished" if np.isfinite(first_loss[0]) else "failed"
        self.steps, self.states, self.used = [0], [job.start], [self.factors]
        self.history = [first_loss]

    @property
    def running(self) -> bool:
        return self.status == "finished"

    def redraw(self, number: int) -> Sequence[LossTerm]:
        if self.running and self.job.redraw:
            self.terms = self.job.redraw(number)
        return self.terms

    def reweigh(self, state: Trainable) -> None:
        if self.running:
            now = self.job.kernel.at(self.job.kernel.model.with_params(state[0]))
            self.factors = weights.factors(self.job.settings.weighting, now, self.terms, state[1])

    def record(self, losses: np.ndarray) -> None:
        if self.running:
            sound = losses <= _BLOW_UP * self.history[0][0]
            self.history.append(losses if sound.all() else losses[: sound.argmin()])
            self.status = "finished" if sound.all() else "diverged"

    def checkpoint(self, step: int, state: Trainable) -> None:
        if self.running:
            self.steps.append(step)
            self.states.append(state)
            self.used.append(self.factors)

    def run(self) -> Run:
        history = np.concatenate(self.history)
        return Run(self.status, self.job.learning_rate, self.steps, self.states, self.used, history)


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


@jax.jit
def _advance(
    kernel: FiniteKernel,
    terms: Sequence[LossTerm],
    factors: Array,
    rates: Array,
    state: Trainable,
    memory: Any,
    stretch: _Stretch,
) -> tuple[Trainable, Any, Array]:
    """Take the stretch's steps. The scan's length is fixed, so that any count compiles once."""
    name, count = stretch.optimizer, stretch.steps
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
