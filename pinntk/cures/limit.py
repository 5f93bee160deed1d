"""Whether a user's own network is what keeps its cure from a lower error, and what would do.

The evidence is a second search, on the same problem, that is free to choose the network.
"""

import contextlib
import time
from pathlib import Path

from pinntk.cures.runner import TrialRunner
from pinntk.cures.search import Search
from pinntk.jobs.trial import SURE_GAIN
from pinntk.networks.description import Network
from pinntk.results.data_limit import is_limited_by_data
from pinntk.results.record import Json, Record
from pinntk.study.experiment import Experiment
from pinntk.util.deadline import OutOfTime, until

_FEWEST_SECONDS = 15.0  # in which another network can be compiled and trained
_CLOSE_ENOUGH = 1e-7  # an error under which no other network is sought
_AIM = 3 * SURE_GAIN  # the gain that it is to make, if the user has stated no target
_OF_THE_NETWORK = ("capacity", "rough-activation")  # kinds of findings


def limit_of(search: Search, record: Record, end: float) -> Json | None:
    """What limits the best trial, if its network does. `end` is on the monotonic clock.

    Its `kind` is "precision" or "network", `evidence` says why, and `remedy` what would do. If
    another `network` was trained, that has its keys, and `estimated_error` its error.
    """
    best = search.best
    assert best
    if search.reached or search.faults or best.outcome["status"] != "finished":
        return None
    if best.is_at_round_off:
        return {
            "kind": "precision",
            "evidence": f"Its round-off in float32 is {best.outcome['round_off']:.1g}.",
            "remedy": "For a lower error, convert the model to float64, and cure it again.",
        }
    if is_limited_by_data(record.diagnosis.to_json() if record.diagnosis else {}):
        return None
    error_range = record.diagnosis.error_range if record.diagnosis else None
    at_least = (error_range[0] or 0) if error_range else 0
    if at_least > _CLOSE_ENOUGH and (found := _by_another_network(search, at_least, end)):
        return found
    for finding in record.findings or ():
        if finding.kind in _OF_THE_NETWORK:
            return {"kind": "network", "evidence": finding.evidence, "remedy": finding.remedy}
    return None


def _by_another_network(search: Search, own: float, end: float) -> Json | None:
    """The limit, if another network surely beats an error that is at least the user's `own`."""
    original, began = search.runner.original, time.monotonic()
    if end - began < _FEWEST_SECONDS or original.problem.local:
        return None
    if original.problem.held_out.unchecked:  # so no error of another network could be confirmed
        return None
    aim = min(search.target, own / _AIM) if search.is_open_ended else search.target
    free = original.replace(
        {"target": aim, "training": {"steps": 0}},
        own_model=None,
        given_model=None,
        checkpoints=Path(original.checkpoints or "") / "another-network",
    )
    other = Search(TrialRunner(free, began, search.runner.estimating), end - began, lambda: None)
    with contextlib.suppress(OutOfTime), until(end):
        other.run()
    if other.faults or not other.best:  # as when the user's network has the conditions built in
        return None
    _, at_most = other.best.outcome.get("error_range") or (0, None)
    if at_most is None or not at_most < max(own / SURE_GAIN, min(search.target, own / 2)):
        return None
    error, experiment = other.best.outcome["estimated_error"], other.best.experiment
    return {
        "kind": "network",
        "evidence": f"On the same problem, another one reached an error of about {error:.1g}.",
        "remedy": f"That was {_described(experiment)}.",
        "network": experiment.study.network.model_dump(exclude_defaults=True),
        "estimated_error": error,
    }


def _described(experiment: Experiment) -> str:
    """A built-in network in words, for a user who will write it in their own library."""
    network: Network = experiment.study.network
    parts = [f"{network.depth} hidden layers of {network.width} {network.activation} units"]
    parts.append("with each input scaled to [-1, 1]")
    parts += [f"and {name} then times {by:.3g}" for name, by in network.stretch.items()]
    if network.periodic:
        names = " and ".join(network.periodic)
        parts.append(
            f"with {names} given as the sines and cosines of {network.harmonics} harmonics"
        )
    if network.architecture == "partition":
        parts.append("once for each subdomain of a partition")
    if (windows := experiment.study.training.windows) > 1:
        parts.append(f"once for each of {windows} windows of time")
    return ", ".join(parts)
