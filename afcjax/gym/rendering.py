"""One moment of an environment as pixels."""

import jax
import numpy as np

from afcjax.envs import Env, Params, State

_WIDTH = 600
_HEIGHT = 400
_SMALLEST_LIMIT = 2.0
"""Of the colours, for a flow that starts without a wake."""


def frame(env: Env, params: Params, state: State) -> np.ndarray:
    """(400, 600, 3) red, green and blue bytes."""
    from afcjax.report.embedding import picture_axes, pixels
    from afcjax.report.field import plot_snapshot
    from afcjax.report.view import View, colour_limit

    snapshot = jax.device_get(env.snapshot(state, params))
    if snapshot is None:
        raise ValueError(f"a {type(env).__name__} cannot be drawn: its snapshot method gives None")
    # A view and a scale that follow from the task alone keep the frames of a film alike.
    start = jax.device_get(env.snapshot(env.reset(jax.random.key(0), params)[1], params))
    field = "vorticity" if "vorticity" in start.fields else next(iter(start.fields), "")
    limit = max(_SMALLEST_LIMIT, colour_limit(start, start.fields[field])) if field == "vorticity" else None
    return pixels(plot_snapshot(picture_axes(_WIDTH, _HEIGHT), snapshot, field, limit, View.of(start)))
