"""How errors and warnings name things, in the terms of the interface that the user called."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from inspect import currentframe
from math import inf
from numbers import Integral
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])


class Dialect:
    """Python's way to write a remedy. The shell and R each have a subclass."""

    def option(self, name: str, value: object) -> str:
        return f"{name}=" if value is ... else f"{name}={self.literal(value)}"

    def options(self, spelt: Sequence[str]) -> str:
        return ", ".join(spelt)

    def literal(self, value: object) -> str:
        if isinstance(value, list | tuple):
            items = ", ".join(map(self.literal, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, float):
            return f"{value:.15g}".replace("inf", "np.inf").replace("nan", "np.nan")
        return repr(str(value) if isinstance(value, str) else value)

    def term(self, words: str) -> str:
        return words


# Not a context variable, which the threads of a job would not inherit.
_dialects = [Dialect()]


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    _dialects.append(dialect)
    try:
        yield
    finally:
        _dialects.pop()


def option(name: str, value: object = ...) -> str:
    """An argument of a public function: `scale='log'` in Python, `--scale 'log'` in the shell."""
    return _dialects[-1].option(name, value)


def options(**together: object) -> str:
    """Arguments that are to be passed together."""
    return _dialects[-1].options([option(*given) for given in together.items()])


def term(words: str) -> str:
    """What another interface calls by another name, such as "NaN" or "io.save_model"."""
    return _dialects[-1].term(words)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def in_words(names: Iterable[str]) -> str:
    """All of one name or more, as in a sentence: "a, b and c"."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option(name, value)} is unknown. Choose from {listing(choices, 20)}.")


def check_count(name: str, value: object, least: int, most: float = inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limit = "" if most == inf else f" to {most}"
        raise ValueError(f"{option(name, value)} must be a whole number from {least}{limit}.")


def warn(message: str) -> None:
    """Warn at the line of the user's code that called the package."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
