"""Every combination of studies, models and varied values, each with a key made of its content."""

import contextlib
import dataclasses
import itertools
import math
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import optax

from pinntk.data.table import is_table
from pinntk.errors import InputError, cause_of
from pinntk.networks.description import Network, keys_of_others
from pinntk.networks.model import made, precision_for
from pinntk.networks.network_set import is_network_key
from pinntk.results.names import CHECKPOINTS, RUNS
from pinntk.results.record import plain
from pinntk.study import digest as identity
from pinntk.study import inputs
from pinntk.study.experiment import Experiment
from pinntk.study.load import Source, load_study, require_source
from pinntk.study.schema import Study
from pinntk.sweeps.screening_run import needs_screening
from pinntk.util import limits
from pinntk.util.memory import in_bytes

Studies = Source | Sequence[Source]

_STAGE_VALUES = {
    **dict.fromkeys(["learning_rate", "decay", "warmup", "weight_smoothing"], True),
    "causal": {"epsilon"},
    "pseudo_time": {"omega"},
    "adaptive": {"power", "floor"},
}
# These change only the values in a run's arrays, so runs that differ in them may share a batch.
_VALUES_ONLY: Any = {
    **dict.fromkeys(["title", "define", "domain", "exact", "unknowns", "sampling_seed"], True),
    **dict.fromkeys(["shapes", "region"], True),
    "terms": {"__all__": {"weight"}},
    **dict.fromkeys(["network", "networks"], True),  # compared by `NetworkSet.structure`
    "training": _STAGE_VALUES | {"then": {"__all__": _STAGE_VALUES}},
}


@dataclasses.dataclass(frozen=True)
class Work:
    """What is done to every run. The `job` is "sweep" or "compare", which trains if `screens`."""

    job: str
    precision: str
    engine: str = "auto"
    diagnose: bool = False
    stax: Any = None
    memory: int | str | None = None
    out: Path | None = None
    notes: tuple[str, ...] = ()
    screens: bool = False

    @property
    def trains(self) -> bool:
        return self.job != "compare" or self.screens


@dataclasses.dataclass(frozen=True)
class Task:
    """One run of a variant, with one seed.

    `content` is a digest of all that its result depends on, but the seed. Runs with the same
    `shape` may share a batch. Those with the same `problem` differ only in their `network`, of
    which that is a digest, and in their training. A run that is not `reusable` involves the user's
    Python code.
    """

    study: Study
    model: Any
    content: str
    shape: str
    problem: str
    network: str
    reusable: bool
    seed: int = 0

    @property
    def key(self) -> str:
        return f"{self.content}-{self.seed}"

    def experiment(self, work: Work) -> Experiment:
        """The run's experiment. It keeps checkpoints if this machine can see the sweep's folder."""
        checkpoints = None
        if self.reusable and work.out and (work.out / RUNS).is_dir():
            checkpoints = work.out / CHECKPOINTS / self.key
        arguments = self.study, self.seed, work.engine, made(self.model, self.seed), work.stax
        return Experiment(*arguments, checkpoints=checkpoints, notes=work.notes)


@dataclasses.dataclass(frozen=True)
class Variant:
    """One combination of the varied `values`, with a task for each seed or else its `error`."""

    values: dict[str, Any]
    tasks: list[Task]
    error: InputError | None = None

    @property
    def fault(self) -> str | None:
        """The error's message as it is stored, which quotes no data file."""
        return None if self.error is None else cause_of(self.error)


def seed_list(seeds: int | Iterable[int], first: int) -> Sequence[int]:
    """The distinct seeds of a sweep, from a list or from how many to take from the `first` on."""
    if not isinstance(seeds, Iterable):
        _require_few(seeds)
    elif first:
        raise InputError("seed: it would have no effect, since `seeds` lists them all")
    given = seeds if isinstance(seeds, Iterable) else range(first, first + seeds)
    listed = [*map(int, itertools.islice(given, limits.RUNS + 1))]
    if not listed:
        raise InputError(f"seeds: there must be at least one, not {seeds}")
    if min(listed) < 0:
        raise InputError(f"seed: it cannot be negative, as {min(listed)} is")
    return list(dict.fromkeys(listed))


