import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Controller, Periodic
from afcjax.envs import Discretize
from afcjax.envs.presets.viv import FAMILY
from afcjax.solvers.wake_oscillator import Oscillator

pytestmark = pytest.mark.usefixtures("quick_compilation")

STILL = Constant(jnp.zeros(1))
RESPONSE = {2: 0.0049, 4: 0.0554, 4.5: 0.551, 5: 0.826, 5.5: 0.912, 6: 0.827, 7: 0.117, 10: 0.0463}


def over_tasks(env, tasks, function):
    return jax.jit(jax.vmap(lambda task: function(env.prepare(task))))(tasks)


def test_the_response_curve_is_within_a_percent(key):
    env, _ = envs.build("viv", time_step=0.05, episode_steps=4000)
    tasks = envs.stack_tasks([env.task(reduced_velocity=speed) for speed in RESPONSE])
    heights = over_tasks(env, tasks, lambda params: afcjax.rollout(key, env, params, STILL).info["y"])
    np.testing.assert_allclose(np.ptp(heights, axis=1) / 2, list(RESPONSE.values()), rtol=0.01)


def printed_equations(_, motion, action, beta):
    x, y, q, dx, dy, dq = motion
    strouhal, omega = 0.1932, 1 / (0.1932 * 6)
    u, v = np.cos(beta) - 2 * np.pi * strouhal * dx, np.sin(beta) - 2 * np.pi * strouhal * dy
    forces = np.hypot(u, v) * (1.1856 * np.array([u, v]) + 0.3824 * q / 2 * np.array([-v, u]))
    ddx, ddy = (
        forces / (2 * np.pi**3 * strouhal**2 * 6) - 0.003 * omega * np.array([dx, dy]) - omega**2 * np.array([x, y])
    )
    return [
        dx,
        dy,
        dq,
        ddx,
        ddy,
        4 * (ddy * np.cos(beta) - ddx * np.sin(beta)) + 4 * action - 0.05 * (q**2 - 1) * dq - q,
    ]


def test_a_forced_step_is_fourth_order(key):
    errors = []
    with jax.enable_x64(True):
        start = np.array([0.3, -0.5, 3.0, 0.1, 0.4, -2.0])
        exact = solve_ivp(printed_equations, (0, 2), start, "DOP853", args=(0.6, np.pi / 6), rtol=1e-13, atol=1e-13)
        for substeps in 16, 32, 64:
            env, params = envs.build("viv", time_step=2.0, substeps=substeps, flow_angle=30.0)
            motion = Oscillator.of(params).advance(jnp.asarray(start), 4 * 0.6, env.action_time, env.solver.substeps)
            errors.append(np.abs(motion - exact.y[:, -1]).max())
        params = env.prepare(params)
        state = env.reset(key, params)[1].replace(solution=jnp.asarray(start))
        np.testing.assert_allclose(env.step(key, state, jnp.array([0.6]), params).state.solution, motion, atol=1e-12)
    np.testing.assert_allclose(np.log2(np.divide(errors[:-1], errors[1:])), 4, atol=0.15)


def test_each_sampled_task_starts_on_its_own_cycle_within_lock_in(viv, key):
    env, tasks = viv[0], jax.jit(viv[0].sample_tasks, static_argnums=1)(key, 256)
    for name, (low, high) in FAMILY.items():
        parts = np.floor(256 * (np.sort(getattr(tasks, name)) - low) / (high - low) + 1e-3)
        assert np.abs(parts - np.arange(256)).max() <= 1
    info = over_tasks(env, tasks, lambda params: afcjax.rollout(key, env, params, STILL).info)
    early, late = np.abs(info["y"][:, :50]).max(axis=1), np.abs(info["y"][:, -50:]).max(axis=1)
    assert early.min() > 0.5 and np.ptp(early) > 0.2
    np.testing.assert_allclose(early, late, rtol=0.02)


class Pumping(Controller):
    def act(self, key, memory, percept):
        return jnp.sign(percept.observation[5:]), memory


def test_the_most_violent_forcing_is_still_resolved(viv, key):
    tasks = viv[0].sample_tasks(key, 64)
    assert np.isfinite(over_tasks(viv[0], tasks, lambda task: afcjax.rollout(key, viv[0], task, Pumping()).total)).all()


def test_observation_reward_and_suppression(viv, key):
    env, params = viv
    episode = afcjax.rollout(key, env, params, STILL)
    x, y, wake, dx, dy, _ = episode.next_observations.T
    np.testing.assert_allclose(episode.info["x"] - x, 1.1856 * 6**2 / (2 * np.pi**3 * 6), rtol=1e-4)
    np.testing.assert_allclose([y, 4 * wake], [episode.info["y"], episode.info["q"]], atol=1e-6)
    np.testing.assert_allclose(episode.rewards, -(abs(x) + abs(y) + abs(dx) + abs(dy)), atol=1e-6)
    assert abs(env.suppression(params, episode.info)) < 0.03
    assert env.suppression(params, episode.info | {"y": y / 20}) == pytest.approx(0.95, abs=0.002)
    hidden = envs.build("viv", observe_wake=False)[0].reset(key, params)[0]
    np.testing.assert_allclose(hidden, env.reset(key, params)[0][np.array([0, 1, 3, 4])], atol=1e-6)


