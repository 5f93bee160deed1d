"""Reads an optimiser of `torch.optim`, and its scheduler if that is at hand, as facts about it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.optim import lr_scheduler

from pinntk.errors import InputError
from pinntk.interop.optimizer_facts import (
    Moments,
    OptimizerFacts,
    PresentStage,
    StepSizes,
    UnknownOptimizer,
    with_unseen_schedule,
)
from pinntk.interop.pytorch.state_dicts import optimizer_from
from pinntk.interop.subject import Subject
from pinntk.interop.variables import Variable
from pinntk.networks.adapters.pytorch import Layout, as_array, layout_of, trained
from pinntk.networks.embedding import Bounds
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON

# PyTorch's classes, each with the study's name for it and the options under which it is that.
_PLAIN_ADAM = {"betas": (BETA_1, BETA_2), "eps": EPSILON, "amsgrad": False, "maximize": False}
_KNOWN: dict[type, tuple[str, dict[str, Any]]] = {
    torch.optim.Adam: ("adam", _PLAIN_ADAM),
    torch.optim.AdamW: ("adam", _PLAIN_ADAM),
    torch.optim.SGD: ("gd", {"momentum": 0, "maximize": False}),
    torch.optim.LBFGS: ("lbfgs", {}),
}


class Trainables(NamedTuple):
    """What an optimiser may train: a module's `weights` with their `layout`, and the unknowns."""

    weights: list[Any]
    layout: Layout
    variables: Mapping[str, Variable]

    @classmethod
    def of(
        cls, module: Any, domain: Bounds | int, variables: Mapping[str, Variable]
    ) -> "Trainables":
        return cls(trained(module), layout_of(module, domain), variables)

    @property
    def used_weights(self) -> list[Any]:
        """The weights that the forward pass depends on."""
        return [self.weights[number] for number in sorted(self.layout.used)]


def with_optimizer(subject: Subject, given: Any) -> Subject:
    """The subject with what is shown by an optimiser, its scheduler or its `state_dict()`."""
    if not isinstance(subject.model, torch.nn.Module):
        raise InputError("optimizer_state: it is PyTorch's, and the model is no PyTorch module")
    scheduler = given if isinstance(given, lr_scheduler.LRScheduler) else None
    optimizer = given if scheduler is None else scheduler.optimizer
    if isinstance(optimizer, Mapping):
        optimizer = optimizer_from(optimizer, subject.model)
    _require_of_module(optimizer, subject.model)
    trainables = Trainables.of(subject.model, len(subject.study.domain), subject.variables)
    facts, taken = facts_of(optimizer, trainables), _steps_taken(optimizer)
    step = subject.step or taken
    if facts.method == "lbfgs":
        return dataclasses.replace(subject, step=step, optimizer=facts)
    if subject.optimizer.learning_rate is not None:
        facts = dataclasses.replace(facts, learning_rate=subject.optimizer.learning_rate)
    first = optimizer.param_groups[0].get("initial_lr")  # which a scheduler leaves there
    is_readable = scheduler is not None and _keeps_pace(scheduler, step, taken)
    if is_readable and (step_sizes := schedule_of(scheduler, step)):
        facts = dataclasses.replace(facts, step_sizes=step_sizes, scheduled=True)
    elif scheduler is not None or first is not None:
        stage = PresentStage.of(subject.study, step)
        first = stage.table.stated_rate if first is None else float(first)
        facts = with_unseen_schedule(dataclasses.replace(facts, scheduled=True), stage, step, first)
    return dataclasses.replace(subject, step=step, optimizer=facts)


def facts_of(optimizer: Any, trainables: Trainables) -> OptimizerFacts:
    """The rule, the present step size and the moments of an optimiser, without its schedule."""
    method, reason = _method(optimizer, trainables)
    if method == "lbfgs":
        return OptimizerFacts(method)
    groups = optimizer.param_groups
    if any(group.get("weight_decay") for group in groups):
        reason = reason or "its weight decay is left out of the loss"
    moments = _moments(optimizer.state, trainables) if method == "adam" else None
    return OptimizerFacts(method, float(groups[0].get("lr", 0)), None, False, moments, reason)


def schedule_of(scheduler: Any, step: int) -> StepSizes | None:
    """The step sizes of a scheduler that advances in every step, and has now reached `step`.

    It is None unless a closed form is known and gives the optimiser's present step size.
    """
    if not hasattr(scheduler, "base_lrs"):
        return None
    step_sizes = functools.partial(_step_sizes, scheduler, step - scheduler.last_epoch)
    present = float(scheduler.optimizer.param_groups[0]["lr"])
    slack = 1e-9 * float(scheduler.base_lrs[0])
    is_right = np.isclose(step_sizes(np.array([step]))[0], present, rtol=1e-4, atol=slack)
    return step_sizes if is_right else None


