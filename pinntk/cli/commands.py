"""The command line: a thin layer over `pinntk.api`, which is imported only once a job starts."""

import atexit
import gc
import io
import json
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import pinntk
from pinntk.cli.options import (
    Command,
    Shared,
    Shown,
    app,
    assignments,
    factory_named,
    job,
    only,
    reporting,
)
from pinntk.errors import InputError, suggestion
from pinntk.report import second_process, terminal
from pinntk.util import compilation_cache

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or an example's name.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Folder = Annotated[Path | None, typer.Option(help="Output folder. Default: in pinntk-out/.")]
Studies = Annotated[
    list[str], typer.Argument(metavar="STUDY...", help="Study files, or examples' names.")
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=A,B", help="Values of a key, as in network.depth=1,2,4. Repeatable."),
]
Seeds = Annotated[int, typer.Option(help="How many seeds each variant gets, from --seed on.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]
Target = Annotated[
    float | None,
    typer.Option(help="The relative error that counts as success. Default: the study's, or 0.1."),
]


def _show(result: Any, as_json: bool, folder: Path | None = None) -> Shown:
    if as_json:
        return lambda: print(result.json())
    return lambda: terminal.show(result.summary, folder and folder / "report.html")


@app.callback()
def _escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # standard error does so already
        sys.stdout.reconfigure(errors="backslashreplace")


@job("The same command goes on from the last checkpoint.")
def analyse(
    flags: Shared,
    study: StudyArgument,
    out: Folder = None,
    train: Annotated[bool, typer.Option(help="With --no-train, diagnose from a pilot.")] = True,
    try_remedies: Annotated[
        bool, typer.Option("--try-remedies", help="Train each remedy beside the original.")
    ] = False,
    target: Target = None,
    as_json: Json = False,
) -> Shown:
    """Both kernels, their spectra, and predicted beside real training, with a report."""
    out = out or Path("pinntk-out", Path(study).stem)
    options = flags.for_study(study, target, diagnoses=True)
    result = pinntk.analyse(out=out, train=train, try_remedies=try_remedies, **options)
    return _show(result, as_json, out)


app.command("analyze", cls=Command, hidden=True)(analyse)


@job()
def diagnose(
    flags: Shared,
    study: StudyArgument,
    unknown: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The trained value of an unknown. Repeatable."),
    ] = None,
    out: Folder = None,
    target: Target = None,
    as_json: Json = False,
) -> Shown:
    """The verdict and its causes for your --model as it stands, with no training."""
    # The unknowns in a file are starting values, while those of a `Study` would count as trained.
    options = flags.for_study(study, target, diagnoses=True, needs_file=True)
    if options["model"] is None:
        raise InputError("--model: name the function that returns your trained model")
    out = out or Path("pinntk-out", f"{Path(study).stem}-diagnose")
    unknowns = assignments("--unknown", [_named_number(text) for text in unknown or []])
    return _show(pinntk.diagnose(out=out, unknowns=unknowns, **options), as_json, out)


def _named_number(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f"--unknown: expected NAME=VALUE, such as k=2.5, not {text!r}") from None


@job("The best result so far is kept, and the same command goes on.")
def cure(
    flags: Shared,
    study: StudyArgument,
    target: Annotated[
        float | None,
        typer.Option(help="The relative error to reach. Default: the study's, or 0.01."),
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time for all of it.")] = 10.0,
    out: Folder = None,
    as_json: Json = False,
) -> Shown:
    """Search for a set-up that reaches the target. Writes cured.toml, its result and a report."""
    out = out or Path("pinntk-out", f"{Path(study).stem}-cure")
    options = flags.for_study(study, target, diagnoses=True, needs_file=True)  # for its comments
    return _show(pinntk.cure(out=out, minutes=minutes, **options), as_json, out)


@job()
def kernel(
    flags: Shared,
    study: StudyArgument,
    out: Annotated[Path, typer.Option(help="The .npy file to write.")],
    finite: Annotated[bool, typer.Option("--finite", help="Use the finite network's.")] = False,
    as_json: Json = False,
) -> Shown:
    """Write the unweighted kernel matrix K."""
    import numpy as np

    from pinntk.results.folder import RunFolder

    options = flags.for_study(study)
    if out.suffix != ".npy":
        raise InputError(f"--out: the file's name must end in .npy, unlike {out}")
    folder = RunFolder(out.parent)
    folder.prepare(())
    folder.require_own_output(out.name)
    matrix = pinntk.kernel_matrix(finite=finite, **options)
    with folder.output(out.name) as file:
        np.save(file, matrix, allow_pickle=False)
    facts = {"format": 1, "out": str(out), "rows": len(matrix), "precision": matrix.dtype.name}
    words = f"Wrote the {len(matrix)} × {len(matrix)} matrix to {out}"
    return lambda: print(json.dumps(facts) if as_json else words)


@job()
def spectrum(
    flags: Shared,
    study: StudyArgument,
    finite: Annotated[bool, typer.Option("--finite", help="Add the finite network's.")] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="List eigenvalues down to this times the largest.")
    ] = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Certify a squared exponential in ball arithmetic.")
    ] = False,
    as_json: Json = False,
) -> Shown:
    """Validity, and the eigenvalues of K."""
    options = flags.for_study(study)
    result = pinntk.spectrum(finite=finite, tolerance=tolerance, prove=prove, **options)
    return _show(result, as_json)


