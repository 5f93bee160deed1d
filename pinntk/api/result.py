"""The result that a job gives back. It needs no JAX until its model is asked for."""

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pinntk.errors import InputError
from pinntk.results import files, names
from pinntk.results.folder import RunFolder
from pinntk.results.succession import UNFINISHED_CURE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pinntk.interop.variables import Variable
    from pinntk.jobs.evaluate import Evaluator
    from pinntk.networks.trained import TrainedModel

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, repr=False)
class Result(files.Stored):
    """The outcome of one job: its numbers, its report, and any model that it trained.

    Args:
        summary: The content of summary.json. `result["seed"]` is `result.summary["seed"]`.
        arrays: The content of arrays.npz, by name.
        own_model: The user's own network, if that was trained. Code is never stored.
        ansatz: The study's ansatz, for those of its fields that are Python functions.
        variables: The PyTorch tensors that hold the unknowns in the user's code, by name.

    Example:
        >>> import pinntk
        >>> result = pinntk.Result({"seed": 0}, {})
        >>> result["seed"]
        0
    """

    own_model: Any = dataclasses.field(default=None, kw_only=True, compare=False)
    ansatz: Mapping[str, Any] | None = dataclasses.field(default=None, kw_only=True, compare=False)
    variables: "Mapping[str, Variable]" = dataclasses.field(
        default_factory=dict, kw_only=True, compare=False
    )

    @property
    def model(self) -> "TrainedModel":
        """The trained fields as a JAX function, with `params`, `unknowns` and `optimizer_state`."""
        return self._evaluator.model

    def predict(self, points: Any, of: str | Sequence[str] | None = None) -> np.ndarray:
        """Evaluates the trained fields, or formulas of them.

        Args:
            points: an array of shape [count, dim], or [count] in one dimension. It may also be a
                table or a file with a column for each coordinate.
            of: one formula such as "u_x", or several. By default it is the fields.

        Returns:
            An array of shape [count], or [outputs, count]. It is NaN at points of the domain's box
            that lie outside the region, as in a hole.
        """
        return self._evaluator.predict(points, of)

    def load_into(self, model: Any, unknowns: Mapping[str, Any] | None = None) -> Any:
        """Writes the trained weights and unknowns into your own model, and returns that model.

        Each array keeps its own type and device. A PyTorch module, a DeepXDE model and an NNX
        module are changed in place. For an Equinox module, `(linen_module, variables)` or
        `(apply, params)` you get a new object, and yours stays as it is.

        Args:
            model: a model like the one that was trained. Its own weights do not matter, but its
                untrained arrays, such as a random Fourier matrix, must be the same.
            unknowns: the PyTorch tensors for unknowns that the model does not hold, by name. One
                tensor "k" serves for k_0, k_1 and so on. A result that is still in memory knows
                the tensors that your functions used.

        Raises:
            InputError: if the model has another shape or is another function, or if its type
                cannot hold the weights. Nothing is written then.

        Example:
            >>> import pinntk
            >>> terms = {"fit": {"equation": "u = x", "points": 4}}
            >>> def line(slope, x):
            ...     return slope * x
            >>> result = pinntk.diagnose({"domain": {"x": [0, 1]}, "terms": terms}, (line, 0.5))
            >>> result.load_into((line, 0.0))[1]
            0.5
        """
        self._require_model()
        from pinntk.jobs.hand_back import handed_back

        model = handed_back(self, model, unknowns or {}, self.variables, self.ansatz or {})
        if stage := unfinished_stage(self.summary):
            _log.warning("These weights are those of %s.", stage)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """The result's data for a pickle, without the user's code or anything compiled."""
        names = (field.name for field in dataclasses.fields(self) if field.compare)
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"variables": {}} | state)

    def _require_model(self) -> None:
        if not any(name.startswith("model/") for name in self.arrays):
            raise InputError(f"this result holds no trained model: {_why_no_model(self.summary)}")

    @functools.cached_property
    def _evaluator(self) -> "Evaluator":
        self._require_model()
        from pinntk.jobs.stored_model import restored

        evaluator = restored(self, self.own_model, self.ansatz)
        if stage := unfinished_stage(self.summary):
            _log.warning("These values are those of %s.", stage)
        return evaluator

    def __repr__(self) -> str:
        from pinntk.report.words import sentences

        return "\n".join(f"{label}: {text}" for label, text in sentences(self.summary))

    def _repr_html_(self) -> str:
        from pinntk.report.html import excerpt

        return excerpt(self.summary)

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from pinntk.report.figures import figures

        return {name: drawn.figure for name, drawn in figures(self).items()}

    def html(self) -> str:
        """The self-contained report."""
        from pinntk.report.html import page

        return page(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write summary.json, arrays.npz and report.html, and return the report's path.

        Args:
            folder: where to write. Another result that is there is moved to a subfolder,
                `earlier-1` or the next such.
        """
        from pinntk.study.used_columns import without_unused_columns

        summary = self.summary | {"study": without_unused_columns(self["study"])}
        Result(summary, self.arrays)._keep(RunFolder(folder))
        return Path(folder, names.REPORT)

    def _keep(self, folder: RunFolder) -> None:
        folder.write(self, final=True, extra=lambda: {names.REPORT: self.html()})


def unfinished_stage(summary: Mapping[str, Any]) -> str | None:
    """What a result's model is, in words, if it is not the end of the work that was asked for."""
    training = summary["training"]
    step = training["steps"][-1]
    planned = training["stages"][-1]["last_step"]
    if training.get("pilot"):
        of_planned = f" of {planned:,}" if planned > step else ""
        return f"a pilot, at step {step:,}{of_planned}"
    if UNFINISHED_CURE in summary["notes"]:
        return f"the best trial so far of a cure that has not ended, at step {step:,}"
    is_as_given = summary.get("own_model") and not step
    if summary["job"] == "cure" and not (summary["cure"]["reached"] or is_as_given):
        return f"the best trial of a cure that did not reach its target, at step {step:,}"
    if summary["job"] == "diagnose" and 0 < step < planned:
        return f"a training that had not ended, at step {step:,} of {planned:,}"
    return None


def _why_no_model(summary: Mapping[str, Any]) -> str:
    if summary["job"] == "solve":
        return "`solve` trains no network; in Python, query its `posterior`"
    training = summary.get("training")
    if not training:
        return "no network was trained for it"
    if training["status"] != "finished":
        return f"its run {training['status']}"
    return "it was stored by an earlier pinntk, which kept none; run `analyse` again"
