"""The optimiser of a DeepXDE model on PyTorch: what it is, and the code that makes it again."""

import dataclasses
from typing import Any

from torch.optim import lr_scheduler

from pinntk.interop.optimizer_facts import OptimizerFacts
from pinntk.interop.pytorch.optimizer import Trainables, facts_of, schedule_of
from pinntk.interop.variables import Variable


def optimizer_facts(model: Any, names: list[str]) -> OptimizerFacts:
    """What is known of the model's optimiser. `names` are those of its trainable variables."""
    variables = dict(zip(names, map(Variable, model.external_trainable_variables), strict=True))
    facts = facts_of(model.opt, Trainables.of(model.net, model.data.geom.dim, variables))
    if facts.method == "lbfgs" or model.lr_scheduler is None:
        return facts
    step_sizes, reason = schedule_of(model.lr_scheduler, model.train_state.step), facts.no_forecast
    if step_sizes is None:
        reason = reason or "its step does not follow one of DeepXDE's decays"
    return dataclasses.replace(facts, step_sizes=step_sizes, scheduled=True, no_forecast=reason)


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
