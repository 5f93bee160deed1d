"""One description of a network, from which both its module and its kernels are built."""

import dataclasses
import itertools
import math
from typing import Annotated, Literal

import pydantic

from pinntk import limits
from pinntk.settings import Integer, OneOrMore, Positive, Real, Settings


class Network(Settings):
    """The `[network]` table. `depth` counts hidden layers.

    With `parameterization="ntk"` every layer is w_std · W h / √fan_in + b_std · b, with standard
    normal W and b. With "standard" it is W h + b, with Gaussian Glorot or LeCun weights and zero
    biases. A "siren" has its own activation and initialisation, set by `omega` alone.
    """

    architecture: Literal["mlp", "residual", "modified", "siren"] = "mlp"
    depth: Integer = pydantic.Field(default=3, ge=1, le=limits.DEPTH)
    width: Integer = pydantic.Field(default=256, ge=1, le=limits.WIDTH)
    activation: Literal["tanh", "erf", "sin", "gelu", "relu", "swish", "sigmoid", "softplus"] = (
        "tanh"
    )
    parameterization: Literal["ntk", "standard"] = "ntk"
    w_std: Positive = 1.5
    b_std: Real = pydantic.Field(default=0.5, ge=0)
    init: Literal["glorot", "lecun"] = "glorot"
    omega: Positive = 30.0
    scale_inputs: bool = False
    periodic: Annotated[tuple[str, ...], OneOrMore] = ()
    fourier_scales: Annotated[tuple[Positive, ...], OneOrMore] = ()
    fourier_features: Integer = pydantic.Field(default=64, ge=1, le=limits.WIDTH)

    @property
    def nonlinearity(self) -> str:
        """The activation in use."""
        return "sin" if self.architecture == "siren" else self.activation

    def unused_keys(self) -> list[str]:
        """Keys that were given but have no effect on this kind of network."""
        if self.architecture == "siren":
            unused = {"activation", "parameterization", "w_std", "b_std", "init"}
        else:
            unused = {
                "omega",
                *({"init"} if self.parameterization == "ntk" else {"w_std", "b_std"}),
            }
        changed = (key for key in unused if getattr(self, key) != Network.model_fields[key].default)
        return sorted(key for key in changed if getattr(self, key) != self.nonlinearity)


@dataclasses.dataclass(frozen=True)
class Layer:
    """z = w_gain · W h + b_gain · b, with W and b drawn at deviations `w_init` and `b_init`."""

    fan_in: int
    fan_out: int
    w_gain: float
    b_gain: float
    w_init: float
    b_init: float
    skip: bool  # whether the previous layer's z is added


def layers(network: Network, inputs: int, outputs: int) -> list[Layer]:
    """The `depth + 1` dense layers, from the embedded input to the output."""
    sizes = [inputs, *[network.width] * network.depth, outputs]
    result = []
    for number, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
        last = number == network.depth
        if network.architecture == "siren":
            # The variances of Sitzmann et al.'s uniform draws. Ours are Gaussian, since a uniform
            # first layer of small fan-in has another limit than the one we compute.
            gain = 1.0 if last else network.omega
            w_init = math.sqrt(2 / fan_in) / network.omega if number else 1 / (3**0.5 * fan_in)
            scales = (gain, gain, w_init, 1 / math.sqrt(3 * fan_in))
        elif network.parameterization == "ntk":
            scales = (network.w_std / math.sqrt(fan_in), network.b_std, 1.0, 1.0)
        else:
            fan = (fan_in + fan_out) / 2 if network.init == "glorot" else fan_in
            scales = (1.0, 1.0, 1 / math.sqrt(fan), 0.0)
        skip = network.architecture == "residual" and number > 0 and not last
        result.append(Layer(fan_in, fan_out, *scales, skip))
    return result
