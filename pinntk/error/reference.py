"""What the error estimate needs of a problem, whatever network is trained on it."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pinntk.error.cells import Cells
from pinntk.operators.functionals import Functionals
from pinntk.problem.eigenproblem import free_signs, nearest_signs
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm, linearise


@dataclasses.dataclass
class Solutions:
    """The costly results about one differential equation, kept for all networks that solve it.

    They are spline solutions and checks of well-posedness. Each is stored under a key that holds
    all else that it depends on, such as the conditions that a model has built in.
    """

    _known: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    def get(self, key: Hashable) -> Any:
        """The result that is stored under `key`, or None."""
        return self._known.get(key)

    def keep(self, key: Hashable, result: Any) -> None:
        """Stores `result` under `key`, in place of any earlier one."""
        self._known[key] = result

    def once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """The result under `key`, which `compute` gives the first time that it is asked for."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]


@dataclasses.dataclass(frozen=True)
class Reference:
    """A problem as its study states it, with the points at which its solutions are compared.

    Experiments that differ only in their network or their training share one reference. Those that
    also differ in their terms' weights or numbers of points still share its `solutions`.
    """

    problem: Problem
    solutions: Solutions = dataclasses.field(default_factory=Solutions)

    @functools.cached_property
    def roles(self) -> Roles:
        return Roles(self.problem)

    @functools.cached_property
    def cells(self) -> Cells | None:
        return Cells.of(self.problem)

    @functools.cached_property
    def with_finer_quadrature(self) -> "Reference":
        """The same problem with about twice the nodes in each integral."""
        return Reference(self.problem.with_finer_quadrature())

    @functools.cached_property
    def signs(self) -> np.ndarray:
        """The choices of the fields' signs between which the terms do not decide."""
        return free_signs(self.problem)

    def signed(self, exact: np.ndarray, solution: np.ndarray) -> np.ndarray:
        """An `exact` solution with the signs of `solution`, as far as the terms leave them free."""
        signs = nearest_signs(self.signs, exact, solution)
        return (signs * exact.reshape(len(signs), -1)).reshape(exact.shape)

    @functools.cached_property
    def test_points(self) -> np.ndarray:
        """The points at which solutions are shown and errors are measured."""
        return self.problem.test_points()

    @functools.cached_property
    def solution_term(self) -> LossTerm:
        """A term whose residuals are the fields at the test points."""
        return self.problem.solution_term(self.test_points)

    @functools.cached_property
    def outputs(self) -> Functionals:
        """The rows that give the fields at the test points, by field and then by point."""
        return self.solution_term.linearise()[0]

    @functools.cached_property
    def linear_rows(self) -> Functionals:
        """The rows of the kernel matrix, for a problem that is linear."""
        return linearise(self.problem.terms, None, self.problem.unknowns)[0]
