"""What an episode is judged by besides its return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from afcjax.envs.params import FlowParams
from afcjax.envs.rewards import Readings

_SETTLED_STEPS = 50


@final
@dataclass(frozen=True)
class ForcesAndEnergy:
    """Mean forces and power, and what is left of the return once the jets' own force and power are counted.

    The settled forces and the lift's fluctuation, its standard deviation, are net ones over the episode's second half.
    """

    def per_step(self, reward: Callable[[Readings], Array], readings: Readings) -> dict[str, Array]:
        net = _moved(_moved(readings, "jet_cl", "cl"), "jet_cd", "cd")
        # Power is charged as the drag that costs as much. A reward that weighs drag less pays for it in full.
        as_drag = reward(_moved(net, "power", "cd"))
        in_full = reward(net.replace(power=0 * net.power, mean_power=0 * net.power)) - net.power
        return {"net_reward": reward(net), "power_charged": jnp.stack([as_drag, in_full])}

    def summarize(self, params: FlowParams, info: dict[str, Array]) -> dict[str, Array]:
        means = {name: info[name].mean() for name in ("cl", "cd", "cm", "jet_cl", "jet_cd", "momentum_coefficient")}
        net_return = info["net_reward"].sum()
        settled = slice(len(info["cl"]) // 2, None)
        settled_lift = (info["cl"] + info["jet_cl"])[settled]
        return means | {
            "net_cl": means["cl"] + means["jet_cl"],
            "net_cd": means["cd"] + means["jet_cd"],
            "power": info["jet_power"].sum(axis=-1).mean(),
            "settled_cl": settled_lift.mean(),
            "settled_cd": (info["cd"] + info["jet_cd"])[settled].mean(),
            "lift_fluctuation": settled_lift.std(),
            "net_return": net_return,
            "return_net_of_power": jnp.minimum(info["power_charged"].sum(axis=0).min(), net_return),
        }


def _moved(readings: Readings, source: str, target: str) -> Readings:
    """The readings with one quantity counted as part of another."""
    values = vars(readings)
    changes = {}
    for prefix in "", "mean_":
        changes[prefix + target] = values[prefix + target] + values[prefix + source]
        changes[prefix + source] = jnp.zeros_like(values[prefix + source])
    return readings.replace(**changes)


@final
@dataclass(frozen=True)
class Suppression:
    """The share by which the rms vibration across the stream fell, over an episode's last 50 steps."""

    def per_step(self, reward: Callable[[Readings], Array], readings: Readings) -> dict[str, Array]:
        return {}

    def summarize(self, params: FlowParams, info: dict[str, Array]) -> dict[str, Array]:
        angle = jnp.radians(params.flow_angle)
        across = (info["y"] * jnp.cos(angle) - info["x"] * jnp.sin(angle))[-_SETTLED_STEPS:]
        return {"suppression": 1 - jnp.sqrt(jnp.mean(across**2)) / params.prepared.means["rms"]}
