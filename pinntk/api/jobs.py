"""The jobs, as Python functions. `pinntk.api.options` describes the options that they share.

A job that is given `out` writes its result in that folder. Another result that is there is moved to
a subfolder, `earlier-1` or the next such.
"""

import dataclasses
import functools
import importlib
import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from pinntk.api.options import Keywords, Options
from pinntk.api.result import Result
from pinntk.errors import InputError
from pinntk.interop.observer import Observer
from pinntk.interop.optax_state import with_state
from pinntk.interop.residuals import Residuals
from pinntk.interop.subject import Subject
from pinntk.jobs import arguments
from pinntk.jobs.analyse import run_analysis
from pinntk.jobs.diagnose import run_diagnosis
from pinntk.jobs.posterior import Posterior
from pinntk.jobs.solve import solve_study
from pinntk.jobs.spectrum import run_spectrum
from pinntk.networks.adapters import libraries
from pinntk.networks.model import FLOAT32_NOTE
from pinntk.report import second_process
from pinntk.results import names
from pinntk.results.folder import RunFolder
from pinntk.results.record import Diagnosis, Record
from pinntk.results.store import Store
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.inputs import input_files
from pinntk.study.load import Source, load_study
from pinntk.study.schema import Study
from pinntk.sweeps import grid
from pinntk.sweeps.job import Sweep
from pinntk.sweeps.scheduler import connected, workers_precision
from pinntk.util.precision import computing, float_type
from pinntk.util.programs.choice import FEW, seldom
from pinntk.util.threads import cores

if TYPE_CHECKING:
    from pinntk.api.table import Table

_log = logging.getLogger(__name__)
_UNJUDGED = "a sweep without --diagnose"
_CURE_TARGET = 0.01


Folder = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Solution(Result):
    """The result of `solve`.

    Its `posterior` gives the mean, variance and samples of the fields, or of any linear operator.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> solution = pinntk.solve(study | {"kernel": {"name": "squared_exponential"}})
        >>> round(float(solution.posterior.mean([0.5])[0]), 2)
        0.5
    """

    posterior: Posterior


def analyse(
    study: Source,
    *,
    out: Folder = None,
    train: bool = True,
    try_remedies: bool = False,
    **options: Unpack[Keywords],
) -> Result:
    """Trains a PINN, and says how wrong it is and why, beside what its kernels predict.

    Args:
        study: a study file, the name of an example, a dict or a `Study`.
        out: the folder for the result and for checkpoints, from which the same call goes on after
            an interruption.
        train: if false, only a tenth of the steps are run, and the rest is forecast.
        try_remedies: whether to train each remedy beside the original.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {
        ...     "domain": {"x": [0, 1]},
        ...     "terms": {"fit": {"equation": "u = 1 + x", "points": 8}},
        ...     "network": {"depth": 1, "width": 8, "activation": "erf"},
        ...     "training": {"optimizer": "gauss-newton", "steps": 20, "checkpoints": 2},
        ... }
        >>> pinntk.analyse(study)["diagnosis"]["verdict"]
        'success'
    """
    with Options(**options).experiment(study) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=True)
        folder = _folder_for(experiment, study, out)
        key = "" if out is None else digest.of_analysis(experiment, train)
        if checkpoints := folder.checkpoints(key):
            experiment = experiment.replace(checkpoints=checkpoints)

        def keep(so_far: Record) -> None:
            folder.write(Result.of(so_far), final=False)
            if out is not None and options.get("memory") is None and cores() > 1:
                second_process.start()

        def load_the_report() -> None:
            if out is not None:
                importlib.import_module("pinntk.report.html")

        record = run_analysis(experiment, train, try_remedies, keep, _announce, load_the_report)
        result = _result(record, experiment)
    result._keep(folder)
    if record.diagnosis:  # or else another try at the diagnosis need not train again
        folder.drop_checkpoints(key)
    return result


