"""Fields with given derivatives at given points, which stand in for a network in PyTorch code.

Near each *site* s, a field is the Taylor polynomial Σ_α c_α (x − s)^α / α!. Code that
differentiates it there, in any way, gets the coefficients c. So the code's result is a function of
the fields' derivatives, and its slopes in them are the coefficients of its differential operator.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.operators import indices as multi
from pinntk.util import limits

SAME_PLACE = 1e-6  # of a coordinate's size, which allows for float32
ELSEWHERE = (
    "it calls the module at other points than its own, as a delay, a quadrature or a new random "
    "draw does. If it only scales its points, do that in the module's forward"
)


@dataclasses.dataclass(frozen=True)
class Monomials:
    """The functions h^α / α! of the steps h from a site, for these multi-`indices`.

    They are followed by one polynomial for each of the `mixed` orders, which has all the mixed
    monomials of that order and no other.
    """

    indices: multi.Indices
    mixed: tuple[int, ...] = ()

    @classmethod
    def of_every_kind(cls, dimension: int) -> "Monomials":
        """A few functions, of which some have any derivative that a term may take."""
        repeats = itertools.product(range(dimension), range(limits.ORDER + 1))
        pure = multi.ordered(multi.from_axes([axis] * n, dimension) for axis, n in repeats)
        return cls(pure, tuple(range(2, limits.ORDER + 1)) if dimension > 1 else ())

    def __len__(self) -> int:
        return len(self.indices) + len(self.mixed)

    def __call__(self, steps: torch.Tensor) -> torch.Tensor:
        # Made anew in each call, since a tensor may not outlive a transform of `torch.func`.
        factors, factorials = map(torch.from_numpy, self._table)
        highest = max(map(max, self.indices))
        powers = [torch.ones_like(steps), *(steps**n for n in range(1, highest + 1))]
        table = torch.cat(powers, dim=1)
        found = table.index_select(1, factors[0]) / factorials
        for places in factors[1:]:
            found = found * table.index_select(1, places)
        return torch.cat([found, *(_all_mixed(steps, order) for order in self.mixed)], dim=1)

    @functools.cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of each monomial's factors among the powers of the steps, and its α!."""
        places = [[n * len(index) + k for k, n in enumerate(index) if n] for index in self.indices]
        factors = np.zeros((max(1, *map(len, places)), len(places)), np.int64)  # where h⁰ stands
        for column, own in enumerate(places):
            factors[: len(own), column] = own
        factorials = np.array([multi.factorial(index) for index in self.indices], np.float64)
        return factors, factorials


def _all_mixed(steps: torch.Tensor, order: int) -> torch.Tensor:
    """A polynomial with every mixed monomial of this `order`, whose random factors never cancel."""
    steps = steps * torch.from_numpy(np.random.default_rng(order).uniform(0.5, 1, steps.shape))
    earlier, own = steps.cumsum(1)[:, :-1], steps[:, 1:]
    parts = [own**power * earlier ** (order - power) for power in range(1, order)]
    return torch.cat(parts, dim=1).sum(1, keepdim=True)


@dataclasses.dataclass(frozen=True)
class StandIn:
    """Fields whose Taylor coefficients are `table` [sites, fields, monomials].

    `locate` gives the number of the site at which each point lies.
    """

    table: torch.Tensor
    monomials: Monomials
    locate: Callable[[np.ndarray], np.ndarray]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """The fields [points, fields] at the points `x`."""
        x = x.double()
        steps = x - x.detach()
        coefficients = self.table[_Located.apply(x.detach(), self.locate)]
        fields = (coefficients * self.monomials(steps)[:, None]).sum(2)
        return fields + 0 * steps.sum(1, keepdim=True).exp()  # keeps x in any derivative's graph


class _Located(torch.autograd.Function):
    """Applies a NumPy function to points, which it sees whole even inside `torch.func.vmap`."""

    @staticmethod
    def forward(x: torch.Tensor, locate: Any) -> torch.Tensor:
        numbers = locate(x.reshape(-1, x.shape[-1]).numpy())
        return torch.from_numpy(numbers).reshape(x.shape[:-1])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: torch.Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> None:
        return None

    @staticmethod
    def vmap(info: Any, axes: Any, x: torch.Tensor, locate: Any) -> tuple[torch.Tensor, int]:
        return _Located.apply(x.movedim(axes[0], 0), locate), 0


def nearest(sites: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of the nearest site to each point, and whether the point lies at that site."""
    if np.array_equal(sites, points):
        return np.arange(len(points)), np.ones(len(points), bool)
    sizes = np.abs(sites).max(axis=0)
    sizes[sizes == 0] = 1
    distances, numbers = KDTree(sites / sizes).query(np.nan_to_num(points, nan=1e300) / sizes)
    return numbers % len(sites), distances <= SAME_PLACE


def located_among(sites: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The number of each point's site. A point that lies at none is refused."""
    numbers, is_there = nearest(sites, points)
    if not is_there.all():
        raise InputError(ELSEWHERE)
    return numbers
