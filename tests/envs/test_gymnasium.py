"""The Gymnasium environments do what Gymnasium's own do: in vectors, in forked workers, and as copies."""

import copy
import json
import multiprocessing
import pickle

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from jobs import started
from toys import Tracking, TrackingParams

from afcjax import envs, gym

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("quick_compilation"),
    pytest.mark.filterwarnings("ignore:.*infinity"),
]
TOY = Tracking(episode_steps=6)
TASKS = TrackingParams(np.float32([1, 2, 3]), np.float32([1, 1, 1]), np.float32([-1, 1, -1]))


def assert_same(ours, theirs):
    for one, other in zip(ours[:-1], theirs[:-1], strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("limit", [4, 9])
def test_the_vector_form_matches_gymnasiums_own_through_any_seeds_masks_and_limits(mode, limit):
    rng = np.random.default_rng(limit)
    singles = [gym.GymEnv(TOY, jax.tree.map(lambda leaf, lane=lane: leaf[lane], TASKS)) for lane in range(3)]
    theirs = SyncVectorEnv([lambda env=env: TimeLimit(env, limit) for env in singles], autoreset_mode=mode)
    ours = gym.GymVectorEnv(TOY, 3, tasks=TASKS, max_episode_steps=limit, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] == mode
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    for _ in range(60):
        actions = rng.uniform(-1, 1, (3, 1)).astype(np.float32)
        step, expected = ours.step(actions), theirs.step(actions)
        assert_same(step, expected)
        for name in "_diverged", "_final_obs", "_final_info":
            np.testing.assert_array_equal(step[4].get(name, False), expected[4].get(name, False))
        for lane in np.flatnonzero(expected[4].get("_final_obs", [])):
            np.testing.assert_allclose(step[4]["final_obs"][lane], expected[4]["final_obs"][lane], rtol=1e-5)
        mask = (rng.random(3) < 0.08) | ((step[2] | step[3]) & (mode == AutoresetMode.DISABLED))
        if mask.any():
            seed = [None, 11, [5, None, 5]][rng.integers(3)]
            assert_same(*(env.reset(seed=seed, options={"reset_mask": mask}) for env in (ours, theirs)))


@pytest.mark.parametrize("limit", [3, 230])
def test_make_vec_takes_a_shorter_or_a_longer_limit(limit):
    env = gymnasium.make_vec("afcjax/Viv-v0", 2, max_episode_steps=limit)
    first = env.reset(seed=np.array([4, 4]))[0]
    np.testing.assert_array_equal(first[0], first[1])
    truncated = [env.step(np.zeros((2, 1)))[3].all() for _ in range(2 * limit + 1)]
    assert np.flatnonzero(truncated).tolist() == [limit - 1, 2 * limit]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda env: env.reset(seed=[1, 2]), "num_envs=3 of them, not 2"),
        (lambda env: env.reset(options={"reset_mask": np.array([0, 1, 2])}), "3 booleans"),
        (lambda env: env.reset(options={"reset_mask": np.zeros(3, bool)}), "one at least"),
        (lambda env: env.reset(options={"reset_mask": np.arange(3) > 0}), "reset first"),
        (lambda env: env.reset(options={"low": 0}), "no option 'low'"),
        (lambda env: (env.reset(), env.step(np.zeros((2, 1)))), "must be 3 actions"),
        (lambda env: (env.reset(), [env.step(np.zeros((3, 1))) for _ in range(3)]), "environment 1 has ended"),
        (lambda _: gym.GymVectorEnv("viv", max_episode_steps=0), "max_episode_steps"),
    ],
)
def test_misuse_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(gym.GymVectorEnv(TOY, 3, tasks=TASKS, autoreset_mode=AutoresetMode.DISABLED))


MAKERS = {
    "named": lambda _: gymnasium.make("afcjax/Viv-v0", sensor_noise=0.1, episode_steps=4),
    "wrapped airfoil": lambda request: gym.GymEnv(
        envs.ActuatorDelay(request.getfixturevalue("coarse")[0], 1), request.getfixturevalue("coarse")[1]
    ),
    "vector": lambda _: gym.GymVectorEnv(TOY, 3, tasks=TASKS, max_episode_steps=3),
}


@pytest.mark.parametrize("name", MAKERS)
def test_copies_go_on_as_the_original_does_and_leave_it_alone(name, request):
    env = MAKERS[name](request)
    action = np.full(env.action_space.shape, 0.4, np.float32)

    def future(env):
        return [env.step(action)[:4], env.step(action)[:4], env.reset()[:1]]

    env.reset(seed=1)
    for _ in range(2):
        twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
        found = [future(twin) for twin in twins]
        np.testing.assert_equal(found, 2 * [future(env)])
        env.step(action)


IN_WORKERS = """
import copy, json
import gymnasium, jax, numpy as np
import afcjax
from afcjax import gym

jax.config.update("jax_threefry_partitionable", False)
env, params = afcjax.make("viv", sensor_noise=0.1)
made = gym.GymEnv(env, params)
made.reset(seed=9)
action = np.float32([0.3])
forked = {"context": "fork"}
vectors = [
    gymnasium.make_vec("afcjax/Viv-v0", 2, "sync", sensor_noise=0.1),
    gymnasium.make_vec("afcjax/Viv-v0", 2, "async", forked, sensor_noise=0.1),
    gymnasium.vector.AsyncVectorEnv([lambda: made, lambda: copy.deepcopy(made)], **forked),
    gymnasium.make_vec("afcjax/Viv-v0", 2, "async", forked, params=params),
]
found = []
for vector in vectors:
    vector.reset(seed=0)
    found.append([vector.step([action, action])[0].tolist() for _ in range(3)])
try:
    vectors[-1].step(np.zeros((2, 3)))
except ValueError as error:
    print(json.dumps([found, str(error)]))
for vector in vectors:
    vector.close()
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_forked_workers_step_as_the_parent_does_and_pass_on_refusals(tmp_path):
    with started(["-c", IN_WORKERS], tmp_path) as (process,):
        # The pipes close only once every process that the workers started has ended.
        printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    (expected, *found), refusal = json.loads(printed.splitlines()[-1])
    np.testing.assert_allclose(found, 3 * [expected], atol=1e-6)
    assert "shape (1,), not (3,)" in refusal
