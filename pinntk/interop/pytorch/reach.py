"""Finds which of the points at which a term calls the network each of its residuals depends on."""

from collections.abc import Mapping

import numpy as np
import torch

from pinntk.interop.pytorch.code import Code
from pinntk.interop.pytorch.stand_in import Monomials

NONE, SEVERAL = -1, -2
_STEP, _SLACK = 1e-6, 1e-4  # of a finite difference, and the share by which it may miss a slope


class Reach:
    """The dependence of a term's rows on random fields at its `sites`, when called at `points`."""

    def __init__(self, code: Code, points: np.ndarray, sites: np.ndarray, fields: int) -> None:
        self._code, self._points, self._sites = code, points, sites
        self._monomials = Monomials.of_every_kind(sites.shape[1])
        self._random = np.random.default_rng(0)
        self._table = self._random.uniform(0.5, 1, (len(sites), fields, len(self._monomials)))
        self._unknowns = generic_unknowns(code)
        found = code.evaluated(points, sites, self._table, self._monomials, self._unknowns)
        self._rows = found.rows.detach().numpy()
        # The gradient of w · rows is linear in w, and its slope there is a change of the rows.
        self._weights = torch.ones_like(found.rows, requires_grad=True)
        leaves = found.table, found.unknowns
        self._gradients = torch.autograd.grad(found.rows, leaves, self._weights, create_graph=True)

    def site_of_each_row(self, among: np.ndarray | None = None) -> np.ndarray:
        """The number of the site on which each row depends, or `NONE` or `SEVERAL`.

        Only the sites in the mask `among` count. Each binary digit of the number is found by moving
        the fields at the sites that have it, and then at the others.
        """
        among = np.ones(len(self._sites), bool) if among is None else among
        numbers, found = np.arange(len(among)), np.zeros(len(self._rows), int)
        has_any, has_several = np.zeros((2, len(found)), bool)
        for digit in range(len(among).bit_length()):
            has_digit = numbers >> digit & 1 == 1
            by_ones, by_zeros = self._moves(among & has_digit), self._moves(among & ~has_digit)
            found += by_ones.astype(int) << digit
            has_any |= by_ones | by_zeros
            has_several |= by_ones & by_zeros
        return np.where(has_several, SEVERAL, np.where(has_any, found, NONE))

    def has_true_slopes(self) -> bool:
        """Whether PyTorch's gradient is the slope of the rows. After a `detach` it is not."""
        by_fields = self._random.uniform(0.5, 1, self._table.shape)
        by_unknowns = {name: abs(value) for name, value in sorted(self._unknowns.items())}

        def rows(step: float) -> np.ndarray:
            unknowns = {name: self._unknowns[name] + step * by for name, by in by_unknowns.items()}
            given = self._points, self._sites, self._table + step * by_fields, self._monomials
            return self._code.evaluated(*given, unknowns).rows.detach().numpy()

        slopes = self._change(by_fields, np.array(list(by_unknowns.values())))
        gaps = np.abs((rows(_STEP) - rows(-_STEP)) / (2 * _STEP) - slopes)
        misses = gaps > _SLACK * (np.abs(slopes) + _SLACK * np.abs(self._rows))
        return bool(misses.mean() < 0.05)  # a few rows may lie at a kink

    def _moves(self, sites: np.ndarray) -> np.ndarray:
        """The mask of the rows that change with the fields at the mask of `sites`."""
        by_fields = self._random.uniform(0.5, 1, self._table.shape) * sites[:, None, None]
        return np.nan_to_num(self._change(by_fields, np.zeros(len(self._unknowns)))) != 0

    def _change(self, *directions: np.ndarray) -> np.ndarray:
        along = [torch.from_numpy(direction) for direction in directions]
        found = torch.autograd.grad(self._gradients, self._weights, along, retain_graph=True)
        return found[0].numpy()


def generic_unknowns(code: Code) -> Mapping[str, float]:
    """The unknowns' present values, but for a zero, which would hide what it multiplies."""
    return {name: variable.value or 0.1 for name, variable in code.variables.items()}
