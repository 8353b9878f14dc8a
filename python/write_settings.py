"""Writes djcane/_settings.py from the flags of the installed package.

After a change to a flag: `pip install . && python -I python/write_settings.py`
"""

from __future__ import annotations

import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from djcane._keywords import FROM_Y, Keyword, commands

TARGET = Path(__file__).parent / "djcane" / "_settings.py"
# The functions have these as parameters of their own.
PARAMETERS = {"out", "output", "k"}
HEADER = '''"""The settings of each command. Written by python/write_settings.py: do not edit."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from djcane._keywords import PathLike, Table
'''


def typed_dict(name: str, bases: list[str], keywords: Iterable[Keyword]) -> str:
    lines = []
    for keyword in keywords:
        escaped = keyword.description.replace("\\", "\\\\").replace('"', "'")
        lines += [f"{keyword.name}: {keyword.annotation}", *textwrap.wrap(f'"""{escaped}"""', 96)]
    body = textwrap.indent("\n".join(lines or ["pass"]), "    ")
    return f"class {name}({', '.join(bases or ['TypedDict'])}, total=False):\n{body}\n"


def classes() -> Iterator[str]:
    """A class for each command. Flags that several commands share become a base class."""
    grouped: dict[str, dict[str | None, list[Keyword]]] = {}
    estimator = {
        name: it for name, it in commands()["run"].items() if name not in (*FROM_Y, "edges")
    }
    for command, keywords in {**commands(), "estimator": estimator}.items():
        for keyword in keywords.values():
            if keyword.name not in PARAMETERS and not keyword.is_required:
                grouped.setdefault(command, {}).setdefault(keyword.group, []).append(keyword)
    written: dict[str, list[Keyword]] = {}
    for command, groups in grouped.items():
        bases, own = [], []
        for group, members in groups.items():
            is_shared = sum(other.get(group) == members for other in grouped.values()) > 1
            if group is None or not is_shared or written.get(group, members) != members:
                own += members
                continue
            if group not in written:
                written[group] = members
                yield typed_dict(group, [], members)
            bases.append(group)
        yield typed_dict(f"{command.title().replace('-', '')}Settings", bases, own)


def source() -> str:
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(TARGET)]
    return subprocess.check_output(formatter, input="\n".join([HEADER, *classes()]), text=True)


if __name__ == "__main__":
    TARGET.write_text(source())
