"""Summaries and errors in the terminal. Users' text is never read as markup."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pinntk.report import cure_words, words

_MOST_ROWS = 60


def show_warning(message: str) -> None:
    Console(stderr=True, soft_wrap=True).print(plain_text(message))


def show_error(message: str) -> None:
    line = Text.assemble(("error: ", "bold red"), plain_text(message))
    Console(stderr=True, soft_wrap=True).print(line)


def show(summary: Mapping[str, Any], report: Path | None) -> None:
    """Prints the summary of a result, and where its `report` is."""
    console = Console()
    if summary["job"] in ("compare", "sweep"):
        from pinntk.report import table_words

        _lines(console, summary["title"], table_words.sentences(summary))
        for title, rows in table_words.tables(summary):
            console.print()
            console.print(_table(title, rows[: _MOST_ROWS + 1]))
            if rest := len(rows[_MOST_ROWS + 1 :]):
                console.print(f"and {rest:,} more in results.csv")
        console.print()
    else:
        _lines(console, summary["study"]["title"] or "Study", words.sentences(summary))
    if cure := summary.get("cure"):
        console.print()
        console.print(_table("Trials", cure_words.trial_table(cure, in_full=False)))
    if summary["job"] == "spectrum":
        for name, found in summary["spectra"].items():
            if found:
                console.print()
                console.print(_table(f"{words.KERNELS[name]}, by block", words.block_table(found)))
                if found.get("condition_number"):
                    console.print(_table("Conditioning", words.conditioning_table(found)))
                if found["remedies"]:
                    console.print(_table("Remedies, as measured", words.remedy_table(found)))
    if report:
        console.print(Text.assemble(("Report  ", "cyan"), plain_text(str(report))), soft_wrap=True)


def show_check(found: Mapping[str, Any]) -> None:
    """Prints the outcome of `pinntk check`."""
    console = Console()
    precisions = found["precisions"]
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    device = f"{found['devices']} × {found['device']} ({found['platform']})"
    _lines(console, "This machine", [("Device", device), ("Versions", versions)])
    for title, key, cell in (("Results", "results", _gap), ("Speeds", "speeds", _speed)):
        names = dict.fromkeys(name for one in precisions.values() for name in one[key])
        rows = [
            [name, *(cell(one[key].get(name)) for one in precisions.values())] for name in names
        ]
        console.print()
        console.print(_table(title, [["", *precisions], *rows]))
    console.print()
    for precision, one in precisions.items():
        for failure in one["failures"]:
            console.print(plain_text(f"{precision}: {failure}", "red"))
    passed = "Every result matches the stored one."
    console.print(passed if found["passed"] else "MISMATCH: do not rely on this machine's numbers.")


def _gap(result: Mapping[str, Any] | None) -> str:
    if result is None or result["gap"] is None:
        return "FAILED"
    verdict = "ok" if result["matches"] else "MISMATCH"
    return f"{verdict}, {result['gap']:.0e} of {result['allowed']:.0e}"


def _speed(seconds: float | None) -> str:
    return "FAILED" if seconds is None else f"{1e3 * seconds:,.1f} ms"


def plain_text(text: str, style: str = "") -> Text:
    """A user's text with its control characters spelt out, since a terminal would obey them."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], text), style)


def _lines(console: Console, title: str, sentences: list[tuple[str, str]]) -> None:
    """Prints labelled sentences. Flags and studies are not wrapped, so that they can be pasted."""
    console.print(plain_text(title, "bold"))
    width = max((len(label) for label, _ in sentences), default=0)
    for label, text in sentences:
        heading = Text(label.ljust(width), "cyan")
        if text.startswith("--set"):
            console.print(Text.assemble(heading, "  ", plain_text(text)), soft_wrap=True)
            continue
        words, _, study = text.partition("\n\n")
        line = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        line.add_row(heading, plain_text(words))
        console.print(line)
        if study:
            console.print(plain_text(f"\n{study}"), soft_wrap=True)


def _table(title: str, rows: list[list[str]]) -> Table:
    columns = (Column(heading, overflow="fold") for heading in rows[0])
    table = Table(*columns, title=title, title_justify="left", box=None)
    for row in rows[1:]:
        table.add_row(*map(plain_text, row))
    return table
