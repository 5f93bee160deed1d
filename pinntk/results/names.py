"""The names of what pinntk writes in a folder, relative to that folder."""

import re
from typing import Annotated

import pydantic

SUMMARY = "summary.json"
ARRAYS = "arrays.npz"
REPORT = "report.html"
TABLE = "results.csv"
CURED = "cured.toml"
FIGURES = "figures"
RUNS = "runs"
CHECKPOINTS = "checkpoints"
EARLIER = "earlier-"  # followed by a number

MANIFEST = ".pinntk-manifest.json"
LOCK = ".pinntk.lock"
STAGING = ".pinntk.partial"

RUN_FILES = (SUMMARY, ARRAYS, REPORT)
TABLE_FILES = (SUMMARY, TABLE, REPORT)
RESULT_FILES = (SUMMARY, ARRAYS, REPORT, TABLE, CURED)

RUN_KEY = re.compile(r"[0-9a-f]{24}-\d+(\.damaged-[0-9a-f]{8})?")
FIGURE = re.compile(rf"{FIGURES}/[^/\\]+\.(pdf|svg|png|csv)")

_KNOWN = [*map(re.escape, (*RESULT_FILES, MANIFEST)), FIGURE.pattern, f"{RUNS}/{RUN_KEY.pattern}"]
# A list of names that is read from a folder can then point at nothing else.
Name = Annotated[str, pydantic.StringConstraints(pattern=f"^({'|'.join(_KNOWN)})$")]
