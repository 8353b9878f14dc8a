"""The commands' flags as keywords. The library defines them; nothing here lists them again."""

from __future__ import annotations

import difflib
import inspect
import json
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from djcane import _native

PathLike = str | os.PathLike[str]
Table = object
"""A path, a list of paths, or data in memory: a frame, matrix, graph, dictionary or list."""

TABLES = ("edges", "features", "text", "labels", "split", "years", "orders", "ids")
# The estimator's labels and split come from scikit-learn alone, so no fold sees another's.
FROM_Y = ("labels", "split", "train_ratio", "test_from_year")

_TYPES = {"switch": "bool", "path": "PathLike", "text": "str"}
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Keyword:
    """A flag, as src/cli/embedded/keywords.rs describes it."""

    flag: str
    help: str
    type: str
    value_name: str | None
    choices: list[str]
    defaults: list[str]
    is_repeated: bool
    is_required: bool
    group: str | None

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def annotation(self) -> str:
        if self.name in TABLES and self.type == "path":
            return "Table"
        one = _TYPES.get(self.type, self.type)
        if self.type == "text" and self.choices:
            one = f"Literal{json.dumps(self.choices)}"
        elif self.type == "text" and self.value_name in ("SIZE", "COLUMN", "NODE"):
            one = "str | int"
        return f"{one} | Sequence[{one}] | None" if self.is_repeated else f"{one} | None"

    @property
    def description(self) -> str:
        text = reword(self.help).replace("may be repeated", "may be a list").rstrip(".")
        text = text.replace("'=false", "'=False")
        has_default = self.defaults and self.type != "switch"
        return f"{text} ({', '.join(self.defaults)})." if has_default else f"{text}."

    def flags(self, value: Any) -> Iterator[str]:
        """The flags that say `value`, which is not None."""
        is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        items = list(value) if is_list else [value]
        if len(items) > 1 and not self.is_repeated:
            raise ValueError(f"{self.name!r} takes one value, not {len(items)}")
        for item in items:
            if self.type == "switch":
                if item not in (True, False):
                    raise ValueError(f"{self.name!r} takes True or False, not {item!r}")
                yield from [self.flag] if item else []
            elif self.type == "bool":
                yield f"{self.flag}={str(item).lower()}"
            else:
                yield f"{self.flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}"


@cache
def commands() -> dict[str, dict[str, Keyword]]:
    """The keywords of each command, by name."""
    return {
        command: {keyword.name: keyword for keyword in (Keyword(**flag) for flag in flags)}
        for command, flags in json.loads(_native.keywords()).items()
    }


def check_names(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuses a name that is not `known`."""
    known = list(known)
    for name in names:
        if name not in known:
            hints = (f"; did you mean {it!r}?" for it in difflib.get_close_matches(name, known, 1))
            raise ValueError(f"there is no setting {name!r} here{''.join(hints)}")


def flags(command: str, settings: Mapping[str, Any]) -> Iterator[str]:
    """The flags that say `settings`. None means unset, and False overrides a pipeline's true."""
    keywords = commands()[command]
    for name, value in settings.items():
        if value is not None:
            keyword = keywords[name]
            yield from keyword.flags(value)
            if keyword.type == "switch" and not value and "unset" in keywords:
                yield f"--unset={keyword.flag.lstrip('-')}"


@cache
def _setting_pattern() -> re.Pattern[str]:
    every = {keyword.flag for keywords in commands().values() for keyword in keywords.values()}
    flag = "|".join(sorted(every, key=len, reverse=True))
    name = "|".join(it.lstrip("-") for it in every)
    # In turn: as the library names a setting, as clap does, and as help texts do.
    return re.compile(rf"`({name})`|'({flag})[ =\[][^']*'|(?<![\w\"/-])({flag})(?![\w-])")


def reword(message: str, files: Mapping[Path, str] | None = None) -> str:
    """`message` with keywords for settings, and for the temporary `files` that stand for them."""
    for path, name in (files or {}).items():
        place = re.compile(rf"{re.escape(str(path))}(?::(\d+))?")
        message = place.sub(lambda it, name=name: _place(name, it[1]), message)  # type: ignore[misc]
    return _setting_pattern().sub(
        lambda found: repr(found[found.lastindex or 0].lstrip("-").replace("-", "_")), message
    )


def _place(name: str, line: str | None) -> str:
    return repr(name) if line is None else f"{name!r}, row {int(line) - 1}"


class _Annotation(str):
    """Shows in a signature without quotes."""

    def __repr__(self) -> str:
        return str(self)


def takes_settings_of(
    command: str, *, without: Iterable[str] = ()
) -> Callable[[_Function], _Function]:
    """Spells out a function's `**settings` for `help`, notebooks and scikit-learn."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        own = [it for it in signature.parameters.values() if it.kind != it.VAR_KEYWORD]
        taken = {*without, *(parameter.name for parameter in own)}
        added = [keyword for name, keyword in commands()[command].items() if name not in taken]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            inspect.Parameter(it.name, kind, default=None, annotation=_Annotation(it.annotation))
            for it in added
        ]
        function.__signature__ = signature.replace(parameters=own + parameters)  # type: ignore[attr-defined]
        lines = (textwrap.indent(f"{it.name}: {it.description}", "    ") for it in added)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Settings:", *lines])
        return function

    return decorate
