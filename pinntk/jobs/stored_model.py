"""The trained network in a result's arrays, and the model that is made from them again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from pinntk.errors import InputError
from pinntk.jobs.evaluate import Evaluator
from pinntk.networks.model import Model, as_model, made
from pinntk.networks.trained import Constrained, TrainedModel
from pinntk.networks.windows import join_windows
from pinntk.operators.ansatz import as_function
from pinntk.problem.space import Space
from pinntk.results.files import Stored
from pinntk.results.record import is_code
from pinntk.study.load import load_study
from pinntk.study.schema import Study
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.run import Checkpoint
from pinntk.util import named_arrays
from pinntk.util.devices import placed
from pinntk.util.precision import computing, float_type
from pinntk.util.sampling import sample

_NEEDED = ("fields", "domain", "define", "unknowns", "shapes", "region", "network", "networks")
_CHECKED_POINTS = 64
_ROUND_OFFS = 100


def kept(last: Checkpoint) -> dict[str, np.ndarray]:
    """The arrays that store a checkpoint's network, unknowns and optimiser state, by name."""
    (params, unknowns), frozen = last.state, last.objective.kernel.model.frozen
    arrays = named_arrays.named("model", {"params": params, "frozen": frozen, "unknowns": unknowns})
    return arrays | named_arrays.named("optimizer", last.optimizer_state)


def restored(result: Stored, own: Any = None, ansatz: Mapping[str, Any] | None = None) -> Evaluator:
    """The evaluator of the model that a result stores, checked against its stored solution.

    Code is never stored, so the user's `own` model and an `ansatz` of functions are given again.
    """
    with computing(result["precision"]):
        study = stored_study(result, ansatz or {})
        space = Space.of(study)
        network = _network(result, study, space, own)
        one_window = network.params, space.unknowns
        windows = result["study"]["training"]["windows"]
        network = join_windows(network, space.box.bounds, windows, result["training"]["joined"])
        like = {"params": network.params, "frozen": network.frozen, "unknowns": space.unknowns}
        try:
            found = jax.tree.map(placed, named_arrays.filled("model", like, result.arrays))
            optimizer_state = _optimizer_state(result, one_window)
        except ValueError as error:
            raise InputError(f"model: this is not the network that was trained: {error}") from None
        network = dataclasses.replace(network, params=found["params"], frozen=found["frozen"])
        evaluator = evaluator_of(result, study, space, network, optimizer_state)
        if (gap := distance_from_stored(evaluator, result)) is not None:
            raise InputError(
                f"model: with the stored weights it is up to {gap:.2g} away from the stored "
                "solution, so it is not the network or the ansatz that was trained"
            )
    return evaluator


def evaluator_of(
    result: Stored, study: Study, space: Space, network: Model, optimizer_state: Any = None
) -> Evaluator:
    """The evaluator of a `network` under the study's ansatz, with the result's unknowns."""
    constrained = Constrained(network.apply, as_function(study.ansatz, space.scope))
    model = TrainedModel(
        network.params,
        network.frozen,
        constrained if study.ansatz else network.apply,
        network=network,
        unknowns=stored_unknowns(result),
        optimizer_state=optimizer_state,
        step=result["training"]["steps"][-1],
        coordinates=space.box.names,
        precision=result["precision"],
    )
    return Evaluator(model, space)


def stored_unknowns(result: Stored) -> dict[str, float]:
    """The trained values of a result's unknowns, by name."""
    start = "model/unknowns/"
    return {
        n.removeprefix(start): float(a) for n, a in result.arrays.items() if n.startswith(start)
    }


def stored_study(result: Stored, ansatz: Mapping[str, Any]) -> Study:
    """The part of the study that says what the fields are. Its data are in the summary."""
    dump = result["study"]
    if lacking := [n for n, f in dump["ansatz"].items() if is_code(f) and n not in ansatz]:
        raise InputError(
            f"ansatz.{lacking[0]}: it is a Python function, and code is never stored; give it "
            f'again, as in pinntk.load(folder, ansatz={{"{lacking[0]}": function}})'
        )
    exact = {name: given for name, given in dump["exact"].items() if not is_code(given)}
    parts = {"exact": exact, "ansatz": dump["ansatz"] | dict(ansatz)}
    parts |= {key: dump.get(key, ()) for key in ("parameters", "complex")}  # which may be absent
    unused = {"terms": {"unused": {"equation": "0 = 0"}}}  # a study must have a term
    return load_study({key: dump[key] for key in _NEEDED} | parts | unused)


def _network(result: Stored, study: Study, space: Space, own: Any) -> Model:
    if result["own_model"] and own is None:
        raise InputError(
            "model: it is your own, and code is never stored; its trained weights are. Give it "
            "again, trained or not, with --model MODULE:FACTORY or pinntk.load(folder, model=...)"
        )
    if not result["own_model"] and own is not None:
        raise InputError("model: this result trained the study's own [network], so give none")
    given = (
        study.network_set.description(space.pieces) if own is None else made(own, result["seed"])
    )
    if isinstance(given, TrainedModel) and study.ansatz:  # which would be applied twice
        given = given.network
    return as_model(given, space.box.bounds, len(study.fields), result["seed"])


def _optimizer_state(result: Stored, state: Any) -> Any:
    """The state of the last stage's optimiser. That of a user's own is its arrays, by name."""
    training = result["training"]
    stored = {name: a for name, a in result.arrays.items() if name.partition("/")[0] == "optimizer"}
    step = training["steps"][-1]
    name = next(stage["optimizer"] for stage in training["stages"] if stage["last_step"] >= step)
    if not stored or name not in OPTIMIZERS:
        return stored or None
    return named_arrays.filled("optimizer", OPTIMIZERS.load(name)(1.0).init(state), stored)


def _nudged(evaluator: Evaluator) -> Evaluator:
    """The evaluator with each weight off by some round-offs, which shows how far those can move it.

    Least squares on random features can give huge weights that nearly cancel.
    """
    random, model = np.random.default_rng(0), evaluator.model
    size = _ROUND_OFFS * np.finfo(float_type()).eps

    def nudged(weights: Any) -> Any:
        return placed(np.asarray(weights) * (1 + size * random.standard_normal(weights.shape)))

    params = jax.tree.map(nudged, model.params)
    model = dataclasses.replace(model, params=params, network=model.network.with_params(params))
    return dataclasses.replace(evaluator, model=model)


def checked_points(result: Stored) -> tuple[np.ndarray, np.ndarray]:
    """Some of a result's test points, and its stored solution at them."""
    some = sample(len(result.arrays["test_points"]), _CHECKED_POINTS)
    return result.arrays["test_points"][some], result.arrays["solution"][-1][:, some]


def distance_from_stored(evaluator: Evaluator, result: Stored) -> float | None:
    """The model's largest distance from the stored solution, or None if that is only round-off."""
    points, solution = checked_points(result)
    values = evaluator.predict(points)
    gap = np.abs(values - solution).max()
    size = np.abs(result.arrays["solution"][-1]).max()
    if gap <= np.finfo(float_type()).eps ** 0.5 * size:
        return None
    return None if gap <= np.abs(_nudged(evaluator).predict(points) - values).max() else float(gap)
