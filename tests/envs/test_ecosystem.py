"""Gymnasium, Stable-Baselines3, gymnax and ParaView. Only Gymnasium is a dependency."""

import json
from types import SimpleNamespace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnasium.utils.env_checker import check_env
from optional import imported
from toys import Clock, Tracking

import afcjax
from afcjax import distill, dqn, envs, gym, ppo, report
from afcjax.agents import Constant

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("quick_compilation"),
    pytest.mark.filterwarnings("ignore:.*infinity"),
]


@pytest.mark.parametrize("name", ["Viv", "Airfoil"])
def test_check_env_passes_and_the_picture_moves(name, coarse):
    options = {"resolution": "coarse", "params": coarse[1]} if name == "Airfoil" else {}
    env = gymnasium.make(f"afcjax.gym:afcjax/{name}-v0", render_mode="rgb_array", **options)
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    env.reset(seed=0)
    before = env.render()
    env.step(env.action_space.sample())
    assert (before.shape, before.dtype) == ((400, 600, 3), np.uint8) and (env.render() != before).any()


def test_every_problem_is_registered():
    registered = {gymnasium.spec(name).kwargs["env"] for name in gym.IDS}
    assert registered >= {"airfoil", "cylinder", "hydrogym-airfoil", "synthetic-jet", "viv"}


def test_a_gymnasium_episode_is_the_pure_one(viv):
    env, action = gym.GymEnv(*viv), np.array([0.3], np.float32)
    with pytest.raises(ValueError, match="reset first"):
        env.step(action)
    env.reset(seed=3)
    state = env.lanes.state(0)
    for number in range(200):
        observation, reward, terminated, truncated, info = env.step(action)
        if number < 5:
            pure = viv[0].step(jax.random.key(0), state, action, viv[1])
            np.testing.assert_allclose(
                [*observation, reward, info["y"]], [*pure.observation, pure.reward, pure.info["y"]], atol=1e-5
            )
            state = pure.state
        assert (terminated, truncated) == (False, number == 199)
    with pytest.raises(ValueError, match=r"shape \(1,\), not \(2,\)"):
        env.step([0, 0])


def test_lanes_have_their_own_tasks_and_each_resets_by_itself(key):
    toy = Tracking(episode_steps=3)
    tasks = toy.sample_tasks(key, 3).replace(
        breaks_at=jnp.array([-1.0, 0.0, -1.0]), scale=jnp.array([1.0, 10.0, 100.0])
    )
    env = gym.GymVectorEnv(toy, 3, tasks=tasks)
    first = env.reset(seed=0)[0]
    steps = [env.step(np.zeros((3, 1))) for _ in range(5)]
    observations, rewards, terminated, truncated = (np.array([step[part] for step in steps]) for part in range(4))
    assert (abs(observations[..., 0] / np.array([[1, 10, 100]]) - 5) <= 1).all() and len(np.unique(observations)) == 15
    assert terminated[:, 1].tolist() == [True, False, True, False, True] and truncated[:, 0].tolist() == [0, 0, 1, 0, 0]
    assert rewards[3, 0] == rewards[1, 1] == 0 > rewards[4, 0]
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)


def test_a_vector_of_discrete_actions_by_name_and_by_object():
    env = gymnasium.make_vec("afcjax/Viv-v0", num_envs=5, render_mode="rgb_array")
    assert len(np.unique(env.reset(seed=0)[0], axis=0)) > 2 and len(env.render()) == 5
    levels = gym.GymVectorEnv(envs.Discretize(Clock(episode_steps=2), 3), 2, params=jnp.ones(()))
    levels.reset()
    assert levels.step(np.array([0, 2]))[4]["applied"].tolist() == [[-1], [1]]


@pytest.mark.parametrize(("name", "steps", "gain"), [("Viv", 8000, 100), ("Airfoil", 8000, 20)])
def test_stable_baselines_learns_through_them(name, steps, gain):
    peer = imported("stable_baselines3")
    # Its small networks gain nothing from threads, which would compete with the other tests for cores.
    imported("torch").set_num_threads(1)
    env = gymnasium.make(f"afcjax/{name}-v0", **{"resolution": "coarse"} if name == "Airfoil" else {})

    def score(policy):
        observation, total = env.reset(seed=1)[0], 0
        for _ in range(200):
            observation, reward, *_ = env.step(policy(observation))
            total += reward
        return total

    settings = {
        "n_steps": 200,
        "batch_size": 50,
        "learning_rate": 1e-3,
        "gamma": 0.95,
        "policy_kwargs": {"log_std_init": -0.9},
    }
    model = peer.PPO("MlpPolicy", env, seed=0, **settings).learn(steps)
    free = score(lambda _: np.zeros(env.action_space.shape))
    assert score(lambda observation: model.predict(observation, deterministic=True)[0]) > free + gain


