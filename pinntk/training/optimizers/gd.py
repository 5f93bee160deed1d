"""Gradient descent."""

from typing import Any

import numpy as np
import optax

from pinntk.training.optimizers.base import Optimizer


class GradientDescent(Optimizer):
    """Gradient descent, θ ← θ − η ∇loss, whose P is the identity."""

    label = "gradient descent"
    is_descent = True
    forecast_by = "plain"

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.sgd(self.schedule)

    def gains(self, rates: np.ndarray, opt_state: Any) -> np.ndarray:
        return np.ones_like(rates)
