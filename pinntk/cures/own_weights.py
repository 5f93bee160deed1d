"""A trial's network as its user will have it, if the network is their own."""

import copy
import dataclasses
from typing import Any

import jax
import numpy as np

from pinntk.networks.own_type import own_type
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.study.users_run import UsersRun
from pinntk.training.run import Run
from pinntk.util.devices import placed


def as_handed_back(experiment: Experiment, run: Run) -> Snapshot:
    """The network at the end of a run, with its weights rounded to the user's own type."""
    if experiment.own_model is None or run.outcome != "finished":
        return Snapshot.after(experiment, run)
    if (dtype := own_type(experiment.own_model)) is not None:

        def rounded(weights: Any) -> Any:
            return placed(np.asarray(weights).astype(dtype).astype(weights.dtype))

        run, state = copy.copy(run), jax.tree.map(rounded, run.last.state)
        run.last, run.states = run.last._replace(state=state), [*run.states[:-1], state]
    state = run.last.state
    snapshot = Snapshot.after(experiment.about(experiment.model.with_params(state[0])), run)
    if dtype is None or experiment.study.training.windows > 1:
        return snapshot
    return dataclasses.replace(snapshot, users_run=UsersRun(dtype).measured(experiment, state))
