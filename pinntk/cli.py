"""The command line: a thin layer over `pinntk.api`, which is imported only once a job starts."""

import contextlib
import functools
import io
import json
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import pinntk
from pinntk import compilation_cache
from pinntk.errors import InputError, suggestion
from pinntk.report import terminal

app = typer.Typer(
    help="How physics-informed neural networks train, explained by their neural tangent kernel.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or an example's name.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in network.width=512."),
]
Seed = Annotated[int, typer.Option(help="Seed of the network's weights.")]
Precision = Annotated[
    str | None, typer.Option(help="float64 (the default) or float32 (the default on TPU).")
]
Engine = Annotated[str, typer.Option(help="auto, taylor or neural-tangents.")]
Memory = Annotated[
    str | None,
    typer.Option(help="The most memory to take, such as 4GB. Default: half of all, for arrays."),
]
OwnModel = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FACTORY", help="A function that returns your own model."),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Finite = Annotated[bool, typer.Option("--finite", help="Use the finite network's kernel.")]
Folder = Annotated[Path | None, typer.Option(help="Output folder. Default: in pinntk-out/.")]
Studies = Annotated[
    list[str], typer.Argument(metavar="STUDY...", help="Study files, or examples' names.")
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=A,B", help="Values of a key, as in network.depth=1,2,4. Repeatable."),
]
OwnModels = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="MODULE:FACTORY",
        help="A function that returns your own model; `network` is the study's. Repeatable.",
    ),
]
Seeds = Annotated[int, typer.Option(help="How many seeds each variant gets, from --seed on.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]

_RESUME = " Finished runs are kept, and the same command does the rest."


@contextlib.contextmanager
def _reporting(advice: str = "") -> Iterator[None]:
    """Shows progress, and turns input that cannot be used into one message and exit 2.

    `advice` is for a job that is cut short.
    """
    try:
        with terminal.progress_bars():
            yield
    except InputError as error:
        terminal.show_error(str(error))
        raise typer.Exit(2) from None
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        terminal.show_error(f"{cause}.{advice}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        terminal.show_error(f"interrupted.{advice}")
        raise typer.Exit(130) from None


def _options(
    overrides: list[str] | None,
    seed: int,
    precision: str | None,
    engine: str,
    memory: str | None,
    model: str | None = None,
    diagnoses: bool = True,
) -> dict[str, Any]:
    from pinntk.budgets import array_share
    from pinntk.studies.loading import parse_override

    changes = dict(map(parse_override, overrides or []))
    return {
        "overrides": changes,
        "seed": seed,
        "precision": precision,
        "engine": engine,
        "memory": None if memory is None else array_share(memory, diagnoses),
        "model": model and _factory(model),
    }


def _factory(name: str) -> Callable[..., Any]:
    """The function that `package.module:factory` names, also in the working folder."""
    sys.path.append(os.getcwd())
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--model {name}: {error}") from None
    if not callable(factory):
        raise InputError(f"--model {name}: expected package.module:function")
    # Wrapped, so that a callable object is not taken for the model itself.
    return factory if isinstance(factory, type) else functools.partial(factory)


def _variants(vary: list[str] | None, models: list[str] | None) -> dict[str, Any]:
    from pinntk.results.values import split_options
    from pinntk.studies.loading import parse_override

    texts = split_options(vary or [])
    return {
        "vary": {
            key: [parse_override(f"{key}={text}")[1] for text in listed]
            for key, listed in texts.items()
        },
        "models": {name: None if name == "network" else _factory(name) for name in models}
        if models
        else None,
    }


def _show(result: Any, as_json: bool, folder: Path | None = None) -> None:
    if as_json:
        print(result.json())
    else:
        terminal.show(result.summary, folder and folder / "report.html")


@app.callback()
def _escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # standard error does so already
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command()
def analyse(
    study: StudyArgument,
    out: Folder = None,
    train: Annotated[
        bool, typer.Option(help="With --no-train, diagnose from a short pilot run.")
    ] = True,
    try_remedies: Annotated[
        bool, typer.Option("--try-remedies", help="Train each remedy beside the original.")
    ] = False,
    overrides: Overrides = None,
    seed: Seed = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """Both kernels, their spectra, and predicted beside real training, with a report."""
    out = out or Path("pinntk-out", Path(study).stem)
    with _reporting():
        result = pinntk.analyse(
            study,
            out=out,
            train=train,
            try_remedies=try_remedies,
            **_options(overrides, seed, precision, engine, memory, model),
        )
    _show(result, as_json, out)


app.command("analyze", hidden=True)(analyse)


@app.command()
def kernel(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(help="The .npy file to write.")],
    finite: Finite = False,
    overrides: Overrides = None,
    seed: Seed = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """Write the unweighted kernel matrix K."""
    from pinntk.results import folders

    with _reporting():
        if out.suffix != ".npy":
            raise InputError(f"--out: the file's name must end in .npy, unlike {out}")
        folders.output_folder(out.parent, [out.name])
        options = _options(overrides, seed, precision, engine, memory, model, diagnoses=False)
        matrix = pinntk.kernel_matrix(study, finite=finite, **options)
        folders.write_matrix(out, matrix)
    facts = {"format": 1, "out": str(out), "rows": len(matrix), "precision": matrix.dtype.name}
    print(
        json.dumps(facts) if as_json else f"Wrote the {len(matrix)} × {len(matrix)} matrix to {out}"
    )


@app.command()
def spectrum(
    study: StudyArgument,
    finite: Annotated[
        bool, typer.Option("--finite", help="Add the finite network's spectrum.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="List eigenvalues down to this times the largest.")
    ] = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Certify a squared exponential in ball arithmetic.")
    ] = False,
    overrides: Overrides = None,
    seed: Seed = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """Validity, and the eigenvalues of K."""
    with _reporting():
        options = _options(overrides, seed, precision, engine, memory, model, diagnoses=False)
        result = pinntk.spectrum(study, finite=finite, tolerance=tolerance, prove=prove, **options)
    _show(result, as_json)


@app.command()
def solve(
    study: StudyArgument,
    out: Folder = None,
    overrides: Overrides = None,
    seed: Annotated[int, typer.Option(help="Seed of the samples and of random features.")] = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    model: OwnModel = None,
    as_json: Json = False,
) -> None:
    """The Gaussian-process or infinite-width solution, with its uncertainty."""
    out = out or Path("pinntk-out", f"{Path(study).stem}-solve")
    with _reporting():
        options = _options(overrides, seed, precision, engine, memory, model, diagnoses=False)
        result = pinntk.solve(study, out=out, **options)
    _show(result, as_json, out)


@app.command()
def compare(
    studies: Studies,
    vary: Vary = None,
    seeds: Seeds = 3,
    out: Folder = None,
    scheduler: Scheduler = None,
    overrides: Overrides = None,
    seed: Seed = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    models: OwnModels = None,
    as_json: Json = False,
) -> None:
    """Rank variants by their spectra and predictions, without training."""
    out = out or Path("pinntk-out", f"{Path(studies[0]).stem}-compare")
    with _reporting(_RESUME):
        options = _options(overrides, seed, precision, engine, memory, diagnoses=False)
        options |= _variants(vary, models)
        table = pinntk.compare(studies, seeds=seeds, out=out, scheduler=scheduler, **options)
    _show(table, as_json, out)


@app.command()
def sweep(
    studies: Studies,
    vary: Vary = None,
    seeds: Seeds = 1,
    out: Folder = None,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Add each run's estimated error and findings.")
    ] = False,
    scheduler: Scheduler = None,
    overrides: Overrides = None,
    seed: Seed = 0,
    precision: Precision = None,
    engine: Engine = "auto",
    memory: Memory = None,
    models: OwnModels = None,
    as_json: Json = False,
) -> None:
    """Analyse and train every combination. Runs that the folder holds are reused."""
    out = out or Path("pinntk-out", f"{Path(studies[0]).stem}-sweep")
    with _reporting(_RESUME):
        options = _options(overrides, seed, precision, engine, memory, diagnoses=diagnose)
        options |= _variants(vary, models)
        table = pinntk.sweep(
            studies, seeds=seeds, out=out, scheduler=scheduler, diagnose=diagnose, **options
        )
    _show(table, as_json, out)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a result.")],
    as_json: Json = False,
) -> None:
    """Draw the report of a stored run, comparison or sweep again, without computing."""
    from pinntk.result import redraw

    with _reporting():
        found = redraw(folder)
    _show(found, as_json, folder)


@app.command()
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


def main() -> None:
    compilation_cache.configure()
    # A lost scheduler gets one message of ours, without Dask's tracebacks.
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)
    app(prog_name="pinntk")
