"""Drag reduction on a cylinder: the benchmark of Rabault et al. (2019), without its channel walls."""

from typing import Any

import numpy as np

from afcjax.envs.actuators import OpposedJets
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.params import FlowParams
from afcjax.envs.presets import body
from afcjax.envs.sensors import Probe, Sensors

WAKE_PROBES = [(x, y) for x in (1.5, 2.25, 3.0, 4.0) for y in (-0.7, 0.0, 0.7)]

PRESET = body.Preset(
    name="cylinder",
    flow={"alpha": 0.0, "reynolds": 100.0},
    actuators=(OpposedJets(width=float(np.radians(10)) / 2, most_flow=0.06), {}),
    sensors=Sensors.of([Probe(x, y, quantity) for quantity in "uv" for x, y in WAKE_PROBES]),
    reward="rabault",
    action_time=0.5,
    longest_interval=0.5,
    development_time=200.0,
    start_spacing=0.5,
    is_cylinder=True,
)


def build(**options: Any) -> tuple[FlowEnv, FlowParams]:
    return body.build(PRESET, **options)
