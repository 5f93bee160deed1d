"""The built-in networks of a study, as the rest of pinntk sees them.

Code above this package asks a `NetworkSet` its questions, and never reads a `[network]` table
or spells one of its keys. So it need not know how many networks there are. Only a report,
which is drawn from a stored result alone, reads the stored tables.
"""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pinntk.networks.description import Network
from pinntk.networks.tables import (
    NetworkTables,
    covered_shares,
    has_random_features,
    has_scaled_inputs,
    is_partition,
    seen_bounds,
    subdomain_counts,
)
from pinntk.util import limits

if TYPE_CHECKING:
    from pinntk.networks.embedding import Bounds

Overrides = dict[str, Any]  # dotted keys of a study, and their new values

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


class NetworkSet(NetworkTables):
    """A study's networks, with the changes that a remedy or a cure may make to them.

    A method named `with_...` returns `Overrides`. It returns none for a user's own model.
    """

    def with_more_width(self, factor: float) -> Overrides:
        """Make each network `factor` times as wide. The rank of a separable one grows alike."""
        return {
            f"{place}.{key}": _scaled_size(getattr(network, key), factor)
            for place, network in self.tables.items()
            for key in network.design.width_keys
        }

    def with_more_capacity(self) -> Overrides:
        """Make each network several times as large, in the sizes that limit what it can fit."""
        overrides = {}
        for place, network in self.tables.items():
            if is_partition(network):  # whose every subdomain needs points for what it gains
                overrides[f"{place}.width"] = _scaled_size(network.width, 2)
                continue
            for key in network.design.width_keys:
                overrides[f"{place}.{key}"] = max(_scaled_size(getattr(network, key), 4), _ROOMY)
            if not has_random_features(network):  # to which a layer adds nothing to train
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
            if not (has_scaled_inputs(network) or network.fourier_scales)
        }

    def with_fourier_features(self, cycles: float, domain: "Bounds") -> Overrides:
        """Add Fourier features of about so many `cycles` across the `domain`."""
        overrides = {}
        for place, network in self.tables.items():
            if has_scaled_inputs(network):
                sides = [2 / share for share in covered_shares(network, domain).values()]
            else:
                sides = [high - low for low, high in seen_bounds(network, domain).values()]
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
            present = subdomain_counts(network, domain)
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
            if has_random_features(network):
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
                for name, share in covered_shares(network, domain).items()
                if name in cycles and name not in network.periodic
            }
            stretch = {
                k: factor for k, factor in needed.items() if factor > network.stretch.get(k, 1)
            }
            if stretch:
                overrides[f"{place}.stretch"] = network.stretch | stretch
        return overrides


def _scaled_size(size: int, factor: float) -> int:
    return min(max(int(factor * size), 1), limits.WIDTH)


def _role_keys(network: Network) -> Overrides:
    """The keys that a named network keeps when another takes its place."""
    return network.model_dump(include={"fields", "on", "inputs"}, exclude_none=True, mode="json")
