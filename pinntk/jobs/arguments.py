"""Checks that no argument of a job is passed over in silence.

An argument is refused where its user would take the result for one that had used it. Where the
result is still the one that was asked for, a warning says that the argument had no effect.
"""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from pinntk.errors import InputError
from pinntk.interop.subject import Subject
from pinntk.networks.model import ignores_seed
from pinntk.networks.network_set import is_network_key
from pinntk.networks.trained import TrainedModel
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study

_log = logging.getLogger(__name__)
READS_ITS_UNKNOWNS = (
    "Residuals read their unknowns from your PyTorch functions, and have none in JAX"
)


def refuse(reason: str, **arguments: Any) -> None:
    """Raises `InputError` for the first of these arguments that was given."""
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, Mapping) and not value):
            raise InputError(f"{name}: it would have no effect, since {reason}")


def require_networks_used(experiment: Experiment, *, base: bool, finite: bool) -> None:
    """Refuses, or warns of, a user's `model` or `stax` network that a job would ignore.

    `base` says whether the job uses the infinite-width kernel or that of a `[kernel]` table, and
    `finite` whether it uses the kernel of a real network.
    """
    prior, model, stax = experiment.study.kernel, experiment.own_model, experiment.stax
    if base and prior is not None and not prior.from_network:
        reason = "the study's [kernel] table gives the kernel"
        if finite and model is not None:
            if stax is not None:
                _log.warning("stax has no effect, since %s.", reason)
        else:
            refuse(reason, model=None if finite else model, stax=stax)
    if not base and model is None:
        refuse("the finite kernel is that of [network], or of your `model`", stax=stax)
    if not base:
        warn_of_idle_engine(experiment.engine)


def warn_of_idle_engine(engine: str) -> None:
    """Warns of an `engine` that was chosen for a job with no infinite-width kernel."""
    if engine != "auto":
        _log.warning("The engine has no effect, since it is that of the infinite-width kernel.")


def warn_of_idle_overrides(overrides: Mapping[str, Any], model: Any) -> None:
    for key in overrides:
        if model is not None and is_network_key(key):
            _log.warning("%s has no effect on your own model.", key)


def warn_of_idle_seed(seed: int, model: Any) -> None:
    if seed and ignores_seed(model):
        _log.warning(
            "The seed has no effect on the weights of your model. A function that builds it is "
            "passed the seed if it has a `seed` parameter."
        )


def warn_of_idle_target(overrides: Mapping[str, Any], job: str) -> None:
    if "target" in overrides:
        _log.warning("The target has no effect, since %s gives no verdict.", job)


def trained_unknowns(
    study: Study, model: Any, given: Mapping[str, float] | None, overrides: Mapping[str, Any]
) -> dict[str, float]:
    """The values of the study's unknowns at which `model` is to be judged.

    `[unknowns]` has the values that training starts from, at which even an exact model would fail.
    So each must be `given`, be set by the `overrides`, or come with a model that pinntk trained.
    """
    values = found_unknowns(study, model, given, overrides)
    if lacking := [name for name in study.unknowns if name not in values]:
        flags = " ".join(f"--unknown {name}=VALUE" for name in lacking)
        keywords = ", ".join(f'"{name}": value' for name in lacking)
        raise InputError(
            f"unknowns: the study has only the starting value of {', '.join(lacking)}; give what "
            f"your training found, with {flags} or, in Python, unknowns={{{keywords}}}"
        )
    return values


def found_unknowns(
    study: Study, model: Any, given: Mapping[str, float] | None, overrides: Mapping[str, Any]
) -> dict[str, float]:
    """The trained values of the unknowns, as far as they are known."""
    carried = model.unknowns if isinstance(model, TrainedModel) else {}
    values = {}
    for name in study.unknowns:
        if f"unknowns.{name}" in overrides or name in overrides.get("unknowns", {}):
            values[name] = study.unknowns[name]
        elif name in carried:
            values[name] = carried[name]
    return values | dict(given or {})


def with_unseen_unknowns(subject: Subject) -> Subject:
    """Marks the unknowns whose trained values were not given, with a warning and a note.

    They are taken at the study's own values, since a program may have put the trained ones there.
    """
    values = subject.study.unknowns
    unseen = tuple(name for name in values if name not in (subject.unknowns or {}))
    if not unseen:
        return subject
    stated = [f"{name} = {values[name]}" for name in unseen]
    note = (
        f"The model is judged at the study's own {', '.join(stated)}. If that is where training "
        "started, pass the trained values as `unknowns`."
    )
    _log.warning("%s", note)
    return dataclasses.replace(subject, unseen=unseen, notes=(*subject.notes, note))
