"""Imports Matplotlib, which fails if MPLBACKEND names a backend that is not installed.

A command that a notebook starts inherits the notebook's. The figures need none, and pyplot keeps a
valid one. So `figures` and `html` import this module before any other that draws.
"""

import contextlib
import os
import sys

if "matplotlib" not in sys.modules and os.environ.get("MPLBACKEND"):
    _name = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib as mpl
    finally:
        os.environ["MPLBACKEND"] = _name
    with contextlib.suppress(ValueError):
        mpl.rcParams["backend"] = _name
