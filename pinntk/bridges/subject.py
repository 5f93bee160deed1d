"""A moment of the user's own training."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pinntk.studies.study import Study


class Moments(NamedTuple):
    """Adam's running means of the squared gradient after so many `steps`.

    `squares` lists them as the model's parameters are listed, and `unknowns` has any of those.
    """

    steps: int
    squares: list[Any]
    unknowns: Mapping[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class Subject:
    """`points` and `weights` replace the study's, by term. `worded` puts a remedy's overrides in
    the user's own terms, and `check` raises unless the terms' losses are those of their code."""

    study: Study
    model: Any
    step: int = 0
    points: Mapping[str, Any] | None = None
    weights: Mapping[str, float] | None = None
    unknowns: Mapping[str, float] | None = None
    learning_rate: float | None = None
    moments: Moments | None = None
    worded: Callable[[Mapping[str, Any]], str] | None = None
    check: Callable[[Mapping[str, float]], None] | None = None
    notes: tuple[str, ...] = ()
