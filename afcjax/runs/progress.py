"""How long jobs say how far they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how much of it is done, and its whole size."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


def counter(progress: Progress, stage: str, total: int) -> Callable[[int], None]:
    """Open a stage, and return the function that moves it on by so much."""
    done = 0
    progress(stage, done, total)

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        progress(stage, done, total)

    return advance