@job()
def solve(flags: Shared, study: StudyArgument, out: Folder = None, as_json: Json = False) -> Shown:
    """The Gaussian-process or infinite-width solution, with its uncertainty."""
    out = out or Path("pinntk-out", f"{Path(study).stem}-solve")
    options = flags.for_study(study)
    return _show(pinntk.solve(out=out, **options), as_json, out)


@job("Finished runs are kept, and the same command does the rest.")
def compare(
    flags: Shared,
    studies: Studies,
    vary: Vary = None,
    seeds: Seeds = 3,
    out: Folder = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> Shown:
    """Rank variants by their spectra and forecasts, without training them in full."""
    out = out or Path("pinntk-out", f"{Path(studies[0]).stem}-compare")
    options = flags.for_variants(studies, vary)
    options |= {"seeds": seeds, "scheduler": scheduler}
    return _show(pinntk.compare(out=out, **options), as_json, out)


@job("Finished runs and checkpoints are kept, and the same command does the rest.")
def sweep(
    flags: Shared,
    studies: Studies,
    vary: Vary = None,
    seeds: Seeds = 1,
    out: Folder = None,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Add each run's estimated error and findings.")
    ] = False,
    target: Target = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> Shown:
    """Analyse and train every combination. Runs that the folder holds are reused."""
    out = out or Path("pinntk-out", f"{Path(studies[0]).stem}-sweep")
    options = flags.for_variants(studies, vary, target, diagnoses=diagnose)
    options |= {"seeds": seeds, "scheduler": scheduler}
    return _show(pinntk.sweep(out=out, diagnose=diagnose, **options), as_json, out)


# A formula may begin with a minus sign, so what is no known option is taken for a formula.
@app.command(
    cls=Command, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def evaluate(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a trained run.")],
    points: Annotated[list[Path], typer.Option(help="A table with a column for each coordinate.")],
    out: Annotated[Path, typer.Option(help="The .csv file to write.")],
    of: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA...", help="Formulas such as u_x. Default: the fields."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:FACTORY", help="Your own model, as for analyse."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the trained fields, or formulas of them, at your own points."""
    from pinntk.api import load

    with reporting():
        formulas = _formulas(of or [], context.args)
        name = only("--model", model)
        factory = None if name is None else factory_named(name)
        facts = load.evaluate(folder, only("--points", points), out, formulas, factory)
    words = f"Wrote {', '.join(facts['columns'])} at {facts['rows']:,} points to {out}"
    if facts["unfinished"]:
        words += f", from {facts['unfinished']}"
    if facts["outside"]:
        words += f". {facts['outside']:,} of them lie outside the region, and their cells are empty"
    print(json.dumps(facts) if as_json else words)


def _formulas(flagged: list[str], others: list[str]) -> list[str]:
    """The formulas of `evaluate`: those `flagged` with --of, and the `others` after them."""
    for text in [*flagged, *others]:
        if text.startswith("--"):
            cause = "--of needs a formula before it" if text in flagged else "no such option"
            raise InputError(f"{text}: {cause}")
    if others and len(flagged) != 1:
        raise InputError(f"{others[0]}: list all formulas after one --of, or give each its own")
    return [*flagged, *others]


@app.command(cls=Command)
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a result.")],
    figures: Annotated[
        list[str] | None,
        typer.Option(
            metavar="pdf|svg|png",
            help="Also write each figure at a paper's column width, with its numbers as CSV. "
            "Repeatable.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw the report of a stored run, comparison or sweep again, without computing."""
    from pinntk.api.load import redraw

    with reporting():
        found = redraw(folder, figures or [])
    _show(found, as_json, folder)()


@app.command(cls=Command)
def check(as_json: Json = False) -> None:
    """Test this machine against stored results, and time it. The exit status is 1 on a mismatch."""
    from pinntk.jobs.check import run_check

    with reporting():
        found = run_check()
    if as_json:
        print(json.dumps(found))
    else:
        terminal.show_check(found)
    raise typer.Exit(0 if found["passed"] else 1)


@app.command(cls=Command)
def examples(
    name: Annotated[str | None, typer.Argument(help="Print this example's study file.")] = None,
    as_json: Json = False,
) -> None:
    """List the built-in examples, or print one to start a study from."""
    texts = pinntk.examples()
    if name is None:
        titles = {key: text.partition("\n")[0].lstrip("# ") for key, text in texts.items()}
        width = max(map(len, titles))
        listing = "\n".join(f"{key:{width}}  {title}" for key, title in titles.items())
        print(json.dumps({"format": 1, "examples": titles}) if as_json else listing)
    elif name in texts:
        facts = {"format": 1, "name": name, "text": texts[name]}
        # A study file is UTF-8, whatever the encoding of standard output.
        typer.echo(json.dumps(facts) if as_json else texts[name].rstrip().encode())
    else:
        terminal.show_error(f"{name}: no such example{suggestion(name, texts)}")
        raise typer.Exit(2)


@app.command(cls=Command)
def schema() -> None:
    """Print the JSON Schema of a study file, for your editor."""
    from pinntk.study.json_schema import study_schema

    print(json.dumps(study_schema(), indent=1))


def main() -> None:
    """Runs the `pinntk` command, with the settings that suit a process of its own."""
    compilation_cache.configure()
    # NumPy and SciPy each have threads, which would spin against one another and against XLA's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    gc.set_threshold(200_000, 20, 100)  # imports and tracing make many objects, and few cycles
    atexit.register(gc.freeze)
    # A lost scheduler gets one message of ours, without Dask's tracebacks.
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)
    with second_process.allowed():
        app(prog_name="pinntk")
