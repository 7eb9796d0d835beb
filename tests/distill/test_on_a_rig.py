"""Controllers outside JAX's loops: a step at a time, and as files that need NumPy alone."""

import runpy
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import distill
from afcjax.agents import Greedy, Mlp, Moments, Policy
from afcjax.envs import Box

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_a_live_operator_acts_as_it_does_in_a_compiled_run(viv, key):
    operator = distill.pretrained("viv")
    result = distill.evaluate(key, operator, *viv, episodes=3)
    live, runs = afcjax.LiveController(operator, sensors=6, actuators=1), jax.device_get(result.episodes)
    with pytest.raises(ValueError, match="call begin"):
        live.step(np.zeros(6), 0.0)
    for observations, rewards, expected in zip(runs.observations, runs.rewards, runs.actions, strict=True):
        actions = [live.begin(observations[0].tolist())]
        for bad, cause in ((np.zeros(5), 0.0), "shape"), ((np.zeros(6), np.nan), "finite"):
            with pytest.raises(ValueError, match=cause):
                live.step(*bad)
        actions += map(live.step, observations[1:], rewards)
        np.testing.assert_allclose(actions, expected, atol=2e-3)
    chex.assert_trees_all_close(live.memory, result.controller.context, atol=0.02)
    with pytest.raises(ValueError, match="trained for 6 sensors, not 4"):
        afcjax.LiveController(operator, sensors=4, actuators=1)


@pytest.mark.parametrize(
    ("network", "make"),
    [
        (Mlp(11 * (5,), 2), lambda *parts: Policy(*parts, Box(-1.0, 1.0, (2,)))),
        (Mlp((), 2), lambda *parts: Policy(*parts, Box(-1.0, 1.0, (2,)))),
        (Mlp((7,), 4, "relu"), lambda *parts: Policy(*parts, Box(0.0, 3.0, (2,)), squashed=True)),
        (Mlp((7,), 4, dueling=True), lambda *parts: Greedy(*parts, jnp.arange(8.0).reshape(4, 2))),
        (Mlp((7,), 4), Greedy),
    ],
)
def test_a_written_network_gives_the_same_actions(key, tmp_path, network, make):
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: network.new_weights(key, 3))
    weights = jax.tree.map(lambda leaf: jnp.asarray(random.normal(0, 0.5, leaf.shape)), shapes)
    controller = make(weights, Moments(jnp.ones(()), jnp.array([1.0, 0, -2]), jnp.array([4.0, 1e-4, 1])), network)
    distill.write_numpy(controller, tmp_path / "rig.py")
    act, observations = runpy.run_path(str(tmp_path / "rig.py"))["act"], random.normal(size=(50, 3))
    np.testing.assert_allclose(act(observations), controller(observations), atol=1e-3)
    np.testing.assert_allclose(act(observations[0].tolist()), act(observations)[0])
    with pytest.raises(ValueError, match="3 finite readings"):
        act([0, np.nan, 0])
    with pytest.raises(FileExistsError):
        distill.write_numpy(controller, tmp_path / "rig.py")
    script = "import rig, sys; rig.act([0, 0, 0]); assert not {'jax', 'afcjax', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
