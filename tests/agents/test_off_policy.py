import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock

import afcjax
from afcjax import dqn
from afcjax.agents import Mlp
from afcjax.agents.learning import Experience
from afcjax.agents.replay import Batch, Replay
from afcjax.envs import Discretize

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(("terminates", "value"), [(False, 10.0), (True, 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_is_not_a_termination(key, terminates, value):
    # With nothing to observe, a true end after five steps looks like a chance of one in five at each.
    config = dqn.Config(episodes=600, discount=0.9, hidden=(), learning_rate=1e-2, batch=256, target_rate=0.2)
    state = dqn.train(key, Discretize(Clock(episode_steps=5, terminates=terminates), 2), 0.0, config).state
    np.testing.assert_allclose(state.values(config, jnp.zeros(1)), value, rtol=0.06)


def constant_outputs(*outputs):
    return {"params": {"Dense_0": {"kernel": jnp.zeros((1, len(outputs))), "bias": jnp.array(outputs)}}}


def test_double_takes_the_learnt_networks_choice_at_the_targets_value():
    batch = Batch(None, jnp.zeros((2, 1)), None, jnp.ones(2), jnp.array([0.5, 0.0]))
    arguments = Mlp((), 2), constant_outputs(1.0, 0.0), constant_outputs(4.0, 6.0), batch
    assert dqn.targets(*arguments, double=False).tolist() == [4, 1]
    assert dqn.targets(*arguments, double=True).tolist() == [3, 1]


def test_dueling_is_a_value_and_centred_advantages():
    assert Mlp((), 2, dueling=True).run(constant_outputs(10.0, 1.0, 3.0), jnp.zeros(1)).tolist() == [9, 11]


@pytest.mark.slow
def test_the_jet_papers_preset_copies_its_target_every_500_steps_and_explores_less_each_episode(key):
    env, config = Discretize(Clock(episode_steps=25), 21), dqn.jet_paper(20, double=True, dueling=True)
    assert (config.hidden, config.dropout, config.buffer, config.discount) == (5 * (128,), 0.1, 100, 0.99)
    step, states, explored = jax.jit(dqn.step), [dqn.init(key, env, 1.0, config)], []
    for _ in range(20):
        state, info = step(states[-1], env, 1.0, config)
        states.append(state)
        explored.append(np.mean(info.history.actions != info.history.means))
    chex.assert_trees_all_equal(states[19].target, states[0].controller.weights)
    chex.assert_trees_all_equal(states[20].target, states[20].controller.weights)
    np.testing.assert_allclose(np.reshape(explored, (4, 5)).mean(axis=1), [0.86, 0.62, 0.38, 0.15], atol=0.12)


@pytest.mark.parametrize(("seed", "capacity", "lookahead"), [(0, 4, 1), (1, 16, 3), (2, 99, 9)])
def test_the_buffer_holds_the_latest_valid_steps_and_their_discounted_rewards(seed, capacity, lookahead):
    random, expected = np.random.default_rng(seed), []
    buffer, config = Replay.empty(capacity, 1, 1), dqn.Config(lookahead=lookahead, discount=0.5)
    for _ in range(4):
        lengths, steps = random.integers(0, 7, (2, 1)), np.arange(6)
        running, ends = steps < lengths, (steps == lengths - 1) & (lengths < 6)
        seen, later, actions, rewards = random.normal(size=(4, 2, 6)) * running
        episodes = afcjax.agents.Episode(seen[..., None], actions, rewards, later[..., None], running, ends, {})
        buffer = jax.jit(Replay.add)(buffer, Experience(episodes, running, None, None), config)
        for row, step in zip(*running.nonzero(), strict=True):
            last = min(step + lookahead, lengths[row, 0]) - 1
            gained = sum(0.5 ** (at - step) * rewards[row, at] for at in range(step, last + 1))
            discount = 0.5 ** (last + 1 - step) * (not ends[row, last])
            expected.append([seen[row, step], later[row, last], actions[row, step], gained, discount])
    np.testing.assert_allclose(sorted(buffer.rows[: buffer.filled].tolist()), sorted(expected[-capacity:]), atol=1e-6)
