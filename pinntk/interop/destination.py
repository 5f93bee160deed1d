"""A user's model as the place into which trained weights are written, and that of a JAX model."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import flax
import jax
import numpy as np
from flax import linen, nnx

from pinntk.errors import InputError
from pinntk.networks.embedding import Bounds
from pinntk.networks.model import Model, as_model
from pinntk.util import named_arrays

Arrays = Mapping[str, np.ndarray]

STORED_WEIGHTS = "model/params"  # the start of their names among a result's arrays


class Destination(abc.ABC):
    """A model that is to get a result's weights. Only `write` changes anything of the user's."""

    @abc.abstractmethod
    def network(self, arrays: Arrays, bounds: Bounds, fields: int) -> Model:
        """The model as it would be after `write`, with its own untrained arrays.

        It has the weights among a result's `arrays`, rounded to its own types. It is refused if it
        has another shape, or if those types cannot hold them.
        """

    @abc.abstractmethod
    def write(self, network: Model) -> Any:
        """Gives the user's model with the weights of what `network` returned."""


@dataclasses.dataclass(frozen=True)
class JaxDestination(Destination):
    """An NNX module, which is changed in place, or an Equinox module or a pair, which is copied."""

    model: Any

    def __post_init__(self) -> None:
        if isinstance(self.model, linen.Module):
            raise InputError("model: a Linen module holds no weights; give (module, variables)")

    def network(self, arrays: Arrays, bounds: Bounds, fields: int) -> Model:
        network = as_model(self.model, bounds, fields)
        stored = stored_weights(network, arrays)
        names = named_arrays.named("params", stored)
        leaves, structure = jax.tree.flatten(stored)
        rounded = map(rounded_like, self._trained_leaves(stored), leaves, names)
        return network.with_params(jax.tree.unflatten(structure, list(rounded)))

    def write(self, network: Model) -> Any:
        params = self._as_in_model(network.params)
        if isinstance(self.model, nnx.Module):
            nnx.update(self.model, _replaced(self._state(), params))
            return self.model
        if not isinstance(self.model, tuple | list):
            return _replaced(self.model, params)
        function, tree = self.model
        if _has_params(tree) and not _has_params(params):
            tree = flax.core.copy(tree, {"params": _replaced(tree["params"], params)})
        else:
            tree = _replaced(tree, params)
        if hasattr(self.model, "_make"):  # a named tuple
            return self.model._make([function, tree])
        return type(self.model)([function, tree])

    def _state(self) -> Any:
        """The user's tree that holds the weights."""
        if isinstance(self.model, nnx.Module):
            return nnx.state(self.model, nnx.Param)
        return self.model[1] if isinstance(self.model, tuple | list) else self.model

    def _as_in_model(self, params: Any) -> Any:
        """The parameters without any wrapper that `as_model` has put around the user's."""
        state = self._state()
        if isinstance(self.model, nnx.Module):
            return jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(params))
        return params["params"] if _has_params(params) and not _has_params(state) else params

    def _trained_leaves(self, params: Any) -> list[Any]:
        """The user's own leaves that correspond to those of `params`, in the same order."""
        state, params = self._state(), self._as_in_model(params)
        if _has_params(state) and not _has_params(params):  # one of Linen's collections
            state = state["params"]

        def leaf(new: Any, old: Any) -> Any:
            return None if new is None else old

        return jax.tree.leaves(jax.tree.map(leaf, params, state, is_leaf=_is_none))


def stored_weights(network: Model, arrays: Arrays) -> Any:
    """The weights among a result's `arrays`, as a tree like the network's parameters."""
    try:
        return named_arrays.filled(STORED_WEIGHTS, network.params, arrays)
    except ValueError as error:
        raise another_shape(str(error).removeprefix(f"{STORED_WEIGHTS}/")) from None


def another_shape(difference: str) -> InputError:
    return InputError(f"model: it has another shape than the one that was trained: {difference}")


def require_finite(name: str, values: Any, own_type: Any) -> None:
    """Refuses `values` that are not finite now that they have been rounded to `own_type`."""
    if not np.isfinite(values).all():
        raise InputError(
            f"model: the trained values of {name} are not finite in {own_type}; give a model of a "
            "wider type"
        )


def rounded_like(old: Any, values: Any, name: str) -> np.ndarray:
    """The `values`, rounded to the type of the leaf `old` and then widened again."""
    own_type, values = getattr(old, "dtype", np.dtype(float)), np.asarray(values)
    with np.errstate(over="ignore"):
        rounded = values.astype(own_type).astype(values.dtype)
    require_finite(name, rounded, own_type)
    return rounded


def like(old: Any, values: Any) -> Any:
    """The `values` as a leaf of the same kind, type and device as `old`."""
    if not isinstance(old, jax.Array):
        return np.array(values, old.dtype) if isinstance(old, np.ndarray) else type(old)(values)
    values = np.asarray(values).astype(old.dtype)
    # A leaf in float64 stays so, even if the program has since switched float64 off.
    with jax.enable_x64(True), jax.default_device(min(old.devices(), key=lambda one: one.id)):
        return jax.device_put(values, old.sharding if old.committed else None)


def _replaced(tree: Any, params: Any) -> Any:
    """The user's `tree` with the leaves of `params`, which has None for all that is not trained."""

    def leaf(new: Any, old: Any) -> Any:
        return old if new is None else like(old, new)

    return jax.tree.map(leaf, params, tree, is_leaf=_is_none)


def _is_none(node: Any) -> bool:
    return node is None


def _has_params(tree: Any) -> bool:
    """Whether a tree has an entry "params", as the variables of a Linen module do."""
    return isinstance(tree, Mapping) and "params" in tree
