"""The multilayer perceptron."""

from pinntk.networks.architectures.base import Architecture, Layer


class MLP(Architecture):
    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return self.layers(inputs, outputs)