def named_models(models: Mapping[str, Any] | Sequence[Any] | None, model: Any) -> dict[str, Any]:
    """The models to compare by name, where None stands for the study's own network."""
    if models is None:
        return {"": model}
    if model is not None or not models:
        raise InputError("models: give at least one, and no `model` beside them")
    if isinstance(models, Mapping):
        return dict(models)
    return {f"model {number}": one for number, one in enumerate(models, 1)}


def variants(
    studies: Studies,
    vary: Mapping[str, Iterable[Any]],
    models: Mapping[str, Any],
    overrides: Mapping[str, Any],
    seeds: Sequence[int],
    work: Work,
) -> list[Variant]:
    """Every combination of the studies, the models and the values to `vary` over.

    A variant that is at fault is kept, with its cause. A study that has no other is refused.
    """
    sources = _named(studies)
    listed = {key: _distinct(key, values) for key, values in vary.items()}
    _require_few(math.prod(map(len, [sources, models, seeds, *listed.values()])))
    found = []
    for name, source in sources.items():
        own = []
        for (model_name, model), *values in itertools.product(models.items(), *listed.values()):
            changes = dict(zip(listed, values, strict=True))
            names = {"study": name} if len(sources) > 1 else {}
            names |= {"model": model_name} if len(models) > 1 else {}
            shown = plain(names | {key: _shown(key, v, listed[key]) for key, v in changes.items()})
            try:
                stated = _combined(overrides, changes)
                task = _task(source, stated | _withdrawn(changes, listed), model, work)
                own.append(Variant(shown, [dataclasses.replace(task, seed=s) for s in seeds]))
            except InputError as error:
                own.append(Variant(shown, [], error))
        fault = _common_fault(own, work)
        if fault:
            raise InputError(fault if len(sources) == 1 or name in fault else f"{name}: {fault}")
        found += own
    return found


