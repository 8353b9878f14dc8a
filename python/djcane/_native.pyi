from collections.abc import Callable

from djcane._cluster import Workers

__version__: str

def call(arguments: list[str], show_progress: bool, connect: Callable[[str], Workers]) -> str: ...
def main(arguments: list[str], connect: Callable[[str], Workers]) -> int: ...