@struct.dataclass
class PushParams:
    max_steps_in_episode: int = 4
    target: float = 1.0


class Push:
    """What gymnax 1.x's base class does, resetting included, around a point that should reach a target."""

    default_params = PushParams()

    def action_space(self, params):
        return SimpleNamespace(low=np.array([-1.0, 0.0]), high=np.array([2.0, 0.5]), shape=(2,))

    def reset(self, key, params):
        return jnp.zeros((2, 1)), (jnp.zeros(2), 0)

    def step(self, key, state, action, params):
        place, time = state[0] + action, state[1] + 1
        over, reward = time >= params.max_steps_in_episode, -abs(place[0] - params.target)
        after = jnp.where(over, 0, place), jnp.where(over, 0, time)
        return after[0][:, None], after, reward, jnp.array(False), over, {"final_observation": place[:, None]}


def test_a_gymnax_environment_keeps_its_last_observation_bounds_and_limit(key):
    episode = afcjax.rollout(key, Push(), PushParams(max_steps_in_episode=3), Constant(jnp.array([1.5, 1.5])))
    np.testing.assert_allclose(episode.next_observations, [[1.5, 0.5], [3, 1], [4.5, 1.5]])
    with pytest.raises(ValueError, match="neither"):
        ppo.train(key, object(), None)


def three_stages(key, env, tasks):
    histories = distill.collect(key, env, tasks, ppo.Config(episodes=2, hidden=(2,)))
    config = distill.Config(distill.Architecture(4, 1, 1, 4), "history", updates=2, rounds=1)
    operator = distill.train(key, histories, env, config)
    return operator, distill.evaluate(key, operator, env, afcjax.runs.take(tasks, 0), 1).returns


def test_the_three_stages_take_a_gymnax_environment(key):
    operator, returns = three_stages(key, Push(), PushParams(np.full(3, 4), np.array([0.5, 1.0, 2.0])))
    assert np.isfinite(returns).all() and operator.coverage["target"].tolist() == [0.5, 2]


def test_the_real_gymnax(key):
    gymnax = imported("gymnax", least_major=1)
    env, params = gymnax.make("CartPole-v1")
    returns = dqn.train(key, env, params.replace(max_steps_in_episode=100), dqn.Config(episodes=100)).returns
    assert returns[-20:].mean() > 2 * returns[:10].mean()
    env, params = gymnax.make("Pendulum-v1")
    tasks = jax.vmap(lambda mass: params.replace(m=mass))(jnp.array([0.8, 1.0, 1.2]))
    assert np.isfinite(three_stages(key, env, tasks)[1]).all()


def test_fields_for_paraview(coarse, key, tmp_path):
    env, params = coarse
    rays, rings = params.mesh.nodes.shape
    fields = env.fields(env.reset(key, params)[1], params)
    series = report.write_field_series(params.mesh.nodes, [(0.5, fields)], tmp_path / "flow")
    (entry,) = json.loads(series.read_text())["files"]
    stored = (series.parent / entry["name"]).read_bytes()
    pressure = np.frombuffer(stored.partition(b"pressure 1 %d float\n" % ((rays + 1) * rings))[2], ">f4", rays * rings)
    np.testing.assert_array_equal(pressure, fields.pressure.ravel())
    with pytest.raises(FileExistsError):
        report.write_fields(params.mesh.nodes, fields, series.parent / entry["name"])

    vtk = imported("vtk")
    reader = vtk.vtkStructuredGridReader()
    reader.SetFileName(str(series.parent / entry["name"]))
    reader.Update()
    grid, node = reader.GetOutput(), 5 * rings + 7
    assert complex(*grid.GetPoint(node)[:2]) == pytest.approx(complex(params.mesh.nodes[5, 7]))
    assert grid.GetPointData().GetVectors().GetTuple(node)[1] == pytest.approx(float(fields.v[5, 7]))
    assert grid.GetPointData().GetArray("vorticity").GetValue(node) == pytest.approx(float(fields.vorticity[5, 7]))
