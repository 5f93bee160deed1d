"""The places of the variants of one problem, in which those within the seeds' scatter are tied."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    """The `median` of a score over the seeds, and its scatter from `low` to `high`."""

    median: float
    low: float
    high: float

    @classmethod
    def over(cls, seeds: Sequence[float]) -> "Score":
        """The score of these seeds, whose scatter leaves out the best and the worst sixth of them.

        That is about one standard deviation each way, so it does not grow with further seeds.
        """
        ordered = np.sort(np.array(seeds, float))
        left_out = len(ordered) // 6
        return cls(float(np.median(ordered)), ordered[left_out], ordered[-1 - left_out])

    def scattered_like(self, other: "Score") -> "Score":
        """This score, with a scatter that is at least as wide, relative to it, as the other's."""
        if not 0 < other.median < np.inf:
            return self
        low, high = (self.median * end / other.median for end in (other.low, other.high))
        return Score(self.median, min(self.low, low), max(self.high, high))


def places(scores: Sequence[Score], round_off: float) -> list[int]:
    """The place of each score, from 1 for the lowest median. Tied scores share the best of theirs.

    A score joins a tie only if its scatter overlaps that of every score in it. So a chain of
    overlaps, or one wide scatter, does not tie two scores that are clearly apart. Values within
    the relative `round_off` count as equal.
    """
    found = [0] * len(scores)
    place, least_high = 0, -np.inf
    order = sorted(range(len(scores)), key=lambda index: scores[index].median)
    for number, index in enumerate(order, 1):
        if scores[index].low > least_high * (1 + round_off) + round_off**4:
            place, least_high = number, np.inf
        least_high = min(least_high, scores[index].high)
        found[index] = place
    return found