def _require_of_module(optimizer: Any, module: Any) -> None:
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(
            "optimizer_state: expected an optimiser of torch.optim or its scheduler, not "
            f"{type(optimizer).__name__}"
        )
    if _moved(optimizer).isdisjoint(map(id, module.parameters())):
        raise InputError(
            "optimizer_state: it trains none of this model's parameters; give the optimiser that "
            "was made for this very module, and not for a copy"
        )


def _moved(optimizer: Any) -> set[int]:
    """The ids of the tensors that an optimiser trains."""
    return {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}


def _steps_taken(optimizer: Any) -> int:
    """The steps that an optimiser has counted, or 0 if it counts none, as SGD does."""
    counts = (state.get("n_iter", state.get("step", 0)) for state in optimizer.state.values())
    return max(map(int, counts), default=0)


def _keeps_pace(scheduler: Any, step: int, taken: int) -> bool:
    """Whether a scheduler has advanced once in each step, and not only once in an epoch.

    It may have begun with the whole training, or with an optimiser that has `taken` fewer steps.
    It is one step behind between the optimiser's step and its own.
    """
    advanced = scheduler.last_epoch
    if not advanced:
        return not step
    return bool({advanced, advanced + 1} & {step, taken})


def _method(optimizer: Any, trainables: Trainables) -> tuple[Any, str | None]:
    """The study's name for the optimiser, or else `UnknownOptimizer` and the reason."""
    kind, groups = type(optimizer), optimizer.param_groups
    if kind not in _KNOWN:
        return UnknownOptimizer, f"it is {kind.__name__}, whose preconditioner is not known"
    name, options = _KNOWN[kind]
    for group in groups:
        for option, usual in (options | {"lr": groups[0]["lr"]}).items():
            if not np.array_equal(group[option], usual):
                return UnknownOptimizer, f"it has {option}={group[option]}, and not {usual} alone"
    needed = [*trainables.used_weights, *(one.tensor for one in trainables.variables.values())]
    if not _moved(optimizer) >= set(map(id, needed)):
        return UnknownOptimizer, "it trains only some of the parameters"
    return name, None


def _step_sizes(scheduler: Any, start: int, steps: np.ndarray) -> np.ndarray:
    """The closed form of a scheduler that was made at the step `start`, or NaN if none is known."""
    first, taken = float(scheduler.base_lrs[0]), np.maximum(steps - start, 0)
    match type(scheduler):
        case lr_scheduler.StepLR:
            return first * scheduler.gamma ** (taken // scheduler.step_size)
        case lr_scheduler.MultiStepLR:
            passed = np.searchsorted(sorted(scheduler.milestones.elements()), taken, side="right")
            return first * scheduler.gamma**passed
        case lr_scheduler.ExponentialLR:
            return first * scheduler.gamma**taken
        case lr_scheduler.CosineAnnealingLR:  # which rises again after T_max
            wave = (1 + np.cos(np.pi * taken / scheduler.T_max)) / 2
            return scheduler.eta_min + (first - scheduler.eta_min) * wave
        case lr_scheduler.LambdaLR:  # also for DeepXDE's "inverse time"
            return first * np.array([float(scheduler.lr_lambdas[0](n)) for n in taken.tolist()])
    return np.full(len(steps), np.nan)


def _moments(states: Mapping[Any, Any], trainables: Trainables) -> Moments | None:
    """Adam's mean squares, laid out as the converted network's parameters are."""

    def square_of(tensor: Any) -> Any:
        return states.get(tensor, {}).get("exp_avg_sq")

    used = trainables.used_weights
    if not used or any(square_of(weight) is None for weight in used):
        return None
    squares = []
    for number, weight in enumerate(trainables.weights):
        own = square_of(weight)  # a weight that never had a gradient has none
        square = as_array(torch.zeros_like(weight) if own is None else own)
        squares.append(square.T if number in trainables.layout.transposed else square)
    unknowns = {
        name: float(square_of(variable.tensor).reshape(-1)[variable.number])
        for name, variable in trainables.variables.items()
        if square_of(variable.tensor) is not None
    }
    return Moments(int(states[used[0]]["step"]), squares, unknowns)
