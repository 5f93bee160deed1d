"""What the commands share: their options, their progress bars and their exit codes."""

import contextlib
import functools
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from pinntk.errors import InputError
from pinntk.report import terminal

app = typer.Typer(
    help="How physics-informed neural networks train, explained by their neural tangent kernel.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

OwnModel = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:FACTORY",
        help="A function that returns your own model. compare and sweep take several, with "
        "`network` for the study's.",
    ),
]
Options = dict[str, Any]
Shown = Callable[[], None]  # prints the outcome, once the progress bars are gone

_DIAGNOSING = ("analyse", "cure", "diagnose")
_ADVICE = {  # for a job that is cut short
    "cure": " The best result so far is kept, and the same command goes on.",
    "analyse": " The same command goes on from the last checkpoint.",
    "compare": " Finished runs are kept, and the same command does the rest.",
    "sweep": " Finished runs and checkpoints are kept, and the same command does the rest.",
}


@contextlib.contextmanager
def reporting(advice: str = "") -> Iterator[None]:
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
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in network.width=512."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seed of the weights, samples and features.")] = 0,
    precision: Annotated[
        str | None, typer.Option(help="float64 (the default) or float32 (the default on TPU).")
    ] = None,
    engine: Annotated[str, typer.Option(help="auto, taylor or neural-tangents.")] = "auto",
    memory: Annotated[
        str | None,
        typer.Option(help="The most memory to take, such as 4GB. Default: half, for arrays."),
    ] = None,
    model: OwnModel = None,
) -> dict[str, Any]:
    from pinntk.studies.loading import parse_override

    given = {"seed": seed, "precision": precision, "engine": engine, "memory": memory}
    return given | {"overrides": dict(map(parse_override, overrides or [])), "models": model or []}


def job(function: Callable[..., Shown]) -> Callable[..., None]:
    """Makes a command whose first parameter stands for the flags of `_options`."""
    shared, own = (inspect.signature(f).parameters for f in (_options, function))

    def command(**given: Any) -> None:
        with reporting(_ADVICE.get(function.__name__, "")):
            options = _options(**{name: given.pop(name) for name in shared})
            if options["memory"] is not None:
                from pinntk.budgets import array_share

                diagnoses = given.get("diagnose", function.__name__ in _DIAGNOSING)
                options["memory"] = array_share(options["memory"], diagnoses)
            if (target := given.pop("target", None)) is not None:
                options["overrides"]["target"] = target
            if function.__name__ == "cure":
                options["stated"] = options["overrides"]
            options |= _read(given, options)
            models = {
                n: None if n == "network" else factory_named(n) for n in options.pop("models")
            }
            if "studies" in own:
                options["models"] = models
            else:
                options["model"] = [None, *models.values()][-1]
            shown = function(options, **given)
        shown()

    listed = [*list(own.values())[1:], *shared.values()]
    command.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in listed}
    return app.command(function.__name__, help=function.__doc__)(command)


def _read(given: Options, options: Options) -> Options:
    """The study, so that a fault in its file is found before JAX is imported."""
    from pinntk.studies.loading import load_parsed, require_toml

    if "studies" in given:  # of which a faulty variant is a row of the table
        require_toml(given["studies"])
        return {}
    return {"study": load_parsed(given["study"], options["overrides"]), "overrides": None}


def factory_named(name: str) -> Callable[..., Any]:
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
