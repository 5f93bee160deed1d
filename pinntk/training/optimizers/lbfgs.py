"""L-BFGS with a zoom line search."""

import optax

from pinntk.training.optimizers.base import Optimizer


class LBFGS(Optimizer):
    label = "L-BFGS"
    finds_its_steps = forgets_when_the_objective_changes = True
    parameter_copies = 30

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.lbfgs()

    def reach(self, steps: int) -> float:
        return 10 * steps
