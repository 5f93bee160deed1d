"""What the commands share: their options, their progress bars and their exit codes."""

import collections
import contextlib
import dataclasses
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
from pinntk.report import progress, terminal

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
Arguments = dict[str, Any]
Shown = Callable[[], None]  # prints the outcome, once the progress bars are gone

_log = logging.getLogger(__name__)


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
    """The one value of a flag that names an input. A second one is refused, never passed over."""
    distinct = list(dict.fromkeys(values or []))
    if len(distinct) > 1:
        hint = "; `compare` and `sweep` take several" if flag == "--model" else ""
        raise InputError(
            f"{flag}: this command takes one, not {' and '.join(map(str, distinct))}{hint}"
        )
    return distinct[0] if distinct else None


def assignments(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A flag's keys and values in the order of their effect. One with no effect is warned of."""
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
        with progress.shown():
            yield
    except InputError as error:
        terminal.show_error(str(error))
        raise typer.Exit(2) from None
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        terminal.show_error(f"{cause}. {advice}".rstrip())
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        terminal.show_error(f"interrupted. {advice}".rstrip())
        raise typer.Exit(130) from None


@dataclasses.dataclass(frozen=True)
class Shared:
    """The flags that every job takes, which become keyword arguments of its function."""

    overrides: Arguments
    seed: int
    precision: str | None
    engine: str
    memory: str | None
    models: list[str]

    def for_study(
        self,
        study: str,
        target: float | None = None,
        *,
        diagnoses: bool = False,
        needs_file: bool = False,
    ) -> Arguments:
        """The arguments of a job on one study. One that `diagnoses` sets memory aside for that.

        The study is read here, so that its faults are found before JAX is imported. A job that
        `needs_file` gets the file's name all the same, if that can be read again, unlike a pipe.
        """
        from pinntk.results.names import CURED
        from pinntk.study.load import examples, load_parsed

        model = only("--model", self.models)
        overrides = self._with_target(target)
        loaded = load_parsed(study, overrides)
        options = self._common(overrides, diagnoses)
        options["study"] = loaded
        # A cured.toml must not be moved away with its result while it is in use.
        is_cured = os.path.basename(os.path.realpath(study)) == CURED
        if (needs_file or is_cured) and (os.path.isfile(study) or study in examples()):
            options["study"] = study
        return options | {"model": None if model is None else _model_named(model)}

    def for_variants(
        self,
        studies: list[str],
        vary: list[str] | None,
        target: float | None = None,
        *,
        diagnoses: bool = False,
    ) -> Arguments:
        """The arguments of a job on many variants.

        A file that is not TOML is refused at once. Any other fault of a variant becomes its row.
        """
        from pinntk.results.values import split_options
        from pinntk.study.load import parse_override, require_toml

        require_toml(studies)
        options = self._common(self._with_target(target), diagnoses)
        models = {name: _model_named(name) for name in self.models}
        varied = {
            key: [parse_override(f"{key}={text}")[1] for text in texts]
            for key, texts in split_options(vary or []).items()
        }
        return options | {"study": studies, "vary": varied, "models": models or None}

    def _with_target(self, target: float | None) -> Arguments:
        if target is None:
            return self.overrides
        return assignments("--set", [*self.overrides.items(), ("target", target)])

    def _common(self, overrides: Arguments, diagnoses: bool) -> Arguments:
        options: Arguments = {"seed": self.seed, "precision": self.precision, "engine": self.engine}
        options |= {"overrides": overrides, "memory": None}
        if self.memory is not None:
            from pinntk.util.memory import array_share  # which imports JAX

            options["memory"] = array_share(self.memory, diagnoses)
        return options


def _shared_options(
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
) -> Shared:
    from pinntk.study.load import parse_override

    stated = assignments("--set", [parse_override(text) for text in overrides or []])
    return Shared(stated, seed, precision, engine, memory, model or [])


def job(advice: str = "") -> Callable[[Callable[..., Shown]], Callable[..., None]]:
    """Makes a command of a function whose first parameter receives the `Shared` flags.

    The `advice` is printed if the job is cut short.
    """

    def register(function: Callable[..., Shown]) -> Callable[..., None]:
        shared = inspect.signature(_shared_options).parameters
        _, *own = inspect.signature(function).parameters.values()

        def command(**given: Any) -> None:
            with reporting(advice):
                flags = _shared_options(**{name: given.pop(name) for name in shared})
                shown = function(flags, **given)
            shown()

        listed = [*own, *shared.values()]
        command.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in listed}
        return app.command(function.__name__, cls=Command, help=function.__doc__)(command)

    return register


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
