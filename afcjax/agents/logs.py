"""Reporting a training's metrics as it goes. A log is any function of one update's row of numbers."""

import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Log = Callable[[dict[str, float]], Any]
_COUNTS = "update", "episodes", "steps", "seed"


def rows_of(last: int, episode_steps: int, returns: Any, metrics: Mapping[str, Any]) -> list[dict[str, float]]:
    """A row for each of the updates up to number `last`, from their episodes' returns and their metrics."""
    count = len(next(iter(metrics.values())))
    rows = []
    for index, own in enumerate(np.reshape(returns, (count, -1))):
        update = last - count + index + 1
        finite = own[np.isfinite(own)]
        episodes = update * len(own)
        row: dict[str, float] = {"update": update, "episodes": episodes, "steps": episodes * episode_steps}
        row["return"] = float(finite.mean()) if len(finite) else np.nan
        rows.append(row | {name: float(values[index]) for name, values in metrics.items()})
    return rows


class CsvLog:
    """Writes each row to a CSV file at once. A value that is not finite is an empty cell.

    Of a log that is there already it keeps the updates before its own first, so a resumed training has each once.
    """

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._latest = np.inf

    def _rewind(self, row: Mapping[str, float]) -> None:
        header = ",".join(row) + "\n"
        lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True) if self._path.exists() else []
        if lines and lines[0] != header:
            raise ValueError(f"{self._path} holds something other than this learner's metrics; choose another file")
        # A line with no end was cut off by a crash.
        kept = [line for line in lines[1:] if line.endswith("\n") and int(line.partition(",")[0]) < row["update"]]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_text(header + "".join(kept), encoding="utf-8")
        draft.replace(self._path)

    def __call__(self, row: Mapping[str, float]) -> None:
        if row["update"] < self._latest:
            self._rewind(row)
        self._latest = row["update"]
        cells = [str(value if name in _COUNTS else np.float32(value)) for name, value in row.items()]
        with self._path.open("a", encoding="utf-8") as file:
            file.write(",".join(cell if np.isfinite(float(cell)) else "" for cell in cells) + "\n")


class TensorBoardLog:
    """Writes each row at once to an event file in a folder, against the environment's steps.

    TensorBoard then hides whatever an earlier training wrote there from this one's first step on.
    """

    def __init__(self, folder: str | Path) -> None:
        try:
            import tensorboardX
        except ImportError:
            raise ValueError("TensorBoard needs tensorboardX: pip install 'afcjax[tensorboard]'") from None
        self._library = tensorboardX
        self._folder = Path(folder).absolute()
        self._writer: Any = None

    def __call__(self, row: Mapping[str, float]) -> None:
        events = self._library.proto.event_pb2
        event = events.Event(wall_time=time.time(), step=row["steps"])
        if self._writer is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            # Unlike a `SummaryWriter` it has no thread and no queue, so a killed training loses nothing.
            self._writer = self._library.event_file_writer.EventsWriter(f"{self._folder}/events", f".{time.time_ns()}")
            weakref.finalize(self, self._writer.close)
            restart = events.SessionLog(status=events.SessionLog.START)
            self._writer.write_event(events.Event(wall_time=event.wall_time, step=event.step, session_log=restart))
        suffix = f"/seed_{row['seed']}" if "seed" in row else ""
        for name, value in row.items():
            if name not in _COUNTS:
                event.summary.value.add(tag=name + suffix, simple_value=value)
        self._writer.write_event(event)
        self._writer.flush()
