"""The problems as Gymnasium environments, which importing this registers. It needs the extra `gymnasium`.

Example:
    env = gymnasium.make("afcjax.gym:afcjax/Airfoil-v0", airfoil="NACA4412", render_mode="rgb_array")
"""

import gymnasium

from afcjax.core import registry
from afcjax.gym.adapters import GymEnv, GymVectorEnv

__all__ = ["IDS", "GymEnv", "GymVectorEnv"]

IDS: dict[str, str] = {}
"""The name of the problem behind each of Gymnasium's ids, users' own included."""


def _register(name: str) -> None:
    identifier = registry.gymnasium_id(name)
    IDS[identifier] = name
    gymnasium.registry.pop(identifier, None)
    gymnasium.register(
        identifier, "afcjax.gym:GymEnv", vector_entry_point="afcjax.gym:GymVectorEnv", kwargs={"env": name}
    )


registry.for_each_problem(_register)
