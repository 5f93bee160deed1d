"""The one mechanism of `compare` and `sweep`: do the runs that are missing, and tabulate all."""

import collections
import contextlib
import functools
import importlib.metadata
import json
import logging
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from pinntk.errors import InputError
from pinntk.networks.model import ignores_seed
from pinntk.results.files import VERSION_COLUMN, read_summary
from pinntk.results.names import RUN_KEY
from pinntk.results.record import FORMAT, NUMERICS, Record, plain
from pinntk.results.store import Store
from pinntk.sweeps import scheduler, scores
from pinntk.sweeps import table as outcomes
from pinntk.sweeps.batches import Runner
from pinntk.sweeps.common import in_sharing_order
from pinntk.sweeps.compare_table import CompareTable
from pinntk.sweeps.grid import Task, Variant, Work

Summary = dict[str, Any]

_log = logging.getLogger(__name__)
_PATIENCE = 20  # the table is rewritten after this many times as long as its last writing took
_OF_REAL_TRAINING = ("training.learning_rate", "training.resample_every")


class Sweep:
    """The runs of one `compare` or `sweep`, and their table.

    Results go to `store` one by one. An error is not stored, so its run is tried again.
    """

    def __init__(
        self, variants: list[Variant], seeds: Sequence[int], work: Work, store: Store
    ) -> None:
        self.variants, self.seeds, self.work, self.store = variants, seeds, work, store
        self.tasks = {task.key: task for variant in variants for task in variant.tasks}
        self.version = importlib.metadata.version("pinntk")
        self.figures: dict[str, Summary] = {}
        self.faults: dict[str, str] = {}
        self.notes = dict.fromkeys(_idle_keys(variants, seeds, work))
        self.devices: dict[str, None] = {}
        self.versions = {"pinntk": self.version}
        self.computed = 0

    @property
    def lacks_any(self) -> bool:
        """Whether any run is still to be done."""
        return any(map(self._is_missing, self.tasks.values()))

    def run(self, client: Any, publish: Callable[[Summary], None]) -> Summary:
        """Does the missing runs, here or through a Dask `client`, and returns the summary.

        `publish` gets the summary so far, now and then and on an interruption.
        """
        groups = collections.defaultdict(list)
        for task in filter(self._is_missing, self.tasks.values()):
            groups[task.shape].append(task)
        if groups:
            self._warn_of_stale_runs()
        runner, listed = Runner(self.work), list(map(in_sharing_order, groups.values()))
        batches = (
            scheduler.on_cluster(client, runner, listed)
            if client
            else scheduler.here(runner, listed, self._is_missing)
        )
        due = 0.0
        try:
            for batch in batches:
                with contextlib.closing(batch):  # which ends its training, if a run is not kept
                    for key, outcome in filter(None, batch):
                        self._keep(key, outcome)
                        # So that the folder can be read from its first run on.
                        if self.computed == 1 and isinstance(outcome, Record):
                            publish(self.summary())
                began = time.monotonic()
                if self.figures and began >= due:
                    publish(self.summary())
                    due = began + _PATIENCE * (time.monotonic() - began)
        except BaseException:
            with contextlib.suppress(OSError):
                if self.figures:
                    publish(self.summary())
            raise
        finally:
            batches.close()  # which drops what is queued for a second core
        if not self.figures:
            raise InputError(next(iter(self.faults.values())))
        return self.summary()

    def _is_missing(self, task: Task) -> bool:
        """Whether a run is still to be done. One that is found in the store joins the table."""
        stored = None if task.key in self.figures else self.store.get(task.key)
        if stored:
            with contextlib.suppress(KeyError, TypeError):  # edited, or lacking today's figures
                self._note(task.key, stored)
        return task.key not in self.figures

    def _warn_of_stale_runs(self) -> None:
        """Says why runs are computed again in a folder that seems to hold them already."""
        if self.store.runs is None:
            return
        stale = 0
        for folder in self.store.runs.glob("*"):
            if RUN_KEY.fullmatch(folder.name) and folder.name not in self.tasks:
                with contextlib.suppress(InputError):  # a damaged run has no revision to tell
                    if read_summary(folder).get("numerics") != NUMERICS:
                        stale += 1
        if stale:
            _log.warning(
                "Another revision of pinntk's numerical methods computed %s of the runs in %s. "
                "They are kept, but they are stale, so any that are needed are computed again.",
                f"{stale:,}",
                self.store.runs.parent,
            )

    def _keep(self, key: str, outcome: Record | str) -> None:
        if isinstance(outcome, str):
            self.faults[key] = outcome
            return
        theirs = outcome.versions["pinntk"]
        if theirs != self.version:
            raise InputError(f"--scheduler: a worker has pinntk {theirs}, not {self.version}")
        if outcome.numerics != NUMERICS:
            raise InputError(f"--scheduler: a worker has another revision of pinntk {theirs}")
        self.store.put(key, outcome)
        self._note(key, outcome)
        self.computed += 1

    def _note(self, key: str, result: Record) -> None:
        self.figures[key] = (scores if self.work.job == "compare" else outcomes).figures_of(result)
        self.notes |= dict.fromkeys(result.notes)
        self.devices[result.device] = None
        self.versions = result.versions

    @functools.cached_property
    def _compare_table(self) -> CompareTable:
        studies = [variant.tasks[0].study if variant.tasks else None for variant in self.variants]
        return CompareTable(studies, self.work.precision)

    def summary(self) -> Summary:
        """The content of summary.json, with a table of the runs that have ended so far."""
        runs = []
        for number, variant in enumerate(self.variants):
            keys: list[Any] = [task.key for task in variant.tasks] or [None] * len(self.seeds)
            for seed, key in zip(self.seeds, keys, strict=True):
                figures = self.figures.get(key)
                fault = variant.fault or self.faults.get(key)
                if figures or fault:
                    run = {"variant": number, "values": variant.values, "seed": seed}
                    runs.append(run | {"figures": figures, "fault": fault, "run": figures and key})
        if self.work.job == "compare":
            found = self._compare_table.of(runs)
        else:
            found = outcomes.tabulate(runs, self.work.diagnose)
        studies = [variant.tasks[0].study for variant in self.variants if variant.tasks]
        total = len(self.variants) * len(self.seeds)
        header = {
            "format": FORMAT,
            "job": self.work.job,
            "title": ", ".join(dict.fromkeys(study.title or "Study" for study in studies)),
            "study": studies[0].model_dump(),
            "varied": {key: _values(self.variants, key) for key in self.variants[0].values},
            "seeds": list(self.seeds),
            "precision": self.work.precision,
            "device": ", ".join(self.devices),
            "versions": self.versions,
            "runs": {
                "total": total,
                "computed": self.computed,
                "reused": len(self.figures) - self.computed,
                "missing": total - len(runs),
            },
        }
        table = [row | {VERSION_COLUMN: self.version} for row in found["table"]]
        return plain(header | found | {"table": table, "notes": [*found["notes"], *self.notes]})


