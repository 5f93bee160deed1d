"""Reads a model that the user has trained, with its loss, from the arguments of a job."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

from pinntk.api.options import Options
from pinntk.errors import InputError
from pinntk.interop.residuals import Residuals
from pinntk.interop.subject import Subject
from pinntk.jobs import arguments
from pinntk.networks.adapters import libraries
from pinntk.study.load import load_study
from pinntk.study.schema import Study


def is_own_code(study: Any) -> bool:
    """Whether the loss is the user's own code, as in `Residuals` or a DeepXDE model."""
    return isinstance(study, Residuals) or "deepxde" in libraries(study)


@contextlib.contextmanager
def subject_of(
    study: Any,
    options: Options,
    points: Mapping[str, Any] | None,
    unknowns: Mapping[str, float] | None,
    fewest_points: int = 0,
) -> Iterator[Subject]:
    """Sets the job's precision, and gives the subject. The arguments are those of `diagnose`.

    An equation of `Residuals` that is known only among its own points gets `fewest_points`.
    """
    from_deepxde, overrides = "deepxde" in libraries(study), options.overrides or {}
    if from_deepxde != (options.model is None):
        lack = (
            "a DeepXDE model brings its own" if from_deepxde else "give the model that you trained"
        )
        raise InputError(f"model: {lack}")
    stated: Study | Residuals | None = None
    if from_deepxde:
        arguments.refuse("a DeepXDE model brings its own", points=points, unknowns=unknowns)
    elif isinstance(study, Residuals):
        arguments.refuse(arguments.READS_ITS_UNKNOWNS, unknowns=unknowns)
        stated = study
    else:
        stated = load_study(study, overrides)
    with options.model_in_its_precision(stated) as (own, notes):
        arguments.warn_of_idle_overrides(overrides, study if from_deepxde else own)
        arguments.warn_of_idle_seed(options.seed, study if from_deepxde else options.model)
        arguments.warn_of_idle_engine(options.engine)
        if stated is None:
            from pinntk.interop.deepxde.reader import Reading

            subject = Reading(study).subject()
        elif isinstance(stated, Residuals):
            subject = stated._subject(own, points, fewest_points)
        else:
            is_a_file = isinstance(study, str | os.PathLike)
            values = arguments.trained_unknowns if is_a_file else arguments.found_unknowns
            subject = Subject(
                stated, own, 0, points, unknowns=values(stated, own, unknowns, overrides)
            )
            subject = arguments.with_unseen_unknowns(subject)
        yield dataclasses.replace(subject, notes=(*notes, *subject.notes))
