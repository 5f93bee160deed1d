"""The box that the bounds of the coordinates span, and its faces."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from pinntk.errors import InputError
from pinntk.operators.formulas import Scope
from pinntk.operators.interpolation import ROUNDING
from pinntk.operators.syntax import parse

_TOLERANCE = 1e-9  # of a side's length


@dataclasses.dataclass(frozen=True)
class Face:
    """A face of a box: the low or the high end of the coordinate `axis`."""

    axis: int
    high: bool


@dataclasses.dataclass(frozen=True)
class Box:
    """The box between the corners `low` and `high`, in the coordinates `names`.

    A coordinate is the time, or is one of the problem's `parameters`, or else belongs to space.
    """

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    parameters: tuple[str, ...] = ()

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return dict(zip(self.names, ends, strict=True))

    @property
    def time(self) -> int | None:
        return self.names.index("t") if "t" in self.names else None

    @property
    def space(self) -> list[int]:
        """The axes of space."""
        return [axis for axis, name in enumerate(self.names) if name not in ("t", *self.parameters)]

    @property
    def outside_space(self) -> list[int]:
        """The axes of the time and of the parameters."""
        return [axis for axis, name in enumerate(self.names) if name in ("t", *self.parameters)]

    @property
    def walls(self) -> list[Face]:
        """The faces that bound space, which "boundary" names."""
        return [Face(axis, high) for axis in self.space for high in (False, True)]

    def in_space(self, axes: Sequence[int]) -> list[int]:
        """Those of the `axes` that belong to space."""
        return [axis for axis in axes if axis not in self.outside_space]

    def axis(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"{name!r} is not one of the coordinates {', '.join(self.names)}")
        return self.names.index(name)

    def place(self, point: np.ndarray) -> str:
        """A point as text for a message, such as "x = 0.5, y = 0"."""
        return ", ".join(f"{x} = {at + 0:.6g}" for x, at in zip(self.names, point, strict=True))

    def position(self, face: Face) -> float:
        return float((self.high if face.high else self.low)[face.axis])

    def faces(self, descriptions: Sequence[str], scope: Scope) -> list[Face]:
        """The faces that "boundary" or equations such as "x = 0" name, each once."""
        faces: list[Face] = []
        for text in descriptions:
            if text == "boundary":
                faces += self.walls
                continue
            tree = parse(text)
            if tree.text != "=" or tree.operands[0].kind != "name":
                raise InputError(f'expected "boundary" or a face such as "x = 0", not {text!r}')
            axis = self.axis(tree.operands[0].text)
            point = np.full((1, len(self.names)), scope.constant(text.partition("=")[2]))
            ends = [Face(axis, high) for high in (False, True)]
            found = [face for face in ends if self._on(face, point)[0]]
            if not found:
                name = self.names[axis]
                low, high = map(self.position, ends)
                raise InputError(
                    f"{text!r} is not a face: {name} runs from {low:.12g} to {high:.12g}"
                )
            faces += found
        if not faces:
            raise InputError("it names no face, so the term has no points")
        return list(dict.fromkeys(faces))

    def normal(self, face: Face) -> Float[np.ndarray, " dim"]:
        return np.eye(len(self.names))[face.axis] * (1 if face.high else -1)

    def normals(
        self, points: Float[np.ndarray, "points dim"], faces: Sequence[Face] | None
    ) -> Float[np.ndarray, "points dim"] | None:
        """The outward normals at a user's points, or None unless each is on exactly one face.

        The points must lie on `faces`. If those are not given, any spatial face will do.
        """
        candidates = faces or self.walls
        on = np.array([self._on(face, points) for face in candidates]).reshape(-1, len(points))
        if faces and not on.any(axis=0).all():
            stray = points[on.any(axis=0).argmin()].tolist()
            raise InputError(f"the point {stray} is not on a face that `on` names")
        if (on.sum(axis=0) != 1).any():
            return None
        return np.array([self.normal(face) for face in candidates])[on.argmax(axis=0)]

    def snapped(
        self, points: Float[np.ndarray, "points dim"], faces: Sequence[Face] | None
    ) -> Float[np.ndarray, "points dim"]:
        """Move back points that rounding in a file left just outside, or just off `faces`."""
        slack = ROUNDING * (self.high - self.low)
        inside = np.clip(points, self.low, self.high)
        points = np.where(np.abs(points - inside) <= slack, inside, points)
        for face in faces or ():
            near = np.abs(points[:, face.axis] - self.position(face)) <= slack[face.axis]
            points[near, face.axis] = self.position(face)
        return points

    def require_inside(self, points: Float[np.ndarray, "points dim"]) -> None:
        slack = _TOLERANCE * (self.high - self.low)
        inside = ((points >= self.low - slack) & (points <= self.high + slack)).all(axis=1)
        if not inside.all():
            number = inside.argmin()
            raise InputError(
                f"point {number + 1}, {points[number].tolist()}, is outside the domain"
            )

    def _on(self, face: Face, points: np.ndarray) -> np.ndarray:
        distance = np.abs(points[:, face.axis] - self.position(face))
        return distance <= _TOLERANCE * (self.high - self.low)[face.axis]
