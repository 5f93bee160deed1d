"""The jobs, as Python functions. `pinntk.api.options` describes the options that they share.

A job that is given `out` writes its result in that folder. Another result that is there is moved to
a subfolder, `earlier-1` or the next such.
"""

import dataclasses
import functools
import importlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from pinntk.api.options import CommonKeywords, Keywords, Options
from pinntk.api.outputs import Folder, folder_for, result_of
from pinntk.api.result import Result
from pinntk.api.subjects import subject_of
from pinntk.errors import InputError
from pinntk.interop.observer import Observer
from pinntk.interop.optax_state import with_state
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
from pinntk.study.load import Source, load_study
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
        folder = folder_for(experiment, study, out)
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
        result = result_of(record, experiment)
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
        optimizer_state: your Optax state or your `torch.optim` optimiser, with which the rest of
            `training.steps` is forecast.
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
    if "deepxde" in libraries(study):
        arguments.refuse("a DeepXDE model brings its own", optimizer_state=optimizer_state)
    with subject_of(study, options, points, unknowns) as subject:
        if optimizer_state is not None:
            subject = with_state(subject, optimizer_state)
        subject = dataclasses.replace(subject, study=load_study(subject.study, options.changes))
        snapshot, _ = Observer(seed, engine).observe(subject)
        folder = folder_for(snapshot.experiment, study, out)
        under_way = 1 < subject.step < subject.study.training.steps
        ahead = under_way or optimizer_state is not None
        record = run_diagnosis(snapshot, subject, ahead, _announce)
        result = result_of(record, snapshot.experiment, subject)
    result._keep(folder)
    return result


def cure(
    study: Any,
    model: Any = None,
    *,
    minutes: float = 10.0,
    out: Folder = None,
    points: Mapping[str, Any] | None = None,
    unknowns: Mapping[str, float] | None = None,
    optimizer_state: Any = None,
    **options: Unpack[CommonKeywords],
) -> Result:
    """Searches for a set-up that reaches the target, and gives the result of its best run.

    The search may change the network, the weights, the points and the training, but never the
    problem, and it never reads the exact solution. `result["cure"]` has `reached`, the `overrides`
    of the best run, and the `trials`.

    Your own model keeps its network, and is not changed. The search finds better weights for it,
    which `result.load_into(model)` hands back.

    Args:
        study: a study file, the name of an example, a dict or a `Study`. As for `diagnose`, it may
            also be `Residuals`, or a compiled DeepXDE model.
        model: your own model, from whose weights the search starts.
        minutes: the time for all of it.
        out: the folder for `cured.toml` and the best result so far. The same call goes on after an
            interruption.
        points: your points, by term. The search draws its own wherever a term holds anyway.
        unknowns: the present values of the study's unknowns.
        optimizer_state: it is accepted, as by `diagnose`, but the search has its own optimiser.
        options: the options that all jobs share. The `target` is by default the study's own, or
            0.01 if it states none. Your own model is then improved for as long as it gains.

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
    from pinntk.api.cure import cured

    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes: expected a positive number, not {minutes!r}")
    if optimizer_state is not None:
        _log.warning("optimizer_state has no effect, since the cure has its own optimiser.")
    return cured(study, Options(model=model, **options), 60 * minutes, out, points, unknowns)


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
        folder = folder_for(experiment, study, out)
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


def _announce(found: Diagnosis) -> None:
    _log.info("The verdict is %s. %s", found.verdict, found.reason)
