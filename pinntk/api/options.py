"""The options that the jobs share, and the choice of the precision in which a job runs."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from pinntk.interop.residuals import Residuals
from pinntk.jobs import arguments
from pinntk.networks.adapters import notes_on
from pinntk.networks.model import FLOAT32_NOTE, made, precision_for
from pinntk.study.experiment import Experiment
from pinntk.study.load import Source, load_study
from pinntk.study.schema import Study
from pinntk.util.precision import computing

_log = logging.getLogger(__name__)


class CommonKeywords(TypedDict, total=False):
    """The keyword arguments that the jobs share, for type checkers. `Options` describes them."""

    overrides: Mapping[str, Any] | None
    target: float | None
    seed: int
    precision: str | None
    engine: str
    stax: Any
    memory: int | str | None


class Keywords(CommonKeywords, total=False):
    """Those arguments, for a job that takes the user's model by keyword too."""

    model: Any


@dataclasses.dataclass(frozen=True)
class Options:
    """The options that the jobs share.

    Attributes:
        overrides: changes to the study by dotted keys, as in `{"network.width": 512}`.
        target: the relative error that counts as success, in place of the study's.
        seed: the seed of the network's weights. It does not move the points.
        precision: "float64" or "float32". The default is float64, except on a TPU.
        engine: "auto", "taylor" or "neural-tangents", for the infinite-width kernel.
        model: your own network in place of `[network]`; see `as_model`. It may also be a function
            that builds one, which is passed `seed` if it has that parameter.
        stax: a `stax` model or `kernel_fn` that gives the infinite-width kernel.
        memory: the budget for the job's own arrays, such as "4GB". Python and JAX take more.
    """

    overrides: Mapping[str, Any] | None = None
    target: float | None = None
    seed: int = 0
    precision: str | None = None
    engine: str = "auto"
    model: Any = None
    stax: Any = None
    memory: int | str | None = None

    def __post_init__(self) -> None:
        if (
            self.target is not None
            and (self.overrides or {}).get("target", self.target) != self.target
        ):
            _log.warning("The target in `overrides` has no effect, since `target` is given too.")

    @property
    def changes(self) -> dict[str, Any]:
        """All changes to the study: the `overrides`, and the `target` if there is one."""
        target = {} if self.target is None else {"target": self.target}
        return {**(self.overrides or {}), **target}

    @contextlib.contextmanager
    def model_in_its_precision(
        self, study: Study | Residuals | None
    ) -> Iterator[tuple[Any, tuple[str, ...]]]:
        """Sets the job's precision, and gives the user's model with any notes on how it is read.

        Unless a precision is stated, a model that computes in float32 for this `study` decides it.
        """
        with computing(self.precision, self.memory):
            model = made(self.model, self.seed)
        narrower = None
        if self.precision is None and study is not None:
            narrower = precision_for(model, len(study.domain), len(study.fields))
        with computing(self.precision or narrower, self.memory):
            if narrower is None:
                yield model, notes_on(model)
            else:  # a function that builds the model may read the precision in force
                yield made(self.model, self.seed), (FLOAT32_NOTE,)

    @contextlib.contextmanager
    def experiment(self, source: Source) -> Iterator[Experiment]:
        """Sets the job's precision and memory budget, and gives the experiment to run."""
        with computing(self.precision, self.memory):
            study = load_study(source, self.changes)
        with self.model_in_its_precision(study) as (model, notes):
            arguments.warn_of_idle_overrides(self.changes, model)
            arguments.warn_of_idle_seed(self.seed, self.model)
            yield Experiment(
                study, self.seed, self.engine, model, self.stax, given_model=self.model, notes=notes
            )
