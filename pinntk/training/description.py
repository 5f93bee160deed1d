"""The `[training]` table, and its later stages."""

from collections.abc import Iterator, Mapping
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
    """Read `true` as a table with every default, and `false` as no table."""
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, Mapping | Settings | None):
        raise ValueError(f"expected true, false or a table of its constants, not {value!r}")
    return value


_Switch = pydantic.BeforeValidator(_switch)


class CausalTable(Settings):
    """The constants of causal weights, which hold back later times until earlier ones are met."""

    epsilon: Positive = 1.0
    chunks: Integer = pydantic.Field(default=16, ge=2, le=1024)


class PseudoTimeTable(Settings):
    """The constants of pseudo-time stepping, which damps each step by ω times its change.

    ω adapts once in `every` steps, or never if that is 0. The default is a hundredth of the stage,
    from 10 to 1,000 steps.
    """

    omega: Positive = 1.0
    every: Integer | None = pydantic.Field(default=None, ge=0)


class AdaptiveTable(Settings):
    """The constants of adaptive sampling, which moves points to where the residual is large.

    `every` is by default a tenth of the stage, and at most 1,000 steps, or 3 of Gauss–Newton.
    """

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
    weighting: Annotated[str, WEIGHTINGS.one_of("auto", "none")] = "auto"
    weight_every: Integer = pydantic.Field(default=100, ge=1)
    weight_smoothing: Real = pydantic.Field(default=0.0, ge=0, lt=1)
    resample_every: Integer = pydantic.Field(default=0, ge=0)
    adaptive: Annotated[AdaptiveTable | None, _Switch] = None
    causal: Annotated[CausalTable | None, _Switch] = None
    pseudo_time: Annotated[PseudoTimeTable | None, _Switch] = None
    continuation: Positive = 1.0

    @pydantic.model_validator(mode="after")
    def _makes_sense(self) -> Self:
        for key, fault in self._faults():
            raise fault_at((key,), ValueError(fault))
        return self

    def _faults(self) -> Iterator[tuple[str, str]]:
        """Each key that contradicts the others, with the reason.

        `method` imports JAX, so it is asked only about keys that were given.
        """
        if self.warmup > self.steps:
            yield "warmup", f"{self.warmup:,} steps are more than the {self.steps:,} of the stage"
        if (self.warmup or self.schedule == "cosine") and self.method.finds_its_steps:
            fault = (
                f"{self.method.label} sets its own steps, so it has no learning rate to schedule"
            )
            yield "warmup" if self.warmup else "schedule", fault
        for key in ("batch", "causal"):
            if getattr(self, key) and self.method.needs_a_steady_loss:
                yield key, f"{self.method.label} needs the same loss from one step to the next"
        if self.pseudo_time:
            method = self.method
            if method.needs_a_steady_loss or method.has_curvature_matrix():
                yield (
                    "pseudo_time",
                    f"it damps small steps, and {method.label} solves for large ones",
                )
        if self.weight_smoothing and self.weighting not in WEIGHTINGS:
            yield "weight_smoothing", "there are no weights to smooth; state a weighting too"

    @property
    def method(self) -> Any:
        """The optimiser's class."""
        return (
            OPTIMIZERS.load(self.optimizer) if isinstance(self.optimizer, str) else self.optimizer
        )

    @property
    def name(self) -> str:
        """The optimiser's name in a study file, or "optax" for a user's own."""
        return self.optimizer if isinstance(self.optimizer, str) else "optax"

    @property
    def stated_rate(self) -> float | None:
        """The learning rate, or None if the optimiser has none or if it has to be sought."""
        automatic = self.learning_rate == "auto" or self.method.finds_its_steps
        return self.method.automatic_step if automatic else self.learning_rate

    @property
    def seeks_its_rate(self) -> bool:
        """Whether the learning rate has to be found by a search."""
        return not (self.stated_rate or self.method.finds_its_steps)

    @property
    def profile(self) -> "Schedule":
        """The schedule of the learning rate."""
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
        """The control that adapts the terms' weights, or None if the table names none."""
        if self.weighting not in WEIGHTINGS:
            return None
        return WEIGHTINGS.load(self.weighting)(self.weight_every, self.weight_smoothing)

    def factors(self, objective: Any, state: Any) -> Any:
        """The factor on each term's weight that the weighting aims at, at `state`."""
        return self.weights.aims(objective, state) if self.weights else objective.factors


class Training(StageTable):
    """The `[training]` table: the first stage, the stages that follow it, and what they share.

    docs/training.md describes every key.

    Args:
        optimizer: "gd", "adam", "soap", "muon", "lbfgs" or "gauss-newton". From Python it may also
            be an Optax transformation, or a function from a learning rate to one.
        learning_rate: A number, or "auto". That is 1e-3 for Adam, SOAP and Muon, and for gradient
            descent it comes from the kernel.
        steps: The number of steps of the first stage.
        then: The later stages, each a table of the same keys.
        windows: The number of windows in time. Each has its own network, and runs every stage.
        checkpoints: The most times that the kernel and the error are measured, besides the ends
            of stages.

    Examples:
        >>> Training(optimizer="adam", steps=900, then=[{"optimizer": "lbfgs", "steps": 100}]).total
        1000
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
        optimizer = given.get("optimizer", "gd")
        stages = []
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
            if stage.seeks_its_rate:
                sought = ValueError("a step is sought only for the first stage, so state one")
                raise fault_at(("then", str(number), "learning_rate"), sought)
        with_steps = [(place, table) for place, table in self.stages.items() if table.steps]
        for place, table in with_steps[-1:]:
            if table.continuation != 1:
                last = ValueError("it changes the equations, so a stage without it must follow")
                raise fault_at((*place.split(".")[1:], "continuation"), last)
        if self.total > limits.STEPS:
            raise ValueError(
                f"its {self.total:,} steps in all are over the limit of {limits.STEPS:,}"
            )
        return self

    @property
    def stages(self) -> dict[str, StageTable]:
        """Every stage, by its key in the study: "training", "training.then.0" and so on."""
        return {"training": self} | {f"training.then.{k}": s for k, s in enumerate(self.then)}

    @property
    def last_stage(self) -> StageTable:
        """The stage with which training ends, which is this table itself if none follows."""
        return self.then[-1] if self.then else self

    @property
    def total(self) -> int:
        """The steps of all stages, in all windows."""
        return self.windows * sum(stage.steps for stage in self.stages.values())
