"""Gradient descent."""

from typing import Any

import numpy as np
import optax

from pinntk.training.optimizers.base import Optimizer


class GradientDescent(Optimizer):
    label = "gradient descent"
    is_descent, forecast_by = True, "plain"

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.sgd(self.schedule)

    def gains(self, rates: np.ndarray, memory: Any) -> np.ndarray:
        return np.ones_like(rates)
