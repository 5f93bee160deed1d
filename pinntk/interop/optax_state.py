"""Reads an Optax state, and its transformation if that is at hand, as facts about the optimiser.

Adamax, RAdam and an Adam with other constants all have the state type of plain Adam. So a
transformation is identified by the updates that it gives. A state alone is identified by its
structure here, and later by its values, in `adam_check`.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pinntk.errors import InputError
from pinntk.interop.optimizer_facts import (
    Moments,
    OptimizerFacts,
    PresentStage,
    with_unseen_schedule,
)
from pinntk.interop.subject import Subject
from pinntk.networks.adapters import libraries
from pinntk.training.description import StageTable
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON
from pinntk.util.precision import float_type

_KNOWN_RULES = {"adam": optax.adam(1.0, BETA_1, BETA_2, EPSILON), "gd": optax.sgd(1.0)}
_ADAM_CONSTANTS = {"b1": BETA_1, "b2": BETA_2, "eps": EPSILON, "eps_root": 0.0}
_STEP_SIZE_STATES = (optax.EmptyState, optax.ScaleByScheduleState)
_INJECTED = optax.InjectStatefulHyperparamsState
# The study's other optimisers, by the part that their state has.
_OTHER_STATES = {"muon": "MuonState", "lbfgs": "ScaleByLBFGSState"}
_PROBED_STEPS = 8
_PYTORCH_KEYS = {"param_groups", "last_epoch"}  # in the state_dict of an optimiser or a scheduler


def with_state(subject: Subject, state: Any) -> Subject:
    """The subject with what `state` shows.

    That may also be an `nnx.Optimizer` or a `TrainState`, which hold their transformation too, or
    an optimiser of PyTorch in any form that `with_optimizer` takes.
    """
    is_state_dict = isinstance(state, Mapping) and bool(_PYTORCH_KEYS & state.keys())
    if is_state_dict or "torch" in libraries(state):
        from pinntk.interop.pytorch.optimizer import with_optimizer

        return with_optimizer(subject, state)
    transformation = getattr(state, "tx", None)
    state = getattr(state, "opt_state", state)
    adams = _parts(state, optax.ScaleByAdamState)
    step = subject.step or (_count(adams[0]) if adams else 0)
    stage = PresentStage.of(subject.study, step)
    table = stage.table
    if transformation is None and table.name == "optax":
        transformation = table.method(table.stated_rate, table.profile).transformation()
    rate = subject.optimizer.learning_rate
    if rate is None:
        rate = _hyperparameters(state).get("learning_rate")
    if _is_stated_optimizer(state, table):
        facts = OptimizerFacts()
    elif transformation is not None and not _hyperparameters(state):
        facts = facts_of_transformation(transformation, state, step)
    else:
        facts = _facts_of_state(state, table)
    if facts.step_sizes is None:
        facts = dataclasses.replace(facts, learning_rate=rate)
        if _is_scheduled(state):
            facts = with_unseen_schedule(facts, stage, step, table.stated_rate)
    return dataclasses.replace(subject, step=step, optimizer=facts)


def facts_of_transformation(transformation: Any, state: Any, step: int) -> OptimizerFacts:
    """The rule, the schedule and the moments of an Optax optimiser that has taken the `step`."""
    method = _known_rule(transformation)
    if method is None:
        return OptimizerFacts().unknown("its updates are not those of plain Adam or plain SGD")
    counted = _parts(state, optax.ScaleByAdamState | optax.ScaleByScheduleState)
    start = step - _count(counted[0]) if counted else 0
    step_sizes = functools.partial(_step_sizes, transformation, _KNOWN_RULES[method], start)
    adams = _parts(state, optax.ScaleByAdamState)
    moments = _moments(adams[0]) if adams else None
    if moments is not None:
        moments = moments._replace(means=None)
    scheduled = bool(_parts(state, optax.ScaleByScheduleState))
    return OptimizerFacts(method, step_sizes=step_sizes, scheduled=scheduled, moments=moments)


def _facts_of_state(state: Any, table: StageTable) -> OptimizerFacts:
    """What the structure of a state shows, and any hyperparameters that were injected into it."""
    injected = _hyperparameters(state)
    facts = OptimizerFacts()
    parts = _chained(state)
    is_one_rule = len(parts) == 2 and isinstance(parts[1], _STEP_SIZE_STATES)
    if is_one_rule and isinstance(parts[0], optax.ScaleByAdamState):
        for name, usual in _ADAM_CONSTANTS.items():
            if not np.isclose(injected.get(name, usual), usual, rtol=1e-6, atol=0):
                return facts.unknown(f"its {name} is {injected[name]:.6g}, and Adam's is {usual}")
        return dataclasses.replace(facts, method="adam", moments=_moments(parts[0]))
    if is_one_rule and isinstance(parts[0], optax.EmptyState):
        if table.name == "gd":
            return facts
        return facts.unknown(f"its state holds nothing, and the study states {table.method.label}")
    listed = ", ".join(type(part).__name__ for part in parts)
    return facts.unknown(f"its state ({listed}) is not that of plain Adam or plain SGD")


def _is_stated_optimizer(state: Any, table: StageTable) -> bool:
    """Whether the study names Muon or L-BFGS, and the state is of that kind."""
    wanted = _OTHER_STATES.get(table.name)

    def is_wanted(part: Any) -> bool:
        return type(part).__name__ == wanted

    return any(map(is_wanted, jax.tree.leaves(state, is_wanted)))


def _is_scheduled(state: Any) -> bool:
    """Whether the state shows that the step size follows a schedule."""
    injected = _parts(state, _INJECTED)
    return bool(_parts(state, optax.ScaleByScheduleState)) or any(
        "learning_rate" in part.hyperparams_states for part in injected
    )


def _parts(state: Any, kind: Any) -> list[Any]:
    """The parts of a state that are of this kind, at any depth."""

    def is_wanted(part: Any) -> bool:
        return isinstance(part, kind)

    return [part for part in jax.tree.leaves(state, is_wanted) if is_wanted(part)]


def _chained(state: Any) -> list[Any]:
    """The states of the transformations in a chain, without wrappers that change no update."""
    if isinstance(state, _INJECTED | optax.ApplyIfFiniteState):
        return _chained(state.inner_state)
    if type(state) in (tuple, list):
        return [part for link in state for part in _chained(link)]
    return [state]


def _hyperparameters(state: Any) -> dict[str, float]:
    """The numbers that `optax.inject_hyperparams` keeps in a state."""
    found = {}
    for part in _parts(state, _INJECTED):
        for name, value in part.hyperparams.items():
            if np.size(number := jax.tree.leaves(value)[0]) == 1:
                found[name] = float(number)
    return found


def _count(part: Any) -> int:
    return int(jax.tree.leaves(part.count)[0])


def _moments(adam: Any) -> Moments | None:
    """Copies of Adam's moments, since a training step may overwrite the arrays of its state."""
    if not _count(adam):
        return None
    squares, means = ([np.array(a) for a in jax.tree.leaves(tree)] for tree in (adam.nu, adam.mu))
    return Moments(_count(adam), squares, means=means)


