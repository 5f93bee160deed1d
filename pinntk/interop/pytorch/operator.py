"""A user's PyTorch code as a differential operator, by its slopes in the fields' derivatives."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from pinntk.errors import InputError
from pinntk.interop.pytorch.code import Code, Evaluated
from pinntk.interop.pytorch.reach import generic_unknowns
from pinntk.interop.pytorch.stand_in import Monomials, nearest
from pinntk.operators import indices as multi
from pinntk.operators.foreign import COUPLED_POINTS, Foreign, Tangent
from pinntk.util.sampling import sample

_FEWEST_POINTS = 17  # of a call, so that no other axis has the same length
_NEWTON_STEPS = 20
_PROBED_NUMBERS = 20_000  # coordinates, over all the points at which an operator is probed
_PROBED_SIZES = 1, -30, 30  # of the fields, so that each branch of a function is taken


class _Call(NamedTuple):
    """One call of the code at `points`, in which it reads the fields at `sites`.

    Its result has `size` points. The `wanted` ones are due, and `places` are their sites.
    """

    points: np.ndarray
    sites: np.ndarray
    size: int
    wanted: np.ndarray
    places: np.ndarray


class Operator(Foreign):
    """Code that gives some equations at each point, from the fields at that point.

    Args:
        code: the user's code.
        points: its own points, at which it is probed.
        fields: the number of fields.
        batch: the number of points in each call, if the code needs a fixed one.
    """

    def __init__(
        self, code: Code, points: np.ndarray, fields: int, batch: int | None = None
    ) -> None:
        self.code, self.points, self.fields, self.batch = code, points, fields, batch
        self.__qualname__ = code.name
        most = max(_PROBED_NUMBERS // points.shape[1] ** 2, _FEWEST_POINTS)
        self._probed = sample(len(points), most)
        self._unknowns = generic_unknowns(code)
        candidates = self._candidates()
        tangents = self._probes(Monomials(candidates))
        self.indices = tuple(itertools.compress(candidates, _used(tangents))) or candidates[:1]
        self._monomials = Monomials(self.indices)
        self.equations = tangents[0].residuals.shape[1]
        self.linear = _is_affine(tangents, self._trial(len(candidates)))
        self._sample = self._residuals_at(self._probed)

    def tangent(
        self, keys: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> Tangent:
        return self._tangent(keys, values, unknowns, self._monomials)

    def residuals(
        self, keys: np.ndarray, values: np.ndarray, unknowns: Mapping[str, float]
    ) -> np.ndarray:
        def at(call: _Call, table: np.ndarray) -> list[np.ndarray]:
            given = call.points, call.sites, table, self._monomials, unknowns
            rows = _by_equation(self.code.evaluated(*given, with_slopes=False), call)
            return [rows.detach().numpy().T]

        return self._in_calls(at, keys, values)[0]

    def is_the_same_anywhere(self) -> bool:
        """Whether a point's residuals are the same in any place of any batch."""
        own = np.arange(len(self.points))
        table = np.random.default_rng(0).uniform(0.5, 1, (self.fields, len(self.indices)))
        tables = np.broadcast_to(table, (len(own), *table.shape))

        def residuals(numbers: np.ndarray) -> np.ndarray:
            given = self.points[numbers], self.points, tables, self._monomials, self._unknowns
            rows = self.code.evaluated(*given).rows.detach().numpy()
            return rows if len(rows) % len(numbers) else rows.reshape(-1, len(numbers))

        whole, half = residuals(own), np.random.default_rng(0).permutation(own)[::2]
        others = np.roll(own, 1), np.resize(half, self.batch or max(len(half), _FEWEST_POINTS))
        return all(_are_same(residuals(some), whole[..., some]) for some in others)

    def is_a_square(self) -> bool:
        """Whether some equation's residual is the square of the one that was meant.

        Such a residual is never negative, and each step of Newton's method only quarters it.
        """
        if self.linear:
            return False
        keys, trial = self.keys(self.points)[self._probed], self._trial(len(self.indices))
        signs = [self.residuals(keys, k * trial, self._unknowns) for k in (0, *_PROBED_SIZES)]
        for equation in np.flatnonzero(~(np.concatenate(signs) < 0).any(axis=0)):
            values, sizes = trial[:_FEWEST_POINTS], []
            for _ in range(_NEWTON_STEPS):
                found = self.tangent(keys[:_FEWEST_POINTS], values, self._unknowns)
                residuals, slopes = found.residuals[:, equation], found.slopes[:, equation]
                squares = np.maximum((slopes**2).sum(axis=(1, 2)), np.finfo(float).tiny)
                values = values - np.nan_to_num(residuals / squares)[:, None, None] * slopes
                sizes.append(residuals)
            if np.mean((sizes[-1] > 0.2 * sizes[-2]) & (sizes[-1] < 0.33 * sizes[-2])) > 0.5:
                return True
        return False

    def still_is(self, other: "Operator") -> bool:
        """Whether this operator, as it was when it was made, is what `other` is now."""
        kinds = [(type(one), one.batch, one.linear, *one._shape) for one in (self, other)]
        if kinds[0] != kinds[1] or self._unknowns.keys() != other._unknowns.keys():
            return False
        try:
            keys, trial = other.keys(self.points)[self._probed], self._trial(len(self.indices))
            theirs = other.residuals(keys, trial, self._unknowns)
            ours = self._residuals_at(self._probed)
        except InputError:
            return False
        return _are_same(theirs, self._sample) and _are_same(ours, self._sample)

    # What the code does.

    def _candidates(self) -> multi.Indices:
        """The derivatives that the code may take.

        Mixed ones are far too many to probe in many coordinates. So those of each order are first
        probed together, and are left out if the code takes none of them.
        """
        every = Monomials.of_every_kind(self.points.shape[1])
        used = _used(self._probes(every))
        top = max(itertools.compress(every.mixed, used[len(every.indices) :]), default=0)
        pure = itertools.compress(every.indices, used)
        return multi.ordered([*pure, *multi.up_to(top, self.points.shape[1])])

    def _trial(self, monomials: int) -> np.ndarray:
        return np.random.default_rng(0).uniform(0.5, 1, (len(self._probed), self.fields, monomials))

    def _probes(self, monomials: Monomials) -> list[Tangent]:
        keys, trial = self.keys(self.points)[self._probed], self._trial(len(monomials))
        return [self._tangent(keys, k * trial, self._unknowns, monomials) for k in _PROBED_SIZES]

    def _residuals_at(self, numbers: np.ndarray) -> np.ndarray:
        keys = self.keys(self.points)[numbers]
        return self.residuals(keys, self._trial(len(self.indices)), self._unknowns)

    # Calling it.

    def _tangent(
        self,
        keys: np.ndarray,
        values: np.ndarray,
        unknowns: Mapping[str, float],
        monomials: Monomials,
    ) -> Tangent:
        def at(call: _Call, table: np.ndarray) -> Tangent:
            return _tangent_of(
                self.code.evaluated(call.points, call.sites, table, monomials, unknowns), call
            )

        return Tangent(*self._in_calls(at, keys, values))

    def _in_calls(
        self, at: Callable[[_Call, np.ndarray], Any], keys: np.ndarray, values: np.ndarray
    ) -> list[np.ndarray]:
        """The arrays that `at` gives, for any rows. Those that repeat are computed once."""
        whole = np.hstack([keys, values.reshape(len(keys), -1)])
        _, distinct, back = np.unique(_as_bytes(whole), return_index=True, return_inverse=True)
        keys, values = np.asarray(keys, np.float64)[distinct], values[distinct]
        rounds, parts = list(self._rounds(keys)), []
        for some in rounds:
            call = self._call(keys[some])
            table = np.zeros((len(call.sites), *values.shape[1:]))
            table[call.places] = values[some]
            with torch.enable_grad():  # whatever the caller has switched off
                parts.append(at(call, table))
        if len({part[0].shape[1] for part in parts}) > 1:
            raise InputError(COUPLED_POINTS)
        back = np.argsort(np.concatenate(rounds))[back]
        return [np.concatenate(each)[back] for each in zip(*parts, strict=True)]

    def _rounds(self, keys: np.ndarray) -> Iterator[np.ndarray]:
        """Groups of rows that fit in one call. A site can have only one set of values in each."""
        sites, left = _as_bytes(self._sites_of(keys)), np.arange(len(keys))
        while len(left):
            firsts = np.unique(sites[left], return_index=True)[1][: self.batch]
            yield left[firsts]
            left = np.delete(left, firsts)

    def _sites_of(self, keys: np.ndarray) -> np.ndarray:
        return keys

    def _call(self, keys: np.ndarray) -> _Call:
        count, own = self.batch or max(len(keys), _FEWEST_POINTS), np.arange(len(keys))
        return _Call(keys[np.resize(own, count)], keys, count, own, own)


