"""One description of a network, from which both its module and its kernels are built."""

from typing import Annotated, Literal

import pydantic

from pinntk.networks.architectures import ARCHITECTURES
from pinntk.networks.architectures.base import Architecture
from pinntk.util import limits
from pinntk.util.settings import Integer, OneOrMore, Positive, Real, Settings


class Network(Settings):
    """The `[network]` table. `depth` counts hidden layers.

    With `parameterization="ntk"` every layer is w_std · W h / √fan_in + b_std · b, with standard
    normal W and b. With "standard" it is W h + b, with Gaussian Glorot or LeCun weights and zero
    biases. A "siren" has its own activation and initialisation, set by `omega` alone. Each block
    of a "piratenet" starts with the share `alpha`. `factorized` trains each W as V diag(g).
    """

    architecture: Annotated[str, ARCHITECTURES.one_of()] = "mlp"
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
    alpha: Real = pydantic.Field(default=0.0, ge=0, le=1)
    factorized: bool = False
    scale_inputs: bool = False
    periodic: Annotated[tuple[str, ...], OneOrMore] = ()
    fourier_scales: Annotated[tuple[Positive, ...], OneOrMore] = ()
    fourier_features: Integer = pydantic.Field(default=64, ge=1, le=limits.WIDTH)

    @property
    def design(self) -> Architecture:
        return ARCHITECTURES.load(self.architecture)(self)

    @property
    def nonlinearity(self) -> str:
        """The activation in use."""
        return self.design.activation

    def unused_keys(self) -> list[str]:
        """Keys that were given but have no effect on this kind of network."""
        unused = self.design.unused_keys
        changed = (key for key in unused if getattr(self, key) != Network.model_fields[key].default)
        return sorted(key for key in changed if getattr(self, key) != self.nonlinearity)
