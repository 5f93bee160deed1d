"""The base class of optimisers. One from Optax needs only a `label` and its `transformation`.

A step θ ← θ − η P ∇loss, with learning rate η and preconditioner P, moves the residuals by the
kernel J P Jᵀ. To be forecast, an optimiser sets `forecast_by` and states P: by `precondition` if
its state holds P, or by `gains` if P is a function of J Jᵀ. One that works with a large matrix also
states `memory_bytes` and `step_cost`. Throughout, `state` is what is trained, and `opt_state` is
the optimiser's state.
"""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array

from pinntk.training.objective import Objective, Trainable
from pinntk.training.schedules import Schedule
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree


class StepCost(NamedTuple):
    """The arithmetic of one step: evaluations of the gradient, and operations besides those."""

    gradients: float
    large: float = 0.0  # operations in products and factorisations of large matrices
    small: float = 0.0  # operations in factorisations of small ones, which run far more slowly


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """An optimiser at one learning rate and schedule.

    These are the leaves of a pytree, so runs that differ in them share a compilation. `noise` names
    the terms that hold measurements, each with the standard deviation that the study states, or 0.
    """

    learning_rate: Any = None
    profile: Schedule = dataclasses.field(default_factory=Schedule)
    noise: dict[str, float] = dataclasses.field(default_factory=dict)

    label: ClassVar[str]
    automatic_step: ClassVar[float | None] = None  # the learning rate that "auto" stands for
    finds_its_steps: ClassVar[bool] = False  # whether it has no learning rate
    is_descent: ClassVar[bool] = False  # whether P = I, so that training has a closed form
    late_step_cost: ClassVar[float] = 1.0  # the time of a late step, over that of an early one

    # The kernel of a forecast: J P Jᵀ with the P that a "pilot" run ends with, or the "plain" J Jᵀ.
    forecast_by: ClassVar[str | None] = None
    edge: ClassVar[float] = 2.0  # the largest η · (decay rate of a mode) at which it is stable

    # Only the training package reads these.
    is_compiled: ClassVar[bool] = True  # if not, Python calls `step`, and it may branch on values
    balances_its_terms: ClassVar[bool] = False  # whether it gets weights where a study states none
    needs_a_steady_loss: ClassVar[bool] = False  # whether batches would mislead it
    forgets_when_the_objective_changes: ClassVar[bool] = False  # whether its state is then reset
    steps_on_one_draw: ClassVar[int] = 1000  # the most by default, before adaptive points move
    steps_to_recover: ClassVar[int] = 0  # with no more steps left, new points do not end a stall
    parameter_copies: ClassVar[int] = 6  # arrays of the parameters' size that a step holds

    def __init_subclass__(cls) -> None:
        pytree(cls)

    def schedule(self, step: Any) -> Array:
        """The learning rate at a step of the stage."""
        return self.learning_rate * self.profile.share(step)

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        """The Optax transformation that the default `init` and `step` use."""
        raise NotImplementedError

    def init(self, state: Trainable) -> Any:
        """The optimiser's state before its first step."""
        return self.transformation().init(state)

    @classmethod
    def step_cost(cls, rows: int, params: Any) -> StepCost:
        """The cost of a step on so many `rows`, for a model whose parameters are `params`."""
        return StepCost(gradients=3 if cls.finds_its_steps else 1)  # a line search takes several

    @classmethod
    def memory_bytes(cls, rows: int, parameters: int) -> int:
        """The bytes of its curvature matrix, such as J Jᵀ or a Hessian, with working copies."""
        return 0

    @classmethod
    def has_curvature_matrix(cls) -> bool:
        """Whether it solves with a whole matrix, and so reaches every mode above round-off."""
        return cls.memory_bytes(1, 1) > 0

    @classmethod
    def batch_bytes(cls, rows: int, parameters: int) -> int:
        """The bytes that it adds to each of several runs that train side by side."""
        copies = cls.parameter_copies * parameters * float_type().itemsize
        return copies + cls.memory_bytes(rows, parameters)

    def stalled(self, opt_state: Any) -> Any:
        """Whether no further step on this objective can change anything."""
        return False

    def step(
        self, objective: Objective, state: Trainable, opt_state: Any
    ) -> tuple[Any, Any, Array]:
        """Take one step. Return the new `state` and `opt_state`, and the stated loss before it."""
        (value, loss), gradient = jax.value_and_grad(objective, has_aux=True)(state)
        updates, opt_state = self.transformation().update(
            gradient,
            opt_state,
            state,
            value=value,
            grad=gradient,
            value_fn=lambda at: objective(at)[0],
        )
        return optax.apply_updates(state, updates), opt_state, loss

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        """The product P · tangent, for the P that `opt_state` holds."""
        raise NotImplementedError

    def gains(self, rates: np.ndarray, opt_state: Any) -> np.ndarray | None:
        """The eigenvalues of P along the modes of J Jᵀ that decay at these `rates`."""
        return None

    def step_sizes(self, steps: np.ndarray) -> np.ndarray:
        """The learning rate η at these steps of the stage, or 1 if there is none."""
        return (self.learning_rate or 1.0) * self.profile.share(steps, np)

    def times(self, rates: np.ndarray, loads: np.ndarray, opt_state: Any, steps: np.ndarray) -> Any:
        """The time of gradient flow that training covers from the first of `steps` to each.

        The flow's modes decay at `rates`, and at first each holds the loss in `loads`. A step
        beyond the edge of stability counts as one at it, since the kernel or P then shrinks.
        Without a learning rate, a step is 1 / (the largest rate).
        """
        sizes = self.step_sizes((steps[1:] + steps[:-1] - 1) / 2)
        sizes = np.minimum(sizes, self.edge / rates[0]) if self.learning_rate else sizes / rates[0]
        return np.append(0, np.cumsum(sizes * np.diff(steps)))

    def after_steps(self, opt_state: Any, gradient: Trainable, first: float, last: float) -> Any:
        """The `opt_state` of a forecast after these steps, in which this `gradient` was typical."""
        return opt_state

    def loss_at_edge(self, opt_state: Any, largest_rate: float, step: float) -> float:
        """The loss in the bursts that keep it at its edge of stability at this `step`, if any."""
        return 0.0
