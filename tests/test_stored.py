"""A sample of each stored format, which every later version must still open. Never write these samples again."""

from pathlib import Path

import numpy as np
import pytest

import afcjax
from afcjax import distill, shape
from afcjax.runs import store
from afcjax.workflows.problems import load_problem

SAMPLES = Path(__file__).parent / "stored"
pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(params=sorted(SAMPLES.glob("format-*")), ids=lambda folder: folder.name)
def samples(request):
    return request.param


def test_the_present_format_has_samples():
    assert (SAMPLES / f"format-{store.FORMAT}").is_dir()


def test_histories(samples):
    histories = distill.load_histories(samples / "histories")
    np.testing.assert_allclose(histories.returns[:, 0], [-10.316326, -9.803658, -10.419552], rtol=1e-6)
    np.testing.assert_allclose(histories.steps.rewards.sum(axis=2), histories.returns, rtol=1e-5)
    np.testing.assert_allclose(histories.tasks.mass_ratio, [4.895992, 4.3008757, 5.665836], rtol=1e-6)
    assert afcjax.runs.take(histories.policies, 0)(np.ones(6)).shape == (1,)


def test_an_operator_with_its_context(samples):
    operator = distill.load_operator(samples / "operator")
    assert (operator.context.seen, operator.provenance["tasks"]) == (8, 3)
    assert afcjax.LiveController(operator, 6, 1).begin(np.ones(6)) == pytest.approx([-0.00014802], rel=1e-2)


def test_several_seeds_controllers(samples):
    controller = afcjax.load_controller(samples / "controller", seed=1)
    np.testing.assert_allclose(
        controller.outputs(np.ones(6) / 4)[:3], [-0.10212369, -0.01137699, -0.18771794], rtol=1e-3
    )
    np.testing.assert_array_equal(controller.actions[:, 0], np.linspace(-1, 1, 9))


def test_a_search(samples):
    search = shape.load(samples / "search")
    np.testing.assert_array_equal(search.values, [1, 3, np.nan])
    assert (search.best[0].tolist(), search.lower.tolist(), search.initial) == ([0.25, 0.5], [0, -1], 5)


def test_a_runs_problem(samples):
    title, env, params = load_problem(samples / "run", {})
    assert (title, env.episode_steps, params.alpha) == ("Sample", 100, 30)
    assert (env.action_space(params).low, env.observation_space(params).shape) == (-1, (36,))
    assert params.thickness == pytest.approx(0.12, abs=1e-3)


def test_tasks_from_before_jets_had_sides_and_angles():
    folder = SAMPLES / "format-1" / "airfoil-histories"
    histories = distill.load_histories(folder)
    np.testing.assert_allclose(histories.returns[:, 0], [3.0484838, 4.347781], rtol=1e-6)
    np.testing.assert_allclose(histories.tasks.thickness, [0.1624684, 0.11512812], rtol=1e-6)
    task = afcjax.runs.take(histories.tasks, 0)
    assert (task.jet_sides, task.jet_angles, task.probe_sides) == (1, 90, 1)
    distill.environment_of(folder).check(task)


def test_a_problem_of_parts_and_its_file():
    run = SAMPLES / "format-3" / "run-of-parts"
    for env, params in load_problem(run, {})[1:], afcjax.envs.build(run / "problem.toml"):
        assert (env.steps, env.action_space(params).high, env.observation_space(params).shape) == (1, (0, 1), (4,))
        assert (params.target_lift, params.jet_angles.tolist(), params.jet_sides.tolist()) == (0.75, [90, 45], [1, -1])


def test_a_controller_with_a_users_recurrent_network():
    live = afcjax.LiveController(afcjax.load_controller(SAMPLES / "format-3" / "recurrent-policy"), 6, 1)
    actions = live.begin(np.ones(6)), live.step(np.ones(6), 0.0)
    np.testing.assert_allclose(actions, [[-0.08962373], [-0.08385981]], rtol=1e-4)


def test_feedback_on_periodic_forcing():
    live = afcjax.LiveController(afcjax.load_controller(SAMPLES / "format-3" / "residual"), 10, 3)
    readings = -np.linspace(1.5, 0.5, 10)
    live.begin(readings)
    actions = [live.step(readings + 0.01 * step, 0.0) for step in range(16)]
    np.testing.assert_allclose(actions[-1], [0.15699276, -0.5299958, 1], rtol=1e-3)
