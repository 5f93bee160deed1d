"""The multilayer perceptron."""

from pinntk.networks.architectures.base import Architecture
from pinntk.networks.wide import Layer


class MLP(Architecture):
    """A plain chain of dense layers, whose limit is that of Jacot et al. (arXiv:1806.07572)."""

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return self.layers(inputs, outputs)
