import csv
import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization

import afcjax
from afcjax import geometry
from afcjax.agents import Constant, Controller, Periodic
from afcjax.envs import stack_tasks
from afcjax.runs import store, take

pytestmark = pytest.mark.slow

BLOW = jnp.array([-1.0, 0.0, 1.0])


class BangBang(Controller):
    def act(self, key, memory, percept):
        return BLOW * (1 - 2 * (percept.step % 2)), memory


@jax.jit
def first_step(key, env, params, action=BLOW):
    return env.step(key, env.reset(key, params)[1], action, params)


def test_a_step_follows_the_protocol(coarse, key):
    env, params = coarse
    observation, state = env.reset(key, params)
    step = env.step(key, state, [0.5, 0, -0.5], params)
    chex.assert_shape([observation, step.observation], env.observation_space(params).shape)
    assert (observation.shape, env.action_space(params).shape, env.episode_steps) == ((10,), (3,), 200)
    assert not (step.terminated or step.truncated or step.info["diverged"])
    assert step.reward == pytest.approx(float(step.info["cl"] - 0.5 * step.info["cd"]) - 0.1 * 0.5**0.25, rel=1e-5)
    assert env.step(key, state.replace(step=state.step + 199), BLOW, params).truncated
    with pytest.raises(ValueError, match=r"action must have the shape \(3,\)"):
        env.step(key, state, jnp.zeros(2), params)


def test_episodes_start_at_many_phases_of_one_developed_flow(coarse):
    env, params = coarse
    episodes = [afcjax.rollout(jax.random.key(seed), env, params, Constant(jnp.zeros(3))) for seed in range(6)]
    assert np.ptp([episode.info["cl"][0] for episode in episodes]) > 0.2
    np.testing.assert_allclose([episode.total for episode in episodes], 134, rtol=0.03)
    # The first observation belongs to the same flow as the next.
    assert max(abs(episode.observations[1] - episode.observations[0]).max() for episode in episodes) < 0.5


def test_vmap_over_shapes_equals_each_alone(coarse, key):
    env, _ = coarse
    tasks = env.sample_tasks(key, 3, alpha=(15, 22))
    assert tasks.prepared is None
    assert len(set(np.round(tasks.thickness, 3).tolist())) == len(set(tasks.alpha.tolist())) == 3
    prepared = jax.vmap(env.prepare)(tasks)
    together = jax.vmap(first_step, (None, None, 0))(key, env, prepared)
    for index in range(3):
        alone = first_step(key, env, take(prepared, index))
        chex.assert_trees_all_close(take(together, index).info, alone.info, atol=2e-3)
    assert np.ptp(together.reward) > 0.01


def test_equal_environments_share_one_compilation(coarse, key):
    other, params = afcjax.make("airfoil", airfoil="NACA2415", alpha=16, reynolds=800, resolution="coarse")
    assert other == coarse[0]
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(lambda env, params: first_step(key, env, params).reward, n=1))
    assert step(*coarse) != step(other, params)


def test_jets_probes_and_reward_are_the_users(key):
    layout = {"jet_positions": [0.1, 0.6], "jet_widths": [0.04, 0.08], "probe_positions": [0.0, 0.3, 0.9]}
    env, params = afcjax.make("airfoil", resolution="coarse", reward="lift-to-drag", action_weight=0, **layout)
    step = first_step(key, env, params, jnp.array([1.0, -1.0]))
    np.testing.assert_allclose(step.info["jets"], [1, -0.5], atol=1e-6)
    assert step.reward == pytest.approx(float(step.info["cl"] / step.info["cd"]), rel=1e-5)
    wall = np.asarray(params.mesh.wall)
    around = np.where(np.arange(len(wall)) < len(wall) / 2, -1, 1)
    around[wall.real < 0.5] = -np.sign(wall.imag[wall.real < 0.5])
    expected = np.interp(-np.sqrt([0.0, 0.3, 0.9]), around * np.sqrt(abs(wall.real)), step.info["wall_pressure"])
    np.testing.assert_allclose(step.observation, expected, atol=1e-4)
    assert env.sample_tasks(key, 2).jet_positions.shape == (2, 2)


