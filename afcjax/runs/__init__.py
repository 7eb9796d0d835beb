"""Saving, resuming and spreading work over devices. It knows only pytrees."""

from afcjax.runs.devices import join, round_size, spread, take, use_all_cores
from afcjax.runs.progress import Progress, counter, silent

__all__ = ["Progress", "counter", "join", "round_size", "silent", "spread", "take", "use_all_cores"]
