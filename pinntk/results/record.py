"""What a job found, as typed parts. docs/results.md says what each key means."""

import functools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

import pydantic

FORMAT = 1
NUMERICS = 17  # raise it with any change to computed numbers, so that no stale run is reused
FINGERPRINT = "87331074f255"  # of the losses, ranges and verdicts that tests/test_numerics.py pins

Number = float | None  # None stands for what is not finite
Numbers = list[Number]
ByName = dict[str, Number]  # by the name of a term, a field or an unknown
Json = dict[str, Any]

_READING = "reading"  # the validation context of a stored summary


class Part(pydantic.BaseModel, extra="allow", frozen=True):
    """An immutable part of a summary, whose JSON has only the keys that were given.

    Arrays and NaN become JSON data as they are given. A key that is no field is refused, except in
    a stored summary, where it may be another release's and is kept.
    """

    @pydantic.model_validator(mode="before")
    @classmethod
    def _as_json_data(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        if info.context == _READING or not isinstance(given, Mapping):
            return given
        cls._require_fields(given)
        return {key: _stored(key, value) for key, value in cls._completed(dict(given)).items()}

    @classmethod
    def _completed(cls, given: Json) -> Json:
        """Adds the keys that follow from the given ones."""
        return given

    @classmethod
    def _require_fields(cls, keys: Iterable[str]) -> None:
        if strays := [key for key in keys if key not in cls.model_fields]:
            raise ValueError(f"{cls.__name__} has no field {strays[0]!r}")

    def changed(self, **parts: Any) -> Self:
        """A copy with other values of some fields, which are validated."""
        self._require_fields(parts)
        validated = {
            key: _validator(type(self), key).validate_python(_stored(key, value))
            for key, value in parts.items()
        }
        return self.model_copy(update=validated)

    def to_json(self) -> Json:
        return self.model_dump(exclude_unset=True)


@functools.cache
def _validator(part: type[Part], key: str) -> pydantic.TypeAdapter[Any]:
    annotation: Any = part.model_fields[key].annotation
    return pydantic.TypeAdapter(annotation)


def _stored(key: str, value: Any) -> Any:
    return value if key == "arrays" else plain(value)


class Spectrum(Part):
    """The eigenvalues of one kernel matrix, or of one term's block of it."""

    rows: int
    eigenvalues: Numbers
    rates: Numbers
    rank: int
    noise_floor: Number
    verdict: str
    blocks: dict[str, "Spectrum"] = {}
    smallest: Number = None
    trace: Number = None
    effective_rank: Number = None
    effective_rank_is_lower_bound: bool = False
    condition_number: Number = None
    condition_number_is_lower_bound: bool = False
    round_off_bound: Number = None
    truncated_at: Number = None
    stability_limit: Number = None
    explanation: str = ""
    harmless_zeros: dict[str, int] | None = None
    remedies: Json | None = None
    # How it was computed.
    engine: str | None = None
    route: str | None = None
    error_bound: Number = None
    rate_error_bound: Number = None
    factor_rank: int | None = None
    # For the kernel of an optimiser.
    optimizer: str | None = None
    label: str | None = None
    step: int | None = None
    step_size: Number = None
    edge: Number = None
    beside: Json | None = None


class Stage(Part):
    """One optimiser's share of a training."""

    optimizer: str
    label: str
    last_step: int
    learning_rate: Number


class Trained(Part):
    """How a training went. Each list of numbers has a value for each of `steps`."""

    status: str
    optimizer: str
    learning_rate: Number
    steps: list[int]
    stopped_at: int
    loss: dict[str, Numbers]
    stalled: bool = False
    pilot: bool = False
    joined: int = 0
    parameters: int | None = None
    stages: list[Stage] = []
    error: Numbers | None = None
    unknowns: dict[str, Numbers] = {}
    weight_factors: dict[str, Numbers] = {}
    # The finite-width kernel along the way.
    drift: Numbers
    drift_rows: int | None = None
    largest_eigenvalue: Numbers = []
    # Gradient descent under the kernels of the initial network.
    predicted_loss: dict[str, Numbers]
    predicted_error: Numbers | None = None
    predicted_from: str | None = None
    predicted_learning_rate: Number = None
    predictions: dict[str, dict[str, dict[str, Numbers]]] = {}
    prediction_error_bound: Number = None


class Error(Part):
    """The error against the exact solution. `fields` and `within_2_sigma` are those of `solve`."""

    relative_l2: Number
    max: Number
    absolute_l2: Number = None
    by_field: ByName = {}
    fields: dict[str, "Error"] = {}
    within_2_sigma: Number = None


class Trust(Part):
    """Whether the prediction of a frozen kernel describes the real training."""

    reliable: bool
    reason: str
    loss_gap: Number = None
    largest_drift: Number = None


class FieldDiagnosis(Part):
    """The estimated error of one field, and the verdict on it."""

    error: Number
    error_range: Numbers
    verdict: str | None = None
    reason: str | None = None
    absolute_error: Number = None
    note: str | None = None
    error_from_training: Number = None
    error_from_data: Number = None
    forecast_error: Number = None
    forecast_range: Numbers | None = None


class UnknownDiagnosis(Part):
    """The trained `value` of an unknown constant, and the `estimate` that the terms ask for."""

    value: Number
    estimate: Number
    range: Numbers
    error: Number = None
    error_range: Numbers | None = None


class ParameterDiagnosis(Part):
    """The estimated `error` between the `edges` of a parameter's intervals, and the `worst` one."""

    edges: Numbers
    error: Numbers
    worst: Numbers


class Diagnosis(Part):
    """The verdict on a run and its estimated error, `forecast_steps` after the step `at_step`.

    The `present_` keys are those of the network at that step. They need not be given where no step
    is forecast, and `success` and `for_step` never need be: all follow from the other keys.
    """

    success: bool = False
    estimated_error: Number
    verdict: str | None = None
    error_range: Numbers | None = None
    reason: str | None = None
    to_settle: str | None = None
    target: Number = None
    at_step: int | None = None
    forecast_steps: int = 0
    for_step: int | None = None
    present_verdict: str | None = None
    present_error: Number = None
    present_error_range: Numbers | None = None
    present_absolute_error: Number = None
    judged: list[str] = []
    fields: dict[str, FieldDiagnosis] = {}
    unknowns: dict[str, UnknownDiagnosis] = {}
    parameters: dict[str, ParameterDiagnosis] = {}
    other_solutions: Numbers = []
    noise: ByName = {}
    method: str | None = None
    resolved: bool = False
    rows: int | None = None
    held_out_loss: ByName = {}
    # What the findings' figures mark.
    largest_term: str | None = None
    slowest_rate_reached: Number = None

    @classmethod
    def _completed(cls, given: Json) -> Json:
        implied: Json = {"success": given.get("verdict") == "success"}
        if "at_step" in given:
            ahead = given.get("forecast_steps", 0)
            implied["for_step"] = given["at_step"] + ahead
            if not ahead:
                implied["present_verdict"] = given.get("verdict")
                implied["present_error"] = given.get("estimated_error")
                implied["present_error_range"] = given.get("error_range")
        return implied | given


class Finding(Part):
    """A reason why a run is wrong or slow, with its evidence and its remedy."""

    kind: str
    evidence: str
    remedy: str
    numbers: Json
    overrides: Json
    cause: str | None = None
    heading: str | None = None  # the cause in one plain sentence


class Trial(Part):
    """How the training ended with one remedy applied, or with the remedy "none"."""

    remedy: str
    overrides: Json
    status: str
    estimated_error: Number
    error: Number
    helped: bool | None
    by_seed: Numbers = []
    cause: str | None = None


class Forecast(Part):
    """The loss and the error that the rest of a training is predicted to reach."""

    from_step: int
    optimizer: str
    steps: list[int]
    loss: Numbers
    loss_range: list[Numbers]
    estimated_error: Number
    error_range: Numbers | None
    assumptions: list[str]
    verdict: str | None = None
    for_step: int | None = None


# What a run of `compare` stores as its forecast: a prediction from each of its `kernels`.
_KERNEL_FORECAST_KEYS = (
    "start|weights|reference|points|listed_points|width|objection|kernels"
    "|parameter_count|stage_costs"
)
KernelForecasts = dict[Annotated[str, pydantic.Field(pattern=f"^({_KERNEL_FORECAST_KEYS})$")], Any]


class CureTrial(Part):
    """One training that a cure tried. It makes `changes` to the trial numbered `parent`."""

    overrides: Json
    status: str
    estimated_error: Number
    reason: str = ""
    seconds: float = 0.0
    error_range: Numbers | None = None
    cause: str | None = None
    parent: int | None = None
    changes: Json = {}
    forecast: Number = None
    helped: bool | None = None
    other_seed: Number = None
    findings: list[dict[str, str | None]] = []  # the `kind`, `heading` and `evidence` of each


class Cure(Part):
    """The search of a cure: its `trials`, the number of the `best`, and that one's `overrides`."""

    target: float
    minutes: float
    trials: list[CureTrial]
    reached: bool = False
    best: int = 0
    overrides: Json = {}
    seconds: float = 0.0
    faults: list[Finding] = []
    limit: Json | None = None  # what keeps a user's own model from a lower error, if it does


class UnknownPlace(Part):
    """Where a user's PyTorch code holds an unknown: in the `entry` of a flattened tensor.

    `parameter` is that tensor's name in the module, or None if it is held elsewhere.
    """

    parameter: str | None
    entry: int


class Record(Part):
    """The whole result of a job: the keys of summary.json, and the `arrays` of arrays.npz."""

    format: int
    job: str
    study: Json
    seed: int
    precision: str
    device: str
    versions: dict[str, str]
    has_network: bool
    rows: dict[str, int]
    notes: list[str]
    numerics: int = 1
    own_model: bool = False
    unknown_places: dict[str, UnknownPlace] = {}
    arrays_checksum: int | None = None
    arrays: Json = pydantic.Field(default={}, exclude=True, repr=False)
    # The kernels.
    validity: Json | None = None
    spectra: dict[str, Spectrum | None] = {}
    missing: dict[str, str] = {}
    distance: Number = None
    proof: Json | None = None
    # The training and its diagnosis.
    training: Trained | None = None
    error: Error | None = None
    trust: Trust | None = None
    diagnosis: Diagnosis | None = None
    findings: list[Finding] = []
    remedies: list[Trial] | None = None
    held_out_loss: ByName | None = None
    forecast: Forecast | KernelForecasts | None = None
    cure: Cure | None = None
    # The Gaussian process of `solve`.
    engine: str | None = None
    route: str | None = None
    factor_rank: int | None = None
    trace_error: Number = None
    fit: Json | None = None
    hyperparameters: Json = {}
    log_marginal_likelihood: Number = None
    jitter: Number = None
    jitter_by_term: ByName = {}
    relaxed: bool = False
    residuals: ByName = {}
    largest_standard_deviation: ByName = {}
    # What the figures need to know about the arrays.
    bounds: dict[str, Numbers] = {}
    coefficients: list[str] = []
    outline: Json | None = None
    slices: Json | None = None

    @classmethod
    def from_json(cls, summary: Mapping[str, Any], arrays: Json) -> Self:
        """The record of a stored summary. Keys that this release does not know are kept."""
        return cls.model_validate({**summary, "arrays": arrays}, context=_READING)

    def adding(self, arrays: Json | None = None, notes: Iterable[str] = (), **parts: Any) -> Self:
        """A copy with further `arrays` and `notes`, and with other values of some fields."""
        more = self.arrays | (arrays or {})
        return self.changed(arrays=more, notes=[*self.notes, *notes], **parts)


def as_json(summary: Mapping[str, Any]) -> str:
    return json.dumps(summary, indent=1, allow_nan=False)


def plain(value: Any) -> Any:
    """Turns a value into strict JSON: NaN and infinity become None, and a function its name."""
    # The commonest kinds come first, since a record has thousands of values.
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
        if isinstance(value, float):
            return plain(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str | int | Part):
        return value
    return f"<{getattr(value, '__qualname__', type(value).__name__)}>"


def is_code(stored: Any) -> bool:
    """Whether a value in a stored study is the name that `plain` gave to a Python function."""
    return isinstance(stored, str) and stored.startswith("<")