def test_the_lift_to_drag_return_is_mean_lift_over_mean_drag(key):
    options = {"alpha": 4.0, "jet_speed": 2.0, "resolution": "coarse", "episode_steps": 30}
    env, params = afcjax.make("airfoil", reward="lift-to-drag", **options)
    random, least_drag = np.random.default_rng(0), np.inf
    for _ in range(8):
        forcing = Periodic(random.uniform(-0.5, 0.5, 3), random.uniform(-2, 2, 3), random.uniform(2, 9))
        episode = afcjax.rollout(key, env, params, forcing)
        cl, cd, jet_cl, jet_cd = (float(episode.info[name].mean()) for name in ("cl", "cd", "jet_cl", "jet_cd"))
        assert episode.total == pytest.approx(30 * cl / cd, rel=1e-4)
        net_return = env.summarize(params, episode.info)["net_return"]
        assert net_return == pytest.approx(30 * (cl + jet_cl) / (cd + jet_cd), rel=1e-4)
        least_drag = min(least_drag, episode.info["cd"].min())
    # Some steps had almost no drag, which is what a ratio at each step would pay for.
    assert least_drag < 0.01


def test_the_net_return_adds_the_jets_momentum(coarse, key):
    env, params = coarse
    episode = afcjax.rollout(key, env, params, Constant(jnp.array([1.0, -0.5, -0.5])))
    thrust = float((episode.info["jet_cl"] - 0.5 * episode.info["jet_cd"]).sum())
    assert abs(thrust) > 2
    assert env.summarize(params, episode.info)["net_return"] - episode.total == pytest.approx(thrust, rel=1e-3)


def test_wiring_reward_and_noise_need_no_new_preparation(coarse, key):
    env, params = coarse
    changed = params.replace(wiring=jnp.eye(3)[::-1], drag_weight=0.0, action_weight=0.0, sensor_noise=0.1)
    env.check(changed)
    plain, rewired = first_step(key, env, params), first_step(key, env, changed, -BLOW)
    for name in env.solver.reported:
        np.testing.assert_allclose(rewired.info[name], plain.info[name], atol=1e-4)
    assert rewired.reward == rewired.info["cl"]
    assert 0.04 < np.std(rewired.observation - plain.observation) < 0.2


@pytest.mark.parametrize(
    "change",
    [{"alpha": 15.0}, {"reynolds": 900.0}, {"jet_positions": [0.2, 0.5, 0.75]}, {"probe_positions": [0.2, 0.4]}],
)
def test_stale_params_raise_or_under_tracing_are_flagged(coarse, key, change):
    env, stale = coarse[0], coarse[1].replace(**change)
    with pytest.raises(ValueError, match=r"env\.prepare"):
        env.reset(key, stale)
    state = env.reset(key, coarse[1])[1]
    for _ in range(2):
        with pytest.raises(ValueError, match=r"env\.prepare"):
            env.step(key, state, BLOW, stale)
    with pytest.raises(ValueError, match=r"env\.prepare"):
        env.fields(state, stale)
    assert first_step(key, env, stale).info["diverged"]
    assert not first_step(key, env, env.prepare(stale)).info["diverged"]


def test_unprepared_params_are_refused(coarse, key):
    with pytest.raises(ValueError, match="not prepared"):
        coarse[0].reset(key, coarse[0].task("NACA2412"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reynolds": 1e4}, "reynolds must lie between 40 and 2000"),
        ({"reynolds": 10}, "reynolds must lie between"),
        ({"reynolds": np.nan}, "reynolds must"),
        ({"alpha": np.inf}, "alpha must be finite"),
        ({"lift_weight": 1e39}, "lift_weight must be at most 3.4e"),
        ({"drag_weight": -(10**400)}, "drag_weight must be at most 3.4e"),
        ({"wiring": 1e39 * np.eye(3)}, "wiring must be at most 3.4e"),
        ({"probe_positions": [0.5, 1e39]}, "probe_positions must be at most 3.4e"),
        ({"alpha": 60}, "alpha must lie between -45 and 45"),
        ({"alpha": [1, 2]}, "alpha must be one number"),
        ({"angle": 3}, "unknown setting 'angle'"),
        ({"resolution": "ultra"}, "unknown resolution"),
        ({"solver": "magic"}, "unknown solver"),
        ({"reward": "speed"}, "unknown reward"),
        ({"jet_positions": []}, "jet_positions must list between 1"),
        ({"jet_positions": [0.3, 0.32]}, "must not overlap"),
        ({"jet_positions": [0.3, 1.2]}, "wholly ahead of 0.97"),
        ({"jet_widths": 0.001}, "jet_widths must lie"),
        ({"jet_speed": 5}, "jet_speed must lie"),
        ({"probe_positions": [0.5, 1.5]}, "probe_positions must lie"),
        ({"wiring": np.eye(2)}, "wiring must have the shape"),
        ({"sensor_noise": -1}, "sensor_noise"),
        ({"episode_steps": 0}, "episode_steps"),
    ],
)
def test_bad_settings_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        afcjax.make("airfoil", **{"resolution": "coarse"} | options)