@seldom(FEW)
def diagnose(
    study: Any,
    model: Any = None,
    *,
    points: Mapping[str, Any] | None = None,
    unknowns: Mapping[str, float] | None = None,
    optimizer_state: Any = None,
    out: Folder = None,
    target: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    precision: str | None = None,
    engine: str = "auto",
    memory: int | str | None = None,
) -> Result:
    """Says how wrong a model that you have trained is, and why. Nothing of yours is changed.

    Args:
        study: a study that states the loss, or `Residuals`, or a compiled DeepXDE model. The last
            needs no other argument.
        model: the trained model, in any form that `as_model` takes.
        points: your collocation points, by term.
        unknowns: the trained values of the study's unknowns. A study file must be given them,
            unless pinntk trained the model.
        optimizer_state: your Optax state, with which the rest of `training.steps` is forecast.
        out: the folder for the result.

    The other arguments are the options that all jobs share.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> line = (lambda slope, x: slope * x), 0.5
        >>> round(pinntk.diagnose(study, line)["diagnosis"]["estimated_error"], 3)
        0.5
    """
    options = Options(
        overrides=overrides,
        target=target,
        seed=seed,
        precision=precision,
        engine=engine,
        model=model,
        memory=memory,
    )
    from_deepxde = "deepxde" in libraries(study)
    if from_deepxde != (model is None):
        lack = "a DeepXDE model brings its own" if from_deepxde else "give the model to diagnose"
        raise InputError(f"model: {lack}")
    stated: Study | Residuals | None = None
    if from_deepxde:
        brought = {"points": points, "unknowns": unknowns, "optimizer_state": optimizer_state}
        arguments.refuse("a DeepXDE model brings its own", **brought)
    elif isinstance(study, Residuals):
        arguments.refuse("Residuals have no unknowns; state them in a study", unknowns=unknowns)
        stated = study
    else:
        stated = load_study(study, overrides)
    with options.model_in_its_precision(stated) as (own, notes):
        arguments.warn_of_idle_overrides(overrides or {}, study if from_deepxde else own)
        arguments.warn_of_idle_seed(seed, study if from_deepxde else model)
        arguments.warn_of_idle_engine(engine)
        if stated is None:
            from pinntk.interop.deepxde.reader import Reading

            subject = Reading(study).subject()
        elif isinstance(stated, Residuals):
            subject = Subject(stated.study(own, points), own, notes=notes)
        else:
            if isinstance(study, str | os.PathLike):
                unknowns = arguments.trained_unknowns(stated, own, unknowns, overrides or {})
            else:
                unknowns = arguments.found_unknowns(stated, own, unknowns, overrides or {})
            subject = Subject(stated, own, 0, points, unknowns=unknowns, notes=notes)
            subject = arguments.with_unseen_unknowns(subject)
        if optimizer_state is not None:
            subject = with_state(subject, optimizer_state)
        subject = dataclasses.replace(subject, study=load_study(subject.study, options.changes))
        snapshot, _ = Observer(seed, engine).observe(subject)
        folder = _folder_for(snapshot.experiment, study, out)
        under_way = 1 < subject.step < subject.study.training.steps
        ahead = under_way or optimizer_state is not None
        record = run_diagnosis(snapshot, subject, ahead, _announce)
        result = _result(record, snapshot.experiment)
    result._keep(folder)
    return result


def cure(
    study: Source, *, minutes: float = 10.0, out: Folder = None, **options: Unpack[Keywords]
) -> Result:
    """Searches for a set-up that reaches the target, and gives the result of its best run.

    The search may change the network, the weights, the points and the training, but never the
    problem, and it never reads the exact solution. `result["cure"]` has `reached`, the `overrides`
    of the best run, and the `trials`.

    Args:
        study: a study file, the name of an example, a dict or a `Study`.
        minutes: the time for all of it.
        out: the folder for `cured.toml` and the best result so far. The same call goes on after an
            interruption.
        options: the options that all jobs share. The `target` is by default the study's own, or
            0.01 if it states none.

    Example:
        >>> import pinntk
        >>> study = {
        ...     "domain": {"x": [0, 1]},
        ...     "terms": {"fit": {"equation": "u = 1 + x", "points": 8}},
        ...     "network": {"depth": 1, "width": 8, "activation": "erf"},
        ...     "training": {"optimizer": "gauss-newton", "steps": 20, "checkpoints": 2},
        ... }
        >>> pinntk.cure(study, minutes=2)["cure"]["reached"]
        True
    """
    from pinntk.cures.cured_study import NO_FILE, CuredStudy
    from pinntk.cures.job import run_cure
    from pinntk.study.write import Draft

    began = time.monotonic()
    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes: expected a positive number, not {minutes!r}")
    given = Options(**options)
    if "target" not in load_study(study, given.changes).model_fields_set:
        given = dataclasses.replace(given, target=_CURE_TARGET)
    cured = None if out is None else CuredStudy(Draft(study), given.changes, Path(out))

    def keep(record: Record, changes: Mapping[str, Any], final: bool) -> Record:
        if cured is None:
            return record
        if (text := cured.text(record, changes)) is None:
            record, texts = record.adding(notes=[NO_FILE]), {}
        else:
            texts = {names.CURED: text}
        result = Result.of(record)
        if final:
            texts[names.REPORT] = result.html()
        folder.write(result, final=final, extra=lambda: texts)
        return record

    with given.experiment(study) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=True)
        folder = _folder_for(experiment, study, out, [*names.RUN_FILES, names.CURED])
        return _result(run_cure(experiment, 60 * minutes, began, folder, keep), experiment)


