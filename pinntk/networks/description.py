"""One description of a network, from which both its module and its kernels are built."""

import json
from typing import Annotated, Literal, Self

import pydantic

from pinntk.networks.architectures import ARCHITECTURES
from pinntk.networks.architectures.base import Architecture
from pinntk.util import limits
from pinntk.util.settings import Integer, OneOrMore, Positive, Real, Settings, fault_at


class Network(Settings):
    """The description of a built-in network: the `[network]` table of a study.

    Args:
        architecture: "mlp", "residual", "modified", "piratenet" or "siren".
        depth: The number of hidden layers, or of a PirateNet's blocks.
        width: The number of units in a hidden layer.
        activation: The nonlinearity. A SIREN always has "sin".
        parameterization: With "ntk", a layer is w_std · W h / √fan_in + b_std · b, with standard
            normal W and b. With "standard" it is W h + b, with zero biases.
        init: The variance of the Gaussian weights under "standard": Glorot's or LeCun's.
        omega: The frequency of a SIREN, which alone sets its initialisation.
        alpha: The share with which each block of a PirateNet starts.
        factorized: Whether each W is trained as V diag(g).
        scale_inputs: Whether the domain is first mapped to [−1, 1].
        stretch: A further factor on each coordinate that it names, which raises the frequencies
            that the network learns along that coordinate alone.
        periodic: The coordinates in which the network is periodic over the domain.
        harmonics: The number of sines and cosines through which each of those enters.
        fourier_scales: The deviations of random Fourier features, in cycles per unit of input.
        fourier_features: The number of frequencies of each scale.

    Examples:
        >>> Network(architecture="siren", width=64).nonlinearity
        'sin'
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
    stretch: dict[str, Positive] = {}  # noqa: RUF012
    periodic: Annotated[tuple[str, ...], OneOrMore] = ()
    harmonics: Integer = pydantic.Field(default=1, ge=1, le=limits.WIDTH)
    fourier_scales: Annotated[tuple[Positive, ...], OneOrMore] = ()
    fourier_features: Integer = pydantic.Field(default=64, ge=1, le=limits.WIDTH)

    @pydantic.model_validator(mode="after")
    def _has_few_enough_features(self) -> Self:
        if len(self.fourier_scales) * self.fourier_features > limits.WIDTH:
            many = ValueError(f"over all scales, there may be at most {limits.WIDTH:,}")
            raise fault_at(("fourier_features",), many)
        return self

    @pydantic.model_validator(mode="after")
    def _has_harmonics_of_a_period(self) -> Self:
        if self.harmonics > 1 and not self.periodic:
            fault = ValueError("they are those of a periodic coordinate, so state `periodic` too")
            raise fault_at(("harmonics",), fault)
        return self

    def __hash__(self) -> int:  # pydantic's own cannot hash the table `stretch`
        return hash(json.dumps(self.model_dump(), sort_keys=True))

    @property
    def design(self) -> Architecture:
        """The architecture, with this table's sizes and scales."""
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
