"""Checks a translated loss against PyTorch's own values and gradients, with the real module."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from pinntk.errors import InputError, cause_of, located
from pinntk.interop.pytorch.operator import Operator
from pinntk.interop.pytorch.term import Term
from pinntk.networks.adapters.pytorch import in_pytorch_layout, trained
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply

_GRADIENTS = 3  # random sums of the rows, whose gradients are compared


class Trial(NamedTuple):
    """A call of the term `name` at the points `given`.

    Its residuals should be the sum of its `operators`, each at its own array of `points`.
    """

    name: str
    term: Term
    given: np.ndarray
    operators: list[Operator]
    points: list[np.ndarray]


def require_same(trials: list[Trial], model: Model) -> None:
    """Refuses a term whose residuals, or their changes with the parameters, are not PyTorch's."""
    random = np.random.default_rng(0)

    def change_of(weights: Any) -> np.ndarray:
        size = np.sqrt(np.mean(np.square(weights))) or 0.1
        return (size * random.standard_normal(weights.shape)).astype(weights.dtype)

    change = jax.tree.map(change_of, jax.device_get(model.params))
    variables = trials[0].term.variables
    by_unknown = {n: random.uniform(0.5, 1) * (abs(v.value) or 1) for n, v in variables.items()}
    indices = multi.ordered(i for one in trials for part in one.operators for i in part.indices)
    points = [each for one in trials for each in one.points]
    everywhere = np.concatenate(points, dtype=float_type())
    found = cheaply(_derivatives, model, everywhere, change, indices=indices)
    ends = np.cumsum([len(each) for each in points])
    tables = iter(np.split(np.array(jax.device_get(found), np.float64), ends[:-1], axis=1))
    for trial in trials:
        with located(f"terms.{trial.name}"):
            parts = zip(trial.operators, trial.points, strict=True)
            ours = sum(_ours(*part, next(tables), indices, by_unknown) for part in parts)
            _compare(trial, np.asarray(ours), in_pytorch_layout(change), by_unknown)


@functools.partial(jax.jit, static_argnames="indices")
def _derivatives(model: Model, points: Any, change: Any, indices: multi.Indices) -> Any:
    """The fields' derivatives at the points, and their slopes along a `change` of the weights."""

    def table(params: Any) -> Any:
        return jax.vmap(lambda x: derivatives(model.with_params(params), x, indices).T)(points)

    return jax.jvp(table, (model.params,), (change,))


def _ours(
    operator: Operator,
    points: np.ndarray,
    table: np.ndarray,
    indices: multi.Indices,
    by_unknown: Mapping[str, float],
) -> np.ndarray:
    """An operator's rows, their change, and the sizes of the parts that make up each row."""
    values, changes = table[..., [indices.index(index) for index in operator.indices]]
    unknowns = {name: variable.value for name, variable in operator.code.variables.items()}
    residuals, slopes, in_unknowns = operator.tangent(operator.keys(points), values, unknowns)
    change = np.einsum("pefi,pfi->pe", slopes, changes)
    change += in_unknowns @ np.array([by_unknown[name] for name in sorted(unknowns)])
    sizes = np.einsum("pefi,pfi->pe", np.abs(slopes), np.abs(values) + np.abs(changes))
    return np.array([residuals.T.ravel(), change.T.ravel(), sizes.T.ravel()])


def _compare(
    trial: Trial, ours: np.ndarray, change: list[np.ndarray], by_unknown: Mapping[str, float]
) -> None:
    term, (residuals, changes, sizes) = trial.term, ours
    try:
        rows = term.as_written(trial.given)
    except Exception as error:  # the user's code, so any kind
        raise InputError(f"it cannot be called on other points: {cause_of(error)}") from None
    theirs = rows.detach().cpu().double().numpy()
    if not np.isfinite(theirs).all():
        return  # which the diagnosis explains
    epsilon = max(torch.finfo(term.network.weights[0].dtype).eps, np.finfo(float_type()).eps)
    allowed = 3 * epsilon**0.5 * np.linalg.norm(sizes + np.abs(residuals) + np.abs(changes))
    if theirs.shape != residuals.shape or not np.linalg.norm(theirs - residuals) <= allowed:
        raise _refusal("values")

    used = set(map(id, term.network.weights))
    pairs = zip(trained(term.network.module), change, strict=True)
    moves = [(weight, by) for weight, by in pairs if id(weight) in used]
    for name, (tensor, number, _) in term.variables.items():
        moves.append((tensor, by_unknown[name] * np.eye(tensor.numel())[number]))
    for mix in np.random.default_rng(0).standard_normal((_GRADIENTS, len(theirs))):
        gradients = torch.autograd.grad(
            rows, [t for t, _ in moves], rows.new_tensor(mix), True, materialize_grads=True
        )
        parts = zip(gradients, moves, strict=True)
        slope = sum(np.vdot(g.detach().cpu().double().numpy(), by) for g, (_, by) in parts)
        if not abs(slope - mix @ changes) <= allowed:
            raise _refusal("gradients")


def _refusal(what: str) -> InputError:
    return InputError(
        f"as pinntk reads it, its {what} are not those that PyTorch computes, so no result is "
        "given. Each residual must be a fixed function of the module's outputs and their "
        "derivatives at one point. You can state the term in a study instead"
    )
