"""Sets up a cure, from a study or from a user's own code, and keeps its results."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pinntk.api.options import Options
from pinntk.api.outputs import Folder, folder_for, result_of
from pinntk.api.result import Result
from pinntk.api.subjects import is_own_code, subject_of
from pinntk.cures import recipe
from pinntk.cures.cured_study import NO_FILE, CuredStudy
from pinntk.cures.job import run_cure
from pinntk.cures.overrides import data_terms
from pinntk.errors import require_known
from pinntk.interop.subject import Subject
from pinntk.jobs import arguments
from pinntk.jobs.diagnose import in_users_terms, with_variables
from pinntk.results import names
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study
from pinntk.study.snapshot import Snapshot
from pinntk.study.write import Draft
from pinntk.util.programs.choice import FEW, seldom

_TARGET = 0.01  # for a study that states none


def cured(
    study: Any,
    options: Options,
    seconds: float,
    out: Folder,
    points: Mapping[str, Any] | None,
    unknowns: Mapping[str, float] | None,
) -> Result:
    """The result of `pinntk.cure`."""
    began = time.monotonic()
    if is_own_code(study):
        has_target = "target" in options.changes
    else:
        has_target = "target" in load_study(study, options.changes).model_fields_set
        options = _with_unknowns(study, options, unknowns)
    if not has_target:
        options = dataclasses.replace(options, target=_TARGET)
    draft = None
    if out is not None and not is_own_code(study):
        draft = CuredStudy(Draft(study), options.changes, Path(out))

    def keep(record: Record, changes: Mapping[str, Any], final: bool) -> Record:
        texts = {}
        if subject is not None:
            findings = in_users_terms(record.findings, subject.study, subject)
            record = with_variables(record.changed(findings=findings), subject)
        elif draft is not None and (text := draft.text(record, changes)) is not None:
            texts[names.CURED] = text
        elif draft is not None:
            record = record.adding(notes=[NO_FILE])
        if out is not None:
            result = Result.of(record)
            texts |= {names.REPORT: result.html()} if final else {}
            folder.write(result, final=final, extra=lambda: texts)
        return record

    with _set_up(study, options, points, unknowns) as (experiment, subject):
        arguments.require_networks_used(experiment, base=True, finite=True)
        folder = folder_for(experiment, study, out, [*names.RUN_FILES, names.CURED])
        is_open_ended = experiment.own_model is not None and not has_target
        record = run_cure(experiment, seconds, began, folder, keep, is_open_ended)
        return result_of(record, experiment, subject)


def _with_unknowns(study: Any, options: Options, given: Mapping[str, float] | None) -> Options:
    """The options, with overrides that start each unknown at its present value."""
    overrides, stated = options.overrides or {}, load_study(study, options.changes)
    require_known("unknowns", given, stated.unknowns)
    values = arguments.found_unknowns(stated, options.model, given, overrides)
    starts = {f"unknowns.{name}": float(value) for name, value in values.items()}
    return dataclasses.replace(options, overrides={**overrides, **starts})


@contextlib.contextmanager
def _set_up(
    study: Any, options: Options, points: Mapping[str, Any] | None, unknowns: Any
) -> Iterator[tuple[Experiment, Subject | None]]:
    """Sets the job's precision, and gives its experiment. The user's own code is a subject too."""
    if not is_own_code(study):
        with options.experiment(study) as experiment:
            if points:  # of which only those of observations are kept
                data = data_terms(experiment.replace(points=points).checked())
                experiment = experiment.replace(
                    points={n: x for n, x in points.items() if n in data}
                )
            yield experiment, None
        return
    with contextlib.ExitStack() as stack:
        with seldom(FEW):
            reading = subject_of(study, options, points, unknowns, recipe.POINTS_AMONG_OWN)
            subject = stack.enter_context(reading)
            # The user's own training is not repeated.
            stated = load_study(subject.study, {"training": {"steps": 0}} | options.changes)
            experiment = Experiment(
                stated, options.seed, options.engine, subject.model, options.stax
            )
            if subject.check:
                own = Snapshot.at_start(experiment.replace(points=subject.points))
                subject.check(own.network.losses(own.experiment.problem.terms))
        yield experiment.replace(given_model=subject.model, notes=subject.notes), subject
