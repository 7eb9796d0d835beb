"""A whole job that streams its results to a folder."""

from afcjax.batching import row_count
from afcjax.runs.stages import stages_in


def stream(folder, items, work, chunk, settings=None, kind="job"):
    with stages_in(folder, kind, settings or {}, items) as stages:
        stages.stream(row_count(items), chunk, work, lambda done: None)
