"""A study: the problem, the network or kernel, and the training."""

from typing import Annotated, Any

import pydantic

from pinntk import limits
from pinntk.kernels.description import Prior
from pinntk.networks.description import Network
from pinntk.problems.description import Formula, FormulaOrFunction, Term
from pinntk.settings import Integer, OneOrMore, Real, Settings
from pinntk.training.description import Training


def _interval(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"expected the two ends of an interval, such as [0, 1], not {value!r}")
    return value


def _prior(value: Any) -> Any:
    return value if value is None or isinstance(value, dict | Prior) else {"function": value}


class Study(Settings):
    """The same keys as a study file. Each table may be given as its class or as a dict."""

    title: str | None = None
    fields: Annotated[tuple[str, ...], OneOrMore] = pydantic.Field(
        default=("u",), min_length=1, max_length=limits.FIELDS
    )
    domain: dict[str, Annotated[tuple[Formula, Formula], pydantic.BeforeValidator(_interval)]] = (
        pydantic.Field(min_length=1, max_length=limits.DIMENSION)
    )
    define: dict[str, Formula] = pydantic.Field(default_factory=dict)
    unknowns: dict[str, Real] = pydantic.Field(default_factory=dict)
    exact: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    ansatz: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    about: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    terms: dict[str, Term] = pydantic.Field(min_length=1)
    sampling_seed: Integer = pydantic.Field(default=0, ge=0)
    network: Network = Network()
    kernel: Annotated[Prior | None, pydantic.BeforeValidator(_prior)] = None
    training: Training = Training()
