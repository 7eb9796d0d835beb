"""One jet near the nose of a stalled airfoil in compressible flow, with probes around it and in its wake.

It is the problem of Scientific Reports 16:528, and a form of it in which feedback matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.choices import require_choice
from afcjax.envs.actuators import Jets
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.params import FlowParams, listed
from afcjax.envs.presets import body
from afcjax.envs.sensors import Channel, Sensors
from afcjax.envs.timing import intervals_in, require_time
from afcjax.solvers import surface
from afcjax.solvers.protocol import Requirements

SHEDDING_PERIOD = 4.33
"""Of the nominal case without control."""
PLACEMENTS = {"foil": ("foil_probes",), "wake": ("wake_probes",), "full": ("foil_probes", "wake_probes")}
VARIABLES = {"pressure": ("pressure",), "velocity": ("u", "v"), "both": ("pressure", "u", "v")}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"suction": False, "action_time": SHEDDING_PERIOD, "episode_steps": 25},
    "feedback": {"suction": True, "action_time": SHEDDING_PERIOD / 10, "episode_steps": 100},
}
_JETS = {"paper": {}, "feedback": {"jet_widths": 0.05, "jet_speed": 1.0}}
_FOIL_PROBES = 0.05, 0.25, 0.5, 0.75, 0.95
_WAKE_PROBES = [(x, y) for x in (1.0, 1.5, 2.25, 3.0) for y in (-0.5, 0.0, 0.5)]
_PROBE_HEIGHT = 0.08
_LONGEST_RAMP = SHEDDING_PERIOD / 10


@final
@dataclass(frozen=True)
class FoilAndWake:
    """Probes 0.08 above and then below the section at `foil_probes`, and at `wake_probes` from mid-chord, which are
    along the free stream and across it. Those in use are named in `used`."""

    used: tuple[str, ...]

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "foil_probes": listed("foil_probes", given.get("foil_probes", _FOIL_PROBES)),
            "wake_probes": listed("wake_probes", given.get("wake_probes", _WAKE_PROBES), points=True),
        }

    def counts(self, params: FlowParams) -> dict[str, int]:
        counts = {"foil_probes": 2 * np.shape(params.foil_probes)[-1], "wake_probes": np.shape(params.wake_probes)[-2]}
        return {"probe": sum(counts[name] for name in self.used)}

    def layout(self, params: FlowParams) -> dict[str, Array]:
        wall = params.mesh.wall
        sides = np.repeat([1.0, -1.0], len(params.foil_probes))
        places = surface.place(wall, jnp.tile(params.foil_probes, 2), jnp.asarray(sides))
        along, across = params.wake_probes.T
        each = {
            "foil_probes": (surface.taps(wall, places) * wall[None]).sum(axis=1) + 1j * _PROBE_HEIGHT * sides,
            "wake_probes": 0.5 + (along + 1j * across) * jnp.exp(1j * jnp.radians(params.alpha)),
        }
        points = jnp.concatenate([each[name] for name in self.used])
        return {"points": jnp.stack([points.real, points.imag], axis=1)}

    def requirements(self, params: FlowParams) -> Requirements:
        distance = jnp.hypot(*params.wake_probes.T)
        return {
            "foil_probes must lie between x/c = 0 and 1": jnp.abs(params.foil_probes - 0.5) <= 0.5,
            "wake_probes must lie between 0.6 and 10 chords from mid-chord": (distance >= 0.6) & (distance <= 10),
        }

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {name: getattr(params, name) for name in self.used}

    def in_words(self, params: FlowParams) -> str:
        return f"in the flow at {self.counts(params)['probe']} points"


def build(
    preset: str = "paper", placement: str = "full", variables: str = "both", **options: Any
) -> tuple[FlowEnv, FlowParams]:
    require_choice("preset", preset, PRESETS)
    require_choice("placement", placement, PLACEMENTS)
    require_choice("variables", variables, VARIABLES)
    options = PRESETS[preset] | ({} if "actuators" in options else _JETS[preset]) | options
    suction = bool(options.pop("suction"))
    require_time("action_time", options["action_time"])
    jet = Jets(low=-1.0 if suction else 0.0, bulges=0.0, narrowest=0.005)
    channels = tuple(Channel(f"probe_{name}", None) for name in VARIABLES[variables])
    defaults = body.Preset(
        name="synthetic-jet",
        flow={"alpha": 35.0, "reynolds": 100.0, "mach": 0.2, "gamma": 1.097},
        actuators=(jet, {"jet_positions": [0.1], "jet_widths": 0.0133, "jet_speed": 0.3}),
        sensors=(Sensors(channels, (FoilAndWake(PLACEMENTS[placement]),)), {}),
        reward="paper",
        action_time=options["action_time"],
        longest_interval=_LONGEST_RAMP,
        # Shedding this near its onset takes long to reach its full strength.
        development_time=120.0,
        start_spacing=_LONGEST_RAMP,
        ramp_share=1 / intervals_in(options["action_time"], _LONGEST_RAMP),
        balances_jets=False,
        averages_probes=True,
    )
    recipe = {"preset": preset, "placement": placement, "variables": variables, "suction": suction}
    return body.build(defaults, recipe | {"action_time": defaults.action_time}, **options)
