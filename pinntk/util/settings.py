"""The base of every table in a study file."""

import pkgutil
from typing import Annotated, Any, Literal

import pydantic


class Settings(pydantic.BaseModel):
    """A table of a study file. It is immutable, and refuses unknown keys and non-finite numbers."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )

    def changed(self, **changes: Any) -> Any:
        """A validated copy with `changes` applied."""
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return type(self)(**given | changes)


def fault_at(place: tuple[str, ...], error: ValueError) -> pydantic.ValidationError:
    """The error that a validator raises for a fault at `place` within the value that it checks."""
    details: Any = {"type": "value_error", "loc": place, "input": None, "ctx": {"error": error}}
    return pydantic.ValidationError.from_exception_data("Settings", [details])


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


Integer = Annotated[int, pydantic.BeforeValidator(_not_boolean)]
Real = Annotated[float, pydantic.BeforeValidator(_not_boolean)]
Positive = Annotated[Real, pydantic.Field(gt=0)]
OneOrMore = pydantic.BeforeValidator(_listed)
"""Lets a list of one item be written as the bare item."""


class Catalogue(dict[str, str]):
    """The names that a key may take, each with its `module:Class` in `package`."""

    def __init__(self, package: str, entries: dict[str, str]) -> None:
        super().__init__(entries)
        self.package = package

    def load(self, name: str) -> Any:
        """Import and return what `name` stands for."""
        return pkgutil.resolve_name(f"{self.package}.{self[name]}")

    def one_of(self, *others: str) -> pydantic.GetPydanticSchema:
        """A pydantic annotation that accepts these names, and the `others`."""
        return pydantic.GetPydanticSchema(lambda _, schema: schema(Literal[*others, *self]))
