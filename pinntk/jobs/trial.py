"""The one rule for whether a trial has helped, which `cure` and `--try-remedies` both use."""

import math
from collections.abc import Callable

from pinntk.networks.model import ignores_seed
from pinntk.study.experiment import Experiment

GAIN = 1.5  # the least factor in the score that counts as better
SURE_GAIN = 10.0  # a factor that the choice of a seed does not explain


def has_helped(score: float, rival: float, other_seed: Callable[[], float | None]) -> bool:
    """Whether a trial has beaten its `rival` by more than chance. A lower score is better.

    A moderate gain counts only if a second seed gains too, and the two seeds differ by less than
    the gain. `other_seed` gives that seed's score, or None if the trial does not depend on a seed.
    """
    gain = rival / score if score < math.inf else 0.0
    if gain < GAIN:
        return False
    if gain >= SURE_GAIN or (second := other_seed()) is None:
        return True
    low, high = sorted([score, second])
    return high * GAIN < rival and high / low < gain


def comparable(score: float | None) -> float:
    """An assessment's score as a positive number, which is infinite if the trial has none."""
    if score is None or math.isnan(score):
        return math.inf
    return max(score, 1e-300)


def with_other_seed(experiment: Experiment) -> Experiment | None:
    """The experiment with the next seed, or None if its model is the same for every seed."""
    if ignores_seed(experiment.given_model):
        return None
    return experiment.replace(seed=experiment.seed + 1)
