"""The three stages on a family whose sign is unknown, which no fixed policy can solve."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Tracking

import afcjax
from afcjax import distill, ppo
from afcjax.distill.archive import archive_of
from afcjax.distill.job import Job
from afcjax.runs import silent, take
from afcjax.runs.stages import Stages

pytestmark = pytest.mark.slow

ENV, TEACHER = Tracking(episode_steps=20), ppo.Config(episodes=60, hidden=(16,), learning_rate=1e-2, discount=0.0)
SMALL = distill.Architecture(width=32, layers=2, heads=2, context=30)
CONFIG = distill.Config(
    SMALL,
    teacher=(TEACHER.replace(episodes=1600, hidden=(32, 32), learning_rate=3e-3),),
    updates=1500,
    sequence=40,
    validation_share=0.2,
)


@pytest.fixture(scope="module")
def histories(key):
    return distill.collect(key, ENV, ENV.sample_tasks(key, 10), TEACHER)


@pytest.fixture(scope="module")
def operator(key, histories):
    return distill.train(key, histories, ENV, CONFIG)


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
    with pytest.raises(ValueError, match="other environment_fields"):
        distill.collect(key, afcjax.envs.SensorNoise(ENV, 0.1), tasks, TEACHER, tmp_path)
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
    made = distill.train(
        key, mixed, ENV, replace(CONFIG, labels="history", teacher=(), updates=30, rounds=1)
    ).provenance
    assert made["tasks"] == 9
    assert np.isfinite([made["loss"], made["validation_return"]]).all()


def test_sets_of_histories_are_joined(histories):
    short = take(histories, slice(4))
    short = short.replace(steps=take(short.steps, np.s_[:, :7]), returns=short.returns[:, :7])
    joined = archive_of([histories, short], ENV)
    rewards = joined.steps(np.arange(14), slice(None)).rewards
    assert rewards.shape == (14, 7, 20)
    np.testing.assert_allclose(rewards.sum(axis=2), joined.returns, rtol=1e-5)
    np.testing.assert_array_equal(joined.returns[:2, -1], histories.returns[0, [-1, 6]])


def test_histories_beyond_the_budget_are_read_a_part_at_a_time_and_all_used(key, histories):
    config = replace(CONFIG, labels="history", teacher=(), most_steps=800)
    job = Job(key, ENV, archive_of([histories], ENV), 2, config, Stages(), silent, 4.0)
    parts = [job.labelled_histories(update).labels for update in range(0, 900, 3)]
    assert {part.size for part in parts} == {800}
    np.testing.assert_array_equal(job.labelled_histories(30).labels, parts[10])
    assert np.isin(histories.steps.actions[2:], parts).all()


def test_the_memory_budget_sets_the_chunks_and_not_the_result(key, histories, tmp_path):
    tasks, done = ENV.sample_tasks(key, 10), []
    tight = distill.collect(key, ENV, tasks, TEACHER, tmp_path, lambda *state: done.append(state[1]), memory=1.2505)
    assert max(np.diff(done)) < 10
    np.testing.assert_allclose(tight.returns[:, :5], histories.returns[:, :5], rtol=1e-3)
    with pytest.raises(ValueError, match=r"memory must be at least 1\.3 GB"):
        distill.collect(key, ENV, tasks, TEACHER, memory=1.0)


def test_the_tasks_themselves_count_against_the_budget(key, histories, tmp_path):
    with pytest.raises(ValueError, match=r"memory must be at least \d\d(\.\d)? GB, to hold 100000 tasks"):
        afcjax.workflows.collect("airfoil", tmp_path, tasks=100_000, episodes=2)
    heavy = histories.replace(tasks=histories.tasks.replace(scale=np.ones((10, 10**6), np.float32)))
    with pytest.raises(ValueError, match=r"memory must be at least 1\.5 GB, to hold 10 tasks"):
        distill.train(key, heavy, ENV, memory=1.4)


def test_mismatches_are_refused_by_name(key, histories, operator, coarse):
    with pytest.raises(ValueError, match="trained for 1 sensors, not 10"):
        distill.evaluate(key, operator, *coarse)
    with pytest.raises(ValueError, match="the histories have 20 steps an episode, and the environment has 7"):
        distill.train(key, histories, Tracking(episode_steps=7))
    wide = histories.replace(steps=histories.steps.replace(observations=histories.steps.observations.repeat(3, -1)))
    with pytest.raises(ValueError, match="the histories have 3 sensors, and others have 1"):
        distill.train(key, [histories, wide], ENV)
    with pytest.raises(ValueError, match="different learners' networks"):
        distill.train(key, [histories, histories.replace(policies=histories.policies.replace(squashed=True))], ENV)
    with pytest.raises(ValueError, match="trained for 10 sensors, not 1"):
        distill.train(key, histories, ENV, start=distill.pretrained("airfoil"))
    with pytest.raises(ValueError, match="are discrete"):
        distill.evaluate(key, operator, afcjax.envs.Discretize(ENV, 3), take(histories.tasks, 0))
    with pytest.raises(ValueError, match="at least two tasks"):
        distill.train(key, take(histories, jnp.array([0])), ENV)
    with pytest.raises(ValueError, match="heads must divide width"):
        distill.train(key, histories, ENV, distill.Config(distill.Architecture(width=30)))


def test_the_shared_teacher_serves_every_task_by_its_hint(operator):
    assert operator.hints == ("gain",)
    signal, gain = np.meshgrid([-0.5, 0.5], [-0.8, 0.8])
    np.testing.assert_allclose(operator.teacher(np.stack([signal + 5, gain], axis=-1))[..., 0], gain * signal, atol=0.1)


def test_an_interrupted_training_ends_as_one_never_stopped(key, histories, tmp_path, monkeypatch):
    def interrupt_at(wanted, step):
        def interrupt(stage, done, total):
            if stage == wanted and done >= step:
                raise KeyboardInterrupt

        return interrupt

    config, out, seen = replace(CONFIG, teacher=(), updates=30, rounds=3), tmp_path / "operator", []
    for moment in ("Training the teacher", 100), ("Distilling", 15):
        with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
            patch.setattr("afcjax.runs.stages.CHECKPOINT_SECONDS", 0)
            distill.train(key, histories, ENV, config, interrupt_at(*moment), out=out)
    with pytest.raises(ValueError, match="other config"):
        distill.train(key, histories, ENV, replace(config, updates=31), out=out)
    resumed = distill.train(key, histories, ENV, config, lambda *state: seen.append(state), out=out)
    # The first round is stored whole, and the second up to its interruption.
    assert [done for stage, done, _ in seen if stage == "Distilling"][:2] == [10, 15]
    whole = distill.train(key, histories, ENV, config)
    for made in resumed, distill.load_operator(out), distill.train(key, histories, ENV, config, out=out):
        chex.assert_trees_all_close(jax.tree.leaves(made), jax.tree.leaves(whole), atol=1e-5)
    assert sorted(entry.name for entry in out.iterdir()) == ["afcjax.json", "arrays"]
    with pytest.raises(ValueError, match="was started with other seed"):
        distill.train(jax.random.key(1), histories, ENV, config, out=out)


@pytest.mark.parametrize("labels", ["shared", "history"])
def test_a_training_resumes_under_a_lower_memory_budget(labels, key, histories, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Distilling" and done >= 15:
            raise KeyboardInterrupt

    config, seen = replace(CONFIG, labels=labels, teacher=(), updates=30, rounds=3), []
    with pytest.raises(KeyboardInterrupt):
        distill.train(key, histories, ENV, config, interrupt, out=tmp_path)
    # This budget holds only a part of the histories.
    resumed = distill.train(key, histories, ENV, config, lambda *state: seen.append(state), out=tmp_path, memory=1.2505)
    assert next(done for stage, done, _ in seen if stage == "Distilling") == 10
    assert resumed.provenance["memory"] == 1.2505 and np.isfinite(resumed.provenance["validation_returns"]).all()
    chex.assert_trees_all_equal(resumed.moments, distill.train(key, histories, ENV, config).moments)
    assert distill.train(key, histories, ENV, config, out=tmp_path, memory=8.0).provenance == resumed.provenance


def test_training_goes_on_from_an_operator(key, histories, operator):
    wider = histories.replace(tasks=histories.tasks.replace(gain=histories.tasks.gain * 1.1))
    later = distill.train(key, wider, ENV, replace(CONFIG, updates=30, rounds=3, learning_rate=3e-4), start=operator)
    assert later.provenance["start"] == operator.provenance
    assert later.provenance["validation_return"] > -4.27 / 2
    np.testing.assert_allclose(later.coverage["gain"], [-0.88, 0.88])


def test_each_comparison_shows_what_it_should(key, operator):
    rows = ["fixed", "ppo", "cleared", "shuffled", "other_context"]
    protocol = distill.Protocol(seeds=8, ppo_episodes=1, unknown_wiring=True)
    result = distill.compare(key, operator, ENV, ENV.sample_tasks(key, 4), protocol, rows)
    gain = {row: result.gains(row).mean() for row in result.returns}
    assert set(gain) == {"uncontrolled", "operator", *rows} and result.curves["operator"].shape == (4, 8, 3)
    np.testing.assert_array_equal(result.curves["operator"][..., -1], result.returns["operator"])
    assert result.returns["uncontrolled"].mean() == pytest.approx(-4.27, rel=0.15)
    # Only the rewards tell this task's sign, and only together with an earlier observation.
    assert gain["operator"] > 3 and max(gain["fixed"], gain["cleared"], gain["shuffled"]) < 1
    assert gain["other_context"] < gain["operator"]


def test_a_prefill_is_random_and_happens_once(key, operator):
    task = take(ENV.sample_tasks(key, 1), 0)
    plain, filled = (distill.evaluate(key, operator.replace(prefill=n), ENV, task, 3) for n in (0, 20))
    assert filled.episodes.actions[0].std() > 0.4 and filled.returns[0] < -6 < plain.returns[0]
    # A few runs in a hundred miss this bound, so one run would show little.
    tasks, keys, filling = ENV.sample_tasks(key, 32), jax.random.split(key, 32), operator.replace(prefill=20)
    returns = jax.vmap(lambda key, task: distill.evaluate(key, filling, ENV, task, 3).returns)(keys, tasks)
    assert returns[:, -1].mean() > -4.27 / 2
