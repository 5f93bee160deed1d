"""The optimiser that a `state_dict()` came from, where that can be told.

Such a dict names neither the optimiser's class nor, as a rule, its parameters. So the class is
told by the options of its group, and the parameters by their number and their shapes.
"""

from collections.abc import Mapping
from typing import Any

import torch

from pinntk.errors import InputError
from pinntk.networks.adapters.pytorch import trained

# Each class with an option that only it has. AdamW has Adam's, and differs only by weight decay.
_CLASSES = {
    "amsgrad": torch.optim.Adam,
    "dampening": torch.optim.SGD,
    "history_size": torch.optim.LBFGS,
}
_NOT_OPTIONS = {"params", "param_names", "initial_lr", "max_lr", "min_lr"}


def optimizer_from(saved: Mapping[str, Any], module: Any) -> Any:
    """An optimiser of the module's parameters that has the `saved` options and state."""
    if "param_groups" not in saved:
        raise _unclear("it is a scheduler's state_dict, which does not hold the optimiser")
    if len(saved["param_groups"]) != 1:
        raise _unclear("its state_dict has several groups, and does not say what each one trains")
    (group,) = saved["param_groups"]
    parameters = _parameters(group, module)
    optimizer = _new_optimizer(group, parameters)
    optimizer.param_groups[0].update({**group, "params": parameters})
    for key, parameter in zip(group["params"], parameters, strict=True):
        state = optimizer.state[parameter] = saved["state"].get(key, {})
        if "exp_avg_sq" in state and state["exp_avg_sq"].shape != parameter.shape:
            raise _unclear("its state_dict does not have the shapes of the model's parameters")
    return optimizer


def _parameters(group: Mapping[str, Any], module: Any) -> list[Any]:
    """The parameters that a group trains: those that it names, or else the module's in order."""
    if "param_names" in group:
        named = dict(module.named_parameters())
        if strays := [name for name in group["param_names"] if name not in named]:
            raise _unclear(f"its state_dict names {strays[0]}, which the model does not have")
        return [named[name] for name in group["param_names"]]
    for parameters in (list(module.parameters()), trained(module)):
        if len(parameters) == len(group["params"]):
            return parameters
    raise _unclear(
        f"its state_dict has {len(group['params'])} tensors, the model trains "
        f"{len(trained(module))}, and nothing says which are which"
    )


def _new_optimizer(group: Mapping[str, Any], parameters: list[Any]) -> Any:
    options = group.keys() - _NOT_OPTIONS
    for option, kind in _CLASSES.items():
        if option in options and options <= (optimizer := kind(parameters)).defaults.keys():
            return optimizer
    raise _unclear("its state_dict is not that of Adam, SGD or L-BFGS, and does not name its class")


def _unclear(reason: str) -> InputError:
    return InputError(f"optimizer_state: {reason}; give the optimiser itself, or its scheduler")
