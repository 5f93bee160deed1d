"""Random features, or the extreme learning machine: only the last layer is trained.

The fields are then linear in the parameters, so a linear problem is linear least squares (Dwivedi
and Srinivasan, arXiv:1907.03507), which Gauss–Newton solves in one step. The kernel of such a
problem never moves. At infinite width it is the covariance of the outputs, the NNGP kernel.
"""

from collections.abc import Iterator

from pinntk.networks.architectures.base import Architecture, Fault
from pinntk.networks.wide import Layer


class RandomFeatures(Architecture):
    """A perceptron whose hidden layers keep their random weights."""

    tolerated_keys = ()

    def faults(self) -> Iterator[Fault]:
        if self.network.factorized:
            yield "factorized", "random features train one linear layer, which needs no factors"

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        *hidden, last = super().layers(inputs, outputs)
        return [*(layer._replace(trained=False) for layer in hidden), last]

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return self.layers(inputs, outputs)
