import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock

import afcjax
from afcjax import envs, ppo
from afcjax.agents import Constant, Periodic
from afcjax.envs.families import Pool, Pooled, Rewired
from afcjax.envs.identity import identity

CLOCK, ONE = Clock(episode_steps=6), jnp.ones(())
pytestmark = pytest.mark.usefixtures("quick_compilation")


def run(env, controller=None):
    return afcjax.rollout(jax.random.key(0), env, ONE, controller or Constant(jnp.array([0.9])))


@pytest.mark.parametrize("steps", [0, 2])
def test_a_delay_shifts_the_actions(steps):
    episode = run(envs.ActuatorDelay(CLOCK, steps), Periodic(jnp.array([0.2]), jnp.array([0.5]), jnp.array(5.0)))
    np.testing.assert_allclose(episode.info["applied"], np.pad(episode.actions, ((steps, 0), (0, 0)))[:6])


def test_a_rate_limit_bounds_each_change_and_the_penalty_sees_what_is_applied():
    episode, applied = (
        run(envs.RateLimit(envs.PowerPenalty(CLOCK, 2.0), 0.25)),
        np.array([0.25, 0.5, 0.75, 0.9, 0.9, 0.9]),
    )
    np.testing.assert_allclose(episode.info["applied"][:, 0], applied, rtol=1e-6)
    np.testing.assert_allclose(episode.rewards, 1 - 2 * applied**3, rtol=1e-5)


def test_the_penalty_is_on_the_jets_and_not_on_the_action(coarse, key):
    env, params = envs.PowerPenalty(coarse[0], 1.0), coarse[1]
    assert env.step(key, env.reset(key, params)[1], jnp.ones(3), params).info["power"] == pytest.approx(0, abs=1e-9)


def test_a_history_holds_the_last_readings():
    env = envs.ObservationHistory(CLOCK, 3)
    np.testing.assert_array_equal(run(env).observations[:4], [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]])
    assert env.observation_space(ONE).shape == (3,)


def test_noise_has_its_spread():
    errors = run(envs.SensorNoise(Clock(episode_steps=2000), 0.3)).observations[:, 0] - np.arange(2000)
    assert (errors.mean(), errors.std()) == pytest.approx((0, 0.3), abs=0.02) and errors[0] != 0


def test_they_stack_reset_with_the_episode_and_train(key):
    env = envs.ObservationHistory(envs.ActuatorDelay(envs.RateLimit(envs.SensorNoise(CLOCK, 0.0), 0.5), 1), 2)
    assert np.isfinite(ppo.train(key, env, ONE, ppo.Config(episodes=2, hidden=(2,), minibatches=2)).returns).all()
    endless, applied = envs.AutoReset(env), []
    state = endless.reset(key, ONE)[1]
    for _ in range(8):
        step = jax.jit(endless.step)(key, state, jnp.ones(1), ONE)
        state, applied = step.state, [*applied, float(step.info["applied"][0])]
    assert applied == [0, 0.5, 1, 1, 1, 1, 0, 0.5]
    assert envs.RateLimit(CLOCK, 1) != envs.RateLimit(CLOCK, 2) and envs.RateLimit(CLOCK, 1) != envs.SensorNoise(
        CLOCK, 1
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: envs.ActuatorDelay(CLOCK, 1.5), "whole number"),
        (lambda: envs.ObservationHistory(CLOCK, 0), "from 1 to 1000"),
        (lambda: envs.RateLimit(CLOCK, np.nan), "change must be finite"),
        (lambda: run(envs.RateLimit(envs.Discretize(CLOCK, 3), 1)), "put Discretize around it"),
    ],
)
def test_bad_settings_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("shape", [(), (2,), (1, 1), (2, 1)])
@pytest.mark.parametrize(
    ("env", "params"),
    [
        (envs.ActuatorDelay(CLOCK, 2), ONE),
        (envs.RateLimit(CLOCK, 0.5), ONE),
        (envs.SensorNoise(CLOCK, 0.1), ONE),
        (envs.PowerPenalty(CLOCK, 1.0), ONE),
        (envs.ObservationHistory(CLOCK, 2), ONE),
        (envs.AutoReset(CLOCK), ONE),
        (Rewired(CLOCK), (ONE, np.eye(1))),
        (Pooled(CLOCK), Pool(np.ones(2), np.zeros((2, 0)))),
    ],
)
def test_an_action_of_the_wrong_shape_is_refused(env, params, shape, key):
    state = env.reset(key, params)[1]
    assert not env.step(key, state, jnp.zeros(1), params).truncated
    with pytest.raises(ValueError, match=r"action must have the shape \(1,\)"):
        env.step(key, state, jnp.zeros(shape), params)


def test_a_stored_job_can_tell_wrappers_apart():
    def wrapped():
        plain, other = (envs.build("viv", mass_ratio=ratio)[0] for ratio in (2.6, 3.0))
        return [
            plain,
            envs.SensorNoise(plain, 0.1),
            envs.SensorNoise(plain, 0.2),
            envs.SensorNoise(other, 0.1),
            envs.RateLimit(plain, 0.1),
            envs.RateLimit(envs.SensorNoise(plain, 0.1), 0.1),
        ]

    first, again = ([str(identity(env)) for env in wrapped()] for _ in range(2))
    assert first == again and len(set(first)) == len(first)
