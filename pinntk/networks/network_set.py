"""The built-in networks of a study, as the rest of pinntk sees them.

Code outside this package asks a `NetworkSet` its questions, and never reads a `[network]` table
or spells one of its keys. So it need not know how many networks there are.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pinntk.networks.description import Network
from pinntk.networks.wide import Role
from pinntk.util import limits

if TYPE_CHECKING:
    from pinntk.networks.several import SeveralNetworks

Overrides = dict[str, Any]  # dotted keys of a study, and their new values

# These change only the values in arrays, so runs that differ in them share a compilation.
_VALUES_ONLY = {
    *("w_std", "b_std", "omega", "alpha", "init", "parameterization"),
    *("stretch", "fourier_scales"),
}

_SMALL: Overrides = {"depth": 3, "parameterization": "standard", "scale_inputs": True}
_HARMONICS = 4
_STRETCH = 1.5  # for each cycle, so that a unit of tanh turns within half a wave


def is_network_key(key: str) -> bool:
    """Whether a dotted key of a study describes a built-in network."""
    return key.partition(".")[0] in ("network", "networks")


@dataclasses.dataclass(frozen=True)
class NetworkSet:
    """Networks by their keys in the study. A method named `with_...` returns `Overrides`.

    An empty set stands for a user's own model, which no override can change. `roles` says
    which fields each network gives, and which coordinates it sees.
    """

    tables: Mapping[str, Network]
    roles: Mapping[str, Role] = dataclasses.field(default_factory=dict)

    @property
    def description(self) -> "Network | SeveralNetworks":
        """What `as_model` and `infinite_kernel` take to build the model of all fields."""
        if list(self.tables) == ["network"]:
            return self.tables["network"]
        from pinntk.networks.several import SeveralNetworks  # which imports JAX

        roles = tuple(self.roles[place] for place in self.tables)
        return SeveralNetworks(tuple(self.tables), tuple(self.tables.values()), roles)

    def blind_to(self, coordinates: Iterable[str]) -> list[str]:
        """The networks that do not see all of these `coordinates`."""
        return [place for place, n in self.tables.items() if not all(map(n.sees, coordinates))]

    @property
    def periodic(self) -> tuple[str, ...]:
        """The coordinates in which any network is periodic."""
        return tuple(dict.fromkeys(name for n in self.tables.values() for name in n.periodic))

    def roughest(self, orders: Sequence[int]) -> tuple[str, int]:
        """The activation with the fewest derivatives to spare, and the order that is asked of it.

        `orders` has the highest order of derivative that the problem takes of each field.
        """
        from pinntk.networks.activations import smoothness  # which imports JAX

        asked = [
            (network.nonlinearity, max(orders[field] for field in self.roles[place].fields))
            for place, network in self.tables.items()
        ]
        return min(asked, key=lambda pair: (smoothness(pair[0], "ntk") - pair[1], -pair[1]))

    @property
    def width(self) -> int | None:
        """The least width or rank, which bounds how near the kernel is to its limit."""
        return min((n.design.least_size for n in self.tables.values()), default=None)

    @property
    def limit_caveats(self) -> list[str]:
        """What a reader of the infinite-width kernel must know, if width alone is not enough."""
        caveats = (network.design.limit_caveat for network in self.tables.values())
        return list(dict.fromkeys(filter(None, caveats)))

    @property
    def limit_depends_on_seed(self) -> bool:
        """Whether the infinite-width kernel is random, as it is under Fourier features."""
        return any(network.fourier_scales for network in self.tables.values())

    @property
    def structure(self) -> list[Any]:
        """A value that is equal for sets whose models have the same code and shapes."""
        return [
            (place, network.model_dump(exclude=_VALUES_ONLY), len(network.fourier_scales))
            for place, network in self.tables.items()
        ]

    @property
    def unused_keys(self) -> list[str]:
        """The dotted keys that were given but have no effect on their kind of network."""
        return [f"{place}.{key}" for place, n in self.tables.items() for key in n.unused_keys()]

    def with_more_width(self, factor: float, least: int = 1) -> Overrides:
        """Make each network `factor` times as wide, and at `least` so wide."""
        return {
            f"{place}.width": min(max(int(factor * network.width), least), limits.WIDTH)
            for place, network in self.tables.items()
        }

    def with_least_depth(self, least: int) -> Overrides:
        """Give each network at `least` so many hidden layers."""
        return {f"{place}.depth": max(n.depth, least) for place, n in self.tables.items()}

    def with_activation(self, name: str) -> Overrides:
        """Give each network this activation."""
        return {f"{place}.activation": name for place in self.tables}

    def with_scaled_inputs(self) -> Overrides:
        """Map the domain to [−1, 1], except where that would change what a Fourier scale means."""
        return {
            f"{place}.scale_inputs": True
            for place, network in self.tables.items()
            if not (network.scale_inputs or network.fourier_scales)
        }

    def with_fourier_features(self, cycles: float, side: float) -> Overrides:
        """Add Fourier features of about so many `cycles` across a domain whose size is `side`."""
        overrides = {}
        for place, network in self.tables.items():
            scale = cycles / (2.0 if network.scale_inputs else side)
            overrides[f"{place}.fourier_scales"] = [float(f"{scale:.2g}")]
        return overrides

    def raises_fourier_scales(self, overrides: Overrides) -> bool:
        """Whether `overrides` give each network a larger Fourier scale than any that it has."""
        return all(
            max(overrides[f"{place}.fourier_scales"]) > max(network.fourier_scales, default=0)
            for place, network in self.tables.items()
        )

    def with_small_networks(self, width: int, periodic: Iterable[str]) -> Overrides:
        """Replace each network by a small tanh one, which is also `periodic` in these."""
        overrides = {}
        for place, network in self.tables.items():
            overrides[place] = _SMALL | {"width": width}
            overrides[place] |= network.model_dump(include={"fields", "inputs"}, exclude_none=True)
            if names := list(dict.fromkeys([*network.periodic, *filter(network.sees, periodic)])):
                overrides[place] |= {"periodic": names, "harmonics": _HARMONICS}
        return overrides

    def with_sines(self) -> Overrides:
        """Turn each perceptron that is no SIREN into one of its size, with a low frequency."""
        siren = {"architecture": "siren", "omega": 4.0, "parameterization": "ntk"}
        others = (place for place, n in self.tables.items() if "omega" in n.design.unused_keys)
        return {f"{place}.{key}": value for place in others for key, value in siren.items()}

    def with_detail(self, cycles: Mapping[str, int]) -> Overrides:
        """Let each network learn waves of so many `cycles` across the domain, by coordinate."""
        overrides: Overrides = {}
        for place, network in self.tables.items():
            harmonics = max((cycles.get(name, 0) for name in network.periodic), default=0)
            if harmonics > network.harmonics:
                overrides[f"{place}.harmonics"] = harmonics
            stretch = {
                name: _STRETCH * count
                for name, count in cycles.items()
                if network.sees(name) and name not in network.periodic
                if _STRETCH * count > network.stretch.get(name, 1)
            }
            if stretch:
                overrides[f"{place}.stretch"] = network.stretch | stretch
        return overrides
