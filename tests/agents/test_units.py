"""What a learner finds does not depend on the units of its rewards or readings."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Tracking, TrackingParams

import afcjax
from afcjax import dqn, gradient, ppo, sac
from afcjax.agents import Mlp, Moments, Policy
from afcjax.core.wrappers import Wrapper
from afcjax.envs import Box, Discretize

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]


class InUnits(Wrapper):
    def inner(self, params):
        return params[0]

    def step(self, key, state, action, params):
        step = super().step(key, state, action, params)
        return step._replace(reward=params[1] * step.reward)


@pytest.mark.parametrize("learner", [ppo, sac, dqn, gradient], ids=lambda learner: learner.__name__)
def test_every_learner_solves_a_task_in_any_units(learner, key):
    plain = Discretize(Tracking(episode_steps=40), 9) if learner is dqn else Tracking(episode_steps=40)
    config = learner.Config(episodes=60, hidden=(16,), discount=0.0, learning_rate=5e-3)
    for reward_unit, reading_unit in (1, 1), (1e-9, 1), (1, 1e-9), (1e6, 1e6):
        task = TrackingParams(jnp.float32(0.8), jnp.float32(reading_unit))
        learnt = learner.train(key, InUnits(plain), (task, jnp.float32(reward_unit)), config)
        # Doing nothing returns -8.5.
        assert afcjax.rollout(key, plain, task, learnt.controller).total > -1, (reward_unit, reading_unit)


@pytest.mark.parametrize("seed", range(4))
def test_normalized_values_have_no_unit(seed):
    random = np.random.default_rng(seed)
    samples = np.column_stack([random.normal(3, 1, 50), np.full(50, 0.7), np.zeros(50)])
    scaled = jnp.asarray(samples * 10 ** random.uniform(-12, 12))
    found = Moments.empty((3,)).update(scaled, jnp.ones(50, bool)).normalize(scaled)
    np.testing.assert_allclose(found[:, 0], (samples[:, 0] - samples[:, 0].mean()) / samples[:, 0].std(), atol=1e-4)
    assert abs(found[:, 1:]).max() < 0.5


def test_a_controller_that_was_stored_with_a_floor_on_its_variance_keeps_it(key, tmp_path):
    policy = Policy.untrained(key, 1, Mlp((), 1), Box(-1.0, 1.0, (1,)))
    policy = policy.replace(moments=Moments(jnp.ones(()), jnp.zeros(1), jnp.full(1, 1e-12)))
    afcjax.save_controller(jax.device_get(policy), tmp_path)
    assert afcjax.load_controller(tmp_path).moments.std == pytest.approx(1e-6, rel=1e-3)
    manifest = json.loads((tmp_path / "afcjax.json").read_bytes())
    arrays = afcjax.runs.store.load(tmp_path, "policy")[1]
    del manifest["settings"]["variance_floor"], manifest["settings"]["interface"]
    afcjax.runs.store.save(tmp_path / "earlier", "policy", manifest["settings"], arrays)
    earlier = afcjax.load_controller(tmp_path / "earlier")
    assert earlier.interface is None
    assert earlier.moments.std == pytest.approx(1e-4, rel=1e-3)
