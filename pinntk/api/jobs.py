"""The jobs, from Python. Each takes a study file, an example's name, a dict or a `Study`.

They share these options:

- `overrides`: dotted keys to values, as in `{"network.width": 512}`.
- `target`: the relative error that counts as success, in place of the study's.
- `seed`: moves the network's weights only.
- `precision`: "float64" (the default, whatever JAX is set to) or "float32" (the default on TPU).
- `engine`: "auto", "taylor" or "neural-tangents".
- `model`: your own network in place of `[network]`; see `as_model`. It may also be a function that
  builds one, which is passed `seed` if it has that parameter.
- `stax`: a `stax` model or `kernel_fn` that gives the infinite-width kernel.
- `memory`: the budget for the job's own arrays, such as "4GB". Python and JAX take more.

A job that is given `out` writes its result in that folder. Another result that is there is moved to
a subfolder, `earlier-1` or the next such.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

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
from pinntk.networks.model import FLOAT32_NOTE, made, precision_for
from pinntk.results import names
from pinntk.results.folder import RunFolder
from pinntk.results.record import Record
from pinntk.results.store import Store
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.inputs import input_files
from pinntk.study.load import Source, load_study
from pinntk.sweeps import grid
from pinntk.sweeps.job import Sweep
from pinntk.sweeps.scheduler import connected
from pinntk.util.precision import computing, float_type

if TYPE_CHECKING:
    from pinntk.api.table import Table

_log = logging.getLogger(__name__)
_UNJUDGED = "a sweep without --diagnose"


class Options(TypedDict, total=False):
    overrides: Mapping[str, Any] | None
    target: float | None
    seed: int
    precision: str | None
    engine: str
    model: Any
    stax: Any
    memory: int | str | None


@dataclasses.dataclass(frozen=True, repr=False)
class Solution(Result):
    """`posterior` gives the mean, variance and samples of the fields or of any linear operator."""

    posterior: Posterior


def _with_target(overrides: Mapping[str, Any] | None, target: float | None) -> dict[str, Any]:
    stated = dict(overrides or {})
    if target is None:
        return stated
    if stated.get("target", target) != target:
        _log.warning("The target in `overrides` has no effect, since `target` is given too.")
    return stated | {"target": target}


def _stated(options: Options) -> dict[str, Any]:
    return _with_target(options.get("overrides"), options.get("target"))


def _folder_for(
    experiment: Experiment,
    source: Source,
    out: str | os.PathLike[str] | None,
    needed: Sequence[str] = names.RUN_FILES,
) -> RunFolder:
    """A job's folder, checked before any computing."""
    experiment.checked()  # first, so that a study at fault leaves no empty folder behind
    folder = RunFolder(out, input_files(source, experiment.study))
    folder.prepare(needed)
    return folder


@contextlib.contextmanager
def _prepared(
    study: Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    target: float | None = None,
    seed: int = 0,
    precision: str | None = None,
    engine: str = "auto",
    model: Any = None,
    stax: Any = None,
    memory: int | str | None = None,
) -> Iterator[Experiment]:
    with computing(precision, memory):
        loaded, own = load_study(study, _with_target(overrides, target)), made(model, seed)
    arguments.warn_of_idle_overrides(overrides or {}, own)
    arguments.warn_of_idle_seed(seed, model)
    found = None if precision else precision_for(own, len(loaded.domain), len(loaded.fields))
    with computing(precision or found, memory):
        own = made(model, seed) if found else own  # a function may read the precision in force
        notes = (FLOAT32_NOTE,) if found else ()
        yield Experiment(loaded, seed, engine, own, stax, given_model=model, notes=notes)


