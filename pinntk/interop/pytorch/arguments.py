"""The ways in which a user's PyTorch function may take its points."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch

from pinntk.networks.adapters.arguments import required


@dataclasses.dataclass(frozen=True)
class Form:
    """How points are passed: as one "table", a "tuple" of columns, columns "apart", or "numpy".

    A column has the shape [count] if it `is_flat`, and else [count, 1]. The module comes first,
    unless the function is a method that has it already.
    """

    layout: str = "table"
    is_flat: bool = False
    takes_module: bool = True
    requires_grad: bool = True

    def arguments(self, module: Any, x: torch.Tensor) -> list[Any]:
        """The arguments of a call, with new leaves that hold the points `x`."""
        parts = x.split(1, dim=1) if self.layout in ("tuple", "apart") else [x]
        parts = [(part[:, 0] if self.is_flat else part).clone() for part in parts]
        points: list[Any] = [part.requires_grad_(self.requires_grad) for part in parts]
        if self.layout == "tuple":
            points = [tuple(points)]
        elif self.layout == "numpy":
            points = [points[0].detach().cpu().numpy()]
        return [module, *points] if self.takes_module else points


def likely_forms(function: Any, given: Any, dimension: int) -> Iterator[list[Form]]:
    """Groups of forms to try in turn, for points that were `given` in some way.

    Tensors are first passed as they were given. For other points the shape is open, so both shapes
    of a column are in one group.
    """
    first = given[0] if isinstance(given, tuple | list) else given
    is_tensor = isinstance(first, torch.Tensor)
    was_flat = is_tensor and first.ndim == 1
    for takes_module in (True, False):
        layouts = ["table", "numpy"] if isinstance(given, np.ndarray) else ["table"]
        if required(function) > 1 + takes_module:
            layouts = ["apart"]
        elif is_tensor and first is not given:
            layouts = ["tuple", "table"]
        for layout in layouts:
            may_be_flat = layout in ("tuple", "apart") or dimension == 1
            shapes = (was_flat, not was_flat) if may_be_flat else (False,)
            pairs = itertools.product(shapes, (True, False))
            forms = [Form(layout, flat, takes_module, grad) for flat, grad in pairs]
            yield from ([one] for one in forms) if is_tensor else [forms]


def holding(function: Callable[..., Any], given: Any) -> Callable[..., Any]:
    """A function that holds what was `given` as its points, though that is no table of them.

    It may be the free coordinate of a condition alone, or points together with their data.
    """

    def copied(part: Any) -> Any:
        if not isinstance(part, torch.Tensor):
            return part
        return part.detach().clone().requires_grad_(part.requires_grad)

    @functools.wraps(function, assigned=("__name__",))
    def term(module: Any, _: Any) -> Any:
        return _called(function, module, jax.tree.map(copied, given))

    del term.__wrapped__  # whose signature it does not have
    return term


def taking_columns(
    function: Callable[..., Any], given: Any, points: np.ndarray
) -> Callable[..., Any] | None:
    """The function as one of a table of `points`, if all that was `given` are columns of those.

    So it is for a condition that takes its free coordinates, which can then be called at others.
    """
    parts, nesting = jax.tree.flatten(given)
    axes = [_axes_of(part, points) for part in parts]
    if not all(axes):
        return None

    @functools.wraps(function, assigned=("__name__",))
    def term(module: Any, table: torch.Tensor) -> Any:
        columns = [
            table[:, own].reshape(-1, *part.shape[1:])
            for part, own in zip(parts, axes, strict=True)
        ]
        return _called(function, module, jax.tree.unflatten(nesting, columns))

    del term.__wrapped__
    return term


def _axes_of(part: Any, points: np.ndarray) -> list[int] | None:
    """The coordinate of the `points` that each column of a tensor is, if each is just one."""
    if not isinstance(part, torch.Tensor) or part.shape[:1] != (len(points),):
        return None
    columns = part.detach().cpu().double().numpy().reshape(len(points), -1)
    are_same = np.isclose(columns[:, :, None], points[:, None], rtol=1e-6, atol=0).all(axis=0)
    return are_same.argmax(axis=1).tolist() if (are_same.sum(axis=1) == 1).all() else None


def _called(function: Callable[..., Any], module: Any, given: Any) -> Any:
    is_spread = isinstance(given, tuple | list) and required(function) == 1 + len(given)
    return function(module, *given) if is_spread else function(module, given)


def tensors_in(given: Any) -> list[torch.Tensor]:
    """The tensors among a user's points."""
    return [part for part in jax.tree.leaves(given) if isinstance(part, torch.Tensor)]
