"""Actuators whose bounds differ."""

import dataclasses
import json
import runpy
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy

import afcjax
from afcjax import gradient, ppo, sac
from afcjax.agents import LiveController, baselines
from afcjax.distill.exporting import write_numpy
from afcjax.envs import Box, Discretize, Step
from afcjax.envs.families import drawn_wiring

SPACE = Box((-1, 0), (0, 1), (2,))
BEST = np.array([-0.65, 0.3])


@dataclass(frozen=True, kw_only=True)
class OneWayEach(Toy):
    def action_space(self, params):
        return SPACE

    def reset(self, key, params):
        return jax.random.normal(key, (1,)), jnp.zeros((), int)

    def step(self, key, state, action, params):
        over = state + 1 >= self.episode_steps
        reward = -jnp.sum((action - BEST) ** 2)
        return Step(jax.random.normal(key, (1,)), state + 1, reward, jnp.array(False), over, {"applied": action})


ENV = OneWayEach(episode_steps=20)


def test_a_box_is_hashable_and_storable_whatever_its_bounds_came_as(key):
    assert Box([-1, -1], np.ones(2), (2,)) == Box(-1.0, 1.0, (2,))
    assert {Box(jnp.array([-1, 0]), [0, 1], (2,))} == {SPACE}
    assert Box.from_plain(json.loads(json.dumps(dataclasses.asdict(SPACE)))) == SPACE
    np.testing.assert_array_equal(SPACE.clip(jnp.array([[2.0, 2], [-2, -2]])), [[0, 1], [-1, 0]])
    np.testing.assert_array_equal(SPACE.shrink(SPACE.stretch(jnp.array([[1.0, -1]]))), [[1, -1]])
    assert SPACE.contains(SPACE.sample(key))
    assert not SPACE.contains(jnp.array([0.5, 0.5]))
    with pytest.raises(ValueError, match="low must be one number"):
        Box((0, 1, 2), 3, (2,))
    with pytest.raises(ValueError, match="low must not exceed"):
        Box((0, 2), 1, (2,))


def test_levels_and_wirings_respect_each_actuators_bounds(key):
    np.testing.assert_array_equal(Discretize(ENV, 2).actions(None), [[-1, 0], [-1, 1], [0, 0], [0, 1]])
    space = Box((-1, 0, -1, 0), 1, (4,))
    wirings = jax.jit(jax.vmap(lambda key: drawn_wiring(key, space)))(jax.random.split(key, 64))
    np.testing.assert_array_equal(wirings.min(axis=0), [[-1, 0, -1, 0], [0] * 4] * 2)
    np.testing.assert_array_equal(wirings.max(axis=0), [[1, 0, 1, 0], [0, 1, 0, 1]] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [ppo, sac, gradient])
def test_a_learner_finds_the_best_action_within_each_bound(key, tmp_path, learner):
    controller = learner.train(key, ENV, None, learner.Config(episodes=200, hidden=(8,), discount=0.5)).controller
    np.testing.assert_allclose(controller(jnp.zeros(1)), BEST, atol=0.15)
    write_numpy(controller, tmp_path / "law.py")
    far = np.array([[-50.0], [0], [50]])
    np.testing.assert_allclose(runpy.run_path(str(tmp_path / "law.py"))["act"](far), controller(far), atol=1e-3)


@pytest.mark.slow
def test_baselines_and_a_live_controller_keep_within_each_bound(key):
    found = baselines.best_constant(key, ENV, None)
    np.testing.assert_allclose(found.controller.action, BEST, atol=0.15)
    assert all(SPACE.contains(action) for action in found.actions)
    periodic = baselines.best_periodic(key, ENV, None, 100, found.controller)
    assert afcjax.rollout(key, ENV, None, periodic).total > -1
    live = LiveController(found.controller.replace(action=jnp.array([3.0, -3])), 1, 2, SPACE.bounds)
    np.testing.assert_array_equal(live.begin([0.0]), [0, 0])