def solve(study: Source, *, out: Folder = None, **options: Unpack[Keywords]) -> Solution:
    """Solves a linear problem with a Gaussian process, and gives the solution's uncertainty too.

    The process has the kernel of the study's `[kernel]` table, or else the network's NTK.

    Args:
        study: a study file, the name of an example, a dict or a `Study`.
        out: the folder for the result.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> pinntk.solve(study | {"kernel": {"name": "squared_exponential"}})["job"]
        'solve'
    """
    given = Options(**options)
    arguments.warn_of_idle_target(given.changes, "`solve`")
    with given.experiment(study) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=False)
        folder = _folder_for(experiment, study, out)
        record, posterior = solve_study(experiment)
    solution = Solution.of(record, posterior)
    solution._keep(folder)
    return solution


def kernel_matrix(
    study: Source, *, finite: bool = False, **options: Unpack[Keywords]
) -> np.ndarray:
    """The kernel matrix K between all rows of a study's terms, without their weights.

    Args:
        study: a study file, the name of an example, a dict or a `Study`.
        finite: whether to use the finite network's kernel, and not the infinite-width NTK or the
            study's `[kernel]` table.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> pinntk.kernel_matrix(study, overrides={"network.activation": "erf"}).shape
        (4, 4)
    """
    given = Options(**options)
    arguments.warn_of_idle_target(given.changes, "`kernel_matrix`")
    with given.experiment(study) as experiment:
        arguments.require_networks_used(experiment, base=not finite, finite=finite)
        return experiment.matrix(experiment.finite_kernel if finite else experiment.base_kernel())


def spectrum(
    study: Source,
    *,
    finite: bool = False,
    tolerance: float | None = None,
    prove: bool = False,
    **options: Unpack[Keywords],
) -> Result:
    """The eigenvalues of a study's kernel matrix, and whether that kernel is valid.

    Args:
        study: a study file, the name of an example, a dict or a `Study`.
        finite: whether to add the spectrum of the finite network's kernel.
        tolerance: the share of the largest eigenvalue down to which they are listed.
        prove: whether to certify a squared exponential kernel in ball arithmetic.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> result = pinntk.spectrum(study, overrides={"network.activation": "erf"})
        >>> result["spectra"]["infinite"]["rank"]
        4
    """
    given = Options(**options)
    arguments.warn_of_idle_target(given.changes, "`spectrum`")
    with given.experiment(study) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=finite)
        return Result.of(run_spectrum(experiment, finite, tolerance, prove))


def compare(
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    seeds: int | Iterable[int] = 3,
    out: Folder = None,
    scheduler: Any = None,
    **options: Unpack[Keywords],
) -> "Table":
    """Ranks the variants of a study by their spectra and forecasts, without training them in full.

    The variants are all combinations of the studies, the `models` and the values in `vary`. The
    table has a row for each, with the best of each problem first, and also ranks them at equal
    work. Gradient descent is predicted in closed form, and any other training from a short run.

    Args:
        study: a study, or a list of them.
        vary: the values to try for dotted keys, as in `{"network.depth": [1, 2, 4]}`.
        models: your own models to try, as a list or by name.
        seeds: a list of seeds, or how many to take from `seed` on.
        out: the folder for the table and its runs. Runs that it already holds are reused.
        scheduler: a Dask address, cluster or client on which to do the runs.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> small = {"network.activation": "erf", "network.width": 8}
        >>> len(pinntk.compare(study, {"network.depth": [1, 2]}, seeds=1, overrides=small))
        2
    """
    return _many("compare", study, vary, models, seeds, out, scheduler, False, Options(**options))


