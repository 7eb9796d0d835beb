"""A short trajectory of each solver and preset, pinned so that no change moves the physics unnoticed.

After a change that is meant to, run with AFCJAX_PIN set, and see docs/development.md for what else to measure.
"""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest

import afcjax
from afcjax.agents import Periodic

GOLDEN = Path(__file__).parent / "golden"
STEPS = 6
COARSE = {"resolution": "coarse"}
ON_OPENFOAM = {"solver": "openfoam", "resolution": "coarse", "development_time": 3, "processes": 1}
PROBLEMS = {
    "viv": ("viv", {}),
    "airfoil": ("airfoil", {}),
    "airfoil-lift-to-drag": ("airfoil", {"airfoil": "NACA4412", "alpha": 12, "reward": "lift-to-drag", **COARSE}),
    "airfoil-compressible": ("airfoil", {"mach": 0.3, "reynolds": 200, **COARSE}),
    "airfoil-openfoam": ("airfoil", ON_OPENFOAM),
    "cylinder": ("cylinder", COARSE),
    "cylinder-compressible": ("cylinder", {"mach": 0.2, **COARSE}),
    "synthetic-jet-paper": ("synthetic-jet", COARSE),
    "synthetic-jet-feedback": ("synthetic-jet", {"preset": "feedback", **COARSE}),
    "synthetic-jet-openfoam": ("synthetic-jet", {"preset": "feedback", **ON_OPENFOAM}),
}
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("label", PROBLEMS)
def test_the_trajectory_is_as_pinned(label, request):
    name, options = PROBLEMS[label]
    if "solver" in options:
        request.getfixturevalue("installation")
    env, params = afcjax.make(name, episode_steps=STEPS, **options)
    (actuators,) = env.action_space(params).shape
    forcing = Periodic(np.linspace(0.4, -0.4, actuators), np.linspace(0.5, -0.2, actuators), 5.0)
    episode = afcjax.rollout(jax.random.key(0), env, params, forcing)
    found = {"rewards": episode.rewards, "first": episode.observations[0], "last": episode.next_observations[-1]}
    found |= {force: episode.info[force] for force in ("cl", "cd", "jet_cl", "jet_cd") if force in episode.info}
    path = GOLDEN / f"{label}.json"
    if "AFCJAX_PIN" in os.environ:
        rounded = {key: np.asarray(values, float).round(5).tolist() for key, values in found.items()}
        path.write_text(json.dumps(rounded) + "\n")
    for key, pinned in json.loads(path.read_text()).items():
        np.testing.assert_allclose(found[key], pinned, rtol=2e-3, atol=2e-3, err_msg=key)
