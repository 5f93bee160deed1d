"""A shape as the user states it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from pinntk.data.table import DataTable, as_table, is_table
from pinntk.errors import InputError, located
from pinntk.problem.description import Formula
from pinntk.util import limits
from pinntk.util.settings import Settings

KINDS = ("ball", "box", "polygon", "inside", "mesh")

_LISTS = pydantic.TypeAdapter(dict[str, list[Formula]])


def _interval(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"expected the two ends of an interval, such as [0, 1], not {value!r}")
    return value


Interval = Annotated[tuple[Formula, Formula], pydantic.BeforeValidator(_interval)]


def _polygon(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, Mapping) and not set(value) & set(DataTable.model_fields):
        return _LISTS.validate_python(value)
    if not is_table(value):
        raise ValueError(
            "expected its vertices by coordinate, as in {x = [0, 1, 0], y = [0, 0, 1]}, or a file"
        )
    return as_table(value)


def _rows_of_three(value: Any) -> Any:
    if value is None:
        return None
    try:
        rows = np.array(value, float)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.shape[1:] != (3,) or not np.isfinite(rows).all():
        raise ValueError("expected rows of three finite numbers")
    return value.tolist() if isinstance(value, np.ndarray) else value


Rows = Annotated[Any, pydantic.PlainValidator(_rows_of_three)]


class MeshTable(Settings):
    """A closed surface of triangles, as a shape's key `mesh` states it.

    A study fills `vertices` and `faces` from `file`, and never opens the file again. `axes` are the
    coordinates along which the mesh's own x, y and z lie.
    """

    file: str | None = None
    axes: tuple[str, str, str] | None = None
    vertices: Rows = pydantic.Field(None, repr=False)
    faces: Rows = pydantic.Field(None, repr=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_anything(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            return {"file": os.fspath(given)}
        if hasattr(given, "vertices") and not isinstance(given, cls):  # as a trimesh.Trimesh has
            return {"vertices": given.vertices, "faces": given.faces}
        return given

    @pydantic.model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if (self.vertices is None) != (self.faces is None) or not (self.file or self.faces):
            raise ValueError("a mesh needs a `file`, or `vertices` and `faces`")
        if self.faces and not np.isin(self.faces, np.arange(len(self.vertices))).all():
            raise ValueError("`faces` must list the places of `vertices`, counted from 0")
        if self.axes and len(set(self.axes)) < 3:
            raise ValueError("`axes` must name three different coordinates")
        return self

    def axes_among(self, space: Sequence[str]) -> tuple[str, ...]:
        """The stated `axes`, or else those that the names suggest, in whatever order they come.

        Coordinates named x, y and z take those axes, and so do x1, x2 and x3. Any other axis goes
        to the next coordinate of space.
        """
        if self.axes:
            return self.axes
        if len(space) < 3:
            raise InputError(
                f"a mesh needs three coordinates of space, and the domain has {len(space)}"
            )
        named = {x: name for x in "xyz" for name in (x.upper(), x) if name in space}
        others = [name for name in space if name not in named.values()]
        numbered = {name: n for name in others if (n := re.fullmatch(r"(\D+)(\d+)", name))}
        if len(numbered) >= 3 and len({n[1] for n in numbered.values()}) == 1:
            others = sorted(numbered, key=lambda name: int(numbered[name][2]))
        return tuple(named.get(x) or others.pop(0) for x in "xyz")

    def read(self, folder: Path) -> "MeshTable":
        """This mesh with the vertices and faces of its STL file."""
        try:
            import trimesh
        except ImportError:
            raise InputError('meshes need trimesh: pip install "pinntk[meshes]"') from None
        if self.faces or not self.file:
            return self
        with located(self.file):
            path = folder / os.path.expanduser(self.file)
            if not path.is_file():
                raise InputError(f"there is no such file in {path.parent.absolute()}")
            if path.suffix.lower() != ".stl":
                raise InputError("expected an STL file, whose name ends in .stl")
            if path.stat().st_size > limits.DATA_BYTES:
                raise InputError(f"a mesh's file may have at most {limits.DATA_BYTES:,} bytes")
            try:
                mesh = trimesh.load_mesh(path, "stl", process=False)
                corners = np.reshape(mesh.triangles, (-1, 3))
            except Exception:  # the reader's errors are of many types, and name nothing
                corners = np.empty((0, 3))
            if not corners.size or not np.isfinite(corners).all():
                raise InputError("it is damaged, or is no STL file with triangles")
            if len(corners) > 3 * limits.TRIANGLES:
                raise InputError(f"a mesh may have at most {limits.TRIANGLES:,} triangles")
        # Corners are joined relative to the mesh's size, whatever its units.
        unit = np.round((corners - corners.min(axis=0)) / (np.ptp(corners, axis=0).max() or 1), 9)
        _, first, faces = np.unique(unit, axis=0, return_index=True, return_inverse=True)
        lists = {"vertices": corners[first].tolist(), "faces": faces.reshape(-1, 3).tolist()}
        return self.model_copy(update=lists)


class ShapeTable(Settings):
    """An entry of `[shapes]`. It extends along the coordinates that it does not name."""

    ball: dict[str, Formula] | None = pydantic.Field(None, min_length=1)
    radius: Formula | None = None
    box: dict[str, Interval] | None = pydantic.Field(None, min_length=1)
    polygon: Annotated[Any, pydantic.PlainValidator(_polygon)] = None
    inside: str | None = None
    mesh: MeshTable | None = None

    @pydantic.model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"a shape has exactly one of the keys {', '.join(KINDS)}")
        if (self.ball is None) != (self.radius is None):
            raise ValueError("a ball is written as {ball = {x = 0, y = 0}, radius = 1}")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    def read(
        self, folder: Path, coordinates: Sequence[str], parameters: Sequence[str]
    ) -> "ShapeTable":
        """This shape with the content of its file, if it has one."""
        if self.mesh is not None:
            mesh = self.mesh.read(folder)
            space = [name for name in coordinates if name not in ("t", *parameters)]
            mesh = mesh.model_copy(update={"axes": mesh.axes_among(space)})
            return self.model_copy(update={"mesh": mesh})
        if isinstance(self.polygon, DataTable):
            return self.model_copy(update={"polygon": self.polygon.read(folder, coordinates)})
        return self
