"""Saving, resuming and spreading work over devices. It knows only pytrees."""

from afcjax.runs.devices import join, round_size, split_rows, spread, take, use_all_cores
from afcjax.runs.progress import Progress, counter, silent

__all__ = ["Progress", "counter", "join", "round_size", "silent", "split_rows", "spread", "take", "use_all_cores"]
