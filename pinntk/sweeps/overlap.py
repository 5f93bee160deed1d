"""The order of the work on several batches, in which the host's part hides behind training."""

import itertools
from collections.abc import Iterator

from pinntk.sweeps.batches import Batch, Outcome, Outcomes


def overlapped(before: Batch | None, batch: Batch, after: Batch | None) -> Outcomes:
    """Trains a `batch`, and yields the outcomes that are due meanwhile.

    While the device trains, the host ends the batch `before`, prepares this one's measurements and
    begins the batch `after`, in that order. So no more than two batches are in memory. This batch
    is left for the next to end, if the two can overlap.
    """
    yield from batch.beginning
    hands_over = after is not None and after.can_overlap and batch.can_overlap
    ending: Iterator[Outcome] = before.ending if before else iter(())
    beginning = after.beginning if after and hands_over else ()
    yield from batch.training(itertools.chain(ending, batch.preparing, beginning))
    yield from ending
    if not hands_over:
        yield from batch.ending
