"""A problem's terms at new points, at more points, or within one window of time."""

import dataclasses
import functools
import math

import numpy as np

from pinntk.errors import InputError
from pinntk.operators import pointwise
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm
from pinntk.util import limits


@dataclasses.dataclass(frozen=True)
class Draws:
    """A source of a problem's terms at newly drawn points, within one of `windows` of time.

    A window's terms are in its own time, which runs over the whole stated interval. So every
    window's network sees the same inputs, and training needs to know of no window.
    """

    problem: Problem
    window: int = 0
    windows: int = 1
    backwards: bool = False  # so that window 0 is the last in time

    @functools.cached_property
    def roles(self) -> Roles:
        return Roles(self.problem)

    def term(self, name: str, draw: int = 0, scale: float = 1) -> LossTerm:
        """A term at its numbered `draw` of points, with `scale` times as many as stated.

        Draw 0 is the stated one. A user's own points stay, and a grid becomes a Sobol sequence.
        """
        problem, stated = self.problem, self.problem.stated[name]
        first = problem.terms[list(problem.stated).index(name)]
        if stated.has_own_points or (draw, scale) == (0, 1):
            if self.windows == 1:
                return first
        else:
            # A region keeps only a part of a grid, and a new draw has as many points as that.
            same = scale == 1 and not problem.region.axes
            count = stated.points if same else min(math.ceil(scale * first.count), limits.POINTS)
            sampling = "random" if stated.sampling == "random" else "sobol"
            stated = stated.changed(points=count, sampling=sampling)
        if self.windows == 1:
            return problem.term_at(name, *problem.placed(name, stated, draw))
        return self._in_window(name, *problem.placed(name, stated, draw))

    def _in_window(
        self, name: str, points: np.ndarray, normals: np.ndarray | None, columns: pointwise.Columns
    ) -> LossTerm:
        problem, roles = self.problem, self.roles
        time = problem.box.axis("t")
        low, high = problem.box.bounds["t"]
        length = (high - low) / self.windows
        place = self.windows - 1 - self.window if self.backwards else self.window
        start = low + place * length
        real, local = points.copy(), points.copy()  # in the problem's time, and in the window's
        kept = np.ones(len(points), bool)
        if problem.stated[name].has_own_points:
            handed = roles.on_end(points, self.backwards) & (name in roles.at_end(self.backwards))
            real[handed, time] = min(start + length, high) if self.backwards else start
            local[~handed, time] = low + (real[~handed, time] - start) * self.windows
            kept = np.abs(real[:, time] - start - length / 2) <= length / 2 * (1 + 1e-9)
        else:
            real[:, time] = np.minimum(start + (points[:, time] - low) / self.windows, high)
        empty = not kept.any()
        if empty and name in roles.equations:
            raise InputError(
                f"terms.{name}.points: none lies in the window from t = {start:g} to "
                f"{start + length:g}; give more points, or fewer training.windows"
            )
        # A term of data keeps its place in a window that has none of them, with no weight.
        kept |= empty
        some = {key: column[kept] for key, column in columns.items()}
        term = problem.term_at(name, real[kept], None if normals is None else normals[kept], some)
        term = term.at_times(time, np.clip(local[kept, time], low, high)[: term.count])
        speeds = [float(self.windows) ** index[time] for index in term.pointwise.indices]
        term = term.scaled(np.array(speeds))
        return dataclasses.replace(term, weight=0 * term.weight) if empty else term
