"""What the commands share: their options, their progress bars and their exit codes."""

import collections
import contextlib
import functools
import inspect
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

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

_log = logging.getLogger(__name__)
_DIAGNOSING = ("analyse", "cure", "diagnose")
_ADVICE = {  # for a job that is cut short
    "cure": " The best result so far is kept, and the same command goes on.",
    "analyse": " The same command goes on from the last checkpoint.",
    "compare": " Finished runs are kept, and the same command does the rest.",
    "sweep": " Finished runs and checkpoints are kept, and the same command does the rest.",
}


class Command(TyperCommand):
    """A command that says so when a flag that takes one value is given several times."""

    def parse_args(self, context: Any, given: list[str]) -> list[str]:  # type: ignore[override]
        _, _, order = self.make_parser(context).parse_args(args=list(given))
        for option, count in collections.Counter(order).items():
            takes_value = not getattr(option, "is_flag", False) or option.secondary_opts
            if count > 1 and takes_value and not option.multiple:
                flags = " or ".join([*option.opts, *option.secondary_opts])
                terminal.show_warning(f"{flags} is given {count} times, and the last one counts.")
        return super().parse_args(context, given)


def only(flag: str, values: list[Any] | None) -> Any:
    """The one value of a flag that names an input, of which none may be passed over."""
    distinct = list(dict.fromkeys(values or []))
    if len(distinct) > 1:
        hint = "; `compare` and `sweep` take several" if flag == "--model" else ""
        raise InputError(
            f"{flag}: this command takes one, not {' and '.join(map(str, distinct))}{hint}"
        )
    return distinct[0] if distinct else None


def assignments(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys and their values, in the order in which they take effect."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        for earlier in [k for k in values if k == key or k.startswith(f"{key}.")]:
            if values.pop(earlier) != value:
                _log.warning("%s %s has no effect, since %s is set after it.", flag, earlier, key)
        values[key] = value
    return values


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
    from pinntk.study.load import parse_override

    given = {"seed": seed, "precision": precision, "engine": engine, "memory": memory}
    stated = assignments("--set", [parse_override(text) for text in overrides or []])
    return given | {"overrides": stated, "models": model or []}


def job(function: Callable[..., Shown]) -> Callable[..., None]:
    """Makes a command whose first parameter stands for the flags of `_options`."""
    shared, own = (inspect.signature(f).parameters for f in (_options, function))

    def command(**given: Any) -> None:
        with reporting(_ADVICE.get(function.__name__, "")):
            options = _options(**{name: given.pop(name) for name in shared})
            if options["memory"] is not None:
                from pinntk.util.memory import array_share

                diagnoses = given.get("diagnose", function.__name__ in _DIAGNOSING)
                options["memory"] = array_share(options["memory"], diagnoses)
            if (target := given.pop("target", None)) is not None:
                pairs = [*options["overrides"].items(), ("target", target)]
                options["overrides"] = assignments("--set", pairs)
            names = options.pop("models")
            if "studies" in own:
                _require_toml(given["studies"])
                options["models"] = {name: _model_named(name) for name in names}
            else:
                name = only("--model", names)
                options["study"] = _source(given["study"], options["overrides"], function.__name__)
                options["model"] = None if name is None else _model_named(name)
            shown = function(options, **given)
        shown()

    listed = [*list(own.values())[1:], *shared.values()]
    command.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in listed}
    return app.command(function.__name__, cls=Command, help=function.__doc__)(command)


def _require_toml(studies: list[str]) -> None:
    """Refuses a broken file at once. Any other fault of a variant is a row of the table."""
    from pinntk.study.load import require_toml

    require_toml(studies)


def _source(study: str, overrides: Options, command: str) -> Any:
    """The study for a job. It is read here, so that its faults are found before JAX is imported.

    A job gets the file's name instead where it needs the file itself: a cure keeps its comments,
    `diagnose` takes no file's unknowns for trained ones, and a cured.toml must not be moved away
    with its result while it is in use.
    """
    from pinntk.results.names import CURED
    from pinntk.study.load import examples, load_parsed

    loaded = load_parsed(study, overrides)
    can_be_read_again = os.path.isfile(study) or study in examples()  # unlike a pipe
    is_cured = os.path.basename(os.path.realpath(study)) == CURED
    return study if can_be_read_again and (command in ("cure", "diagnose") or is_cured) else loaded


def _model_named(name: str) -> Callable[..., Any] | None:
    return None if name == "network" else factory_named(name)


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
