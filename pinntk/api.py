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
"""

import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from pinntk.bridges.dialects import in_optax
from pinntk.bridges.optax_state import with_state
from pinntk.bridges.residuals import Residuals
from pinntk.bridges.subject import Subject
from pinntk.errors import InputError
from pinntk.jobs.analyse import run_analysis
from pinntk.jobs.following import Follower, record_of
from pinntk.jobs.posterior import Posterior
from pinntk.jobs.saving import Saving
from pinntk.jobs.solve import solve_study
from pinntk.jobs.spectrum import run_spectrum
from pinntk.networks.adapters import libraries
from pinntk.networks.model import FLOAT32_NOTE, made, precision_for
from pinntk.resources import computing, float_type
from pinntk.result import Result
from pinntk.results import folders
from pinntk.results.store import Store
from pinntk.studies.loading import Source, load_study
from pinntk.studies.setup import Setup
from pinntk.sweeps import grid
from pinntk.sweeps.scheduling import connected
from pinntk.sweeps.sweeping import Sweep

if TYPE_CHECKING:
    from pinntk.table import Table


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
    return {**(overrides or {})} | ({} if target is None else {"target": target})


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
) -> Iterator[Setup]:
    with computing(precision, memory):
        loaded, own = load_study(study, _with_target(overrides, target)), made(model, seed)
    found = None if precision else precision_for(own, len(loaded.domain), len(loaded.fields))
    with computing(precision or found, memory):
        own = made(model, seed) if found else own  # a function may read the precision in force
        notes = (FLOAT32_NOTE,) if found else ()
        yield Setup(loaded, seed, engine, own, stax, given_model=model, notes=notes)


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
    with _prepared(study, **options) as setup:
        if out is None:
            record = run_analysis(setup, train, try_remedies)
        else:
            saving = Saving(setup, Path(out), train)
            record = run_analysis(saving.setup, train, try_remedies, saving.keep)
        own = None if setup.own_model is None else setup.model
    result = Result.of(record)._with_code(own, setup.study.ansatz)
    if out is not None:
        result.save(out)
        saving.finish(record)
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
    `points` are your collocation points, by term, and `unknowns` their trained values. With your
    Optax `optimizer_state`, the rest of the study's `training.steps` is forecast.
    """
    if (foreign := "deepxde" in libraries(study)) != (model is None):
        lack = "a DeepXDE model brings its own" if foreign else "give the model to diagnose"
        raise InputError(f"model: {lack}")
    stated = study if foreign or isinstance(study, Residuals) else load_study(study, overrides)
    with computing(precision, memory):
        own = made(model, seed)
    found = (
        None if precision or foreign else precision_for(own, len(stated.domain), len(stated.fields))
    )
    with computing(precision or found, memory):
        if foreign:
            from pinntk.bridges.deepxde.reading import Reading

            subject = Reading(study).subject()
        elif isinstance(stated, Residuals):
            subject = Subject(stated.study(own, points), own, worded=in_optax)
        else:
            notes = (FLOAT32_NOTE,) * bool(found)
            subject = Subject(stated, own, 0, points, unknowns=unknowns, notes=notes)
        subject = subject if optimizer_state is None else with_state(subject, optimizer_state)
        changed = load_study(subject.study, _with_target(overrides, target))
        subject = dataclasses.replace(subject, study=changed)
        evidence = Follower(seed=seed, engine=engine).look(subject)[0]
        if out is not None:
            folders.output_folder(out)
        ahead = optimizer_state is not None or changed.training.steps > max(subject.step, 1) > 1
        record = record_of(evidence, subject, ahead)
    result = Result.of(record)._with_code(evidence.setup.model, changed.ansatz)
    if out is not None:
        result.save(out)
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
    from pinntk.cures.curing import run_cure
    from pinntk.cures.keeping import Keeper
    from pinntk.studies.writing import Draft

    began = time.monotonic()
    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes: expected a positive number, not {minutes!r}")
    stated = _with_target(options.pop("overrides", None), options.pop("target", None))
    loaded = load_study(study, stated)
    stated |= {} if "target" in loaded.model_fields_set else {"target": 0.01}
    options["target"] = stated.get("target")
    with _prepared(loaded, **options) as setup, tempfile.TemporaryDirectory() as scratch:
        _ = setup.problem  # first, so that a study at fault leaves no empty folder behind
        names = [*folders.RUN_FILES, folders.CURED]
        folder = folders.output_folder(scratch if out is None else out, names)
        keeper = None if out is None else Keeper(Draft(study), stated, folder)
        record = run_cure(setup, 60 * minutes, began, folder, keeper or (lambda record, _: record))
        own = None if setup.own_model is None else setup.model
    result = Result.of(record)._with_code(own, setup.study.ansatz)
    if out is not None:
        result.save(out)
    return result


def solve(
    study: Source, *, out: str | os.PathLike[str] | None = None, **options: Unpack[Options]
) -> Solution:
    """The Gaussian process of `[kernel]`, or else of the NTK, conditioned on every term."""
    with _prepared(study, **options) as setup:
        if out is not None and setup.problem:
            folders.output_folder(out)
        found, posterior = solve_study(setup)
    solution = Solution.of(found, posterior)
    if out is not None:
        solution.save(out)
    return solution


def kernel_matrix(study: Source, *, finite: bool = False, **options: Unpack[Options]) -> np.ndarray:
    """The unweighted K of the infinite-width NTK, the `[kernel]` table or the `finite` network."""
    with _prepared(study, **options) as setup:
        return setup.matrix(setup.finite_kernel if finite else setup.base_kernel())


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
    with _prepared(study, **options) as setup:
        found = run_spectrum(setup, finite, tolerance, prove)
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
    from pinntk.table import Table, write_table

    listed, named = grid.seed_list(seeds, seed), grid.named_models(models, model)
    folder = None if out is None else Path(out)
    with computing(precision, memory):
        place = folder and folder.absolute()
        work = grid.Work(job, float_type().name, engine, diagnose, stax, memory, place)
        variants = grid.variants(
            study, vary or {}, named, _with_target(overrides, target), listed, work
        )
        if precision is None and grid.need_float32(variants):
            work = dataclasses.replace(work, precision="float32", notes=(FLOAT32_NOTE,))
            variants = grid.in_work(variants, work)
        if job == "compare" and grid.need_pilots(variants):
            work = dataclasses.replace(work, pilots=True)
            variants = grid.in_work(variants, work)
    store = Store(folder)
    store.require_writable()

    def publish(summary: dict[str, Any]) -> None:
        if folder:
            write_table(folder, summary)

    with connected(scheduler) as client:
        table = Table.of(Sweep(variants, listed, work, store).run(client, publish), store)
    if folder:
        table.save(folder)
    return table