def sweep(
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    seeds: int | Iterable[int] = 1,
    out: Folder = None,
    scheduler: Any = None,
    diagnose: bool = False,
    **options: Unpack[Keywords],
) -> "Table":
    """Trains every variant of a study with every seed, and gives a table with a row for each run.

    Args:
        study: a study, or a list of them.
        vary: the values to try for dotted keys, as in `{"network.depth": [1, 2, 4]}`.
        models: your own models to try, as a list or by name.
        seeds: a list of seeds, or how many to take from `seed` on.
        out: the folder for the table and its runs. Runs that it already holds are reused.
        scheduler: a Dask address, cluster or client on which to do the runs.
        diagnose: whether to add each run's verdict and findings, which takes longer.
        options: the options that all jobs share, such as `overrides`, `seed` and `model`.

    Example:
        >>> import pinntk
        >>> study = {
        ...     "domain": {"x": [0, 1]},
        ...     "terms": {"fit": {"equation": "u = 1 + x", "points": 8}},
        ...     "network": {"depth": 1, "width": 8, "activation": "erf"},
        ...     "training": {"optimizer": "gauss-newton", "steps": 20, "checkpoints": 2},
        ... }
        >>> list(pinntk.sweep(study, {"training.steps": [10, 20]})["status"])
        ['finished', 'finished']
    """
    return _many("sweep", study, vary, models, seeds, out, scheduler, diagnose, Options(**options))


def _many(
    job: str,
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None,
    models: Mapping[str, Any] | Sequence[Any] | None,
    seeds: int | Iterable[int],
    out: Folder,
    scheduler: Any,
    diagnose: bool,
    options: Options,
) -> "Table":
    """Runs `compare` or `sweep`, which share all but what is done for one run."""
    from pinntk.api.table import Table, keep_so_far

    listed, named = grid.seed_list(seeds, options.seed), grid.named_models(models, options.model)
    stated, vary = options.changes, vary or {}
    if not diagnose:
        arguments.warn_of_idle_target(stated, "`compare`" if job == "compare" else _UNJUDGED)
    for key in stated.keys() & vary.keys():
        _log.warning("%s is varied, so the value that is set for it has no effect.", key)
    if all(one is not None for one in named.values()):
        arguments.warn_of_idle_overrides(stated, named)
    place = None if out is None else Path(out).absolute()
    with computing(options.precision, options.memory):
        work = grid.Work(
            job, float_type().name, options.engine, diagnose, options.stax, options.memory, place
        )
        variants = grid.variants(study, vary, named, stated, listed, work)
        if options.precision is None and grid.need_float32(variants):
            work = dataclasses.replace(work, precision="float32", notes=(FLOAT32_NOTE,))
            variants = grid.in_work(variants, work)
        if job == "compare" and grid.need_screening(variants):
            work = dataclasses.replace(work, screens=True)
            variants = grid.in_work(variants, work)
    folder, store = RunFolder(out, grid.input_files(study, variants)), Store(place)
    folder.prepare(names.TABLE_FILES)
    RunFolder(store.runs).prepare(())
    with connected(scheduler) as client:
        publish = functools.partial(keep_so_far, folder)
        runs = Sweep(variants, listed, work, store)
        may_narrow = client and options.precision is None and work.precision == "float64"
        if may_narrow and runs.lacks_any and workers_precision(client, diagnose) == "float32":
            work = dataclasses.replace(work, precision="float32")
            runs = Sweep(grid.in_work(variants, work), listed, work, store)
        table = Table.of(runs.run(client, publish), store)
    table._keep(folder)
    return table


def _folder_for(
    experiment: Experiment, source: Source, out: Folder, needed: Sequence[str] = names.RUN_FILES
) -> RunFolder:
    """A job's folder, checked before any computing."""
    experiment.checked()  # first, so that a study at fault leaves no empty folder behind
    folder = RunFolder(out, input_files(source, experiment.study))
    folder.prepare(needed)
    return folder


def _announce(found: Diagnosis) -> None:
    _log.info("The verdict is %s. %s", found.verdict, found.reason)


def _result(record: Record, experiment: Experiment) -> Result:
    """A record as a result, with the user's own code that its model needs."""
    own_model = None if experiment.own_model is None else experiment.model
    return Result.of(record, own_model=own_model, ansatz=experiment.study.ansatz)
