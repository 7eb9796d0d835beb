"""Tables and JSON on standard output; progress and notes on standard error."""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
import rich.progress
from rich import box
from rich.console import Console
from rich.logging import RichHandler
from rich.table import Column, Table

from afcjax.runs import Progress
from afcjax.workflows import Score


class Output(NamedTuple):
    summary: dict[str, Any]
    """What --json prints."""
    title: str
    rows: list[list[str]]
    """A header, then the table's rows."""
    lines: list[str]


def score_rows(scores: Iterable[Score]) -> list[list[str]]:
    """A table of scores. It leads with the net force, since the reward leaves out the jets' own momentum."""
    rows = [["", "Net\nreturn", "Net\nCl", "Net\nCd", "Net\nCl/Cd", "Return", "Spread", "Surface\nCl/Cd"]]
    for score in scores:
        flag = f" ({score.diverged} diverged)" if score.diverged else ""
        net = f"{score.net_return:.1f}", f"{score.net_cl:.3f}", f"{score.net_cd:.3f}"
        surface = f"{score.mean_return:.1f}", f"{score.spread:.1f}", _ratio(score.cl, score.cd)
        rows.append([score.label + flag, *net, _ratio(score.net_cl, score.net_cd), *surface])
    return rows


def _ratio(lift: float, drag: float) -> str:
    # Jets can turn the drag into thrust, where the ratio means nothing.
    return f"{lift / drag:.2f}" if drag > 0 else "–"


def _console(stderr: bool = False) -> Console:
    # Titles and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show stages as bars on a terminal, and as a line every tenth of the way in a log."""
    console = _console(stderr=True)
    columns = *rich.progress.Progress.get_default_columns()[:3], rich.progress.TimeElapsedColumn()
    bars = rich.progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    stages: dict[str, rich.progress.TaskID] = {}
    logged: set[tuple[str, int]] = set()

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(stage, total=total)
        bars.update(stages[stage], completed=done)
        if not console.is_terminal and (mark := (stage, 10 * done // total)) not in logged:
            logged.add(mark)
            console.print(f"{stage}: {done}/{total}")

    notes = RichHandler(console=console, show_time=False, show_level=False, show_path=False)
    logger = logging.getLogger("afcjax")
    logger.addHandler(notes)
    logger.propagate = False
    try:
        with bars:
            yield progress
    finally:
        logger.removeHandler(notes)
        logger.propagate = True


@contextmanager
def plain_callback_errors() -> Iterator[None]:
    """JAX logs an error in a host callback with its traceback, and raises its own. This gives back the first."""
    logger = logging.getLogger("jax._src.callback")
    logger.disabled = True
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "CpuCallback error" not in str(error):
            raise
        kind, _, cause = str(error).strip().splitlines()[-1].partition(": ")
        raise (KeyboardInterrupt() if kind.startswith("KeyboardInterrupt") else ValueError(cause)) from error
    finally:
        logger.disabled = False


def _plain(value: Any) -> Any:
    """A value for JSON, which has no NaN: a diverged episode is null."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _table(header: list[str], *rows: list[str]) -> Table:
    columns = (Column(name, justify="right" if name else "left") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*row)
    return table


def show(output: Output, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_plain(output.summary)))
        return
    console = _console()
    for part in output.title, *([_table(*output.rows)] if output.rows else []), *output.lines:
        console.print(part)