def analyse(
    study: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    train: bool = True,
    try_remedies: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Both kernels, their spectra, predicted beside real training, and findings.

    The result is saved in `out` if given, and so are checkpoints, from which the same call goes on
    after an interruption. Without `train` the diagnosis comes from a short pilot run.
    `try_remedies` trains each remedy beside the original.
    """
    with _prepared(study, **options) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=True)
        folder = _folder_for(experiment, study, out)
        key = "" if out is None else digest.of_analysis(experiment, train)
        if checkpoints := folder.checkpoints(key):
            experiment = experiment.replace(checkpoints=checkpoints)
        record = run_analysis(
            experiment,
            train,
            try_remedies,
            lambda so_far: folder.write(Result.of(so_far), final=False),
        )
        own = None if experiment.own_model is None else experiment.model
    result = Result.of(record)._with_code(own, experiment.study.ansatz)
    result._keep(folder)
    if record.diagnosis:  # or else another try at the diagnosis need not train again
        folder.drop_checkpoints(key)
    return result


def diagnose(
    study: Any,
    model: Any = None,
    *,
    points: Mapping[str, Any] | None = None,
    unknowns: Mapping[str, float] | None = None,
    optimizer_state: Any = None,
    out: str | os.PathLike[str] | None = None,
    target: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    precision: str | None = None,
    engine: str = "auto",
    memory: int | str | None = None,
) -> Result:
    """The verdict, findings and spectra of `model` as it stands. Nothing of yours is changed.

    `study` may also be `Residuals`, or a compiled DeepXDE model, which needs no other argument.
    `points` are your collocation points, by term, and `unknowns` the trained values of the study's
    unknowns, which a study file must be given unless pinntk trained the model. With your Optax
    `optimizer_state`, the rest of the study's `training.steps` is forecast.
    """
    if (foreign := "deepxde" in libraries(study)) != (model is None):
        lack = "a DeepXDE model brings its own" if foreign else "give the model to diagnose"
        raise InputError(f"model: {lack}")
    if foreign:
        brought = {"points": points, "unknowns": unknowns, "optimizer_state": optimizer_state}
        arguments.refuse("a DeepXDE model brings its own", **brought)
    elif isinstance(study, Residuals):
        arguments.refuse("Residuals have no unknowns; state them in a study", unknowns=unknowns)
    stated = study if foreign or isinstance(study, Residuals) else load_study(study, overrides)
    with computing(precision, memory):
        own = made(model, seed)
    arguments.warn_of_idle_overrides(overrides or {}, study if foreign else own)
    arguments.warn_of_idle_seed(seed, study if foreign else model)
    arguments.warn_of_idle_engine(engine)
    found = (
        None if precision or foreign else precision_for(own, len(stated.domain), len(stated.fields))
    )
    with computing(precision or found, memory):
        own = made(model, seed) if found else own  # a function may read the precision in force
        notes: tuple[str, ...] = (FLOAT32_NOTE,) if found else ()
        if foreign:
            from pinntk.interop.deepxde.reader import Reading

            subject = Reading(study).subject()
        elif isinstance(stated, Residuals):
            subject = Subject(stated.study(own, points), own, notes=notes)
        else:
            if isinstance(study, str | os.PathLike):
                unknowns = arguments.trained_unknowns(stated, own, unknowns, overrides or {})
            else:
                unknowns = arguments.found_unknowns(stated, own, unknowns, overrides or {})
                notes += arguments.notes_on_stated_unknowns(stated, unknowns)
            subject = Subject(stated, own, 0, points, unknowns=unknowns, notes=notes)
        subject = subject if optimizer_state is None else with_state(subject, optimizer_state)
        changed = load_study(subject.study, _with_target(overrides, target))
        subject = dataclasses.replace(subject, study=changed)
        snapshot = Observer(seed, engine).observe(subject)[0]
        folder = _folder_for(snapshot.experiment, study, out)
        ahead = optimizer_state is not None or changed.training.steps > max(subject.step, 1) > 1
        record = run_diagnosis(snapshot, subject, ahead)
    result = Result.of(record)._with_code(snapshot.experiment.model, changed.ansatz)
    result._keep(folder)
    return result


def cure(
    study: Source,
    *,
    minutes: float = 10.0,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Searches for a set-up that reaches `target`, and gives the result of the best run.

    The target is by default the study's own, or 0.01 if it states none. The search may change the
    network, the weights, the points and the training, but never the problem, and never reads the
    exact solution. `result["cure"]` has `reached`, the `overrides` and the `trials`. `out` gets
    `cured.toml` and the best result so far, and the same call goes on after an interruption.
    """
    from pinntk.cures.cured_study import NO_FILE, CuredStudy
    from pinntk.cures.job import run_cure
    from pinntk.study.write import Draft

    began = time.monotonic()
    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes: expected a positive number, not {minutes!r}")
    stated = _with_target(options.pop("overrides", None), options.pop("target", None))
    loaded = load_study(study, stated)
    stated |= {} if "target" in loaded.model_fields_set else {"target": 0.01}
    options["target"] = stated.get("target")
    cured = None if out is None else CuredStudy(Draft(study), stated, Path(out))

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

    with _prepared(loaded, **options) as experiment:
        arguments.warn_of_idle_overrides(stated, experiment.own_model)
        arguments.require_networks_used(experiment, base=True, finite=True)
        folder = _folder_for(experiment, study, out, [*names.RUN_FILES, names.CURED])
        record = run_cure(experiment, 60 * minutes, began, folder, keep)
        own = None if experiment.own_model is None else experiment.model
    return Result.of(record)._with_code(own, experiment.study.ansatz)


def solve(
    study: Source, *, out: str | os.PathLike[str] | None = None, **options: Unpack[Options]
) -> Solution:
    """The Gaussian process of `[kernel]`, or else of the NTK, conditioned on every term."""
    arguments.warn_of_idle_target(_stated(options), "`solve`")
    with _prepared(study, **options) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=False)
        folder = _folder_for(experiment, study, out)
        found, posterior = solve_study(experiment)
    solution = Solution.of(found, posterior)
    solution._keep(folder)
    return solution


