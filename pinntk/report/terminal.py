"""Progress bars, summaries and errors in the terminal. Users' text is never read as markup."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from pinntk.progress import displayed_by
from pinntk.report import words


@contextlib.contextmanager
def progress_bars() -> Iterator[None]:
    """One bar on standard error for each stage of the work done inside."""
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    tasks: dict[str, Any] = {}

    def display(items: Sequence[Any], description: str) -> Iterator[Any]:
        bars.start()
        if description not in tasks:
            tasks[description] = bars.add_task(description)
        bars.reset(tasks[description], total=len(items))
        for item in items:
            yield item
            bars.advance(tasks[description])

    try:
        with displayed_by(display):
            yield
    finally:
        if tasks:
            bars.stop()


def show_error(message: str) -> None:
    Console(stderr=True, soft_wrap=True).print(Text.assemble(("error: ", "bold red"), message))


def show(summary: Mapping[str, Any], report: Path | None) -> None:
    console = Console()
    console.print(Text(summary["study"]["title"] or "Study", "bold"))
    lines = Table.grid(padding=(0, 2))
    for label, text in words.sentences(summary):
        lines.add_row(Text(label, "cyan"), Text(text))
    console.print(lines)
    if summary["job"] == "spectrum":
        for name, found in summary["spectra"].items():
            if found:
                console.print()
                console.print(_table(f"{words.KERNELS[name]}, by block", words.block_table(found)))
                if found["remedies"]:
                    console.print(_table("Remedies, as measured", words.remedy_table(found)))
    if report:
        console.print(Text.assemble(("Report  ", "cyan"), str(report)), soft_wrap=True)


def _table(title: str, rows: list[list[str]]) -> Table:
    table = Table(*rows[0], title=title, title_justify="left", box=None)
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table
