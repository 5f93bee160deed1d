"""DeepXDE's integro-differential equations, on its PyTorch back end.

The user's `ide(x, y, int_mat)` takes each integral as a product `int_mat @ g`. Here it is given an
identity matrix, and each product with that is caught. The factor g is an integrand, and the result
is replaced by a stand-in for the integral. So both may be nonlinear.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pinntk.errors import InputError
from pinntk.interop.deepxde.on_pytorch import operators_of
from pinntk.operators.foreign import Foreign
from pinntk.operators.foreign_integral import ForeignIntegral

_PRODUCTS = ("matmul", "__matmul__", "mm", "mv")
_NO_PRODUCT = (
    "model: its `ide` must take each integral as a product, such as "
    "torch.as_tensor(int_mat) @ y, and none was found"
)


def equations(model: Any, names: list[str], fields: int) -> list[Foreign]:
    """The model's `ide` as one operator for each of its equations."""
    data = model.data
    low, high = map(float, np.ravel(data.geom.bbox))
    if not low <= 0 <= high:
        raise InputError(
            f"model: DeepXDE integrates from 0, but the domain runs from {low:g} to {high:g}, so "
            "the integrals read the network where no equation holds; shift the domain to start at 0"
        )

    def integrands(x: Any, y: Any, at: np.ndarray) -> list[Any]:
        found = _called(data.pde, x, y, rows=1, integrals=None)[1]
        if not found:
            raise InputError(_NO_PRODUCT)
        return [torch.cat(found, dim=1)]

    def outer(x: Any, y: Any, at: np.ndarray) -> list[Any]:
        return _called(data.pde, x, y[:, :fields], len(x), y[:, fields:])[0]

    (inner,) = operators_of(integrands, model, names, fields)
    outers = operators_of(outer, model, names, fields + inner.equations)
    return [ForeignIntegral(own, inner, data.kernel, data.quad_deg) for own in outers]


def _called(
    ide: Callable[..., Any], x: Any, y: Any, rows: int, integrals: Any
) -> tuple[list[Any], list[Any]]:
    """The residuals of so many `rows` with these `integrals`, or zeros, and the integrands."""
    with _Products(rows, len(x), integrals) as products:
        found = ide(x, y, np.eye(rows, len(x)))
    return list(found) if isinstance(found, list | tuple) else [found], products.integrands


class _Products(torch.overrides.TorchFunctionMode):
    """A PyTorch mode that catches each product with a multiple of the identity of this shape."""

    def __init__(self, rows: int, columns: int, integrals: Any) -> None:
        super().__init__()
        self._shape, self._integrals = (rows, columns), integrals
        self.integrands: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_product = getattr(func, "__name__", "") in _PRODUCTS and len(args) == 2
        if not (is_product and args[0].shape == self._shape):
            return func(*args, **(kwargs or {}))
        matrix, integrand = args
        first = sum(one.shape[1] for one in self.integrands)
        self.integrands.append(integrand.reshape(self._shape[1], -1))
        shape = self._shape[0], *integrand.shape[1:]
        if self._integrals is None:
            return integrand.new_zeros(shape)
        own = self._integrals[:, first : first + self.integrands[-1].shape[1]]
        return (matrix.diagonal()[:, None] * own).reshape(shape)
