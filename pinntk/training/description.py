"""The `[training]` table."""

from typing import Annotated, Any, Literal

import pydantic

from pinntk import limits
from pinntk.settings import Integer, Settings


def _rate(value: Any) -> Any:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if value != "auto" and not (number and 0 < value < float("inf")):
        raise ValueError(f'expected a positive number or "auto", not {value!r}')
    return float(value) if number else value


class Training(Settings):
    """`learning_rate="auto"` is 1e-3 for Adam, and for gd comes from the kernel's rates.

    L-BFGS finds its own steps by line search. `checkpoints` is the most times that the kernel and
    the error are measured, at steps spaced evenly on a log scale.
    """

    optimizer: Literal["gd", "adam", "lbfgs"] = "gd"
    learning_rate: Annotated[Any, pydantic.PlainValidator(_rate)] = "auto"
    steps: Integer = pydantic.Field(default=2000, ge=0, le=limits.STEPS)
    checkpoints: Integer = pydantic.Field(default=20, ge=2, le=1000)
