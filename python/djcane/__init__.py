"""Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.

Each function, and each method of `Run`, is the command of the same name, and each keyword is one of
its flags: `num_walks=10` is `--num-walks 10`. NumPy and PyArrow load only when they are needed,
which keeps them out of the `djcane` command's memory.
"""

from djcane._commands import (
    commit,
    demo,
    embed,
    evaluate,
    generate,
    import_,
    links,
    open,
    plan,
    run,
    status,
    task,
    tasks,
    walk,
)
from djcane._native import __version__
from djcane._run import Run

__all__ = [
    "Run",
    "__version__",
    "commit",
    "demo",
    "embed",
    "evaluate",
    "generate",
    "import_",
    "links",
    "open",
    "plan",
    "run",
    "status",
    "task",
    "tasks",
    "walk",
]
