"""HydroGym's NACA 0012: three independent jets around the nose, rewarded with Cl/Cd at each step."""

from typing import Any

from afcjax.envs.actuators import Jet, Jets
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.params import FlowParams
from afcjax.envs.presets import airfoil, body

# Its side jets point 135° from the chord, to which the wall there rises by 10.9° and 10.6°.
JETS = [
    Jet(0.087, "upper", 124.1, speed=1.3),
    Jet(0.0, "nose", width=0.0375, speed=1.3),
    Jet(0.09, "lower", 124.4, speed=1.3),
]
PRESET = airfoil.PRESET._replace(
    name="hydrogym-airfoil",
    actuators=Jets.of(JETS),
    balances_jets=False,
    reward="hydrogym",
    action_time=0.104,
    ramp_share=0.75,
)


def build(**options: Any) -> tuple[FlowEnv, FlowParams]:
    return body.build(PRESET, **options)
