"""Progress and the log on standard error: bars in a terminal, and lines of dots anywhere else."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from pinntk.report.terminal import plain_text
from pinntk.util.progress import displayed_by

_WORKING = "Working"
_TICK = 1.5  # seconds


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Shows each stage of the work inside, and its log."""
    console = _Unbreakable(stderr=True)
    view = _Bars(console) if console.is_terminal else _Dots(console)
    log = logging.getLogger("pinntk")
    printer, level = _Printer(view.say), log.level
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        with contextlib.closing(view), displayed_by(view.track):
            yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)


class _Unbreakable(Console):
    """A console that falls silent when its pipe is closed or its disk is full."""

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError:
            self.quiet = True

    def on_broken_pipe(self) -> None:
        self.quiet = True


class _Printer(logging.Handler):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())


class _Bars:
    """A bar for each stage, and one that also moves while a library loads or a program compiles."""

    def __init__(self, console: Console) -> None:
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        self._bars = Progress(*columns, console=console, redirect_stdout=False)
        self._tasks = {_WORKING: self._bars.add_task(_WORKING, total=None)}
        self._bars.start()

    def track(self, items: Sequence[Any], stage: str) -> Iterator[Any]:
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage)
        self._bars.reset(self._tasks[stage], total=len(items))
        for item in items:
            yield item
            self._bars.advance(self._tasks[stage])

    def say(self, message: str) -> None:
        self._bars.console.print(plain_text(message), soft_wrap=True)

    def close(self) -> None:
        self._bars.remove_task(self._tasks[_WORKING])
        self._bars.stop()


class _Dots:
    """For a file or a pipe: the name of each stage as it first begins, and a dot at each tick."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._stages: set[str] = set()
        self._line_is_open = False
        self._writing, self._closed = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def track(self, items: Sequence[Any], stage: str) -> Iterator[Any]:
        with self._writing:
            if stage not in self._stages:
                self._stages.add(stage)
                self._end_line()
                self._write(f"{stage} ")
        yield from items

    def say(self, message: str) -> None:
        with self._writing:
            self._end_line()
            self._console.print(plain_text(message), soft_wrap=True)

    def close(self) -> None:
        self._closed.set()
        self._ticker.join()
        self._end_line()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK):
            with self._writing:
                self._write("." if self._line_is_open else f"{_WORKING} .")

    def _write(self, text: str) -> None:
        self._console.out(text, end="", highlight=False)
        self._line_is_open = True

    def _end_line(self) -> None:
        if self._line_is_open:
            self._console.line()
            self._line_is_open = False