def test_wiring_weights_and_noise_need_no_preparation(viv, key):
    env, params = viv
    push = afcjax.rollout(key, env, params, Constant(jnp.array([0.25])))
    rewired = afcjax.rollout(
        key, env, params.replace(wiring=-0.25 * np.eye(1), action_weight=2), Constant(-9 * jnp.ones(1))
    )
    np.testing.assert_allclose(rewired.rewards, push.rewards - 0.5, atol=1e-5)
    noises = jnp.array([0.0, 0.1])
    seen = jax.vmap(lambda noise: afcjax.rollout(key, env, params.replace(sensor_noise=noise), STILL))(noises)
    np.testing.assert_allclose(seen.observations[0], afcjax.rollout(key, env, params, STILL).observations, atol=1e-4)
    assert np.std(seen.observations[1] - seen.observations[0]) == pytest.approx(0.1, rel=0.1)


def test_gradients_match_finite_differences(key):
    with jax.enable_x64(True):
        env, task = envs.build("viv", episode_steps=40)

        @jax.jit
        def total(settings):
            params = env.prepare(task.replace(mass_ratio=settings[0]))
            return afcjax.rollout(key, env, params, Periodic(jnp.zeros(1), settings[1:], jnp.array(9.0))).total

        at = jnp.array([5.0, 0.3])
        differences = [(total(at + step) - total(at - step)) / 2e-7 for step in 1e-7 * np.eye(2)]
        np.testing.assert_allclose(jax.grad(total)(at), differences, rtol=1e-3)


@pytest.mark.parametrize(
    "setting",
    [
        {"mass_ratio": -1.0},
        {"mass_ratio": -5.0},
        {"reduced_velocity": 0.0},
        {"damping_ratio": -0.1},
        {"wake_damping": -0.05},
        {"strouhal": np.nan},
        {"mass_ratio": 1e39},
        {"time_step": 0.0},
        {"substeps": 0},
        {"mass": 5.0},
    ],
    ids=str,
)
def test_impossible_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        afcjax.make("viv", **setting)


def test_stale_unresolved_and_diverged_tasks_are_refused_or_flagged(viv, key):
    env, params = viv
    with pytest.raises(ValueError, match="prepare"):
        env.reset(key, params.replace(mass_ratio=4.0))
    with pytest.raises(ValueError, match="prepare"):
        env.step(key, env.reset(key, params)[1], jnp.zeros(1), params.replace(mass_ratio=4.0))
    with pytest.raises(ValueError, match="forcing must be at most 3"):
        env.task(forcing=1e39)
    with pytest.raises(ValueError, match="sensor_noise must be at most 3"):
        env.sample_tasks(key, 8, sensor_noise=(0, 1e39))
    with pytest.raises(ValueError, match="substeps"):
        env.sample_tasks(key, 8, reduced_velocity=(1.0, 6.0))
    wide = envs.build_for("viv", {"reduced_velocity": (1.0, 6.0)})[0]
    assert wide.sample_tasks(key, 8, reduced_velocity=(1.0, 6.0)).reduced_velocity.min() < 2

    def run(mass, action):
        return afcjax.rollout(key, env, params.replace(mass_ratio=mass), Constant(action[None]))

    mixed = jax.vmap(run)(jnp.array([5.0, 4.0, 5.0]), jnp.array([0.0, 0.0, np.nan]))
    sound = jax.vmap(run)(jnp.full(3, 5.0), jnp.zeros(3))
    np.testing.assert_array_equal(mixed.total, [sound.total[0], np.nan, np.nan])
    chex.assert_tree_all_finite((mixed.rewards, mixed.next_observations))


def test_a_setting_given_to_make_is_not_sampled_away(key):
    env, _ = envs.build("viv", reduced_velocity=5.2, time_step=0.1)
    tasks = envs.rebuild(env.recipe, env.episode_steps).sample_tasks(key, 5, wiring=(-1, 1))
    np.testing.assert_allclose(tasks.reduced_velocity, 5.2)
    assert tasks.wiring.shape == (5, 1, 1) and tasks.wiring.min() < 0 < tasks.wiring.max()


def test_levels_span_the_actions(viv, coarse, key):
    env, params = Discretize(viv[0], 5), viv[1]
    assert [float(env.effect(params, level)[0]) for level in range(5)] == [-4, -2, 0, 2, 4]
    state = env.reset(key, params)[1]
    chex.assert_trees_all_equal(env.step(key, state, 3, params), viv[0].step(key, state, jnp.array([0.5]), params))
    assert len(np.unique(Discretize(coarse[0], 3).actions(coarse[1]), axis=0)) == 27
    with pytest.raises(ValueError, match="whole number"):
        env.step(key, state, jnp.array([0.5]), params)
    with pytest.raises(ValueError, match="over 4096"):
        Discretize(coarse[0], 21).action_space(coarse[1])
