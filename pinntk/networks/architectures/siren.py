"""SIREN (Sitzmann et al., arXiv:2006.09661)."""

import math

from pinntk.networks.architectures.base import Architecture
from pinntk.networks.wide import Layer


class Siren(Architecture):
    """A perceptron of sine units, sin(ω (W h + b)), whose initialisation `omega` alone sets."""

    own_keys = ("omega",)
    activation = "sin"
    unused_keys = frozenset({"activation", "parameterization", "w_std", "b_std", "init", "alpha"})

    def scales(self, number: int, fan_in: int, fan_out: int) -> tuple[float, float, float, float]:
        # The variances of Sitzmann et al.'s uniform draws. Ours are Gaussian, since a uniform
        # first layer of small fan-in has another limit than the one we compute.
        gain = 1.0 if number == self.network.depth else self.network.omega
        w_init = math.sqrt(2 / fan_in) / self.network.omega if number else 1 / (3**0.5 * fan_in)
        return gain, gain, w_init, 1 / math.sqrt(3 * fan_in)

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return self.layers(inputs, outputs)