class BoundOperator(Operator):
    """Code that can be called at its own points only, as one that holds data for them.

    Args:
        given: the points at which it is called.
        sites: the points at which it then reads the fields.
        places: the number of the site that each point of its result belongs to.
        points: those sites, moved into the domain.
    """

    def __init__(
        self,
        code: Code,
        points: np.ndarray,
        fields: int,
        given: np.ndarray,
        sites: np.ndarray,
        places: np.ndarray,
    ) -> None:
        self.given, self._sites, self._places = given, sites, places
        super().__init__(code, points, fields)

    def keys(self, points: np.ndarray) -> np.ndarray:
        """The number of each point among the code's own."""
        is_whole = points.shape == self.points.shape and np.allclose(points, self.points, 1e-6, 0)
        numbers, is_there = nearest(self.points, self.points if is_whole else points)
        if not is_there.all():
            raise InputError("it holds data for its own points, and cannot be called at others")
        return numbers[:, None].astype(np.float64)

    def _sites_of(self, keys: np.ndarray) -> np.ndarray:
        return self._places[keys.astype(int)]

    def _call(self, keys: np.ndarray) -> _Call:
        wanted = keys[:, 0].astype(int)
        return _Call(self.given, self._sites, len(self._places), wanted, self._places[wanted])


def _by_equation(found: Evaluated, call: _Call) -> torch.Tensor:
    """The rows that are due, as [equations, points]."""
    if len(found.rows) % call.size:
        raise InputError(COUPLED_POINTS)
    return found.rows.reshape(-1, call.size)[:, torch.from_numpy(call.wanted)]


