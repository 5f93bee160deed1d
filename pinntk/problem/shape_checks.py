"""Refuses shapes that cannot mean what the user meant: idle ones, other units, and seams."""

from collections.abc import Collection

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry.box import Box
from pinntk.geometry.carved import Carved
from pinntk.geometry.region import Region
from pinntk.geometry.seams import THIN
from pinntk.geometry.shapes.base import Bounds, Shape

_SPECK = 0.011  # of the domain, which a shape in metres stays under if that is in centimetres
_SMALL = 0.05  # of the domain; a larger shape gets no note, however few the points are
_FAR_LARGER = 5.0  # times the domain's side
_UNITS = "state the shape and [domain] in the same units"


def require_sound_shapes(region: Region, named: Collection[str]) -> None:
    """Refuses a shape that has no use. `named` are those that a term, network or formula names."""
    if not isinstance(region, Carved):
        for name in [name for name in region.shapes if name not in named][:1]:
            raise InputError(
                f"region: it is missing, so the shapes would do nothing; write it above the first "
                f'[table], as in region = "domain - {name}"'
            )
        return
    cutting = [name for name in region.shape_names if region.has_a_wall(name, off_faces=True)]
    for name, shape in region.shapes.items():
        if name not in region.shape_names and name not in named:
            raise InputError(
                f"shapes.{name}: it bounds nothing, since neither `region` nor any term's `on` "
                f'names it; add it to `region`, as in "domain - {name}", or delete it'
            )
        if name in region.shape_names and name not in cutting:
            _require_a_use_on_the_faces(region, name, name in named, bool(cutting))
        if _is_a_speck_beside_the_origin(shape, region.box):
            raise InputError(
                f"shapes.{name}: it is a speck beside the origin, as a shape in larger units is"
                f"{_extents(shape, region.box)}; {_UNITS}. If it is meant, state it with `inside`"
            )
    _require_size(region)
    _require_no_seam(region)


def tiny_shape_notes(region: Region, named: Collection[str], points: int) -> list[str]:
    """A note for each shape that no term names, and that so many `points` cannot resolve."""
    if not isinstance(region, Carved):
        return []
    box = region.box
    spacing = np.clip(points ** (-1 / len(box.names)), _SPECK, _SMALL)
    notes = []
    for name in region.shape_names:
        shape = region.shapes[name]
        axes = box.in_space(shape.axes)
        sizes = np.ptp(shape.bounds[:, axes], axis=0) / (box.high - box.low)[axes]
        if axes and name not in named and sizes.max() < spacing:
            notes.append(
                f"shapes.{name} is too small for the training points to resolve"
                f"{_extents(shape, box)}, and no term names it. Check that it is in the units of "
                f'[domain]. If it is meant, give its wall a term of its own, with on = "{name}".'
            )
    return notes


def _require_a_use_on_the_faces(region: Carved, name: str, named: bool, others_cut: bool) -> None:
    """Refuses a shape that cuts nothing off, unless it repeats the domain or marks a face."""
    shape, box = region.shapes[name], region.box
    inside = shape.contains(box.low + (box.high - box.low) * _spread(len(box.names)))
    size = (np.ptp(shape.bounds, axis=0) / (box.high - box.low))[shape.axes].max()
    if inside.all():
        sound = size < 1.01 or (others_cut and size < _FAR_LARGER)
        how = "holds the whole domain"
    elif inside.any():
        sound, how = True, "has no wall on the region's boundary"
    else:
        sound, how = named, "lies outside the region, or is too small to be seen"
    if not (sound and region.has_a_wall(name)):
        raise InputError(
            f"shapes.{name}: it bounds nothing, since it {how}{_extents(shape, box)}; {_UNITS}, "
            "or take it out of the study"
        )


def _spread(dimension: int) -> np.ndarray:
    return np.random.default_rng(0).random((4096, dimension))


def _is_a_speck_beside_the_origin(shape: Shape, box: Box) -> bool:
    """Whether a shape lies where one in larger units would: very near the origin, but off it."""
    axes = box.in_space(shape.axes)
    low, high = shape.bounds[:, axes]
    near = np.maximum(-low, high) < _SPECK * (box.high - box.low)[axes]
    return bool(len(axes) > 1 and near.all() and ((low > 0) | (high < 0)).any())


def _require_size(region: Carved) -> None:
    box = region.box
    axes = box.in_space(region.axes)
    points = region.sample(None, 64, "sobol", np.random.default_rng(0))[0]
    extent = np.array([points.min(axis=0), points.max(axis=0)])
    if axes and (np.ptp(extent, axis=0) < _SPECK * (box.high - box.low))[axes].all():
        raise InputError(
            f"shapes.{region.shape_names[0]}: the region is a speck in the domain. It has about "
            f"{_spans(extent, axes, box)}, and the domain has "
            f"{_spans(np.array([box.low, box.high]), axes, box)}; {_UNITS}, or shrink [domain]"
        )


def _require_no_seam(region: Carved) -> None:
    seam = region.seam()
    if seam is None:
        return
    walls = [f"shapes.{name}" for name in seam.shapes]
    if len(walls) < 2:
        walls.append("the domain")
    place = region.box.place(seam.place)
    left = "a crack in the region" if seam.is_a_crack else "a sliver of the region"
    raise InputError(
        f"region: the walls of {' and '.join(walls)} nearly coincide at {place}. They leave "
        f"{left}, thinner than {THIN:g} of the domain, whose sides would count as boundary. Give "
        "both walls the same numbers, or let the shapes overlap. If it is meant, state it as a "
        "shape of its own"
    )


def _extents(shape: Shape, box: Box) -> str:
    """A clause with the shape's extent beside the domain's, if the shape has a known one."""
    if not np.isfinite(shape.bounds[:, shape.axes]).all():
        return ""
    own, whole = (_spans(b, shape.axes, box) for b in (shape.bounds, np.array([box.low, box.high])))
    return f" (it has {own}, and the domain has {whole})"


def _spans(bounds: Bounds, axes: list[int], box: Box) -> str:
    return ", ".join(f"{box.names[a]} from {bounds[0, a]:.6g} to {bounds[1, a]:.6g}" for a in axes)
