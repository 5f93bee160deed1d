"""Digests of what a run's numbers depend on, by which stored work is known to be the same."""

import hashlib
import json
from typing import Any

import jax

from pinntk.results.record import FINGERPRINT, NUMERICS, plain
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study
from pinntk.util import named_arrays


def stated(study: Study, judged: bool = True) -> Any:
    """What a study states, for a digest. Defaults are left out, so that new keys change none.

    The target, the fields to judge and the verdicts' fingerprint matter only to `judged` work.
    """
    left_out = {"title"} if judged else {"title", "target", "judge"}
    dump = study.model_dump(exclude=left_out, exclude_defaults=True)
    dump.pop("default_network", None)
    tables = {key: table for key, table in dump.items() if table != {} or key == "kernel"}
    revision = (NUMERICS, FINGERPRINT) if judged else NUMERICS
    return revision, tables, Experiment(study).has_network


def digest(content: Any, stand_in: Any = id) -> tuple[str, bool]:
    """A digest of `content`, and whether it is complete. A Python object gives its `stand_in`."""
    opaque = []

    def encoded(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        opaque.append(value)
        return stand_in(value)

    # Not sorted, since the order of terms and of coordinates matters.
    text = json.dumps(content, default=encoded)
    return hashlib.sha256(text.encode()).hexdigest()[:24], not opaque


def of_analysis(experiment: Experiment, in_full: bool) -> str:
    """The key of an analysis's checkpoints, which differs for a pilot."""
    return digest([experiment.has_network and of_training(experiment), in_full])[0]


def of_training(experiment: Experiment) -> str:
    """A digest of all that an experiment's training depends on.

    Python functions and models count by what they compute: the gradient's program and its inputs.
    """
    _, state, objective, *_ = experiment.start
    content = stated(experiment.study, judged=False), experiment.seed, objective.factors.dtype.name
    key, whole = digest(content, plain)
    if whole and experiment.own_model is None:
        return key
    program = hashlib.sha256(_slope.lower(objective, state).as_text().encode())
    for stage in experiment.plan.stages(1.0)[: len(experiment.study.training.stages)]:
        if not stage.optimizer.forecast_by:  # such as a user's own, which only its program names
            program.update(_step.lower(stage.optimizer, objective, state).as_text().encode())
    # A program does not show the code of another framework that it calls back, but its results do.
    rows = objective.residuals(state) if experiment.problem.calls_back else []
    for array in named_arrays.named("", (objective, state, *rows)).values():
        program.update(array.tobytes())
    return digest([key, program.hexdigest()])[0]


_slope = jax.jit(lambda objective, state: jax.grad(objective, has_aux=True)(state))
_step = jax.jit(lambda own, objective, state: own.step(objective, state, own.init(state)))
