"""The questions that the rest of pinntk asks of a study's built-in networks."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pinntk.networks.description import Network
from pinntk.networks.wide import Role

if TYPE_CHECKING:
    from pinntk.networks.embedding import Bounds
    from pinntk.networks.several import SeveralNetworks

# These change only the values in arrays, so runs that differ in them share a compilation.
_VALUES_ONLY = {
    *("w_std", "b_std", "omega", "alpha", "init", "parameterization"),
    *("stretch", "fourier_scales"),
}


@dataclasses.dataclass(frozen=True)
class NetworkTables:
    """Networks by their keys in the study. It is empty for a user's own model.

    `roles` says which fields each network gives, and which coordinates it sees.
    """

    tables: Mapping[str, Network]
    roles: Mapping[str, Role] = dataclasses.field(default_factory=dict)

    def description(self, pieces: Any) -> "Network | SeveralNetworks":
        """What `as_model` and `infinite_kernel` take to build the model of all fields.

        `pieces` maps points to the part that gives each field there, if some networks have parts.
        """
        if list(self.tables) == ["network"]:
            return self.tables["network"]
        from pinntk.networks.several import SeveralNetworks  # which imports JAX

        roles = tuple(self.roles[place] for place in self.tables)
        return SeveralNetworks(tuple(self.tables), tuple(self.tables.values()), roles, pieces)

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
    def widths(self) -> list[int]:
        """Every size that an infinite-width kernel takes to infinity, and so does not see."""
        return [getattr(n, key) for n in self.tables.values() for key in n.design.width_keys]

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
    def uses_the_main_table(self) -> bool:
        """Whether `[network]` gives any field, which it does not if `[networks]` claims all."""
        return "network" in self.tables

    @property
    def has_only_random_features(self) -> bool:
        """Whether there are networks, and each trains only its last layer."""
        return bool(self.tables) and all(map(has_random_features, self.tables.values()))

    def most_subdomains(self, domain: "Bounds") -> int:
        """The number of subdomains of the finest partition, or 1 if there is none."""
        counts = (math.prod(subdomain_counts(n, domain).values()) for n in self.tables.values())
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


def is_partition(network: Network) -> bool:
    return network.architecture == "partition"


def has_random_features(network: Network) -> bool:
    return network.architecture == "random-features"


def has_scaled_inputs(network: Network) -> bool:
    """Whether a perceptron's inputs lie in [−1, 1], as those of a subdomain always do."""
    return network.scale_inputs or is_partition(network)


def seen_bounds(network: Network, domain: "Bounds") -> "Bounds":
    return {name: ends for name, ends in domain.items() if network.sees(name)}


def subdomain_counts(network: Network, domain: "Bounds") -> dict[str, int]:
    """The number of subdomains along each input, which is 1 unless the network is a partition."""
    seen = seen_bounds(network, domain)
    if not is_partition(network):
        return dict.fromkeys(seen, 1)
    design: Any = network.design
    return dict(zip(seen, design.counts(list(seen)), strict=True))


def covered_shares(network: Network, domain: "Bounds") -> dict[str, float]:
    """The share of the domain's side that one perceptron covers, along each of its inputs."""
    counts = subdomain_counts(network, domain)
    return {name: (1 + network.overlap) / n if n > 1 else 1.0 for name, n in counts.items()}
