"""Multi-indices: α = (2, 0, 1) stands for D^α = ∂³ / ∂x₁² ∂x₃."""

import functools
import itertools
import math
from collections.abc import Iterable

Index = tuple[int, ...]
Indices = tuple[Index, ...]


def ordered(indices: Iterable[Index]) -> Indices:
    """Without repeats, by degree, and within a degree with earlier coordinates first."""
    return tuple(sorted(set(indices), key=lambda index: (sum(index), [-n for n in index])))


def order(indices: Indices) -> int:
    return max(map(sum, indices))


def below(index: Index) -> Iterable[Index]:
    """Every β ≤ `index`."""
    return itertools.product(*(range(n + 1) for n in index))


@functools.cache
def lower_set(indices: Indices) -> Indices:
    """Every index that the product rule can reach from `indices`."""
    return ordered(lower for index in indices for lower in below(index))


def up_to(degree: int, dimension: int) -> Indices:
    return ordered(
        from_axes(axes, dimension)
        for n in range(degree + 1)
        for axes in itertools.combinations_with_replacement(range(dimension), n)
    )


def from_axes(axes: Iterable[int], dimension: int) -> Index:
    counts = [0] * dimension
    for axis in axes:
        counts[axis] += 1
    return tuple(counts)


def to_axes(index: Index) -> tuple[int, ...]:
    """(2, 0, 1) → (0, 0, 2): the coordinate of each differentiation."""
    return tuple(axis for axis, n in enumerate(index) for _ in range(n))


def add(a: Index, b: Index) -> Index:
    return tuple(m + n for m, n in zip(a, b, strict=True))


def subtract(a: Index, b: Index) -> Index:
    return tuple(m - n for m, n in zip(a, b, strict=True))


def factorial(index: Index) -> int:
    return math.prod(map(math.factorial, index))
