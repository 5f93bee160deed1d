"""The `[training]` table, and its later stages."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pydantic

from pinntk.training.controls import WEIGHTINGS
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.util import limits
from pinntk.util.settings import Integer, Positive, Real, Settings, fault_at

if TYPE_CHECKING:
    from pinntk.training.schedules import Schedule


def _rate(value: Any) -> Any:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if value != "auto" and not (number and 0 < value < float("inf")):
        raise ValueError(f'expected a positive number or "auto", not {value!r}')
    return float(value) if number else value


def _optimizer(value: Any, named: pydantic.ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, str):
        return named(value)
    from pinntk.training.optimizers.own import optimizer_of

    return optimizer_of(value) or named(value)


def _switch(value: Any) -> Any:
    if not isinstance(value, bool | Mapping | Settings | None):
        raise ValueError(f"expected true, false or a table of its constants, not {value!r}")
    return {} if value is True else None if value is False else value


_Switch = pydantic.BeforeValidator(_switch)


class CausalTable(Settings):
    epsilon: Positive = 1.0
    chunks: Integer = pydantic.Field(default=16, ge=2, le=1024)


class PseudoTimeTable(Settings):
    """`every` is by default a hundredth of the stage, from 10 to 1,000 steps. At 0, ω stays."""

    omega: Positive = 1.0
    every: Integer | None = pydantic.Field(default=None, ge=0)


class AdaptiveTable(Settings):
    """`every` is by default a tenth of the stage, and at most 1,000 steps."""

    every: Integer | None = pydantic.Field(default=None, ge=1)
    pool: Integer = pydantic.Field(default=8, ge=2, le=1000)
    power: Positive = 1.0
    floor: Real = pydantic.Field(default=1.0, ge=0)


class StageTable(Settings):
    """One stage of training. docs/training.md says what each key does."""

    optimizer: Annotated[
        Any,
        OPTIMIZERS.one_of(),
        pydantic.WrapValidator(_optimizer),
        pydantic.PlainSerializer(lambda given: given, Any),
    ] = "gd"
    learning_rate: Annotated[Any, pydantic.PlainValidator(_rate)] = "auto"
    steps: Integer = pydantic.Field(default=2000, ge=0, le=limits.STEPS)
    decay: Real = pydantic.Field(default=1.0, gt=0, le=1)
    schedule: Literal["exponential", "cosine"] = "exponential"
    warmup: Integer = pydantic.Field(default=0, ge=0)
    batch: Integer | None = pydantic.Field(default=None, ge=1)
    weighting: Annotated[str, WEIGHTINGS.one_of("none")] = "none"
    weight_every: Integer = pydantic.Field(default=100, ge=1)
    weight_smoothing: Real = pydantic.Field(default=0.0, ge=0, lt=1)
    resample_every: Integer = pydantic.Field(default=0, ge=0)
    adaptive: Annotated[AdaptiveTable | None, _Switch] = None
    causal: Annotated[CausalTable | None, _Switch] = None
    pseudo_time: Annotated[PseudoTimeTable | None, _Switch] = None

    @pydantic.model_validator(mode="after")
    def _makes_sense(self) -> Self:
        scheduled = self.warmup or self.schedule == "cosine"
        if not (
            scheduled or self.batch or self.causal or self.pseudo_time or self.weight_smoothing
        ):
            return self  # without the optimiser's class, which imports JAX
        method = self.method
        steady = f"{method.label} needs the same loss from one step to the next"
        faults = {
            "warmup" if self.warmup else "schedule": scheduled
            and method.finds_its_steps
            and f"{method.label} sets its own steps, so it has no learning rate to schedule",
            "batch": self.batch and method.needs_a_steady_loss and steady,
            "causal": self.causal and method.needs_a_steady_loss and steady,
            "pseudo_time": self.pseudo_time
            and (method.needs_a_steady_loss or method.kernel_copies)
            and f"it damps small steps, and {method.label} solves for large ones",
            "weight_smoothing": self.weight_smoothing
            and self.weighting == "none"
            and "there are no weights to smooth; state a weighting too",
        }
        if self.warmup > self.steps:
            faults["warmup"] = (
                f"{self.warmup:,} steps are more than the {self.steps:,} of the stage"
            )
        for key, fault in faults.items():
            if fault:
                raise fault_at((key,), ValueError(fault))
        return self

    @property
    def method(self) -> Any:
        """The optimiser's class."""
        return (
            OPTIMIZERS.load(self.optimizer) if isinstance(self.optimizer, str) else self.optimizer
        )

    @property
    def name(self) -> str:
        return self.optimizer if isinstance(self.optimizer, str) else "optax"

    @property
    def stated_rate(self) -> float | None:
        """None if the optimiser has no learning rate, or if it has to be sought."""
        automatic = self.learning_rate == "auto" or self.method.finds_its_steps
        return self.method.automatic_step if automatic else self.learning_rate

    @property
    def profile(self) -> "Schedule":
        from pinntk.training.schedules import Schedule

        steps = max(self.steps - self.warmup, 1)
        if self.schedule == "cosine":
            return Schedule(self.decay if self.decay < 1 else 0.0, self.warmup, steps, cosine=True)
        return Schedule(self.decay_per_step, self.warmup, steps)

    @property
    def decay_per_step(self) -> float:
        return self.decay ** (1 / max(self.steps - self.warmup, 1))

    @property
    def weights(self) -> Any:
        """The control of the weighting, or None."""
        if self.weighting == "none":
            return None
        return WEIGHTINGS.load(self.weighting)(self.weight_every, self.weight_smoothing)

    def factors(self, objective: Any, state: Any) -> Any:
        """What the weighting aims at for each term, at `state`."""
        return self.weights.aims(objective, state) if self.weights else objective.factors


