"""MATLAB's .mat files. From version 7.3 on they are HDF5."""

import collections
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from pinntk.data.columns import NO_ARRAY
from pinntk.data.formats.grids import Variables, from_variables
from pinntk.data.formats.source import Content, Source, read_as, require_bytes
from pinntk.operators.columns import loosely

Named = Iterator[tuple[str, np.ndarray | str]]

_BYTES = {"double": 8, "single": 4, "logical": 1} | {
    f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)
}
_HEADER = 128  # bytes, of which the last two give the byte order
_COMPRESSED = 15  # the type of an element that zlib has packed
_DEEPEST = 8  # structs within structs


def read(source: Source) -> Content:
    """The columns that the arrays in a .mat file make."""
    with read_as("a MATLAB file"):
        major, _ = scipy.io.matlab.matfile_version(str(source.path))
        load = _from_hdf5 if major == 2 else _from_classic
        variables = dict(load(source.path, structs=False))
        if _needs_structs(variables, source):
            variables = _shortened(dict(load(source.path, structs=True)), source)
    return from_variables(variables, source)


def _needs_structs(variables: Variables, source: Source) -> bool:
    """Whether the data lie in structs. One beside the data holds settings, and stays closed."""
    marks = set(map(loosely, source.marks))
    arrays = [name for name, v in variables.items() if not isinstance(v, str) and v.size > 1]
    coordinates = [name for name in arrays if loosely(name) in marks]
    is_whole = bool(arrays) if source.names else 0 < len(coordinates) < len(arrays)
    has_struct = any(isinstance(variable, str) for variable in variables.values())
    return has_struct and (not is_whole or any("." in name for name in source.rename or ()))


def _shortened(variables: Variables, source: Source) -> Variables:
    """The variables with a struct's field `run.x` called `x`, where no other is called so."""
    short = {name: name.rpartition(".")[2] for name in variables}
    counts = collections.Counter(short.values())
    stated = {*(source.rename or ()), source.column}
    return {
        short[name] if counts[short[name]] == 1 and name not in stated else name: variable
        for name, variable in variables.items()
    }


def _from_classic(path: Path, structs: bool) -> Named:
    listed = [entry for entry in scipy.io.whosmat(str(path)) if not entry[0].startswith("__")]
    sizes = {
        name: math.prod(shape) * _BYTES[kind] for name, shape, kind in listed if kind in _BYTES
    }
    require_bytes(sum(sizes.values()))
    opened = [name for name, _, kind in listed if structs and kind == "struct"]
    if opened:  # whose sizes are not listed
        _require_unpacked(path)
    found = scipy.io.loadmat(str(path), variable_names=[*sizes, *opened])
    for name, _, kind in listed:
        if kind != "char":
            yield from _fields(name, found.get(name))


def _fields(name: str, value: Any) -> Named:
    """An array of numbers, or the fields of a struct. In a list of structs, each is a row."""
    if not isinstance(value, np.ndarray) or value.dtype.kind == "O":
        yield name, NO_ARRAY
    elif not value.dtype.names:
        yield name, value
    else:
        for field in value.dtype.names:
            entries = value[field].ravel().tolist()
            if len(entries) == 1:
                yield from _fields(f"{name}.{field}", entries[0])
            elif all(np.size(entry) == 1 for entry in entries):
                yield f"{name}.{field}", np.array([np.ravel(entry)[0] for entry in entries])
            else:
                yield f"{name}.{field}", NO_ARRAY


def _require_unpacked(path: Path) -> None:
    """Refuses a file that would be too large once unpacked, which is counted piece by piece."""
    data = path.read_bytes()
    at = _HEADER
    size = 0
    tag = struct.Struct("<II" if data[_HEADER - 2 : _HEADER] == b"IM" else ">II")
    while at < len(data):
        kind, length = tag.unpack_from(data, at)
        at += tag.size
        stream = zlib.decompressobj()
        for piece in range(at, at + length, 2**14) if kind == _COMPRESSED else ():
            size += len(stream.decompress(data[piece : min(piece + 2**14, at + length)]))
            require_bytes(size)
        at += length


def _from_hdf5(path: Path, structs: bool) -> Named:
    import h5py  # only this version pays for the import

    size = 0

    def members(group: Any, prefix: str) -> Named:
        nonlocal size
        for name in group:
            # What a link or an external dataset holds is another file's.
            if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
                continue
            item = group[name]
            kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
            own = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
            is_struct = isinstance(item, h5py.Group) and kind == "struct"
            if own and kind in _BYTES and not item.attrs.get("MATLAB_empty"):
                size += item.nbytes
                require_bytes(size)
                array = np.asarray(item).T  # MATLAB stores by columns
                is_complex = array.dtype.names
                yield prefix + name, array["real"] + 1j * array["imag"] if is_complex else array
            elif structs and is_struct and prefix.count(".") < _DEEPEST:
                yield from members(item, f"{prefix}{name}.")
            elif kind != "char":
                yield prefix + name, NO_ARRAY

    with h5py.File(path, "r") as file:
        yield from members(file, "")
