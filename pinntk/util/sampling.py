"""Samples of rows, for work whose cost grows faster than their number."""

from collections.abc import Mapping

import numpy as np


def sample(count: int, most: int) -> np.ndarray:
    """A fixed, sorted sample of at most `most` of the indices below `count`.

    It is random, since every n-th point of a grid or a Sobol sequence lies in a pattern.
    """
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def spread_rows(blocks: Mapping[str, slice], most: int) -> tuple[np.ndarray, dict[str, slice]]:
    """A sample of at most `most` rows from each block, and where each block lies in the sample."""
    kept = [at.start + sample(at.stop - at.start, most) for at in blocks.values()]
    ends = np.cumsum([len(part) for part in kept]).tolist()
    places = zip(blocks, kept, ends, strict=True)
    return np.concatenate(kept), {name: slice(end - len(part), end) for name, part, end in places}
