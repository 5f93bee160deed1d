"""MATLAB's .mat files. From version 7.3 on they are HDF5."""

import math
from pathlib import Path

import numpy as np
import scipy.io

from pinntk.problems.formats.grids import Variables, from_variables
from pinntk.problems.formats.source import Content, Source, read_as, require_bytes
from pinntk.problems.reading import NO_ARRAY

_BYTES = {"double": 8, "single": 4, "logical": 1} | {
    f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)
}


def read(source: Source) -> Content:
    with read_as("a MATLAB file"):
        major, _ = scipy.io.matlab.matfile_version(str(source.path))
        variables = _from_hdf5(source.path) if major == 2 else _from_classic(source.path)
    return from_variables(variables, source)


def _from_classic(path: Path) -> Variables:
    listed = [entry for entry in scipy.io.whosmat(str(path)) if not entry[0].startswith("__")]
    sizes = {
        name: math.prod(shape) * _BYTES[kind] for name, shape, kind in listed if kind in _BYTES
    }
    require_bytes(sum(sizes.values()))
    found = scipy.io.loadmat(str(path), variable_names=list(sizes))
    return {
        name: found[name] if isinstance(found.get(name), np.ndarray) else NO_ARRAY
        for name, _, kind in listed
        if kind != "char"
    }


def _from_hdf5(path: Path) -> Variables:
    import h5py  # only this version pays for the import

    variables: Variables = {}
    with h5py.File(path, "r") as file:
        size = 0
        for name in file:
            # What a link or an external dataset holds is another file's.
            if name.startswith("#") or not isinstance(file.get(name, getlink=True), h5py.HardLink):
                continue
            item = file[name]
            kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
            own = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
            if own and kind in _BYTES and not item.attrs.get("MATLAB_empty"):
                require_bytes(size := size + item.nbytes)
                array = np.asarray(item).T  # MATLAB stores by columns
                variables[name] = array["real"] + 1j * array["imag"] if array.dtype.names else array
            elif kind != "char":
                variables[name] = NO_ARRAY
    return variables
