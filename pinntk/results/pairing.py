"""Whether a summary and some arrays come from one run."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

KEY = "arrays_checksum"


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        total = zlib.crc32(array.data, zlib.crc32(f"{name}{array.shape}".encode(), total))
    return total


def belong_together(summary: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bool:
    """A result that was stored without a checksum is judged by the figures that both files have."""
    if KEY in summary:
        return summary[KEY] == checksum(arrays)
    try:
        with np.errstate(all="ignore"):
            pairs = [(np.array(a, float), np.array(b, float)) for a, b in _twice(summary, arrays)]
    except (KeyError, IndexError, ValueError):
        return False
    slack = 1e-9 if summary["precision"] == "float64" else 1e-3
    return all(np.isnan(a) or np.isclose(a, b, slack, 0) for a, b in pairs)


def _twice(summary: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Iterator[Any]:
    for name, found in summary.get("spectra", {}).items():
        if found and f"kernel_{name}" in arrays:
            blocks = found["blocks"].values()
            yield sum(block["trace"] for block in blocks), np.trace(arrays[f"kernel_{name}"])
    if "row_points" in arrays:
        yield sum(summary["rows"].values()), len(arrays["row_points"])
    if training := summary.get("training"):
        yield len(training["steps"]), len(arrays["solution"])
        yield training["largest_eigenvalue"][-1], arrays["eigenvalues_along_training"][-1, 0]
        losses, rows = next(iter(training["loss"].values())), next(iter(summary["rows"].values()))
        squares = np.sum(arrays["residuals"][:, :rows] ** 2, axis=1)
        yield np.divide(*np.array(losses, float)[[-1, 0]]), squares[-1] / squares[0]
    if summary["job"] == "solve":
        largest = arrays["standard_deviation"].max(axis=1)
        yield from zip(summary["largest_standard_deviation"].values(), largest, strict=True)
    if error := summary.get("error"):
        solution = arrays["mean"] if summary["job"] == "solve" else arrays["solution"][-1]
        yield error["max"], np.nanmax(np.abs(solution - arrays["solution_exact"]))
