"""A network in the limit of infinite width, as its architecture states it.

These records only describe the limit. `kernels/infinite.py` turns each into its kernel. S stands
for the covariance of the outputs at initialisation, the NNGP kernel, and Θ for the NTK.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Layer(NamedTuple):
    """A dense layer, z = w_gain · W h + b_gain · b.

    W and b are drawn with the standard deviations `w_init` and `b_init`.
    """

    fan_in: int
    fan_out: int
    w_gain: float
    b_gain: float
    w_init: float
    b_init: float
    skip: bool = False  # whether, in a limit, the previous layer's z is added
    trained: bool = True


class Units(NamedTuple):
    """The law of a wide layer's units h, at two points x and x′.

    Its entries are arrays or Taylor series. Either kind has +, − and *.
    """

    mean: Any  # E h(x)
    other_mean: Any  # E h(x′)
    nngp: Any  # E h(x) h(x′)
    ntk: Any  # the kernel that the parameters before h contribute


Gate = Callable[[Units, Units], tuple[Any, Any]]
"""The `nngp` and `ntk` of a hidden layer, from its own activations and those of the first layer."""


class Chain(NamedTuple):
    """Dense `layers` on an `embedding` of the point, with an `activation` between each two."""

    embedding: Any
    layers: tuple[Layer, ...]
    activation: Any
    gate: Gate | None = None


class Product(NamedTuple):
    """A long sum of products, each of one output of every chain. Chain i sees coordinate i alone.

    Its kernels are S = Π_i S_i and Θ = Σ_i Θ_i Π_{j≠i} S_j.
    """

    chains: tuple[Chain, ...]


class Patches(NamedTuple):
    """Independent copies of a `chain`, one under each window w_j of a `cover` of the domain.

    With c_j the window's centre, its NTK is Σ_j w_j(x) w_j(x′) Θ(x − c_j, x′ − c_j). S is alike.
    """

    chain: Chain
    cover: Any


class Role(NamedTuple):
    """The numbers of the `fields` that one of several networks gives, and of the `axes` it sees.

    A network that holds on only one `part` of the region has that part's number.
    """

    fields: tuple[int, ...]
    axes: tuple[int, ...]
    part: int | None = None


def roles_on(pieces: Any, dimension: int) -> tuple[Role, ...]:
    """The roles of a network for each of some `pieces`, and of one for all other fields."""
    parts = [*range(len(pieces.parts)), None]
    roles = (Role(pieces.fields_on(part), tuple(range(dimension)), part) for part in parts)
    return tuple(role for role in roles if role.fields)


class Blocks(NamedTuple):
    """Independent networks with these `roles`, whose kernel is block-diagonal in the fields.

    `pieces` maps points to the part that gives each field there, if some networks have parts.
    """

    networks: tuple["Wide", ...]
    roles: tuple[Role, ...]
    pieces: Any = None


Wide = Chain | Product | Patches | Blocks
