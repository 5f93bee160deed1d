"""A moment of the user's own training."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from pinntk.interop.advice import Dialect
from pinntk.interop.optimizer_facts import OptimizerFacts
from pinntk.interop.variables import Variable
from pinntk.study.schema import Study


@dataclasses.dataclass(frozen=True)
class Subject:
    """The user's model at one step, with the study that states its loss.

    Attributes:
        points: the collocation points of this step, by term, in place of the study's.
        weights: the weights of this step, by term, in place of the study's.
        unknowns: the present values of the study's unknowns.
        variables: the PyTorch tensors that hold them, if they were read from the user's code.
        unseen: the unknowns that may have been trained, but whose values were not given.
        optimizer: what is known of the optimiser besides the study's `[training]` table.
        dialect: the words for remedies. By default they suit the model's library.
        check: raises unless the given losses of the terms are those of the user's own code.
    """

    study: Study
    model: Any
    step: int = 0
    points: Mapping[str, Any] | None = None
    weights: Mapping[str, float] | None = None
    unknowns: Mapping[str, float] | None = None
    optimizer: OptimizerFacts = dataclasses.field(default_factory=OptimizerFacts)
    dialect: Dialect | None = None
    check: Callable[[Mapping[str, float]], None] | None = None
    notes: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    variables: Mapping[str, Variable] = dataclasses.field(default_factory=dict)
