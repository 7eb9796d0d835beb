"""The three stages on a family whose sign is unknown, which no fixed policy can solve."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Tracking

import afcjax
from afcjax import distill, ppo
from afcjax.distill.teachers import best_teachers
from afcjax.distill.transformer import Cache, Transformer
from afcjax.runs import silent, take

ENV, TEACHER = Tracking(episode_steps=20), ppo.Config(episodes=60, hidden=(16,), learning_rate=1e-2, discount=0.0)
SMALL = distill.Architecture(width=32, layers=2, heads=2, context=30)


@pytest.fixture(scope="module")
def histories(key):
    return distill.collect(key, ENV, ENV.sample_tasks(key, 10), TEACHER)


@pytest.fixture(scope="module")
def operator(key, histories):
    config = distill.Config(SMALL, updates=2400, rounds=6, batch=16, learning_rate=5e-3, validation_share=0.2)
    return distill.train(key, histories, ENV, config)


def test_cached_decoding_equals_the_windowed_full_pass(key):
    model, tokens = Transformer(SMALL, 3), jax.random.normal(key, (3 * SMALL.context, 5))
    random = np.random.default_rng(0)
    weights = jax.tree.map(
        lambda leaf: jnp.asarray(random.normal(0, 0.3, leaf.shape)), jax.eval_shape(model.init, key, tokens)
    )
    _, stepwise = jax.lax.scan(
        lambda cache, token: model.apply(weights, token[None], cache)[::-1], Cache.empty(SMALL), tokens
    )
    whole = jax.jit(model.apply)(weights, tokens)[0]
    assert whole.std(axis=0).min() > 0.01
    np.testing.assert_allclose(stepwise[:, 0], whole, atol=1e-4)


def test_histories_hold_the_learning(histories):
    assert histories.steps.observations.shape == (10, 60, 20, 1)
    np.testing.assert_allclose(histories.steps.rewards.sum(axis=2), histories.returns, rtol=1e-5)
    assert histories.returns[:, -5:].mean() > histories.returns[:, 0].mean() / 4
    assert abs(histories.steps.actions - histories.steps.means).mean() > 0.02


def test_an_interrupted_collection_ends_as_one_never_stopped(key, histories, tmp_path):
    def interrupt(stage, done, total):
        if done == total:
            raise KeyboardInterrupt

    tasks, seen = ENV.sample_tasks(key, 10), []
    with pytest.raises(KeyboardInterrupt):
        distill.collect(key, ENV, tasks, TEACHER, tmp_path, interrupt)
    resumed = distill.collect(key, ENV, tasks, TEACHER, tmp_path, lambda stage, done, total: seen.append(done))
    chex.assert_trees_all_equal(resumed, histories)
    chex.assert_trees_all_equal(distill.load_histories(tmp_path, ENV), histories)
    assert seen[-1] == 10
    with pytest.raises(ValueError, match="other episodes"):
        distill.collect(key, ENV, tasks, TEACHER.replace(episodes=5), tmp_path)
    with pytest.raises(ValueError, match="not built in"):
        distill.load_histories(tmp_path)


def test_the_operator_learns_the_sign_in_context(key, operator):
    tasks, keys = ENV.sample_tasks(key, 32), jax.random.split(jax.random.key(1), 32)
    returns = jax.vmap(lambda key, task: distill.evaluate(key, operator, ENV, task, episodes=3).returns)(keys, tasks)
    # The best fixed policy does nothing, for a return of -20 × 0.8² / 3.
    assert returns[:, -1].mean() > -4.27 / 4
    assert returns[:, -1].mean() > returns[:, 0].mean()


def test_an_adapted_operator_is_stored_with_its_context(key, operator, tmp_path):
    task = take(ENV.sample_tasks(key, 1), 0)
    adapted = distill.evaluate(key, operator, ENV, task, episodes=2).controller
    afcjax.save_controller(adapted, tmp_path)
    loaded = afcjax.load_controller(tmp_path)
    chex.assert_trees_all_equal(loaded, adapted)
    chex.assert_trees_all_equal(loaded.weights, operator.weights)
    assert (loaded.context.seen, loaded.provenance["tasks"]) == (40, 10)
    assert operator.outside(ENV, task) == []
    assert operator.outside(ENV, task.replace(gain=2.0)) == ["gain is 2, and the operator was trained for -0.8 to 0.8"]


def test_a_diverged_episode_is_not_remembered(key, operator):
    broken = take(ENV.sample_tasks(key, 1), 0).replace(breaks_at=3.0)
    result = distill.evaluate(key, operator, ENV, broken, episodes=2)
    assert np.isnan(result.returns).all()
    chex.assert_trees_all_equal(result.controller.context, operator.start())


def test_a_diverged_task_is_flagged_and_left_out_of_training(key, histories):
    tasks = ENV.sample_tasks(key, 10)
    mixed = distill.collect(key, ENV, tasks.replace(breaks_at=tasks.breaks_at.at[3].set(5.0)), TEACHER)
    others = np.arange(10) != 3
    assert np.isnan(mixed.returns[3]).all() and not mixed.steps.valid[3].any()
    np.testing.assert_array_equal(mixed.returns[others], histories.returns[others])
    made = distill.train(key, mixed, ENV, distill.Config(SMALL, labels="history", updates=20, rounds=1)).provenance
    assert made["tasks"] == 9
    assert np.isfinite([made["loss"], made["validation_return"]]).all()


def test_mismatches_are_refused_by_name(key, histories, operator, coarse):
    with pytest.raises(ValueError, match="trained for 1 sensors, not 10"):
        distill.evaluate(key, operator, *coarse)
    with pytest.raises(ValueError, match="the histories have"):
        distill.train(key, histories, Tracking(episode_steps=7))
    with pytest.raises(ValueError, match="at least two tasks"):
        distill.train(key, take(histories, jnp.array([0])), ENV)
    with pytest.raises(ValueError, match="heads must divide width"):
        distill.train(key, histories, ENV, distill.Config(distill.Architecture(width=30)))


def test_a_poor_teacher_is_replaced_by_a_neighbours(key, histories):
    # Tasks 0 and 1 want opposite signs, so each is served badly by the other's policy.
    swapped = take(histories.policies, np.array([1, 0, *range(2, 10)]))
    teachers = best_teachers(key, ENV, histories.tasks, swapped, 3, silent)
    actions = jax.vmap(lambda teacher: teacher(jnp.array([5.5])))(teachers)[:, 0]
    np.testing.assert_array_equal(np.sign(actions), np.sign(histories.tasks.gain))
