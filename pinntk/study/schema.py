"""A study: the problem, the network or kernel, and the training."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from pinntk.data.formats.source import Use
from pinntk.data.table import DataTable, Interpolated
from pinntk.errors import InputError, suggestion
from pinntk.kernels.description import Prior
from pinntk.networks.description import NamedNetwork, Network
from pinntk.networks.network_set import NetworkSet
from pinntk.networks.roles import roles_of
from pinntk.operators.columns import loosely
from pinntk.problem.description import Definition, FormulaOrFunction, Solution, Term
from pinntk.problem.shapes import Interval, ShapeTable
from pinntk.problem.usage import Vocabulary
from pinntk.study.complex_fields import with_parts
from pinntk.study.coordinates import listed_domain, listed_names
from pinntk.training.description import Training
from pinntk.util import limits
from pinntk.util.settings import Integer, OneOrMore, Positive, Real, Settings, fault_at


def _prior(value: Any) -> Any:
    return value if value is None or isinstance(value, dict | Prior) else {"function": value}


def table_key(item: Any) -> str | None:
    """The key under which a term or a definition holds a table, if it does."""
    if isinstance(item, Term) and isinstance(item.points, DataTable):
        return "points"
    return "table" if isinstance(item, Interpolated) else None


def undumped(given: Mapping[str, Any]) -> dict[str, Any]:
    """A dump's tables without the default network, which a `[kernel]` study must not gain."""
    table = dict(given)
    network = table.get("network")
    if table.pop("default_network", False) and isinstance(network, Mapping):
        listed = {key: tuple(v) if isinstance(v, list) else v for key, v in network.items()}
        if listed.items() <= Network().model_dump().items():  # an old dump has fewer keys
            del table["network"]
    return table


@dataclasses.dataclass(frozen=True)
class _Origin:
    """The folder of a study's file. It is left out when studies are compared."""

    folder: Path = dataclasses.field(default=Path(), compare=False)


