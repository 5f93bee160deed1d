"""A perceptron in which each hidden layer adds to the pre-activation before it."""

from collections.abc import Sequence
from typing import Any

from pinntk.networks.architectures.base import Architecture, Map
from pinntk.networks.wide import Layer


class Residual(Architecture):
    """A perceptron whose hidden layers are z ← z + W φ(z) + b."""

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        z = layers[0](h)
        for layer in layers[1:-1]:
            z = z + layer(activate(z))
        return layers[-1](activate(z))

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        first, *hidden, last = self.layers(inputs, outputs)
        return [first, *(layer._replace(skip=True) for layer in hidden), last]
