"""What an optimiser states. One that Optax has needs only a `label` and its `transformation`.

A step θ ← θ − η P ∇loss moves the residuals by the kernel J P Jᵀ. To be forecast, an optimiser also
states P: by `precondition` if its memory holds it, or by `gains` if it is a function of J Jᵀ.
"""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
import optax
from jaxtyping import Array

from pinntk.training.objective import Objective, Trainable
from pinntk.training.schedules import Schedule
from pinntk.util.pytrees import pytree


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """Its fields are the leaves of a pytree, so new values share a batch and a compilation."""

    learning_rate: Any = None
    profile: Schedule = dataclasses.field(default_factory=Schedule)

    label: ClassVar[str]
    automatic_step: ClassVar[float | None] = None  # without one, it is sought from the kernel
    finds_its_steps: ClassVar[bool] = False  # so that it has no learning rate
    is_descent: ClassVar[bool] = False  # so that the closed form describes it
    needs_a_steady_loss: ClassVar[bool] = False
    forgets_when_the_objective_changes: ClassVar[bool] = False
    kernel_copies: ClassVar[int] = 0  # of its matrix, held during a step
    parameter_copies: ClassVar[int] = 6

    # The kernel under which a forecast runs: J P Jᵀ from a "pilot", the "plain" J Jᵀ, or none.
    forecast_by: ClassVar[str | None] = None
    edge: ClassVar[float] = 2.0  # the largest η · rate at which it is stable

    def __init_subclass__(cls) -> None:
        pytree(cls)

    def schedule(self, step: Any) -> Array:
        return self.learning_rate * self.profile.share(step)

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        raise NotImplementedError

    def init(self, state: Trainable) -> Any:
        return self.transformation().init(state)

    def work(self, state: Trainable) -> float:
        """Multiplications in a step besides the gradient's, if they are many."""
        return 0.0

    def stalled(self, memory: Any) -> Any:
        """Whether no further step on this objective can change anything."""
        return False

    def step(self, objective: Objective, state: Trainable, memory: Any) -> tuple[Any, Any, Array]:
        """The next state and memory, and the stated loss before the step."""
        (value, loss), slope = jax.value_and_grad(objective, has_aux=True)(state)
        updates, memory = self.transformation().update(
            slope, memory, state, value=value, grad=slope, value_fn=lambda at: objective(at)[0]
        )
        return optax.apply_updates(state, updates), memory, loss

    @staticmethod
    def precondition(memory: Any, tangent: Trainable) -> Trainable:
        """P · tangent."""
        raise NotImplementedError

    def gains(self, rates: np.ndarray, memory: Any) -> np.ndarray | None:
        """P along the modes of J Jᵀ that have these `rates`."""
        return None

    def step_sizes(self, steps: np.ndarray) -> np.ndarray:
        """η at these steps of its stage, which is 1 if it has no learning rate."""
        return (self.learning_rate or 1.0) * self.profile.share(steps, np)

    def times(self, rates: np.ndarray, loads: np.ndarray, memory: Any, steps: np.ndarray) -> Any:
        """How long gradient flow runs from the first of `steps` to each.

        The flow has these `rates`, whose modes hold the losses `loads` at first. A step beyond the
        edge of stability counts as one at it, since the kernel or P then shrinks until it is.
        Without a learning rate, a step is 1 / (the largest rate).
        """
        sizes = self.step_sizes((steps[1:] + steps[:-1] - 1) / 2)
        sizes = np.minimum(sizes, self.edge / rates[0]) if self.learning_rate else sizes / rates[0]
        return np.append(0, np.cumsum(sizes * np.diff(steps)))
