"""Separation control on a stalled airfoil, with three jets and ten pressure taps on its upper surface."""

from typing import Any

from afcjax.envs.actuators import Jet, Jets
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.params import FlowParams
from afcjax.envs.presets import body
from afcjax.envs.sensors import PressureTap, Sensors

TAPS = 0.05, 0.11, 0.17, 0.34, 0.41, 0.59, 0.66, 0.84, 0.9, 0.96
"""Between the default jets. Within a slot the pressure varies faster than a grid resolves, and no tap could sit."""

PRESET = body.Preset(
    name="airfoil",
    flow={"alpha": 20.0, "reynolds": 1000.0},
    actuators=Jets.of([Jet(0.25), Jet(0.5), Jet(0.75)]),
    sensors=Sensors.of([PressureTap(x) for x in TAPS]),
    reward="lift-minus-drag",
    action_time=0.1,
    longest_interval=0.1,
    development_time=51.0,
    start_spacing=0.3,
)


def build(**options: Any) -> tuple[FlowEnv, FlowParams]:
    return body.build(PRESET, **options)
