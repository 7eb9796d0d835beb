"""The problems as Gymnasium environments, which importing this registers. It needs the extra `gymnasium`.

Example:
    env = gymnasium.make("afcjax.gym:afcjax/Airfoil-v0", airfoil="NACA4412", render_mode="rgb_array")
"""

import gymnasium

from afcjax.gym.adapters import GymEnv, GymVectorEnv

__all__ = ["IDS", "GymEnv", "GymVectorEnv"]

IDS = {f"afcjax/{name.title().replace('-', '')}-v0": name for name in ("airfoil", "cylinder", "synthetic-jet", "viv")}

for _id, _name in IDS.items():
    gymnasium.register(_id, "afcjax.gym:GymEnv", vector_entry_point="afcjax.gym:GymVectorEnv", kwargs={"env": _name})
