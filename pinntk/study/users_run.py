"""How a user's own code runs their model, which may be in a narrower type than pinntk's."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pinntk.linalg.matrices import relative_distance
from pinntk.study.experiment import Experiment
from pinntk.training.objective import Trainable, residuals
from pinntk.util.precision import computing
from pinntk.util.programs.choice import cheaply


class UsersRun(NamedTuple):
    """How a user's own loop runs its model.

    `dtype` is the type that it computes in, if that is narrower than the job's. `round_off` is the
    relative change of the solution when it is computed in that type. `unseen` are the unknowns
    whose trained values were not given, so that the study's own values stand in for them.
    """

    dtype: np.dtype | None = None
    round_off: float = 0.0
    unseen: tuple[str, ...] = ()

    def measured(self, experiment: Experiment, state: Trainable) -> "UsersRun":
        """This run, with the round-off of the experiment's model at `state` if it is in float32."""
        if self.dtype != np.float32:
            return self

        def narrowed(leaf: Any) -> Any:
            is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
            return np.asarray(leaf, np.float32) if is_float else leaf

        wide = experiment.model, [experiment.solution_term], state
        solution = np.asarray(cheaply(residuals, *wide)[0], np.float64)
        with computing("float32"):
            rounded = np.asarray(cheaply(residuals, *jax.tree.map(narrowed, wide))[0], np.float64)
        return self._replace(
            round_off=relative_distance(rounded, solution) if solution.any() else 0
        )