def _tangent_of(found: Evaluated, call: _Call) -> Tangent:
    by_equation, count = _by_equation(found, call), len(found.unknowns)
    slopes, by_unknown = [], np.zeros((len(call.wanted), len(by_equation), count))
    for equation, residuals in enumerate(by_equation):
        # An unknown is shared by all rows. Its slope in each is that of its gradient in `ones`.
        ones = torch.ones_like(residuals, requires_grad=True)
        in_fields, in_unknowns = torch.autograd.grad(
            residuals,
            [found.table, found.unknowns],
            ones,
            retain_graph=True,
            create_graph=count > 0,
        )
        slopes.append(in_fields.detach().numpy()[call.places])
        for number, total in enumerate(in_unknowns):
            each = torch.autograd.grad(total, ones, retain_graph=True)[0]
            by_unknown[:, equation, number] = each.numpy()
    return Tangent(by_equation.detach().numpy().T, np.stack(slopes, 1), by_unknown)


def _as_bytes(table: np.ndarray) -> np.ndarray:
    """Each row of a table as one value, which sorts quickly. −0 counts as 0."""
    table = np.ascontiguousarray(table + 0)
    return table.view(f"V{table.itemsize * table.shape[1]}").ravel()


def _used(tangents: list[Tangent]) -> np.ndarray:
    """The mask of the derivatives in which any of these tangents has a slope."""
    return np.any([np.nan_to_num(one.slopes, nan=0).any(axis=(0, 1, 2)) for one in tangents], 0)


def _is_affine(tangents: list[Tangent], trial: np.ndarray) -> bool:
    """Whether the probes, at multiples of the fields `trial`, all lie on one plane."""
    first, *others = tangents
    change = np.einsum("pefi,pfi->pe", first.slopes, trial)
    slack = 1e-11 * np.abs(first.slopes).max()
    for size, other in zip(_PROBED_SIZES[1:], others, strict=True):
        expected = first.residuals + (size - _PROBED_SIZES[0]) * change
        has_same_slopes = np.abs(other.slopes - first.slopes).max() <= slack
        if not (has_same_slopes and _are_same(other.residuals, expected)):
            return False
    return not first.by_unknown.any()


def _are_same(one: np.ndarray, other: np.ndarray) -> bool:
    slack = 1e-9 * np.abs(other[np.isfinite(other)]).max(initial=0)
    return one.shape == other.shape and np.allclose(one, other, 1e-9, slack, equal_nan=True)
