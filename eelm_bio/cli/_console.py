"""Run a command: pass on what was typed, and report problems briefly in the shell's terms."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from eelm_bio._runtime.messages import Dialect, speaking

_EXPECTED = (ValueError, LookupError, TypeError, OSError, MemoryError, ImportError)
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_TERMS = {
    "obs": "the sample fields",
    "var": "the feature annotations",
    "output": "an h5ad or zarr as OUT",
    "pp.eelm_impute": "`eelm-bio impute`",
    "tl.aslfn_classify": "`eelm-bio classify`",
}


def examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  eelm-bio {command}" for command in commands)


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


class ShellDialect(Dialect):
    """Spells a Python argument as the option of `command` that sets it, ready to be pasted."""

    def __init__(self, command: click.Command) -> None:
        self._flags = {each.name: each for each in command.params if isinstance(each, click.Option)}

    def option(self, name: str, value: object) -> str:
        if (flag := self._flags.get(name)) is None:
            return _TERMS.get(name) or super().option(name, value)
        if value is ...:
            return flag.opts[0]
        if flag.is_flag:
            return (flag.opts if value else flag.secondary_opts or [f"no {flag.opts[0]}"])[0]
        items = value if isinstance(value, list | tuple) else [value]
        if flag.multiple:
            return " ".join(f"{flag.opts[0]} {_word(item)}" for item in items)
        return f"{flag.opts[0]} {','.join(map(_word, items))}"

    def options(self, spelt: Sequence[str]) -> str:
        return " ".join(spelt)

    def term(self, words: str) -> str:
        return _TERMS.get(words, words)


def _word(value: object) -> str:
    """Text goes in single quotes, within which a shell runs nothing and a backslash is itself."""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list | tuple):  # A group and its reference.
        value = " vs ".join(map(str, value))
    text = "none" if value is None else "tab" if value == "\t" else str(value)
    return "'" + text.replace("'", "'\\''") + "'"


class Subcommand(click.Command):
    """Gets only the options that were typed, so each default is that of the Python function."""

    def invoke(self, ctx: click.Context) -> Any:
        ctx.params = {
            name: value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
        }
        with speaking(ShellDialect(self)):
            return super().invoke(ctx)


class Program(click.Group):
    """Runs a subcommand without tracebacks, unless EELM_BIO_TRACEBACK is set."""

    command_class = Subcommand

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A scheduler's request to stop unwinds like Ctrl-C, which removes unfinished output.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # Imports make many objects that last, and searching them for garbage again and again,
        # and once more at exit, would take much of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise _misuse(error) from None

    def invoke(self, ctx: click.Context) -> Any:
        def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
            click.echo(f"Warning: {_one_line(message)}", err=True)

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            raise _misuse(error) from None
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("EELM_BIO_TRACEBACK"):
                raise
            raise Failure(_one_line(_describe(error))) from None


def _one_line(message: Warning | str) -> str:
    return " ".join(str(message).splitlines())


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    if isinstance(error, _EXPECTED) and str(error):
        return str(error)
    return f"{error!r}. Set EELM_BIO_TRACEBACK=1 to see where this happened."


def _misuse(error: click.UsageError) -> Failure:
    command = error.ctx.command_path if error.ctx else "eelm-bio"
    message = " ".join(error.format_message().split())
    return Failure(f"{message}\nSee '{command} --help'.", error.exit_code)
