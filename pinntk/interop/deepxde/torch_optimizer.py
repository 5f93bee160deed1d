"""The optimiser of a DeepXDE model on PyTorch: what it is, and the code that makes it again."""

import functools
from typing import Any

import numpy as np
import torch
from torch.optim import lr_scheduler

from pinntk.interop.optimizer_facts import Moments, OptimizerFacts, UnknownOptimizer
from pinntk.networks.adapters.pytorch import WIDE, as_array, trained
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON

# PyTorch's classes, each with the study's name for it and the options under which it is that.
_PLAIN_ADAM = {"betas": (BETA_1, BETA_2), "eps": EPSILON, "amsgrad": False, "maximize": False}
_KNOWN: dict[type, tuple[str, dict[str, Any]]] = {
    torch.optim.Adam: ("adam", _PLAIN_ADAM),
    torch.optim.AdamW: ("adam", _PLAIN_ADAM),
    torch.optim.SGD: ("gd", {"momentum": 0, "maximize": False}),
    torch.optim.LBFGS: ("lbfgs", {}),
}


def optimizer_facts(model: Any, names: list[str]) -> OptimizerFacts:
    """What is known of the model's optimiser. `names` are those of its trainable variables."""
    optimizer, groups = model.opt, model.opt.param_groups
    rate, scheduled = float(groups[0].get("lr", 0)), model.lr_scheduler is not None
    method, reason = _method(model)
    if method == "lbfgs":
        return OptimizerFacts(method, no_forecast=reason)
    step_sizes = None
    if scheduled:
        start = model.train_state.step - model.lr_scheduler.last_epoch
        step_sizes = functools.partial(_step_sizes, model.lr_scheduler, start)
        present = step_sizes(np.array([model.train_state.step]))[0]
        if not np.isclose(present, rate, rtol=1e-4, atol=1e-9 * model.lr_scheduler.base_lrs[0]):
            step_sizes = None
            reason = reason or "its step does not follow one of DeepXDE's decays"
    if any(group.get("weight_decay") for group in optimizer.param_groups):
        reason = reason or "its weight decay is left out of the loss"
    moments = _moments(model, names) if method == "adam" else None
    return OptimizerFacts(method, rate, step_sizes, scheduled, moments, reason)


def _method(model: Any) -> tuple[Any, str | None]:
    """The study's name for the optimiser, or else `UnknownOptimizer` and the reason."""
    kind, groups = type(model.opt), model.opt.param_groups
    if kind not in _KNOWN:
        return UnknownOptimizer, f"it is {kind.__name__}, whose preconditioner is not known"
    name, options = _KNOWN[kind]
    for group in groups:
        for option, usual in (options | {"lr": groups[0]["lr"]}).items():
            if not np.array_equal(group[option], usual):
                return UnknownOptimizer, f"it has {option}={group[option]}, and not {usual} alone"
    moved = {id(p) for group in groups for p in group["params"]}
    if not moved >= set(map(id, [*trained(model.net), *model.external_trainable_variables])):
        return UnknownOptimizer, "it trains only some of the parameters"
    return name, None


def _step_sizes(scheduler: Any, start: int, steps: np.ndarray) -> np.ndarray:
    """The closed form of a scheduler that was made at the step `start`, or NaN if none is known."""
    first, taken = scheduler.base_lrs[0], np.maximum(steps - start, 0)
    match type(scheduler):
        case lr_scheduler.StepLR:
            return first * scheduler.gamma ** (taken // scheduler.step_size)
        case lr_scheduler.ExponentialLR:
            return first * scheduler.gamma**taken
        case lr_scheduler.CosineAnnealingLR:  # which rises again after T_max
            wave = (1 + np.cos(np.pi * taken / scheduler.T_max)) / 2
            return scheduler.eta_min + (first - scheduler.eta_min) * wave
        case lr_scheduler.LambdaLR:  # also for DeepXDE's "inverse time"
            return first * np.array([float(scheduler.lr_lambdas[0](n)) for n in taken.tolist()])
    return np.full(len(steps), np.nan)


def _moments(model: Any, names: list[str]) -> Moments | None:
    """Adam's mean squares, laid out as the converted network's parameters are."""
    states, weights = model.opt.state, trained(model.net)
    if not all("exp_avg_sq" in states.get(weight, ()) for weight in weights):
        return None
    dense = {id(m.weight) for m in model.net.modules() if isinstance(m, torch.nn.Linear)}
    squares = []
    for weight in weights:
        square = as_array(states[weight]["exp_avg_sq"])
        is_transposed = id(weight) in dense and weight.numel() >= WIDE
        squares.append(square.T if is_transposed else square)
    unknowns = {
        name: states[variable]["exp_avg_sq"].item()
        for name, variable in zip(names, model.external_trainable_variables, strict=True)
        if "exp_avg_sq" in states.get(variable, ())
    }
    return Moments(int(states[weights[0]]["step"]), squares, unknowns)


def optimizer_code(
    model: Any, present: float | None, rate: float | None, cosine_steps: int | None
) -> tuple[list[str], str]:
    """The statements to run first, and the arguments of `compile` that state the optimiser.

    They keep the user's, but for a new largest step `rate`, or a cosine decay over so many steps.
    `present` is the largest step so far.
    """
    name, scheduler = model.opt_name, model.lr_scheduler
    if name in ("L-BFGS", "L-BFGS-B", "NNCG"):
        return [], f'"{name}"'
    first = model.opt.param_groups[0]["lr"] if scheduler is None else scheduler.base_lrs[0]
    factor = rate / present if rate and present else 1
    first = float(f"{first * factor if present else rate or first:.7g}")
    decay = f'("cosine", {cosine_steps}, 0)' if cosine_steps else _decay_code(scheduler, factor)
    if isinstance(name, str):
        before, arguments = [], f'"{name}", lr={first}'
    else:  # an optimiser that the user made, which holds its own step
        step = f'group.get("initial_lr", group["lr"]) * {factor:.7g}'
        before = [
            f'for group in model.opt.param_groups: group["lr"] = group["initial_lr"] = {step}'
        ]
        arguments = "model.opt"
    return before, f"{arguments}, decay={decay}" if decay else arguments


def _decay_code(scheduler: Any, factor: float) -> str | None:
    """DeepXDE's `decay` for this scheduler, for steps that are `factor` times as large."""
    match type(scheduler):
        case lr_scheduler.StepLR:
            return f'("step", {scheduler.step_size}, {scheduler.gamma})'
        case lr_scheduler.ExponentialLR:
            return f'("exponential", {scheduler.gamma})'
        case lr_scheduler.CosineAnnealingLR:
            return f'("cosine", {scheduler.T_max}, {scheduler.eta_min * factor:.7g})'
        case lr_scheduler.LambdaLR:
            return '("lambda", model.lr_scheduler.lr_lambdas[0])'
    return None
