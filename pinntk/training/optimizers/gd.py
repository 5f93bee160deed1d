"""Gradient descent."""

import optax

from pinntk.training.optimizers.base import Optimizer


class GradientDescent(Optimizer):
    label = "gradient descent"
    is_descent = True

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.sgd(self.schedule)
