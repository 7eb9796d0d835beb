"""One moment of an environment as pixels."""

import numpy as np

import afcjax
from afcjax.envs import Env, Params, State, Wrapper
from afcjax.envs.body import BodyEnv
from afcjax.envs.hardware import Held
from afcjax.envs.viv import VivEnv

_WIDTH, _HEIGHT = 600, 400


def frame(env: Env, params: Params, state: State) -> np.ndarray:
    """Rows of red, green and blue bytes."""
    from afcjax.report.embedding import picture_axes, pixels

    while isinstance(env, Wrapper):
        params, env = env.inner(params), env.env
    while isinstance(state, Held):
        state = state.inner
    ax = picture_axes(_WIDTH, _HEIGHT)
    if isinstance(env, BodyEnv):
        # A scale that follows from the task alone keeps the frames of a film alike.
        limit, vorticity = 0.4 * float(params.reynolds) ** 0.5, env.fields(state, params).vorticity
        nodes = np.asarray(params.mesh.nodes).T
        afcjax.report.plot_vorticity(ax, nodes, np.asarray(vorticity).T, float(params.alpha), limit)
    elif isinstance(env, VivEnv):
        afcjax.report.plot_cylinder(ax, complex(*np.asarray(env.displacement(state, params))))
    else:
        raise ValueError(f"a {type(env).__name__} cannot be drawn")
    return pixels(ax)
