"""A user's PyTorch code for one term, run on fields that stand in for their network."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from pinntk.errors import InputError, cause_of
from pinntk.interop.pytorch.host import Host
from pinntk.interop.pytorch.stand_in import Monomials, StandIn, located_among
from pinntk.interop.variables import Variable

_MOST_BY_CHANCE = 8  # points, up to which a table of residuals may be square


class Evaluated(NamedTuple):
    """The `rows` of a term, with the leaves that they depend on.

    Those are the Taylor coefficients `table`, and the `unknowns` in the order of their names.
    """

    rows: torch.Tensor
    table: torch.Tensor
    unknowns: torch.Tensor


class Code(abc.ABC):
    """Code that computes residuals from the fields, and from the unknowns in its `variables`.

    `forbidden` and `widens` are those of its `Host`.
    """

    name: str
    variables: Mapping[str, Variable]
    forbidden: Mapping[int, str]
    widens = True

    @abc.abstractmethod
    def residuals(self, points: np.ndarray, fields: StandIn, host: Host) -> Any:
        """Calls the user's code at `points`, and gives one tensor or several."""

    def rows(self, points: np.ndarray, fields: StandIn, host: Host) -> torch.Tensor:
        """The residuals in one vector, by equation and then by point."""
        try:
            with host.running():
                return as_rows(self.residuals(points, fields, host), len(points))
        except InputError:
            raise
        except Exception as error:  # the user's code, so any kind
            raise InputError(f"a residual raised {cause_of(error)}") from None

    def evaluated(
        self,
        points: np.ndarray,
        sites: np.ndarray,
        table: np.ndarray,
        monomials: Monomials,
        unknowns: Mapping[str, float],
        with_slopes: bool = True,
    ) -> Evaluated:
        """The rows at `points`, for fields that have the Taylor coefficients `table` at `sites`."""
        names = sorted(unknowns)
        leaves = leaf(table, with_slopes), leaf([unknowns[name] for name in names])
        fields = StandIn(leaves[0], monomials, functools.partial(located_among, sites))
        host = Host(self.forbidden, self._holding(names, leaves[1]), self.widens)
        rows = self.rows(points, fields, host)
        return Evaluated(rows + sum(0 * one.sum() for one in leaves), *leaves)

    def _holding(self, names: Sequence[str], values: torch.Tensor) -> dict[int, torch.Tensor]:
        """Tensors with these `values` of the unknowns, by the id of the user's own."""
        entries: dict[int, list[torch.Tensor]] = {}
        shapes = {}
        for name, value in zip(names, values, strict=True):
            tensor, number, _ = self.variables[name]
            if id(tensor) not in entries:
                entries[id(tensor)] = list(tensor.detach().cpu().double().reshape(-1))
                shapes[id(tensor)] = tensor.shape
            entries[id(tensor)][number] = value
        return {key: torch.stack(each).reshape(shapes[key]) for key, each in entries.items()}


def leaf(values: Any, requires_grad: bool = True) -> torch.Tensor:
    """A new tensor of `values`, in float64 on the processor."""
    return torch.from_numpy(np.array(values, np.float64)).requires_grad_(requires_grad)


def as_rows(found: Any, count: int) -> torch.Tensor:
    """The residuals that a function gave for `count` points, by equation and then by point."""
    parts = jax.tree.leaves(found)
    if not parts or not all(isinstance(part, torch.Tensor) for part in parts):
        raise InputError("it must return its residuals as a tensor, or as a tuple of tensors")
    rows = []
    for part in parts:
        if part.is_complex():
            raise InputError("it is complex; return the real and the imaginary part")
        if count > _MOST_BY_CHANCE and part.shape.count(count) > 1:
            raise InputError(
                f"a residual has shape {tuple(part.shape)} at {count} points. Mixing the shapes "
                "[n] and [n, 1] does that; write x[:, 0:1] in place of x[:, 0]"
            )
        has_points_first = part.ndim > 1 and (len(part) == count or count not in part.shape)
        rows.append((part.movedim(0, -1) if has_points_first else part).reshape(-1))
    return torch.cat(rows)
