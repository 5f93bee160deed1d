"""What an optimiser states. One that Optax has needs only a `label` and its `transformation`."""

import dataclasses
from typing import Any, ClassVar

import jax
import optax
from jaxtyping import Array

from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """Its two fields are the leaves of a pytree, so new values share a batch and a compilation."""

    learning_rate: Any = None
    decay: Any = 1.0  # from one step to the next

    label: ClassVar[str]
    automatic_step: ClassVar[float | None] = None  # without one, it is sought from the kernel
    finds_its_steps: ClassVar[bool] = False  # so that it has no learning rate
    is_descent: ClassVar[bool] = False  # so that the closed form describes it
    forgets_when_the_objective_changes: ClassVar[bool] = False
    kernel_copies: ClassVar[int] = 0  # of the whole of K, held during a step
    parameter_copies: ClassVar[int] = 6

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(cls)

    def schedule(self, step: Any) -> Array:
        return self.learning_rate * self.decay**step

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        raise NotImplementedError

    def reach(self, steps: int) -> float:
        """How many stable gradient steps a forecast counts for each of its `steps`."""
        return 1

    def init(self, state: Trainable) -> Any:
        return self.transformation().init(state)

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
