"""What an Optax state says of the optimiser, and the memory that pinntk's Adam would have."""

import dataclasses
from typing import Any

import jax
import numpy as np
import optax

from pinntk.bridges.subject import Moments, Subject
from pinntk.errors import InputError
from pinntk.resources import float_type
from pinntk.studies.loading import load_study

_UNKNOWN = "The optimiser's state is not Adam's, so the study's [training] table stands for it."


def with_state(subject: Subject, state: Any) -> Subject:
    """`state` may also be an `nnx.Optimizer`, or a Flax `TrainState`."""
    state = getattr(state, "opt_state", state)

    def find(kind: Any) -> list[Any]:
        return [part for part in jax.tree.leaves(state, kind) if kind(part)]

    adam = find(lambda part: isinstance(part, optax.ScaleByAdamState))
    injected = find(lambda part: "learning_rate" in getattr(part, "hyperparams", ()))
    if injected and subject.learning_rate is None:
        rate = jax.tree.leaves(injected[0].hyperparams["learning_rate"])[0]
        subject = dataclasses.replace(subject, learning_rate=float(rate))
    if len(adam) != 1:
        return dataclasses.replace(subject, notes=(*subject.notes, _UNKNOWN))
    count, study = int(jax.tree.leaves(adam[0].count)[0]), subject.study
    if study.training.name != "adam":
        study = load_study(study, {"training.optimizer": "adam"})
    moments = Moments(count, jax.tree.leaves(adam[0].nu)) if count else None
    return dataclasses.replace(subject, study=study, step=subject.step or count, moments=moments)


def memory_of(moments: Moments, state: Any) -> Any:
    """For a `state` of parameters and unknowns. An unknown without a mean gets the typical one."""
    leaves, structure = jax.tree.flatten(state[0])
    given, shapes = (
        [np.asarray(a, float_type()) for a in moments.squares],
        [a.shape for a in leaves],
    )
    if len(given) > len(leaves):  # as where the unknowns are trained with the network
        given = [square for square in given if square.shape in shapes]
    if [square.shape for square in given] != shapes:
        raise InputError("optimizer_state: its arrays do not have the shapes of the model's")
    typical = np.median(np.concatenate([square.ravel() for square in given]))
    unknowns = {n: np.asarray(moments.unknowns.get(n, typical), float_type()) for n in state[1]}
    squares, count = (jax.tree.unflatten(structure, given), unknowns), np.int32(moments.steps)
    adam = optax.ScaleByAdamState(count, jax.tree.map(np.zeros_like, squares), squares)
    return adam, optax.ScaleByScheduleState(count)
