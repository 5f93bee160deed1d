"""The built-in networks of a study, as the rest of pinntk sees them.

Code outside this package asks a `NetworkSet` its questions, and never reads a `[network]` table
or spells one of its keys. So it need not know how many networks there are.
"""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pinntk.networks.description import Network
from pinntk.networks.wide import Role
from pinntk.util import limits

if TYPE_CHECKING:
    from pinntk.networks.embedding import Bounds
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
_ROOMY = 24  # a width or a rank that seldom limits a network

# One wave in a subdomain is nearly a sum of a few sines. With tanh the error is 1,000 times larger.
_PARTITION: Overrides = {"architecture": "partition", "activation": "sin", "depth": 1, "w_std": 2.5}
_PARTITION_SIZE = 1000  # parameters for each coordinate, which Gauss–Newton trains quickly
_NARROWEST_PATCH = 8
# Biases this large give the sines every phase.
_RANDOM_WAVES: Overrides = {
    "architecture": "random-features",
    "activation": "sin",
    "depth": 1,
    "b_std": 2.0,
    "scale_inputs": True,
}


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
    def has_only_random_features(self) -> bool:
        """Whether there are networks, and each trains only its last layer."""
        return bool(self.tables) and all(map(_has_random_features, self.tables.values()))

    def most_subdomains(self, domain: "Bounds") -> int:
        """The number of subdomains of the finest partition, or 1 if there is none."""
        counts = (math.prod(_subdomains(n, domain).values()) for n in self.tables.values())
        return max(counts, default=1)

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

    def with_more_width(self, factor: float) -> Overrides:
        """Make each network `factor` times as wide. The rank of a separable one grows alike."""
        return {
            f"{place}.{key}": _scaled_size(getattr(network, key), factor)
            for place, network in self.tables.items()
            for key in _sizes(network)
        }

    def with_more_capacity(self) -> Overrides:
        """Make each network several times as large, in the sizes that limit what it can fit."""
        overrides = {}
        for place, network in self.tables.items():
            if _is_partition(network):  # whose every subdomain needs points for what it gains
                overrides[f"{place}.width"] = _scaled_size(network.width, 2)
                continue
            for key in _sizes(network):
                overrides[f"{place}.{key}"] = max(_scaled_size(getattr(network, key), 4), _ROOMY)
            if not _has_random_features(network):  # to which a layer adds nothing to train
                overrides[f"{place}.depth"] = max(network.depth, 2)
        return overrides

    def with_smooth_activation(self) -> Overrides:
        """Give tanh to the networks whose activation is the roughest."""
        from pinntk.networks.activations import smoothness  # which imports JAX

        orders = {place: smoothness(n.nonlinearity, "ntk") for place, n in self.tables.items()}
        roughest = (place for place, order in orders.items() if order == min(orders.values()))
        return {f"{place}.activation": "tanh" for place in roughest}

    def with_scaled_inputs(self) -> Overrides:
        """Map the domain to [−1, 1], except where that would change what a Fourier scale means."""
        return {
            f"{place}.scale_inputs": True
            for place, network in self.tables.items()
            if not (_has_scaled_inputs(network) or network.fourier_scales)
        }

    def with_fourier_features(self, cycles: float, domain: "Bounds") -> Overrides:
        """Add Fourier features of about so many `cycles` across the `domain`."""
        overrides = {}
        for place, network in self.tables.items():
            if _has_scaled_inputs(network):
                sides = [2 / share for share in _shares(network, domain).values()]
            else:
                sides = [high - low for low, high in _seen(network, domain).values()]
            scale = cycles / statistics.geometric_mean(sides)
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
            overrides[place] = _SMALL | {"width": width} | _role_keys(network)
            if names := list(dict.fromkeys([*network.periodic, *filter(network.sees, periodic)])):
                overrides[place] |= {"periodic": names, "harmonics": _HARMONICS}
        return overrides

    def with_partitions(self, cycles: Mapping[str, int], domain: "Bounds") -> Overrides:
        """Replace networks by partitions with a subdomain for each of the `cycles`, by coordinate.

        A network stays if it does not see the whole `domain`, as that of a coefficient may not, or
        if it has those subdomains already. A periodic coordinate gets harmonics and is not cut.
        """
        overrides = {}
        for place, network in self.tables.items():
            if not all(map(network.sees, domain)):
                continue
            cut = {name: count for name, count in cycles.items() if name not in network.periodic}
            present = _subdomains(network, domain)
            if all(count <= present[name] for name, count in cut.items()):
                continue
            counts = {name: max(cut.get(name, 1), present[name]) for name in domain}
            unit = len(domain) + 1 + len(self.roles[place].fields)  # the parameters of one
            width = _PARTITION_SIZE * len(domain) // (unit * math.prod(counts.values()))
            overrides[place] = _PARTITION | _role_keys(network)
            overrides[place] |= {
                "subdomains": {name: count for name, count in counts.items() if count > 1},
                "width": min(max(width, _NARROWEST_PATCH), _ROOMY),
            }
            if network.periodic:
                harmonics = max(network.harmonics, *(cycles.get(n, 0) for n in network.periodic))
                overrides[place] |= {"periodic": list(network.periodic), "harmonics": harmonics}
        return overrides

    def with_random_waves(self, cycles: float, width: int) -> Overrides:
        """Replace random features by at least `width` sines, of some `cycles` across the domain."""
        overrides = {}
        for place, network in self.tables.items():
            if _has_random_features(network):
                sizes = {"width": max(network.width, width), "w_std": round(math.pi * cycles, 1)}
                periods = network.model_dump(
                    include={"periodic", "harmonics"}, exclude_defaults=True, mode="json"
                )
                overrides[place] = _RANDOM_WAVES | sizes | periods | _role_keys(network)
        return overrides

    def with_sines(self) -> Overrides:
        """Turn each perceptron that is no SIREN into one of its size, with a low frequency."""
        siren = {"architecture": "siren", "omega": 4.0, "parameterization": "ntk"}
        others = (place for place, n in self.tables.items() if "omega" in n.design.unused_keys)
        return {f"{place}.{key}": value for place in others for key, value in siren.items()}

    def with_detail(self, cycles: Mapping[str, int], domain: "Bounds") -> Overrides:
        """Let each network learn waves of so many `cycles` across the `domain`, by coordinate."""
        overrides: Overrides = {}
        for place, network in self.tables.items():
            harmonics = max((cycles.get(name, 0) for name in network.periodic), default=0)
            if harmonics > network.harmonics:
                overrides[f"{place}.harmonics"] = harmonics
            needed = {
                name: round(_STRETCH * cycles[name] * share, 2)
                for name, share in _shares(network, domain).items()
                if name in cycles and name not in network.periodic
            }
            stretch = {
                k: factor for k, factor in needed.items() if factor > network.stretch.get(k, 1)
            }
            if stretch:
                overrides[f"{place}.stretch"] = network.stretch | stretch
        return overrides


