"""Periodic forcing in the field's terms."""

from typing import NamedTuple

import numpy as np

from afcjax.agents import baselines
from afcjax.core.controller import Periodic
from afcjax.envs import Env, Params


class Waveform(NamedTuple):
    """Periodic forcing as a paper states it. The arrays have an entry for each actuator, in the units of its level."""

    period: float
    """In the problem's unit of time."""
    strouhal: float
    """One over the period: f c / U for a flow past a body."""
    mean: np.ndarray
    amplitude: np.ndarray
    """Half of the range."""
    duty_cycle: np.ndarray
    """The share of a cycle that it spends above the middle of that range."""


def waveform(env: Env, params: Params, forcing: Periodic) -> Waveform:
    """Over one cycle, as the actuators apply it."""
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    actions = np.asarray(forcing.mean) + np.sin(angles)[:, None] * np.asarray(forcing.amplitude)
    levels = baselines.effects(env, params, actions)
    low, high = levels.min(axis=0), levels.max(axis=0)
    period = float(forcing.period) * env.action_time
    return Waveform(period, 1 / period, levels.mean(axis=0), (high - low) / 2, (levels > (low + high) / 2).mean(axis=0))