def kernel_matrix(study: Source, *, finite: bool = False, **options: Unpack[Options]) -> np.ndarray:
    """The unweighted K of the infinite-width NTK, the `[kernel]` table or the `finite` network."""
    arguments.warn_of_idle_target(_stated(options), "`kernel_matrix`")
    with _prepared(study, **options) as experiment:
        arguments.require_networks_used(experiment, base=not finite, finite=finite)
        return experiment.matrix(experiment.finite_kernel if finite else experiment.base_kernel())


def spectrum(
    study: Source,
    *,
    finite: bool = False,
    tolerance: float | None = None,
    prove: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Validity and the eigenvalues of K, down to `tolerance` · λmax.

    `finite` adds the finite network's. `prove` certifies a squared exponential rigorously.
    """
    arguments.warn_of_idle_target(_stated(options), "`spectrum`")
    with _prepared(study, **options) as experiment:
        arguments.require_networks_used(experiment, base=True, finite=finite)
        found = run_spectrum(experiment, finite, tolerance, prove)
    return Result.of(found)


def compare(
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    seeds: int | Iterable[int] = 3,
    out: str | os.PathLike[str] | None = None,
    scheduler: Any = None,
    **options: Unpack[Options],
) -> "Table":
    """The variants' spectra and forecasts: a row for each, best first.

    Gradient descent is predicted in closed form, and any other training from a pilot of each run.

    The variants are every combination of the studies, if there is a list of them, the `models`,
    and the values in `vary`, as in `{"network.depth": [1, 2, 4]}`. `seeds` is a list, or how many
    to take from `seed` on. `scheduler` is a Dask address, cluster or client. Runs that `out`
    already holds are reused.
    """
    return _many("compare", study, vary, models, seeds, out, scheduler, False, **options)


def sweep(
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    seeds: int | Iterable[int] = 1,
    out: str | os.PathLike[str] | None = None,
    scheduler: Any = None,
    diagnose: bool = False,
    **options: Unpack[Options],
) -> "Table":
    """Every variant analysed and trained with every seed: a row for each run.

    The arguments are those of `compare`. `diagnose` adds each run's findings, at some cost.
    """
    return _many("sweep", study, vary, models, seeds, out, scheduler, diagnose, **options)


def _many(
    job: str,
    study: grid.Studies,
    vary: Mapping[str, Iterable[Any]] | None,
    models: Mapping[str, Any] | Sequence[Any] | None,
    seeds: int | Iterable[int],
    out: str | os.PathLike[str] | None,
    scheduler: Any,
    diagnose: bool,
    *,
    overrides: Mapping[str, Any] | None = None,
    target: float | None = None,
    seed: int = 0,
    precision: str | None = None,
    engine: str = "auto",
    model: Any = None,
    stax: Any = None,
    memory: int | str | None = None,
) -> "Table":
    from pinntk.api.table import Table, keep_so_far

    listed, named = grid.seed_list(seeds, seed), grid.named_models(models, model)
    stated, vary = _with_target(overrides, target), vary or {}
    if not diagnose:
        arguments.warn_of_idle_target(stated, "`compare`" if job == "compare" else _UNJUDGED)
    for key in stated.keys() & vary.keys():
        _log.warning("%s is varied, so the value that is set for it has no effect.", key)
    if all(one is not None for one in named.values()):
        arguments.warn_of_idle_overrides(stated, named)
    place = None if out is None else Path(out).absolute()
    with computing(precision, memory):
        work = grid.Work(job, float_type().name, engine, diagnose, stax, memory, place)
        variants = grid.variants(study, vary, named, stated, listed, work)
        if precision is None and grid.need_float32(variants):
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
        table = Table.of(Sweep(variants, listed, work, store).run(client, publish), store)
    table._keep(folder)
    return table