class Training(StageTable):
    """The first stage, the stages that `then` follow it, and what holds for them all.

    `learning_rate="auto"` is 1e-3 for Adam, SOAP and Muon, and for gd comes from the kernel.
    From Python, `optimizer` may be an Optax transformation, or a function from a learning rate to
    one. Each of the `windows` in time runs every stage. `checkpoints` is the most times that the
    kernel and the error are measured, besides the ends of stages.
    """

    checkpoints: Integer = pydantic.Field(default=20, ge=2, le=1000)
    windows: Integer = pydantic.Field(default=1, ge=1, le=limits.WINDOWS)
    then: tuple[StageTable, ...] = pydantic.Field(default=(), max_length=limits.STAGES)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_optimizers(cls, given: Any) -> Any:
        """A stage that names no optimiser has that of the one before."""
        if not (
            isinstance(given, Mapping) and isinstance(given.get("then"), list | tuple | Mapping)
        ):
            return given
        listed = [given["then"]] if isinstance(given["then"], Mapping) else given["then"]
        optimizer, stages = given.get("optimizer", "gd"), []
        for number, stage in enumerate(listed):
            if isinstance(stage, Settings):
                stage = {key: getattr(stage, key) for key in stage.model_fields_set}
            if isinstance(stage, Mapping):
                for key in sorted({"checkpoints", "windows", "then"} & set(stage)):
                    whole = ValueError("it holds for all stages, so state it in [training]")
                    raise fault_at(("then", str(number), key), whole)
                optimizer = stage.get("optimizer", optimizer)
                stage = {**stage, "optimizer": optimizer}
            stages.append(stage)
        return {**given, "then": stages}

    @pydantic.model_validator(mode="after")
    def _stages_make_sense(self) -> Self:
        for number, stage in enumerate(self.then):
            if not (stage.stated_rate or stage.method.finds_its_steps):
                sought = ValueError("a step is sought only for the first stage, so state one")
                raise fault_at(("then", str(number), "learning_rate"), sought)
        if self.total > limits.STEPS:
            raise ValueError(
                f"its {self.total:,} steps in all are over the limit of {limits.STEPS:,}"
            )
        return self

    @property
    def mean_decay(self) -> float:
        return self.mean_decay_from(0)

    def mean_decay_from(self, step: int) -> float:
        """The mean step size under `decay` from `step` to the end, as a share of the first."""
        first = self.decay_per_step**step
        if math.isclose(first, self.decay):
            return self.decay
        return (first - self.decay) / math.log(first / self.decay)

    @property
    def stages(self) -> dict[str, StageTable]:
        """By their place in the study."""
        return {"training": self} | {f"training.then.{k}": s for k, s in enumerate(self.then)}

    @property
    def total(self) -> int:
        """The steps of all stages, in all windows."""
        return self.windows * sum(stage.steps for stage in self.stages.values())
