"""DeepXDE's PyTorch back end: its network, its losses, its optimiser and the user's operators."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import deepxde
import numpy as np
import torch

from pinntk.errors import InputError, cause_of
from pinntk.interop.deepxde.conditions import COUPLED_POINTS
from pinntk.interop.deepxde.torch_host import on_host
from pinntk.interop.deepxde.torch_optimizer import optimizer_code as optimizer_code
from pinntk.interop.deepxde.torch_optimizer import optimizer_facts as optimizer_facts
from pinntk.networks.adapters.pytorch import as_array, untouched
from pinntk.operators import indices as multi
from pinntk.operators.foreign import Foreign, Tangent

HAS_SECOND_ORDER = True
_MOST_ORDER = 4
_PROBED_POINTS = 256
_FEWEST_PROBED_POINTS = 16
_PROBED_SIZES = 1, -30, 30  # of the fields, so that each branch of a function is taken

Function = Callable[[Any, Any, np.ndarray], Any]  # of x, y, and x as an array


def network(model: Any) -> Any:
    return model.net


def outputs(model: Any) -> int:
    with untouched(model.net):
        x = next(model.net.parameters()).new_tensor(model.data.train_x[:2])
        return int(model.net(x).shape[1])


def unknowns(model: Any) -> list[float]:
    for variable in model.external_trainable_variables:
        if variable.numel() != 1:
            raise InputError("model: a trainable variable must be one number")
    return [variable.item() for variable in model.external_trainable_variables]


def losses(model: Any) -> np.ndarray:
    """DeepXDE's own loss of each term, for the model as it stands."""
    data, net = model.data, model.net
    held = net.auxiliary_vars
    try:
        with untouched(net):
            found = model.outputs_losses_train(data.train_x, data.train_y, data.train_aux_vars)
    finally:
        net.auxiliary_vars = held
    return as_array(found[1])


def assign(variable: str, value: float) -> str:
    """The code that gives a variable this value."""
    return f"{variable}.data.fill_({value})"


def row(numbers: list[float]) -> str:
    """The code for a row of numbers that can be combined with the outputs `y`."""
    return f"y.new_tensor({numbers})"


def stated_values(model: Any, function: Callable[..., Any], points: np.ndarray) -> np.ndarray:
    """The right side of a condition, from the user's `function` of the points."""
    with on_host(model):
        values = function(points)
    return as_constant(model, values)


def as_constant(model: Any, values: Any) -> np.ndarray:
    """A condition's right side as an array. One that is trained is refused."""
    if not isinstance(values, torch.Tensor):
        return np.asarray(values, np.float64)
    if values.requires_grad and model.external_trainable_variables:
        raise InputError("its values are trained; state it as an OperatorBC, which may do that")
    return values.detach().cpu().double().numpy()


def equations(model: Any, names: list[str], fields: int) -> list[Foreign]:
    """The model's `pde` as one operator for each of its equations."""
    data = model.data

    def pde(x: Any, y: Any, points: np.ndarray) -> list[Any]:
        more = [torch.as_tensor(data.auxiliary_var_fn(points))] if data.auxiliary_var_fn else []
        found = data.pde(x, y, *more)
        return list(found) if isinstance(found, list | tuple) else [found]

    first = _Operator(pde, 0, data.train_x_all, fields, model, names)
    others = range(1, first.outputs)
    return [first, *(_Operator(pde, k, data.train_x_all, fields, model, names) for k in others)]


def condition(
    model: Any, names: list[str], fields: int, f: Function, points: np.ndarray
) -> Foreign:
    return _Operator(lambda *given: [f(*given)], 0, points, fields, model, names)


def normal_derivative(x: Any, y: Any, component: int, normals: np.ndarray) -> Any:
    slopes = deepxde.grad.jacobian(y, x, i=component, j=None)
    return (slopes * torch.as_tensor(normals, device=x.device)).sum(dim=1, keepdim=True)


def _powers(steps: Any, indices: multi.Indices) -> list[Any]:
    """The monomials of a Taylor polynomial in the `steps` from each point."""
    one = steps.new_ones(len(steps))
    return [
        math.prod([steps[:, axis] for axis in multi.to_axes(index)], start=one)
        / multi.factorial(index)
        for index in indices
    ]


def _all_mixed(steps: Any, order: int) -> Any:
    """A polynomial that has every mixed monomial of this `order`, and no other.

    Its coefficients are random and differ between the points, so that no operator cancels them.
    """
    steps = steps * steps.new_tensor(np.random.default_rng(order).uniform(0.5, 1, steps.shape))
    earlier, own = steps.cumsum(1)[:, :-1], steps[:, 1:]
    return sum(own**power * earlier ** (order - power) for power in range(1, order)).sum(1)  # type: ignore[union-attr]


def _used(tangents: list[Tangent]) -> np.ndarray:
    """The mask of the derivatives in which any of these tangents has a slope."""
    return np.any([np.nan_to_num(one.slopes, nan=0).any(axis=(0, 1, 2)) for one in tangents], 0)


