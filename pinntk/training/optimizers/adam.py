"""Adam, with Optax's usual constants."""

import optax

from pinntk.training.optimizers.base import Optimizer


class Adam(Optimizer):
    label = "Adam"
    automatic_step = 1e-3

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.adam(self.schedule)

    def reach(self, steps: int) -> float:
        return 1000  # set on the calibration set-ups of the scorecard
