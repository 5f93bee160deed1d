"""A study: the problem, the network or kernel, and the training."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from pinntk import limits
from pinntk.errors import InputError, suggestion
from pinntk.kernels.description import Prior
from pinntk.networks.description import Network
from pinntk.problems.description import Definition, FormulaOrFunction, Solution, Term
from pinntk.problems.shapes import Interval, ShapeTable
from pinntk.problems.tables import DataTable, Interpolated
from pinntk.settings import Integer, OneOrMore, Positive, Real, Settings, fault_at
from pinntk.training.description import Training


def _prior(value: Any) -> Any:
    return value if value is None or isinstance(value, dict | Prior) else {"function": value}


def table_key(item: Any) -> str | None:
    """The key under which a term or a definition holds a table, if it does."""
    if isinstance(item, Term) and isinstance(item.points, DataTable):
        return "points"
    return "table" if isinstance(item, Interpolated) else None


def undumped(given: Mapping[str, Any]) -> dict[str, Any]:
    """A dump as the study was given. A `[kernel]` study has a network only if it states one."""
    table = dict(given)
    if table.pop("default_network", False) and isinstance(network := table.get("network"), Mapping):
        listed = {key: tuple(v) if isinstance(v, list) else v for key, v in network.items()}
        if listed.items() <= Network().model_dump().items():  # an old dump has fewer keys
            del table["network"]
    return table


@dataclasses.dataclass(frozen=True)
class _Origin:
    """Where a study's file lay, which does not make it another study."""

    folder: Path = dataclasses.field(default=Path(), compare=False)


class Study(Settings):
    """The same keys as a study file. Each table may be given as its class or as a dict.

    Data files are read once, into the study, so its dump loads again without them. `target` is
    the relative error under which a field counts as a success, and `judge` names the fields that
    the run's verdict is about, which are all of them by default.
    """

    title: str | None = None
    fields: Annotated[tuple[str, ...], OneOrMore] = pydantic.Field(
        default=("u",), min_length=1, max_length=limits.FIELDS
    )
    domain: dict[str, Interval] = pydantic.Field(min_length=1, max_length=limits.DIMENSION)
    shapes: dict[str, ShapeTable] = pydantic.Field(default_factory=dict, max_length=limits.SHAPES)
    region: str | None = None
    define: dict[str, Definition] = pydantic.Field(
        default_factory=dict, max_length=limits.DEFINITIONS
    )
    unknowns: dict[str, Real] = pydantic.Field(default_factory=dict, max_length=limits.DEFINITIONS)
    exact: dict[str, Solution] = pydantic.Field(default_factory=dict)
    ansatz: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    about: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    terms: dict[str, Term] = pydantic.Field(min_length=1, max_length=limits.TERMS)
    sampling_seed: Integer = pydantic.Field(default=0, ge=0)
    network: Network = Network()
    kernel: Annotated[Prior | None, pydantic.BeforeValidator(_prior)] = None
    training: Training = Training()
    target: Positive = 0.1
    judge: Annotated[tuple[str, ...], OneOrMore] | None = pydantic.Field(default=None, min_length=1)

    _origin: _Origin = pydantic.PrivateAttr(default=_Origin())

    def model_post_init(self, context: Any) -> None:
        self._origin = _Origin((context or {}).get("folder", Path()))

    @property
    def folder(self) -> Path:
        """The folder that the names of data files are relative to."""
        return self._origin.folder

    @property
    def judged_fields(self) -> tuple[str, ...]:
        """The fields that the run's verdict is about, in the order of `fields`."""
        return tuple(name for name in self.fields if name in (self.judge or self.fields))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_dump(cls, given: Any) -> Any:
        return undumped(given) if isinstance(given, Mapping) else given

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        table = dump(self)
        if "network" in table and "network" not in self.model_fields_set:
            table["default_network"] = True
        return table

    @pydantic.model_validator(mode="after")
    def _within_limits(self) -> Self:
        listed = (term.equation or term.match for term in self.terms.values())
        formulas = [text for texts in listed if isinstance(texts, tuple) for text in texts]
        formulas += [*self.define.values(), *self.exact.values(), *self.ansatz.values()]
        # One formula that is too long has a message of its own, which says where it is.
        lengths = (min(len(f), limits.FORMULA_LENGTH) for f in formulas if isinstance(f, str))
        if sum(lengths) > limits.STUDY_FORMULAS:
            raise ValueError(f"its formulas have over {limits.STUDY_FORMULAS:,} characters in all")
        if len(self.network.fourier_scales) * self.network.fourier_features > limits.WIDTH:
            many = ValueError(f"over all scales, there may be at most {limits.WIDTH:,}")
            raise fault_at(("network", "fourier_features"), many)
        return self

    @pydantic.model_validator(mode="after")
    def _judges_its_own_fields(self) -> Self:
        for name in self.judge or ():
            if name not in self.fields:
                words = f"{name!r} is not one of the fields {', '.join(self.fields)}"
                raise fault_at(("judge",), ValueError(words + suggestion(name, self.fields)))
        return self

    @pydantic.field_validator("shapes")
    @classmethod
    def _with_outlines(
        cls, shapes: dict[str, ShapeTable], info: pydantic.ValidationInfo
    ) -> dict[str, ShapeTable]:
        folder, read = (info.context or {}).get("folder", Path()), {}
        for name, shape in shapes.items() if "domain" in info.data else ():
            try:
                read[name] = shape.read(folder, list(info.data["domain"]))
            except InputError as error:
                raise fault_at((name, shape.kind), error) from None
        return read

    @pydantic.field_validator("define", "exact", "terms")
    @classmethod
    def _with_data(cls, items: dict[str, Any], info: pydantic.ValidationInfo) -> dict[str, Any]:
        if "domain" not in info.data:  # which is then the fault to report
            return items
        folder, read = (info.context or {}).get("folder", Path()), {}
        earlier = [item for key in ("define", "exact") for item in info.data.get(key, {}).values()]
        cells = sum(item.table.cells for item in earlier if table_key(item))
        for name, item in items.items():
            if key := table_key(item):
                try:
                    column = item.column if isinstance(item, Interpolated) else None
                    table = getattr(item, key).read(folder, list(info.data["domain"]), column)
                    if (cells := cells + table.cells) > limits.CELLS:
                        raise InputError(f"the study's tables have over {limits.CELLS:,} cells")
                except InputError as error:
                    raise fault_at((name, key), error) from None
                read[name] = item.model_copy(update={key: table})
        return items | read