def _is_partition(network: Network) -> bool:
    return network.architecture == "partition"


def _has_random_features(network: Network) -> bool:
    return network.architecture == "random-features"


def _has_scaled_inputs(network: Network) -> bool:
    """Whether a perceptron's inputs lie in [−1, 1], as those of a subdomain always do."""
    return network.scale_inputs or _is_partition(network)


def _sizes(network: Network) -> list[str]:
    """The keys that make a network wider."""
    return ["width", "rank"] if "rank" in network.design.own_keys else ["width"]


def _scaled_size(size: int, factor: float) -> int:
    return min(max(int(factor * size), 1), limits.WIDTH)


def _role_keys(network: Network) -> Overrides:
    """The keys that a named network keeps when another takes its place."""
    return network.model_dump(include={"fields", "inputs"}, exclude_none=True, mode="json")


def _seen(network: Network, domain: "Bounds") -> "Bounds":
    return {name: ends for name, ends in domain.items() if network.sees(name)}


def _subdomains(network: Network, domain: "Bounds") -> dict[str, int]:
    """The number of subdomains along each input, which is 1 unless the network is a partition."""
    seen = _seen(network, domain)
    if not _is_partition(network):
        return dict.fromkeys(seen, 1)
    patches: Any = network.design.limit_of(seen, 1, 0)
    return dict(zip(seen, patches.cover.counts, strict=True))


def _shares(network: Network, domain: "Bounds") -> dict[str, float]:
    """The share of the domain's side that one perceptron covers, along each of its inputs."""
    counts = _subdomains(network, domain)
    return {name: (1 + network.overlap) / n if n > 1 else 1.0 for name, n in counts.items()}
