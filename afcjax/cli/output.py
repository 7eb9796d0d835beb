"""Tables and JSON on standard output; progress and notes on standard error."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
import rich.progress
from rich import box
from rich.console import Console
from rich.logging import RichHandler
from rich.table import Column, Table

from afcjax.core.scores import Score
from afcjax.runs import Progress
from afcjax.workflows.scores import estimates

Rows = list[list[str]]
"""A header, then a table's rows."""
Compared = Sequence[tuple[Score, Score | None]]
"""Scores, each with the one that its gain is over."""

_ENERGY_COLUMNS = {
    "gain": ("Gain", 4),
    "momentum_coefficient": ("Momentum\ncoefficient", 3),
    "power": ("Power", 3),
    "gain_net_of_power": ("Gain net\nof power", 4),
    "suppression": ("Suppression", 3),
}
"""The title of each, and its significant digits."""


class Output(NamedTuple):
    summary: dict[str, Any]
    """What --json prints."""
    title: str
    rows: Rows
    lines: list[str]
    gains: Rows | None = None
    """A second table."""


def score_summary(score: Score, baseline: Score | None) -> dict[str, Any]:
    """For JSON: the mean of each figure and gain, and under `intervals` the confidence interval of each."""
    found = estimates(score, baseline)
    summary = {"label": score.label, "mean_return": score.mean, "spread": score.std, "diverged": score.diverged}
    summary |= {name: estimate.mean for name, estimate in found.items()}
    return summary | {"intervals": {name: estimate.interval for name, estimate in found.items()}}


def score_rows(scores: Iterable[Score]) -> Rows:
    """A table of returns. With forces it leads with the net ones, since the reward leaves out the jets' momentum."""
    rows = []
    for score in scores:
        cells = {"": score.label + f" ({score.diverged} diverged)" * bool(score.diverged)}
        if {"net_return", "net_cl", "net_cd"} <= set(score.values):
            cells["Net\nreturn"] = score.estimate("net_return").text()
            cells["Net\nCl"] = _fixed(score.net_cl, 3)
            cells["Net\nCd"] = _fixed(score.net_cd, 3)
            cells["Net\nCl/Cd"] = _ratio(score.net_cl, score.net_cd)
        rows.append(cells | {"Return": score.estimate().text()})
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def gain_rows(compared: Compared) -> Rows | None:
    """A table of gains and of the energy that they cost, as far as the problem names it."""
    found = [(score.label, estimates(score, baseline)) for score, baseline in compared if score is not baseline]
    columns = {name: column for name, column in _ENERGY_COLUMNS.items() if found and name in found[0][1]}
    rows = [[label, *(each[name].text(digits) for name, (_, digits) in columns.items())] for label, each in found]
    return [["", *(title for title, _ in columns.values())], *rows] if columns else None


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if math.isfinite(value) else "–"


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
        bars.update(stages[stage], completed=done, total=total)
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
    columns = (Column(name, justify="right" if name else "left", no_wrap=bool(name)) for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*row)
    return table


def show(output: Output, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_plain(output.summary)))
        return
    console = _console()
    tables = [_table(*rows) for rows in (output.rows, output.gains) if rows]
    legend = ["± gives the 95% confidence interval of a mean."] * bool(output.gains)
    for part in output.title, *tables, *legend, *output.lines:
        console.print(part)
