"""The `pinntk` command line, a thin layer over `pinntk.api`."""

from pinntk.cli.commands import app, main

__all__ = ["app", "main"]