def _known_rule(transformation: Any) -> str | None:
    """The study's name for the rule whose updates the transformation gives, up to the step size.

    The gradients that it is tried on span many sizes, so that clipping and another ε show. The
    parameters are large, so that weight decay does.
    """
    sizes = np.geomspace(1e-10, 1e6, 18).reshape(3, 6)
    gradients = sizes * np.random.default_rng(0).normal(size=(_PROBED_STEPS, *sizes.shape))
    params = jnp.full(sizes.shape, 1e3)

    def updates(rule: Any) -> np.ndarray:
        state, found = rule.init(params), []
        for gradient in gradients:
            update, state = rule.update(jnp.asarray(gradient), state, params)
            found.append(np.ravel(update))
        return np.array(found)

    try:
        theirs = updates(transformation)
    except Exception:  # the user's code, which may need its own parameters or more arguments
        return None
    for name, rule in _KNOWN_RULES.items():
        ours = updates(rule)
        step_sizes = np.median(theirs / ours, axis=1, keepdims=True)
        if step_sizes.max() > 0 and np.allclose(theirs, step_sizes * ours, rtol=1e-4, atol=0):
            return name
    return None


def _step_sizes(transformation: Any, rule: Any, start: int, steps: np.ndarray) -> np.ndarray:
    """The transformation's updates at these `steps`, over those of its `rule` at a step size of 1.

    Its own count of steps began at `start`.
    """
    one = jnp.ones(1)

    def update(optimizer: Any, count: Any) -> Any:
        def counted(leaf: Any) -> Any:
            return count.astype(leaf.dtype) if jnp.issubdtype(leaf.dtype, jnp.integer) else leaf

        return optimizer.update(one, jax.tree.map(counted, optimizer.init(one)), one)[0][0]

    counts = jnp.asarray(np.maximum(steps - start, 0))
    return np.asarray(jax.vmap(lambda n: update(transformation, n) / update(rule, n))(counts))


def in_order_of(params: Any, arrays: list[Any]) -> list[np.ndarray]:
    """The `arrays` of an optimiser's state that belong to the model's `params`."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(params)]
    given = [np.asarray(array, float_type()) for array in arrays]
    if len(given) > len(shapes):  # as where the unknowns are trained with the network
        given = [array for array in given if array.shape in shapes]
    if [array.shape for array in given] != shapes:
        raise InputError("optimizer_state: its arrays do not have the shapes of the model's")
    return given


def adam_state_of(moments: Moments, state: Any) -> Any:
    """The state that pinntk's own Adam would have, for a `state` of parameters and unknowns.

    An unknown whose mean square is not given gets the median of the parameters'.
    """
    given = in_order_of(state[0], moments.squares)
    typical = np.median(np.concatenate([square.ravel() for square in given]))
    unknowns = {n: np.asarray(moments.unknowns.get(n, typical), float_type()) for n in state[1]}
    squares = jax.tree.unflatten(jax.tree.structure(state[0]), given), unknowns
    count = np.int32(moments.steps)
    adam = optax.ScaleByAdamState(count, jax.tree.map(np.zeros_like, squares), squares)
    return adam, optax.ScaleByScheduleState(count)
