"""Runs an experiment's cases in processes of their own, and keeps each, so that it can go on."""

import argparse
import concurrent.futures
import json
import multiprocessing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

Row = dict[str, Any]


def parser(description: str | None, name: str) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("--workers", type=int, default=2)
    found.add_argument("--out", type=Path, default=Path("pinntk-out") / name)
    return found


def measured(
    measure: Callable[[str], list[Row]], names: Iterable[str], options: argparse.Namespace
) -> pd.DataFrame:
    """The rows of each case, with its name as `case`. Delete its file to measure it again."""
    options.out.mkdir(parents=True, exist_ok=True)
    paths = {name: options.out / f"{name}.json" for name in names}
    with concurrent.futures.ProcessPoolExecutor(
        options.workers, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        missing = [(name, path) for name, path in paths.items() if not path.exists()]
        for future in [pool.submit(_keep, measure, *pair) for pair in missing]:
            future.result()
    return pd.DataFrame(
        {"case": name} | row for name, path in paths.items() for row in json.loads(path.read_text())
    )


def _keep(measure: Callable[[str], list[Row]], name: str, path: Path) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(measure(name), default=lambda number: number.item()))
    partial.replace(path)
    print(f"done: {name}", flush=True)
