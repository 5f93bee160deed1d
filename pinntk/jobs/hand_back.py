"""Writes a result's trained weights and unknowns into the user's own model.

Everything is checked before anything is written, so a model that is refused stays as it was.
"""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import linen, nnx

from pinntk.errors import InputError
from pinntk.interop.destination import Destination, JaxDestination, stored_weights
from pinntk.interop.variables import Variable
from pinntk.jobs import stored_model
from pinntk.networks.adapters import libraries
from pinntk.networks.model import Model
from pinntk.problem.space import Space
from pinntk.results.files import Stored
from pinntk.util import named_arrays
from pinntk.util.devices import placed
from pinntk.util.precision import computing

_log = logging.getLogger(__name__)
_DEEPXDE_TITLE = "DeepXDE model"
_SAME_IN_FLOAT32 = 1e-6  # the relative distance of one constant that was computed in two types


def handed_back(
    result: Stored,
    model: Any,
    tensors: Mapping[str, Any],
    variables: Mapping[str, Variable],
    ansatz: Mapping[str, Any],
) -> Any:
    """The user's `model` with the result's weights; see `Result.load_into`.

    `tensors` are those that the user has named for unknowns. `variables` are those from which the
    unknowns were read.
    """
    _require_one_own_network(result)
    for name, tensor in tensors.items():
        if "torch" not in libraries(tensor):
            raise InputError(f"unknowns: {name} needs a floating-point PyTorch tensor")
    values, places = stored_model.stored_unknowns(result), result.summary.get("unknown_places", {})
    from_deepxde = result["study"].get("title") == _DEEPXDE_TITLE
    if from_deepxde:
        places = {name: {"parameter": None, "entry": 0} for name in values} | places
    module, own = model, {}
    if "deepxde" in libraries(model) and hasattr(model, "net"):
        from pinntk.interop.deepxde.destination import variables_of

        module, own = model.net, variables_of(model, values, from_deepxde)
    destination: Destination
    if "torch" in libraries(module) and hasattr(module, "named_parameters"):
        from pinntk.interop.pytorch.destination import ModuleDestination

        destination, tensors = ModuleDestination(module), {**own, **tensors}
    elif module is not model:
        from pinntk.interop.deepxde.destination import OnJaxDestination

        destination = OnJaxDestination(model, {name: values[name] for name in own})
        module, places = None, {}
    else:
        _require_jax_model(model)
        destination, module = JaxDestination(model), None
    network = _checked_network(result, destination, ansatz)
    if module is None and not tensors:
        if places:
            _log.warning("The weights were written, but not the unknowns: %s.", values)
        return destination.write(network)

    from pinntk.interop.pytorch import unknown_tensors

    assignments = unknown_tensors.assignments(values, places, module, tensors, variables)
    written = destination.write(network)
    for assignment in assignments:
        assignment.write()
    unknown_tensors.warn_of_unwritten(values, places, assignments)
    return written if module is None else model


def _require_one_own_network(result: Stored) -> None:
    if not result["own_model"]:
        raise InputError(
            "model: this result trained the study's own [network], and not a model of yours. Use "
            "result.model or result.predict, or run the job again with model=..."
        )
    if (windows := result["study"]["training"]["windows"]) > 1:
        raise InputError(
            f"model: this result joins {windows} networks, one for each window of time, and one "
            "model cannot hold them. Use result.model or result.predict, or train with one window"
        )


def _require_jax_model(model: Any) -> None:
    is_pair = isinstance(model, tuple | list) and len(model) == 2 and callable(model[0])
    is_module = isinstance(model, nnx.Module | linen.Module) or "equinox" in libraries(model)
    if not (is_pair or is_module):
        raise InputError(
            "model: expected a DeepXDE model, a module of PyTorch, NNX or Equinox, "
            f"(linen_module, variables) or (apply, params), not {type(model).__name__}"
        )


def _checked_network(result: Stored, destination: Destination, ansatz: Mapping[str, Any]) -> Model:
    """The user's model as it will be, which is refused unless it is the function that was trained.

    That is tested with the weights as they are stored, so that their rounding plays no part.
    """
    with computing(result["precision"]):
        study = stored_model.stored_study(result, ansatz)
        space = Space.of(study)
        network = destination.network(result.arrays, space.box.bounds, len(study.fields))

        def evaluator(params: Any, frozen: Any) -> Any:
            params, frozen = jax.tree.map(placed, (params, frozen))
            changed = dataclasses.replace(network, params=params, frozen=frozen)
            return stored_model.evaluator_of(result, study, space, changed)

        unrounded = stored_weights(network, result.arrays), _unrounded(network.frozen, result)
        gap = stored_model.distance_from_stored(evaluator(*unrounded), result)
        if gap is not None:
            raise InputError(
                f"model: with the trained weights it is up to {gap:.2g} away from the stored "
                "solution, so it is another function than the one that was trained. It needs the "
                "same activations and transforms, and the same untrained arrays, such as a random "
                "Fourier matrix or a frozen layer. Give the model that was trained, build this one "
                "with the same seed, or first copy those arrays into it"
            )
        points, solution = stored_model.checked_points(result)
        values = evaluator(network.params, network.frozen).predict(points)
    _warn_of_rounding(result, np.linalg.norm(values - solution), np.linalg.norm(solution))
    return network


def _unrounded(frozen: Any, result: Stored) -> Any:
    """A model's untrained arrays, with the stored ones for those that differ only by their type."""
    try:
        stored = named_arrays.filled("model/frozen", frozen, result.arrays)
    except ValueError:  # so the model is written in another way, and its values must tell
        return frozen

    def chosen(own: Any, theirs: Any) -> Any:
        if not jax.numpy.issubdtype(own.dtype, np.floating):
            return own
        size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        return theirs if np.allclose(own, theirs, rtol=0, atol=_SAME_IN_FLOAT32 * size) else own

    return jax.tree.map(chosen, frozen, stored)


def _warn_of_rounding(result: Stored, change: Any, size: Any) -> None:
    """Warns if the model's own type moves the solution by more than the error that is reported."""
    reported = (result.summary.get("diagnosis") or {}).get("present_error")
    least = np.finfo(result["precision"]).eps ** 0.5  # which is the job's own round-off
    if reported is not None and size and change > max(reported, least) * size:
        _log.warning(
            "Rounding the weights to the model's own type changes the solution by %.2g of its "
            "size, which is more than the reported error of %.2g. Use a model in float64.",
            change / size,
            reported,
        )