def test_a_broken_task_is_flagged_and_leaves_the_others_alone(coarse, key):
    env, params = coarse

    def spoiled(factor):
        states = factor * params.prepared.states[0], params.prepared.states[1]
        return params.replace(prepared=params.prepared.replace(states=states))

    run = jax.vmap(afcjax.rollout, (None, None, 0, None))
    out_of_range = params.replace(reynolds=jnp.asarray(1e6))
    mixed = run(key, env, stack_tasks([params, spoiled(jnp.nan), spoiled(300), out_of_range]), Constant(BLOW))
    assert mixed.diverged.tolist() == [False, True, True, True]
    assert np.isnan(mixed.total[1:]).all()
    assert np.isfinite(mixed.rewards).all() and np.isfinite(mixed.observations).all()
    assert mixed.total[0] == run(key, env, stack_tasks([params] * 4), Constant(BLOW)).total[0]
    assert first_step(key, env, params, jnp.array([jnp.nan, 0, 0])).terminated


def test_a_restored_state_goes_on_as_if_never_stopped(coarse, key, tmp_path):
    env, params = coarse
    action = jnp.array([0.5, 0, -0.5])
    state = first_step(key, env, params, action).state
    store.save(tmp_path / "state", "state", {}, state)
    restored = serialization.from_state_dict(env.reset(key, params)[1], store.load(tmp_path / "state", "state")[1])
    np.testing.assert_array_equal(restored.levels, action)
    chex.assert_trees_all_equal(env.step(key, restored, action, params), env.step(key, state, action, params))


def test_lift_peaks_do_not_grow_when_the_time_step_is_halved(coarse, key):
    env, params = coarse
    scheme = dataclasses.replace(env.solver.scheme, steps=2 * env.solver.scheme.steps)
    halved = dataclasses.replace(
        env, solver=dataclasses.replace(env.solver, band=env.solver.band._replace(solver=scheme))
    )
    lifts = [afcjax.rollout(key, each, params, BangBang()).info["cl"][:40] for each in (env, halved)]
    assert abs(lifts[1]).max() == pytest.approx(float(abs(lifts[0]).max()), rel=0.02)


@pytest.mark.parametrize(("scale", "shift"), [(1, (0.1, 0.05)), (100, (0, 0))])
def test_moving_or_scaling_a_file_changes_no_force(coarse, key, tmp_path, scale, shift):
    env, points = coarse[0], geometry.load("NACA2412").coordinates
    forces = []
    for name, moved in ("plain.dat", points), ("moved.dat", scale * points + shift):
        np.savetxt(tmp_path / name, moved, fmt="%.8f", header="WING", comments="")
        info = afcjax.rollout(key, env, env.prepare(env.task(tmp_path / name)), Constant(jnp.zeros(3))).info
        forces.append([info["cl"].mean(), info["cd"].mean()])
    np.testing.assert_allclose(*forces, rtol=1e-3)


def test_every_public_file_runs_an_episode(airfoil_folder, coarse, key):
    env = coarse[0]
    with (airfoil_folder / "index.csv").open(encoding="utf-8") as index:
        names = {row["name"] for row in csv.DictReader(index)} - {"s1221.dat", "naca1.dat", "naca4412.dat"}
    for name in sorted(names):
        episode = afcjax.rollout(key, env, env.prepare(env.task(airfoil_folder / name)), Constant(BLOW))
        assert 0.3 < episode.info["cl"].mean() < 3, name
        assert 0.1 < episode.info["cd"].mean() < 1.2, name


@pytest.mark.parametrize("seed", range(6))
def test_random_sections_survive_random_full_jets(seed):
    random = np.random.default_rng(seed)
    foil = geometry.naca4(*random.uniform([0, 0.25, 0.03], [0.09, 0.7, 0.3]))
    flow = {"alpha": random.uniform(-45, 45), "reynolds": random.uniform(40, 1400)}
    env, params = afcjax.make("airfoil", airfoil=foil, resolution="coarse", **flow)
    key = jax.random.key(seed)
    state = env.reset(key, params)[1]
    for action in np.repeat(random.choice([-1.0, 1.0], (50, 3)), random.integers(1, 5), axis=0):
        state = env.step(key, state, action, params).state
    assert not state.diverged
