"""Samples of rows, for work whose cost grows faster than their number."""

from collections.abc import Mapping

import numpy as np


def stride(count: int, most: int) -> int:
    """The step that leaves at most `most` of `count` items.

    It is odd, since an even one would take Sobol points from a part of the domain only.
    """
    return -(-count // most) | 1


def spread_rows(blocks: Mapping[str, slice], most: int) -> tuple[np.ndarray, dict[str, slice]]:
    """At most `most` rows from all over each block, and the blocks among them."""
    kept = [
        np.arange(at.start, at.stop, stride(at.stop - at.start, most)) for at in blocks.values()
    ]
    ends = np.cumsum([len(part) for part in kept]).tolist()
    places = zip(blocks, kept, ends, strict=True)
    return np.concatenate(kept), {name: slice(end - len(part), end) for name, part, end in places}