class _Operator(Foreign):
    """One output of a function that is given, at each point, a Taylor polynomial as the network.

    The residual's slopes in the polynomial's coefficients are the operator's coefficients.
    """

    def __init__(
        self,
        f: Function,
        output: int,
        points: np.ndarray,
        fields: int,
        model: Any,
        names: list[str],
    ) -> None:
        self._f, self._output, self._model, self.fields = f, output, model, fields
        self._variables = dict(zip(names, model.external_trainable_variables, strict=True))
        self.__qualname__ = "the model's own"
        random = np.random.default_rng(0)
        some = np.asarray(random.permutation(points)[:_PROBED_POINTS], np.float64)
        if len(some) < _FEWEST_PROBED_POINTS:
            some = np.resize(some, (_FEWEST_PROBED_POINTS, some.shape[1]))
        known = {name: variable.item() or 0.1 for name, variable in self._variables.items()}
        self.indices = self._candidates(some, known)
        trial = random.uniform(0.5, 1, (len(some), fields, len(self.indices)))
        first, *others = (self.tangent(some, k * trial, known) for k in _PROBED_SIZES)
        self._require_separate_points(some, trial, known, first.residuals)
        used = _used([first, *others])
        self.indices = (
            tuple(i for i, u in zip(self.indices, used, strict=True) if u) or self.indices[:1]
        )
        self.equations = first.residuals.shape[1]
        slack = 1e-11 * np.abs(first.slopes).max()
        same = all(np.abs(other.slopes - first.slopes).max() <= slack for other in others)
        self.linear = same and not first.by_unknown.any()

    def _candidates(self, points: np.ndarray, unknowns: Mapping[str, float]) -> multi.Indices:
        """The derivatives that the function may take.

        Mixed ones are far too many to probe in many coordinates. So those of each order are first
        probed together, and are left out if the function takes none of them.
        """
        axes, orders = points.shape[1], range(2, _MOST_ORDER + 1)
        repeats = itertools.product(range(axes), range(_MOST_ORDER + 1))
        pure = multi.ordered(multi.from_axes([axis] * n, axes) for axis, n in repeats)
        if axes == 1:
            return pure

        def powers(steps: Any) -> list[Any]:
            return [*_powers(steps, pure), *(_all_mixed(steps, order) for order in orders)]

        shape = len(points), self.fields, len(pure) + len(orders)
        trial = np.random.default_rng(0).uniform(0.5, 1, shape)
        used = _used([self._tangent(points, k * trial, unknowns, powers) for k in _PROBED_SIZES])
        top = max(itertools.compress(orders, used[len(pure) :]), default=0)
        return multi.ordered([*pure, *multi.up_to(top, axes)])

    def _require_separate_points(
        self, points: np.ndarray, values: np.ndarray, unknowns: Any, residuals: np.ndarray
    ) -> None:
        """Refuses a function whose residuals change when it gets only some of the points."""
        some = np.random.default_rng(1).permutation(len(points))[: len(points) // 2]
        alone = self.tangent(points[some], values[some], unknowns).residuals
        slack = 1e-9 * np.abs(residuals[np.isfinite(residuals)]).max(initial=0)
        if not np.allclose(alone, residuals[some], rtol=1e-9, atol=slack, equal_nan=True):
            raise InputError(COUPLED_POINTS)

    def tangent(
        self, points: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> Tangent:
        return self._tangent(points, values, unknowns, lambda steps: _powers(steps, self.indices))

    def _tangent(
        self,
        points: np.ndarray,
        values: np.ndarray,
        unknowns: Mapping[str, float],
        powers: Callable[[Any], list[Any]],
    ) -> Tangent:
        """The tangent where each field is the sum of its `values` times the `powers` of a step."""
        x, table = (
            torch.tensor(np.array(a, np.float64), device="cpu", requires_grad=True)
            for a in (points, values)
        )
        steps = x - x.detach()
        y = (table * torch.stack(powers(steps), 1)[:, None]).sum(2)
        y = y + 0 * steps.sum(1, keepdim=True).exp()  # keeps x in the graph of any derivative
        with self._holding(unknowns) as variables:
            found = self._called(x, y, points)
            residuals = found + 0 * table.sum() + sum(0 * v.sum() for v in variables)
            slopes, by_unknown = [], []
            for column in residuals.T:
                ones = torch.ones_like(column, requires_grad=True)
                parts = torch.autograd.grad(
                    column,
                    [table, *variables],
                    ones,
                    create_graph=bool(variables),
                    retain_graph=True,
                )
                slopes.append(parts[0])
                each = [torch.autograd.grad(p.sum(), ones, retain_graph=True)[0] for p in parts[1:]]
                by_unknown.append(torch.stack(each, 1) if each else x[:, :0])
        parts = residuals, torch.stack(slopes, 1), torch.stack(by_unknown, 1)
        return Tangent(*(part.detach().cpu().numpy() for part in parts))

    def _called(self, x: Any, y: Any, points: np.ndarray) -> Any:
        try:
            with on_host(self._model):
                outputs = self._f(x, y, np.asarray(points, np.float64))
        except InputError:
            raise
        except Exception as error:  # the user's code, so any kind
            raise InputError(f"model: a residual raised {cause_of(error)}") from None
        finally:
            deepxde.grad.clear()
        self.outputs, found = len(outputs), outputs[self._output]
        if not found.ndim or len(found) < len(x):
            raise InputError(COUPLED_POINTS)
        if len(found) != len(x) or found.numel() >= len(x) ** 2 > 16:
            raise InputError(
                f"model: a residual has shape {tuple(found.shape)} at {len(x)} points. Mixing the "
                "shapes [n] and [n, 1] does that; write x[:, 0:1] in place of x[:, 0]"
            )
        return found.reshape(len(x), -1)

    @contextlib.contextmanager
    def _holding(self, unknowns: Mapping[str, float]) -> Iterator[list[Any]]:
        """Gives the user's variables, which their function reads, other values for a while."""
        variables = [self._variables[name] for name in sorted(unknowns)]
        before = [variable.data for variable in variables]
        try:
            for name, variable in zip(sorted(unknowns), variables, strict=True):
                variable.data = torch.full(
                    variable.shape, unknowns[name], dtype=torch.float64, device="cpu"
                )
            with torch.enable_grad():
                yield variables
        finally:
            for variable, data in zip(variables, before, strict=True):
                variable.data = data