def _values(variants: list[Variant], key: str) -> list[Any]:
    return list({repr(v.values[key]): v.values[key] for v in variants}.values())


def _idle_keys(variants: list[Variant], seeds: Sequence[int], work: Work) -> list[str]:
    """Notes on what is varied in vain, since equal rows would pass for a finding."""
    tasks = [variant.tasks[0] for variant in variants if variant.tasks]
    uses_the_main_table = any(task.study.network_set.uses_the_main_table for task in tasks)
    notes = []
    for key in variants[0].values:
        table, _, name = key.partition(".")
        if table == "define" and "." not in name and not any(_uses(t, name) for t in tasks):
            notes.append(f"{key} has no effect: no formula uses {name}.")
        if table == "network" and any(task.model is not None for task in tasks):
            notes.append(f"{key} has no effect on your own model.")
        elif table == "network" and tasks and not uses_the_main_table:
            notes.append(
                f"{key} has no effect, since [networks] gives every field; "
                f"vary networks.NAME.{name} instead."
            )
        closed_form = work.job == "compare" and not work.screens
        if closed_form and key in _OF_REAL_TRAINING:
            notes.append(f"{key} has no effect on a comparison; a sweep trains with it.")
    if not all(task.reusable for task in tasks):
        notes.append("Runs with Python functions or your own model are stored, but never reused.")
    if seeds[1:] and any(ignores_seed(task.model) for task in tasks):
        notes.append("A model that is already built has the same weights for every seed.")
    return notes


def _uses(task: Task, name: str) -> bool:
    """Whether any formula of a run's study has `name` in it."""
    dump = task.study.model_dump(exclude={"title", "network", "training"})
    formulas = json.dumps(plain([*dump.pop("define").values(), dump]), ensure_ascii=False)
    return bool(re.search(rf"(?<![^\W\d]){re.escape(name)}(?![^\W_])", formulas))
