import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock, Tracking, TrackingParams

import afcjax
from afcjax import baselines, ppo
from afcjax.agents import Constant, Mlp, Moments, Policy
from afcjax.envs import AutoReset

pytestmark = pytest.mark.slow

TRACKING, QUICK = Tracking(episode_steps=40), ppo.Config(episodes=60, hidden=(16,), learning_rate=1e-2, discount=0.0)


def task(gain=0.8, scale=1.0, breaks_at=-1.0):
    return TrackingParams(jnp.asarray(gain), jnp.asarray(scale), jnp.asarray(breaks_at))


@pytest.mark.parametrize("scale", [1.0, 1000.0, 0.01])
def test_it_finds_a_known_optimum_in_any_units(key, scale):
    config = QUICK.replace(episodes=400, episodes_per_update=8, learning_rate=3e-3)
    controller = ppo.train(key, TRACKING, task(scale=scale), config).controller
    signals = jnp.linspace(-0.8, 0.8, 9)[:, None]
    np.testing.assert_allclose(controller(scale * (signals + 5)), 0.8 * signals, atol=0.12)


@pytest.mark.parametrize(("terminates", "value"), [(False, 10.0), (True, 2.7)])
@pytest.mark.usefixtures("quick_compilation")
def test_a_time_limit_is_not_a_termination(key, terminates, value):
    # With nothing to observe, a limit of 5 hides a value of 1 / (1 - 0.9); a true end gives the mean over its steps.
    config = ppo.Config(episodes=200, minibatches=1, discount=0.9, gae_lambda=1.0, hidden=(8,), learning_rate=1e-2)
    state = ppo.train(key, Clock(episode_steps=5, terminates=terminates), 0.0, config).state
    assert state.value(config, jnp.zeros(1)) == pytest.approx(value, rel=0.05)


@pytest.mark.usefixtures("quick_compilation")
def test_the_last_observation_survives_the_time_limit(key):
    env = Clock(episode_steps=3)
    assert afcjax.rollout(key, env, 1.0, Constant(jnp.zeros(1))).next_observations[-1] == 3
    wrapped = AutoReset(env)
    state = wrapped.reset(key, 1.0)[1]
    for _ in range(3):
        observation, state, _, _, truncated, info = wrapped.step(key, state, jnp.zeros(1), 1.0)
    assert (truncated, observation, state, info["final_observation"]) == (True, 0, 0, 3)


@pytest.mark.usefixtures("quick_compilation")
def test_the_first_probability_ratio_is_one_when_most_actions_are_clipped(key):
    config = ppo.Config(episodes=3, epochs=1, minibatches=1, log_std=np.log(5), learning_rate=0.1)
    result = ppo.train(key, TRACKING, task(), config, record=True)
    assert np.mean(abs(result.history.actions) == 1) > 0.7
    np.testing.assert_allclose(result.metrics["kl"], 0, atol=1e-6)


@pytest.mark.usefixtures("quick_compilation")
def test_evaluation_clips_as_training_does(key):
    env = Clock(episode_steps=3)
    policy = Policy.untrained(key, 1, Mlp((), 1), env.action_space(0.0))
    policy = policy.replace(weights={"params": {"Dense_0": {"kernel": jnp.zeros((1, 1)), "bias": jnp.full(1, 3.0)}}})
    assert (policy.mean(jnp.zeros(1)), policy(jnp.zeros(1))) == (3, 1)
    for controller in policy, Constant(jnp.full(1, 3.0)):
        np.testing.assert_array_equal(afcjax.rollout(key, env, 0.0, controller).info["applied"], 1)


@pytest.mark.usefixtures("quick_compilation")
def test_several_episodes_an_update(key):
    result = ppo.train(key, TRACKING, task(), QUICK.replace(episodes_per_update=4), record=True)
    assert (result.returns.shape, result.metrics["kl"].shape, result.history.means.shape) == ((60,), (15,), (60, 40, 1))
    np.testing.assert_allclose(result.history.rewards.sum(axis=1), result.returns, rtol=1e-5)
    assert result.returns[-4:].mean() > result.returns[:4].mean() + 5


@pytest.mark.parametrize("size", [1, 7, 200, 360])
@pytest.mark.usefixtures("quick_compilation")
def test_each_epoch_takes_every_step_once(key, size):
    orders = np.asarray(ppo._orders(key, 10, size))
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(size), (10, 1)))
    assert size < 100 or len({frozenset(order[: size // 4]) for order in orders.tolist()}) == 10


@pytest.mark.parametrize("seed", range(3))
def test_running_moments_equal_those_of_all_valid_samples(seed):
    random = np.random.default_rng(seed)
    samples, valid = random.normal(3, 2, (5, 20, 2)), random.random((5, 20)) < [[0], [0.2], [1], [0], [0.7]]
    moments = Moments.empty((2,))
    for batch, mask in zip(np.where(valid[..., None], samples, np.nan), valid, strict=True):
        moments = moments.update(jnp.asarray(batch), jnp.asarray(mask))
    np.testing.assert_allclose(
        [moments.mean, moments.variance], [samples[valid].mean(0), samples[valid].var(0)], rtol=1e-5
    )


def test_on_the_airfoil_it_gains_three_quarters_and_beats_every_constant_action(coarse, key):
    env, params = coarse
    search = baselines.best_constant(key, env, params)
    effects = np.array([env.effect(params, action) for action in search.actions])
    assert len(np.unique(effects.round(3), axis=0)) >= 19
    assert np.isclose(effects, [-1, 0, 1]).all(axis=1).any()
    assert not search.actions[0].any()
    learnt = afcjax.rollout(key, env, params, ppo.train(key, env, params, ppo.Config(episodes=100)).controller).total
    assert learnt > max(1.75 * search.returns[0], search.returns.max())
