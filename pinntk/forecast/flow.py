"""Where the stages ahead take a network: gradient flow under each optimiser's own frozen kernel."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.forecast.linearisation import Frozen, Pilot
from pinntk.spectra.dynamics import Dynamics
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Stage, stage_at
from pinntk.util.precision import float_type

_POINTS = 40  # of a stage's curve, on a log scale and again on a linear one
_PILOT_STEPS = 200  # of an optimiser that has not run yet
_DEEPEST = 1e13  # the ratio of rates beyond which round-off stops any optimiser, in float64


class UnknownKernelError(Exception):
    """The P of an optimiser cannot be had. Its text says why."""


def flow_times(
    optimizer: Optimizer, modes: Dynamics, residuals: np.ndarray, memory: Any, steps: np.ndarray
) -> np.ndarray:
    """The time of flow under `modes` that `optimizer` is worth, from `steps[0]` to each step."""
    if not modes.rates[0] > 0:
        return np.zeros(len(steps))
    rates = np.maximum(modes.rates, 0, dtype=np.float64)
    times = optimizer.times(
        rates, modes.components(residuals) ** 2, memory, np.asarray(steps, float)
    )
    return np.minimum(times, _deepest(modes))


def _deepest(modes: Dynamics) -> float:
    return utmost() / max(float(modes.rates[0]), 1e-100)


def grid(first: int, last: int) -> np.ndarray:
    both = np.geomspace(1, max(last - first, 1), _POINTS), np.linspace(0, last - first, _POINTS)
    return np.unique(np.minimum(first + np.concatenate(both).round(), last)).astype(int)


class Leg(NamedTuple):
    """What is left of one stage: its steps, counted within it, and its kernel."""

    optimizer: Optimizer
    steps: np.ndarray
    frozen: Frozen
    memory: Any

    def times(self, residuals: np.ndarray) -> np.ndarray:
        return flow_times(self.optimizer, self.frozen.modes, residuals, self.memory, self.steps)


def leg(pilot: Pilot, stage: Stage, taken: int, ran: Optimizer | None) -> Leg:
    """`ran` is the optimiser whose memory the pilot's checkpoint holds."""
    optimizer, steps, memory = stage.optimizer, grid(taken, stage.steps), pilot.at.optimizer_state
    same = type(ran) is type(optimizer) and memory is not None
    if optimizer.forecast_by is None:
        raise UnknownKernelError(f"the preconditioner P of {optimizer.label} is not known")
    if optimizer.forecast_by == "plain":
        return Leg(optimizer, steps, pilot.plain, memory if same and taken else None)
    tried = pilot if same else pilot.after(stage._replace(steps=min(stage.steps, _PILOT_STEPS)))
    if tried is None:
        raise UnknownKernelError(f"a pilot of {optimizer.label} diverged")
    return Leg(optimizer, steps, tried.under(optimizer), tried.at.optimizer_state)


@dataclasses.dataclass(frozen=True)
class Course:
    """`legs` follow one another from the pilot's checkpoint."""

    pilot: Pilot
    legs: list[Leg]

    @classmethod
    def of(cls, pilot: Pilot, stages: Sequence[Stage]) -> "Course":
        """Raises `UnknownKernelError`."""
        step = pilot.at.step
        (number, taken), ran = (
            stage_at(stages, step),
            stages[stage_at(stages, step - 1)[0]].optimizer,
        )
        ahead = [(stages[number], taken), *((stage, 0) for stage in stages[number + 1 :])]
        return cls(pilot, [leg(pilot, stage, n, ran) for stage, n in ahead if n < stage.steps])

    @property
    def steps(self) -> np.ndarray:
        return self.pilot.at.step + np.cumsum(
            np.concatenate([[0], *(np.diff(one.steps) for one in self.legs)])
        )

    def followed(
        self, pace: Any = 1.0, by_step: bool = True
    ) -> tuple[Float[np.ndarray, " steps"], Any]:
        """The stated loss at `steps`, and how far the outputs have moved by then.

        Time runs at `pace` times what the optimisers are worth, which may differ by step. Unless
        `by_step`, the moves are those at the ends of the stages.
        """
        residuals, moves = self.pilot.residuals[None], np.zeros((1, len(self.pilot.outputs)))
        paces = np.broadcast_to(pace, self.steps.shape)
        for one in self.legs:
            (_, modes, cross), now = one.frozen, residuals[-1]
            times = one.times(now)[1:] * paces[len(residuals) :][: len(one.steps) - 1]
            times = np.minimum(times, _deepest(modes))
            moved = modes.change(cross(), now, times if by_step else times[-1:])
            moves = np.vstack([moves, moves[-1] + moved])
            residuals = np.vstack([residuals, modes.residuals(now, times)])
        return residuals**2 @ self.pilot.stated_weights, moves


def removed(modes: Dynamics, time: float) -> float:
    """How many of the `modes` gradient flow removes in that time, each by its share."""
    return float(-np.expm1(-np.maximum(modes.rates, 0, dtype=np.float64) * time).sum())


def reach(pilot: Pilot, legs: Sequence[Leg]) -> float:
    """How many stable steps of gradient descent remove as many modes as the best of `legs` does.

    That carries a forecast over to a changed network or weights, which have had no pilot.
    """
    plain = pilot.plain.modes
    most = max(
        (removed(one.frozen.modes, one.times(pilot.residuals)[-1]) for one in legs), default=0
    )
    times = np.geomspace(1e-16, 1, 321) * _deepest(plain)
    return (
        float(np.interp(most, [removed(plain, t) for t in times], times) * plain.rates[0])
        if most
        else 0.0
    )


def utmost() -> float:
    """The reach of an optimiser that only round-off stops."""
    return min(_DEEPEST, 0.01 / float(np.finfo(float_type()).eps))
