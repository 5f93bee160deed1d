"""What a job found, as typed parts. docs/results.md says what each key means."""

import json
import math
from collections.abc import Mapping
from typing import Any, Self

import pydantic

FORMAT = 1
NUMERICS = 6  # raise it with any change to computed numbers, so that no stale run is reused

Number = float | None  # None stands for what is not finite
Numbers = list[Number]
Json = dict[str, Any]


class Part(pydantic.BaseModel, extra="allow", frozen=True):
    """Its JSON has the keys that were given, also those that only a later release knows."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _plain(cls, given: Any) -> Any:
        return {k: v if k == "arrays" else plain(v) for k, v in dict(given).items()}

    def changed(self, **parts: Any) -> Self:
        return self.model_copy(update=self._plain(parts))  # type: ignore[operator]

    def to_json(self) -> Json:
        return self.model_dump(exclude_unset=True, warnings=False)  # `changed` takes plain dicts


class Spectrum(Part):
    rows: int
    eigenvalues: Numbers
    rates: Numbers
    rank: int
    noise_floor: Number
    verdict: str
    blocks: dict[str, "Spectrum"] = {}


class Trained(Part):
    status: str
    optimizer: str
    learning_rate: Number
    steps: list[int]
    stopped_at: int
    loss: dict[str, Numbers]
    predicted_loss: dict[str, Numbers]
    drift: Numbers
    predicted_error: Numbers | None = None


class Error(Part):
    relative_l2: Number
    max: Number


class Trust(Part):
    reliable: bool
    reason: str


class Diagnosis(Part):
    success: bool
    estimated_error: Number
    verdict: str | None = None
    error_range: Numbers | None = None


class Finding(Part):
    kind: str
    evidence: str
    remedy: str
    numbers: Json
    overrides: Json
    cause: str | None = None


class Trial(Part):
    remedy: str
    overrides: Json
    status: str
    estimated_error: Number
    error: Number
    helped: bool | None
    by_seed: Numbers = []
    cause: str | None = None


class Record(Part):
    """summary.json and arrays.npz. The parts with defaults belong to some jobs only."""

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
    spectra: dict[str, Spectrum | None] = {}
    missing: dict[str, str] = {}
    distance: Number = None
    training: Trained | None = None
    error: Error | None = None
    trust: Trust | None = None
    diagnosis: Diagnosis | None = None
    findings: list[Finding] = []
    remedies: list[Trial] | None = None
    held_out_loss: dict[str, Number] | None = None
    forecast: Json | None = None
    cure: Json | None = None
    numerics: int = 1
    arrays: Json = pydantic.Field(default={}, exclude=True, repr=False)

    @classmethod
    def from_json(cls, summary: Mapping[str, Any], arrays: Json) -> Self:
        return cls(**summary, arrays=arrays)

    def adding(self, arrays: Json | None = None, notes: Any = (), **parts: Any) -> Self:
        more = self.arrays | (arrays or {})
        return self.changed(arrays=more, notes=[*self.notes, *notes], **parts)


def as_json(summary: Mapping[str, Any]) -> str:
    return json.dumps(summary, indent=1, allow_nan=False)


def plain(value: Any) -> Any:
    """`value` as strict JSON data: what is not finite is None, and a function is its name."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int | Part):
        return value
    return f"<{getattr(value, '__qualname__', type(value).__name__)}>"
