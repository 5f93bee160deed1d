"""DeepXDE's PyTorch back end: its network, its losses, its optimiser and the user's operators."""

from collections.abc import Callable
from typing import Any

import deepxde
import numpy as np
import torch

from pinntk.errors import InputError, located
from pinntk.interop.deepxde.torch_optimizer import optimizer_code as optimizer_code
from pinntk.interop.deepxde.torch_optimizer import optimizer_facts as optimizer_facts
from pinntk.interop.pytorch.code import Code, leaf
from pinntk.interop.pytorch.host import Host
from pinntk.interop.pytorch.operator import Operator
from pinntk.interop.pytorch.reach import SEVERAL, Reach
from pinntk.interop.pytorch.stand_in import StandIn
from pinntk.interop.variables import Variable
from pinntk.networks.adapters.pytorch import as_array, untouched
from pinntk.operators.foreign import COUPLED_POINTS, Foreign

HAS_SECOND_ORDER = True
_PROBED_POINTS, _FEWEST_PROBED_POINTS = 256, 16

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


def variables(model: Any, names: list[str]) -> dict[str, Variable]:
    """The model's trainable variables, under these `names`."""
    return dict(zip(names, map(Variable, model.external_trainable_variables), strict=True))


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
    with Host(_forbidden(model), {}).running():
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

    return operators_of(pde, model, names, fields)


def operators_of(f: Function, model: Any, names: list[str], fields: int) -> list[Foreign]:
    """An operator for each output of `f`, which holds at the points of the model's equations."""
    code, points = OwnCode(f, 0, model, names), model.data.train_x_all
    first = operator_of(code, model, points, fields)  # This call counts the outputs.
    others = (OwnCode(f, k, model, names) for k in range(1, code.outputs))
    return [first, *(operator_of(other, model, points, fields) for other in others)]


def condition(
    model: Any, names: list[str], fields: int, f: Function, points: np.ndarray
) -> Foreign:
    return operator_of(OwnCode(lambda *given: [f(*given)], 0, model, names), model, points, fields)


def normal_derivative(x: Any, y: Any, component: int, normals: np.ndarray) -> Any:
    slopes = deepxde.grad.jacobian(y, x, i=component, j=None)
    return (slopes * torch.as_tensor(normals, device=x.device)).sum(dim=1, keepdim=True)


class OwnCode(Code):
    """One of the `outputs` of a function that is given the points and the network's values."""

    name = "the model's own"

    def __init__(self, f: Function, output: int, model: Any, names: list[str]) -> None:
        self._f, self._output, self.outputs = f, output, 0
        self.variables, self.forbidden = variables(model, names), _forbidden(model)

    def residuals(self, points: np.ndarray, fields: StandIn, host: Host) -> Any:
        with host.paused():
            x = leaf(points)
            y = fields(x)
        try:
            found = self._f(x, y, points)
        finally:
            deepxde.grad.clear()
        self.outputs = len(found)
        return found[self._output]


def operator_of(code: OwnCode, model: Any, points: np.ndarray, fields: int) -> Operator:
    """The code as an operator. Each of its residuals must depend on its own point alone."""
    own, batch = _probed(points), _probed(model.data.train_x)  # DeepXDE calls it on all its points
    with located("model"), torch.enable_grad():
        reach = Reach(code, batch, np.unique(batch, axis=0), fields)
        if (reach.site_of_each_row() == SEVERAL).any():
            raise InputError(COUPLED_POINTS)
        found = Operator(code, own, fields)
        if not found.is_the_same_anywhere():
            raise InputError(COUPLED_POINTS)
    return found


def _probed(points: np.ndarray) -> np.ndarray:
    some = np.random.default_rng(0).permutation(np.asarray(points, np.float64))[:_PROBED_POINTS]
    return np.resize(some, (max(len(some), _FEWEST_PROBED_POINTS), some.shape[1]))


def _forbidden(model: Any) -> dict[int, str]:
    """The trained tensors that a residual may not use, by their id, each with its refusal."""
    found = {
        id(parameter): "a trained tensor that is not in external_trainable_variables"
        for group in model.opt.param_groups
        for parameter in group["params"]
    }
    for name, parameter in model.net.named_parameters():
        found[id(parameter)] = f"the network's parameter {name}"
    constants = [p for p in model.net.parameters() if not p.requires_grad]
    for tensor in [*constants, *model.external_trainable_variables]:
        found.pop(id(tensor), None)
    return {
        key: f"a residual uses {what} itself, by calling the network or by reading that parameter. "
        "It may use only the outputs that it is given, and their derivatives at the same point. "
        "Make a trained coefficient a dde.Variable"
        for key, what in found.items()
    }
