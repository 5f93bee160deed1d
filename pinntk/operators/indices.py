"""Multi-indices: α = (2, 0, 1) stands for D^α = ∂³ / ∂x₁² ∂x₃."""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np

Index = tuple[int, ...]
Indices = tuple[Index, ...]


def ordered(indices: Iterable[Index]) -> Indices:
    """Sort multi-indices by degree, then with earlier coordinates first, and drop repeats."""
    return tuple(sorted(set(indices), key=lambda index: (sum(index), [-n for n in index])))


def order(indices: Indices) -> int:
    """The highest order of derivative among `indices`."""
    return max(map(sum, indices))


def below(index: Index) -> Iterable[Index]:
    """Every multi-index β with β ≤ `index` in each coordinate."""
    return itertools.product(*(range(n + 1) for n in index))


@functools.cache
def lower_set(indices: Indices) -> Indices:
    """Every multi-index that the product rule can reach from `indices`, in order."""
    return ordered(lower for index in indices for lower in below(index))


@functools.cache
def leibniz_table(indices: Indices) -> tuple[np.ndarray, np.ndarray]:
    """The terms of D^α (f g) = Σ_β binom(α, β) · D^(α−β) f · D^β g, as two tables by α and β.

    α runs over `indices`, and β over their `lower_set`. The first table has the place of α − β in
    that set, and the second has the binomial, which is 0 unless β ≤ α.
    """
    place = {key: i for i, key in enumerate(lower_set(indices))}
    places, binomials = np.zeros((2, len(indices), len(place)), np.int32)  # in any precision
    for i, alpha in enumerate(indices):
        for beta in below(alpha):
            places[i, place[beta]] = place[subtract(alpha, beta)]
            binomials[i, place[beta]] = math.prod(map(math.comb, alpha, beta))
    return places, binomials


@functools.cache
def along(indices: Indices, axes: tuple[int, ...]) -> tuple[Indices, np.ndarray]:
    """The derivatives that `indices` ask of a function which depends on these `axes` alone.

    Returns those, and the place among them of each of `indices`. A derivative along another axis
    is zero, and gets the place after the last. If all are zero, the value is listed.
    """
    own = [tuple(index[axis] for axis in axes) for index in indices]
    kept = {i: key for i, key in enumerate(own) if sum(key) == sum(indices[i])}
    found = ordered(kept.values()) or ((0,) * len(axes),)
    places = [found.index(kept[i]) if i in kept else len(found) for i in range(len(indices))]
    return found, np.array(places, np.int32)


def up_to(degree: int, dimension: int) -> Indices:
    """Every multi-index of at most `degree` in `dimension` coordinates, in order."""
    return ordered(
        from_axes(axes, dimension)
        for n in range(degree + 1)
        for axes in itertools.combinations_with_replacement(range(dimension), n)
    )


def from_axes(axes: Iterable[int], dimension: int) -> Index:
    """The multi-index that differentiates once along each of `axes`: (0, 0, 2) → (2, 0, 1)."""
    counts = [0] * dimension
    for axis in axes:
        counts[axis] += 1
    return tuple(counts)


def to_axes(index: Index) -> tuple[int, ...]:
    """The coordinate of each differentiation in a multi-index: (2, 0, 1) → (0, 0, 2)."""
    return tuple(axis for axis, n in enumerate(index) for _ in range(n))


def add(a: Index, b: Index) -> Index:
    return tuple(m + n for m, n in zip(a, b, strict=True))


def subtract(a: Index, b: Index) -> Index:
    return tuple(m - n for m, n in zip(a, b, strict=True))


def factorial(index: Index) -> int:
    return math.prod(map(math.factorial, index))