def _combined(overrides: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `overrides` of all variants with the `changes` of one, in the order of their effect.

    A key within a table that is varied as a whole holds wherever that table does not state it.
    """
    tables = {f"{key}.": table for key, table in changes.items() if isinstance(table, Mapping)}
    within = {
        key: value
        for key, value in overrides.items()
        for prefix, table in tables.items()
        if key.startswith(prefix) and key not in changes
        if key.removeprefix(prefix).partition(".")[0] not in table
    }
    before = {key: value for key, value in overrides.items() if key not in within}
    return {**before, **changes, **within}


def _withdrawn(changes: Mapping[str, Any], listed: Mapping[str, list[Any]]) -> dict[str, None]:
    """Where the architecture is varied, a key such as `degree` holds only for its own."""
    return {
        key.removesuffix("architecture") + other: None
        for key, value in changes.items()
        if is_network_key(key) and key.endswith(".architecture")
        for other in keys_of_others(value, listed[key])
    }


def input_files(studies: Studies, found: list[Variant]) -> set[Path]:
    """The study files and the data files that the variants were read from."""
    paths = {Path(one) for one in _named(studies).values() if isinstance(one, str | os.PathLike)}
    for variant in found:
        if variant.tasks:
            paths.update(inputs.input_files(None, variant.tasks[0].study))
    return paths


def _shown(key: str, value: Any, among: list[Any]) -> Any:
    """A varied value as the table shows it. Optax transformations and data are numbered."""
    own = [id(other) for other in among if isinstance(other, optax.GradientTransformation)]
    if id(value) in own:
        return f"optax {own.index(id(value)) + 1}"
    number = [id(other) for other in among].index(id(value)) + 1
    return _without_data(key.split("."), value, f"table {number}")


def _without_data(keys: list[str], value: Any, label: str) -> Any:
    """Puts `label` for each table in `value`, since the study may not use all of its columns."""
    takes_table = keys[-1] in ("points", "table", "polygon", "columns")
    takes_table = takes_table or (keys[0] == "exact" and len(keys) == 2)
    is_file = isinstance(value, str | os.PathLike)
    has_keys = isinstance(value, Mapping) and ("file" in value or "table" in value)
    if takes_table and is_table(value) and not (is_file or has_keys):
        return label
    if isinstance(value, Mapping):
        return {key: _without_data([*keys, key], item, label) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def need_screening(found: list[Variant]) -> bool:
    """Whether any variant needs a screening run. All then get one, to be scored alike."""
    return any(needs_screening(variant.tasks[0].study) for variant in found if variant.tasks)


def need_float32(found: list[Variant]) -> bool:
    """Whether any user's model needs float32. All runs then use it, so that they compare."""
    tasks = [variant.tasks[0] for variant in found if variant.tasks]
    sizes = {(id(t.model), len(t.study.domain), len(t.study.fields)): t for t in tasks}
    for (_, dimension, fields), task in sizes.items():
        with contextlib.suppress(Exception):  # its own run will report it
            if precision_for(made(task.model, task.seed), dimension, fields):
                return True
    return False


def in_work(found: list[Variant], work: Work) -> list[Variant]:
    """The variants, with the keys that their runs have under other `work`."""

    def tasks(old: list[Task]) -> list[Task]:
        new = _task(old[0].study, {}, old[0].model, work)
        return [dataclasses.replace(new, seed=task.seed) for task in old]

    return [dataclasses.replace(v, tasks=v.tasks and tasks(v.tasks)) for v in found]


def _require_few(runs: int) -> None:
    if runs > limits.RUNS:
        raise InputError(f"{runs:,} runs are more than the limit of {limits.RUNS:,} in one sweep")


def _named(studies: Studies) -> dict[str, Source]:
    named: dict[str, Source] = {}
    for number, source in enumerate(studies if isinstance(studies, list | tuple) else [studies], 1):
        require_source(source)
        given: Any = source
        is_path = isinstance(given, str | os.PathLike)
        name = os.fspath(given) if is_path else dict(given).get("title") or f"study {number}"
        named[f"{name} ({number})" if name in named else name] = given
    if not named:
        raise InputError("study: the list is empty")
    return named


def _distinct(key: str, values: Iterable[Any]) -> list[Any]:
    if key in ("seed", "seeds"):
        raise InputError(f"{key}: it is no key of a study; give the number of seeds with --seeds")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{key}: expected a list of values to vary over, not {values!r:.60}")
    listed = list(itertools.islice(values, limits.RUNS + 1))
    if not listed:
        raise InputError(f"{key}: there are no values to vary over")
    listed = [value.tolist() if hasattr(value, "tolist") else value for value in listed]
    return list({repr(value): value for value in listed}.values())


def _task(source: Source, overrides: Mapping[str, Any], model: Any, work: Work) -> Task:
    if isinstance(model, Network):
        overrides, model = {"network": model.model_dump(), **overrides}, None
    study = load_study(source, overrides)
    # The memory budget picks the route and the samples.
    memory = work.memory and in_bytes(work.memory)
    how = work.job, work.precision, work.engine, work.diagnose, memory, work.screens
    stated = identity.stated(study)
    content = stated, how, model, work.stax
    networks = {key: table for key, table in stated[1].items() if is_network_key(key)}
    problem = {key: table for key, table in stated[1].items() if key not in (*networks, "training")}
    shape = study.model_dump(exclude=_VALUES_ONLY), study.network_set.structure, id(model)
    digest, reusable = identity.digest(content)
    # What a Python object will compute cannot be read from it, so such a run matches no other.
    return Task(
        study,
        model,
        digest if reusable else uuid.uuid4().hex[:24],
        identity.digest(shape)[0],
        identity.digest([problem, id(model)])[0],
        identity.digest(networks)[0],
        reusable,
    )


def _common_fault(found: list[Variant], work: Work) -> str | None:
    """The first variant's fault, if no variant states a problem that can be set up."""
    faults = []
    for variant in found:
        try:
            if variant.error:
                raise variant.error
            Experiment(variant.tasks[0].study, engine=work.engine).checked()
            return None
        except InputError as error:
            faults.append(str(error))
    return faults[0]
