"""The folder that a job writes in, and the result that it gives back."""

import os
from collections.abc import Sequence
from typing import Any

from pinntk.api.result import Result
from pinntk.interop.subject import Subject
from pinntk.results import names
from pinntk.results.folder import RunFolder
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.inputs import input_files

Folder = str | os.PathLike[str] | None


def folder_for(
    experiment: Experiment, source: Any, out: Folder, needed: Sequence[str] = names.RUN_FILES
) -> RunFolder:
    """A job's folder, checked before any computing."""
    experiment.checked()  # first, so that a study at fault leaves no empty folder behind
    folder = RunFolder(out, input_files(source, experiment.study))
    folder.prepare(needed)
    return folder


def result_of(record: Record, experiment: Experiment, subject: Subject | None = None) -> Result:
    """A record as a result, with the user's own code that its model needs."""
    return Result.of(
        record,
        own_model=None if experiment.own_model is None else experiment.model,
        ansatz=experiment.study.ansatz,
        variables=subject.variables if subject else {},
    )
