"""Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.

Each function is the command of the same name, and each keyword is one of its flags:
`num_walks=10` is `--num-walks 10`. NumPy and PyArrow load only when they are needed, which keeps
them out of the `djcane` command's memory.
"""

from djcane._commands import embed, evaluate, generate, links, open, plan, run, status
from djcane._native import __version__
from djcane._run import Run

__all__ = [
    "Run",
    "__version__",
    "embed",
    "evaluate",
    "generate",
    "links",
    "open",
    "plan",
    "run",
    "status",
]