class Study(Settings):
    """A PDE problem with its network and its training, under the keys of a study file.

    Each table may be given as its class or as a dict. Data files are read once, into the study. Its
    dump has only the columns that it uses, and loads again without the files.

    Args:
        title: The heading of its reports.
        fields: The names of the functions that are sought.
        complex: Those of them that are complex. Each becomes two fields, as psi_re and psi_im.
        domain: The two ends of each coordinate. A key such as "x1-x20" stands for x1, …, x20.
        parameters: The coordinates that are neither space nor time, such as a viscosity.
        shapes, region: Named shapes, and the expression that carves the region from them.
        define: Named formulas and interpolated tables, which other formulas may use.
        unknowns: The starting value of each constant that is trained with the network.
        lowest: The unknown that is an eigenvalue, if the state with its lowest value is sought.
        exact: The exact solution of any field, against which errors are measured.
        ansatz: Hard constraints, as a formula for a field in terms of the network's output.
        about: The solution about which nonlinear terms are linearised at infinite width.
        terms: The terms of the loss, by name.
        sampling_seed: The seed of the points that are drawn.
        network, kernel, training: The network, a kernel in place of its NTK, and its training.
        networks: Further networks by name, each of which gives some fields in place of `network`,
            everywhere or on a part of the region.
        target: The relative error under which a field counts as a success.
        judge: The fields that the run's verdict is about; by default all.

    Example:
        >>> import pinntk
        >>> decay = pinntk.Term(equation="u_t = -u", points=32)
        >>> pinntk.Study(domain={"t": (0, 1)}, terms={"decay": decay}).fields
        ('u',)
    """

    title: str | None = None
    fields: Annotated[tuple[str, ...], OneOrMore] = pydantic.Field(
        default=("u",), min_length=1, max_length=limits.FIELDS
    )
    complex: Annotated[tuple[str, ...], OneOrMore] = ()
    domain: Annotated[dict[str, Interval], pydantic.BeforeValidator(listed_domain)] = (
        pydantic.Field(min_length=1, max_length=limits.DIMENSION)
    )
    parameters: Annotated[tuple[str, ...], pydantic.BeforeValidator(listed_names)] = ()
    shapes: dict[str, ShapeTable] = pydantic.Field(default_factory=dict, max_length=limits.SHAPES)
    region: str | None = None
    define: dict[str, Definition] = pydantic.Field(
        default_factory=dict, max_length=limits.DEFINITIONS
    )
    unknowns: dict[str, Real] = pydantic.Field(default_factory=dict, max_length=limits.DEFINITIONS)
    lowest: str | None = None
    exact: dict[str, Solution] = pydantic.Field(default_factory=dict)
    ansatz: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    about: dict[str, FormulaOrFunction] = pydantic.Field(default_factory=dict)
    terms: dict[str, Term] = pydantic.Field(min_length=1, max_length=limits.TERMS)
    sampling_seed: Integer = pydantic.Field(default=0, ge=0)
    network: Network = Network()
    networks: dict[str, NamedNetwork] = pydantic.Field(
        default_factory=dict, max_length=limits.FIELDS
    )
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

    def with_used_columns(self) -> "Study":
        """A copy of the study whose tables have only the columns that it uses."""
        coordinates, fields = list(self.domain), self.fields
        vocabulary = Vocabulary(coordinates, fields, self.unknowns, self.define, self.complex)
        shapes, terms = dict(self.shapes), dict(self.terms)
        for name, shape in self.shapes.items():
            if isinstance(shape.polygon, DataTable):
                polygon = shape.polygon.only(fields, coordinates)
                shapes[name] = shape.model_copy(update={"polygon": polygon})
        for name, term in self.terms.items():
            if isinstance(term.points, DataTable):
                names = [*coordinates, *vocabulary.columns_of(term)]
                points = term.points.only(fields, names, vocabulary.normal_columns_of(term))
                terms[name] = term.model_copy(update={"points": points})
        define, exact = dict(self.define), dict(self.exact)
        for functions in (define, exact):
            for name, function in functions.items():
                if isinstance(function, Interpolated):
                    functions[name] = function.with_used_columns(name, coordinates, fields)
        parts = {"shapes": shapes, "terms": terms, "define": define, "exact": exact}
        return self.model_copy(update={key: part for key, part in parts.items() if part})

    def __eq__(self, other: object) -> bool:
        """Whether two studies state the same. Columns that neither uses do not count."""
        if not isinstance(other, Study):
            return NotImplemented
        return dict(self.with_used_columns()) == dict(other.with_used_columns())

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_dump(cls, given: Any) -> Any:
        return with_parts(undumped(given)) if isinstance(given, Mapping) else given

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        table = dump(self.with_used_columns())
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
        return self

    @property
    def network_set(self) -> NetworkSet:
        """The study's built-in networks. All code above `networks/` reaches them here."""
        roles = roles_of(self.networks, self.fields, list(self.domain))
        tables = {"network": self.network} | {f"networks.{k}": n for k, n in self.networks.items()}
        return NetworkSet({place: tables[place] for place in roles}, roles)

    @property
    def parts(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The `on` and the fields' numbers of each network that holds on a part of the region."""
        roles = self.network_set.roles
        named = {f"networks.{name}": network.on for name, network in self.networks.items()}
        return {place: (on, roles[place].fields) for place, on in named.items() if on is not None}

    @property
    def states_a_network(self) -> bool:
        """Whether it has a `[network]` or a `[networks.NAME]` table."""
        return "network" in self.model_fields_set or bool(self.networks)

    @pydantic.model_validator(mode="after")
    def _gives_each_field_once(self) -> Self:
        roles_of(self.networks, self.fields, list(self.domain))
        return self

    @pydantic.model_validator(mode="after")
    def _judges_its_own_fields(self) -> Self:
        for name in self.judge or ():
            if name not in self.fields:
                words = f"{name!r} is not one of the fields {', '.join(self.fields)}"
                raise fault_at(("judge",), ValueError(words + suggestion(name, self.fields)))
        return self

    @pydantic.field_validator("parameters")
    @classmethod
    def _among_the_coordinates(
        cls, names: tuple[str, ...], info: pydantic.ValidationInfo
    ) -> tuple[str, ...]:
        domain = info.data.get("domain", names)  # a fault in the domain is the one to report
        for name in names:
            if name == "t":
                raise ValueError("t is the time; give a parameter another name")
            if name not in domain:
                hint = suggestion(name, domain) or f"; give its range there, as {name} = [0, 1]"
                raise ValueError(f"{name!r} is not a coordinate of [domain]{hint}")
        return tuple(name for name in domain if name in names)

    @pydantic.field_validator("shapes")
    @classmethod
    def _with_outlines(
        cls, shapes: dict[str, ShapeTable], info: pydantic.ValidationInfo
    ) -> dict[str, ShapeTable]:
        folder = (info.context or {}).get("folder", Path())
        read = {}
        for name, shape in shapes.items() if "domain" in info.data else ():
            try:
                read[name] = shape.read(
                    folder, list(info.data["domain"]), info.data.get("parameters", ())
                )
            except InputError as error:
                raise fault_at((name, shape.kind), error) from None
        return read

    @pydantic.field_validator("define", "exact", "terms")
    @classmethod
    def _with_data(cls, items: dict[str, Any], info: pydantic.ValidationInfo) -> dict[str, Any]:
        if "domain" not in info.data:  # which is then the fault to report
            return items
        folder = (info.context or {}).get("folder", Path())
        read = {}
        earlier = [item for key in ("define", "exact") for item in info.data.get(key, {}).values()]
        cells = sum(item.table.cells for item in earlier if table_key(item))
        for name, item in items.items():
            if key := table_key(item):
                try:
                    table = _read_table(name, item, folder, info)
                    cells += table.cells
                    if cells > limits.CELLS:
                        raise InputError(f"the study's tables have over {limits.CELLS:,} cells")
                except InputError as error:
                    raise fault_at((name, key), error) from None
                read[name] = item.model_copy(update={key: table})
        return items | read


def _read_table(
    name: str, item: Term | Interpolated, folder: Path, info: pydantic.ValidationInfo
) -> DataTable:
    """An entry's table with its columns, in the study that is being validated."""
    coordinates = list(info.data["domain"])
    fields = info.data.get("fields", ())
    if isinstance(item, Interpolated):
        table, column = item.table, item.column
        is_reference = info.field_name == "exact" and item.coordinates is None
        use = Use([column or name], fields, all_coordinates=is_reference)
        wanted = [column] if column else []
    else:
        table, column = item.points, None
        unknowns = info.data.get("unknowns", ())
        definitions = info.data.get("define", {})
        complex = info.data.get("complex", ())
        names = Vocabulary(coordinates, fields, unknowns, definitions, complex).columns_of(item)
        use = Use(names, fields, all_coordinates=item.on is None)
        wanted = [n for n in names if n not in ("normal", *(f"n{x}" for x in coordinates))]
    if table.file and table.columns and {*map(loosely, wanted)} - {*map(loosely, table.columns)}:
        return table.completed(folder, coordinates, column, use)
    return table.read(folder, coordinates, column, use)
