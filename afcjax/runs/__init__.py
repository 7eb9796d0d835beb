"""Saving, resuming, and spreading work over devices and hosts. It knows only pytrees."""

from afcjax.runs.devices import join, keep_compilations, round_size, split_rows, spread, take, use_all_cores
from afcjax.runs.hosts import agreed, join_hosts
from afcjax.runs.progress import Progress, counter, silent

__all__ = [
    "Progress",
    "agreed",
    "counter",
    "join",
    "join_hosts",
    "keep_compilations",
    "round_size",
    "silent",
    "split_rows",
    "spread",
    "take",
    "use_all_cores",
]
