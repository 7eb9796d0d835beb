"""What the default settings achieve on the wake oscillator. benchmarks/viv.py has more tasks, seeds and variants."""

import jax
import numpy as np
import pytest

import afcjax
from afcjax import baselines, dqn, gradient, ppo, sac
from afcjax.agents import spread_starts
from afcjax.envs import Discretize

pytestmark = pytest.mark.slow


def episodes(env, params, controller):
    return jax.vmap(lambda key: afcjax.rollout(key, env, params, controller))(jax.random.split(jax.random.key(1), 64))


@pytest.mark.parametrize(("learner", "count"), [(ppo, 8), (sac, 1)], ids=["ppo", "sac"])
def test_sampled_tasks_are_suppressed(learner, count, viv, key):
    env = viv[0]

    def suppression(key, params):
        controller = learner.train(key, env, params, learner.Config(episodes=300)).controller
        return env.suppression(params, afcjax.rollout(key, env, params, controller).info)

    tasks = jax.vmap(env.prepare)(env.sample_tasks(key, count))
    assert jax.vmap(suppression)(jax.random.split(key, count), tasks).min() > 0.9


@pytest.mark.parametrize("variant", [{}, {"double": True, "dueling": True, "targets": "hard"}], ids=str)
def test_dqn_suppresses_the_nominal_task(variant, viv, key):
    env, params = Discretize(viv[0], 9), viv[1]
    controller = dqn.train(key, env, params, dqn.Config(episodes=300, **variant)).controller
    assert viv[0].suppression(params, afcjax.rollout(key, env, params, controller).info) > 0.9


def test_the_baselines_rank_as_they_should_and_gradients_match_the_best(viv, key):
    constant = baselines.best_constant(key, *viv)
    assert len(np.unique(constant.actions)) >= 20
    controllers = (
        baselines.no_control(*viv),
        constant.controller,
        baselines.best_periodic(key, *viv, episodes=2000, constant=constant.controller),
        baselines.best_linear(key, *viv, constant=constant.controller),
        gradient.train(key, *viv, gradient.Config(episodes=300)).controller,
    )
    free, steady, periodic, linear, learnt = (episodes(*viv, controller).total.mean() for controller in controllers)
    assert free < steady <= periodic + 0.5 < linear
    assert linear > -17.5
    assert learnt > 1.01 * linear


def test_starts_are_spread_over_the_cycle(viv, key):
    seen = jax.vmap(lambda key: afcjax.rollout(key, *viv, baselines.no_control(*viv)).observations[0])
    _, heights, _, _, speeds, _ = seen(spread_starts(key, *viv, 4)).T
    phases = np.sort(np.arctan2(heights, speeds))
    assert np.diff(phases, append=phases[0] + 2 * np.pi).min() > np.pi / 3
