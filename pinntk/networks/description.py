"""One description of a network, from which both its module and its kernels are built."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from pinntk.networks.architectures import ARCHITECTURES
from pinntk.networks.architectures.base import Architecture, Fault
from pinntk.util import limits
from pinntk.util.settings import Integer, OneOrMore, Positive, Real, Settings, fault_at

OWN_KEYS = ("omega", "alpha", "degree", "rank", "subdomains", "overlap")
"""The keys that belong to one architecture each."""

_LEAST_OVERLAP = 0.01  # under which few points, if any, would join two neighbours
_COUNT = pydantic.TypeAdapter[int](Annotated[Integer, pydantic.Field(ge=1, le=limits.SUBDOMAINS)])


def _subdomains(value: Any) -> int | dict[str, int]:
    expected = "a count of at least 1, or counts by coordinate such as {x = 4}"
    try:
        if not isinstance(value, Mapping):
            return _COUNT.validate_python(value)
        counts = {str(name): _COUNT.validate_python(count) for name, count in value.items()}
        _COUNT.validate_python(math.prod(counts.values()))
    except pydantic.ValidationError:
        most = f"at most {limits.SUBDOMAINS:,} in all"
        raise ValueError(f"expected {expected}, and {most}, not {value!r:.60}") from None
    return counts


def _leaves_no_gap(overlap: float) -> float:
    if overlap < _LEAST_OVERLAP:
        raise ValueError(
            f"{overlap:g} leaves a gap between the subdomains' smooth windows. It is the width "
            "that two neighbours share, over the distance of their centres, and must be at least "
            f"{_LEAST_OVERLAP}"
        )
    return overlap


class Network(Settings):
    """The description of a built-in network: the `[network]` table of a study.

    Args:
        architecture: "mlp", "residual", "modified", "piratenet", "siren", "kan", "separable",
            "partition" or "random-features".
        depth: The number of hidden layers, or of a PirateNet's blocks.
        width: The number of units in a hidden layer.
        activation: The nonlinearity. A SIREN always has "sin".
        parameterization: With "ntk", a layer is w_std · W h / √fan_in + b_std · b, with standard
            normal W and b. With "standard" it is W h + b, with zero biases.
        init: The variance of the Gaussian weights under "standard": Glorot's or LeCun's.
        omega: The frequency of a SIREN, which alone sets its initialisation.
        alpha: The share with which each block of a PirateNet starts.
        degree: The degree of a KAN's Chebyshev polynomials.
        rank: The number of products in each field of a separable network.
        subdomains: The number of a partition's subdomains, in all or by coordinate.
        overlap: The width that two neighbouring subdomains share, over their spacing.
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
    degree: Integer = pydantic.Field(default=3, ge=1, le=limits.DEGREE)
    rank: Integer = pydantic.Field(default=32, ge=1, le=limits.WIDTH)
    subdomains: Annotated[Any, pydantic.PlainValidator(_subdomains)] = 16
    overlap: Annotated[Real, pydantic.AfterValidator(_leaves_no_gap)] = pydantic.Field(
        default=1.0, le=limits.OVERLAP
    )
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

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_withdrawn_keys(cls, given: Any) -> Any:
        """An override withdraws an architecture's own key by setting it to None."""
        if not isinstance(given, Mapping):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in OWN_KEYS}

    @pydantic.model_validator(mode="after")
    def _suits_its_architecture(self) -> Self:
        for key, fault in self._faults():
            raise fault_at((key,), ValueError(fault))
        return self

    def _faults(self) -> Iterator[Fault]:
        for key in self.foreign_keys:
            if key in self.model_fields_set:
                owner = next(a for a in ARCHITECTURES if key in ARCHITECTURES.load(a).own_keys)
                words = f'it belongs to architecture = "{owner}", and this network is'
                yield key, f'{words} "{self.architecture}"'
        yield from self.design.faults()

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The keys that apply to this architecture, so that the dump loads again."""
        foreign = self.foreign_keys
        return {key: value for key, value in dump(self).items() if key not in foreign}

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

    @property
    def foreign_keys(self) -> list[str]:
        """The keys of other architectures, which this one refuses."""
        design = self.design
        return [key for key in OWN_KEYS if key not in design.own_keys + design.tolerated_keys]

    def sees(self, coordinate: str) -> bool:
        """Whether a coordinate of the study is an input of this network."""
        return coordinate in (getattr(self, "inputs", None) or [coordinate])

    def plain(self, coordinates: Collection[str]) -> "Network":
        """A multilayer perceptron of the same sizes and scales, on some of the coordinates."""
        shared = {k: getattr(self, k) for k in Network.model_fields if k not in OWN_KEYS}
        periodic = tuple(name for name in self.periodic if name in coordinates)
        stretch = {name: factor for name, factor in self.stretch.items() if name in coordinates}
        own = {"periodic": periodic, "harmonics": self.harmonics if periodic else 1}
        return Network(**shared | own | {"architecture": "mlp", "stretch": stretch})

    def unused_keys(self) -> list[str]:
        """Keys that were given but have no effect on this kind of network."""
        unused = self.design.unused_keys
        changed = (key for key in unused if getattr(self, key) != Network.model_fields[key].default)
        return sorted(key for key in changed if getattr(self, key) != self.nonlinearity)


def keys_of_others(architecture: Any, among: Iterable[Any]) -> list[str]:
    """The keys that an architecture refuses, and that belong to another `among` these."""
    designs = {name: ARCHITECTURES.load(name) for name in map(str, among) if name in ARCHITECTURES}
    if str(architecture) not in designs:
        return []
    accepted = designs[architecture].own_keys + designs[architecture].tolerated_keys
    return [key for design in designs.values() for key in design.own_keys if key not in accepted]


class NamedNetwork(Network):
    """One of several networks: a `[networks.NAME]` table, which has the keys of `[network]` too.

    Args:
        fields: The fields that it gives. By default that is the field of its own name.
        on: The part of the region where it gives them, written as `region` is; by default all.
        inputs: The coordinates that it sees; by default all.
    """

    fields: Annotated[tuple[str, ...] | None, OneOrMore] = pydantic.Field(None, min_length=1)
    on: str | None = None
    inputs: Annotated[tuple[str, ...] | None, OneOrMore] = pydantic.Field(None, min_length=1)

    __hash__ = Network.__hash__

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_a_plain_network(cls, given: Any) -> Any:
        is_plain = type(given) is Network
        return given.model_dump(include=given.model_fields_set) if is_plain else given

    def _faults(self) -> Iterator[Fault]:
        yield from super()._faults()
        for key in ("periodic", "stretch", "subdomains") if self.inputs else ():
            named = getattr(self, key)
            for name in () if isinstance(named, int) else named:
                if name not in (self.inputs or ()):
                    yield key, f"{name} is not one of this network's inputs"
