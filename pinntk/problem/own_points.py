"""Former homes of `Problem.trained_at` and `as_points`, until their callers have moved."""

from pinntk.problem.problem import Problem, as_points

__all__ = ["as_points", "trained_at"]

trained_at = Problem.trained_at
