"""Your own OpenFOAM case: PPO learns to move the lid of the tutorial cavity so as to hold a velocity below it."""

import shutil
import tempfile
from pathlib import Path

import jax

import afcjax
from afcjax import baselines, openfoam, ppo

TARGET = 0.3


def reward(readings):
    return -abs(readings.probes["U"][0, 0] - TARGET)


with tempfile.TemporaryDirectory() as scratch:
    case = shutil.copytree(openfoam.find().tutorials / "incompressible/icoFoam/cavity/cavity", Path(scratch) / "cavity")
    openfoam.run("blockMesh", case)
    env, params = afcjax.make(
        "openfoam",
        folder=case,
        solver="icoFoam",
        actuators={"movingWall": (1, 0, 0)},
        probes=[(0.052, 0.092, 0.005)],
        fields=["U"],
        reward=reward,
        solver_steps=2,
        episode_steps=40,
    )

key = jax.random.key(0)
result = ppo.train(key, env, params, ppo.Config(episodes=15, discount=0.5, learning_rate=3e-3))
for name, controller in ("Lid at rest", baselines.no_control(env, params)), ("PPO", result.controller):
    print(f"{name}: {afcjax.rollout(key, env, params, controller).total:.2f}")
