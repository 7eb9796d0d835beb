"""`control`, `train`, `replay` and `export` on problems that are not the airfoil preset."""

import json
import runpy
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy, Tracking, TrackingParams

import afcjax
from afcjax import envs, workflows
from afcjax.agents import Constant
from afcjax.cli import main
from afcjax.workflows.learners import learner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

OWN = Tracking(episode_steps=8), TrackingParams(jnp.array(0.8))


@dataclass(frozen=True, kw_only=True)
class Unstable(Toy):
    """It diverges at its last step under any constant action. It has no params."""

    def reset(self, key, params):
        return jnp.zeros(1), (jnp.zeros((), int), jnp.zeros(1))

    def step(self, key, state, action, params):
        step, last = state
        broken = (step == self.episode_steps - 1) & (last == action).all()
        over = step + 1 >= self.episode_steps
        reward = -abs(action[0] - step / 3)
        return envs.Step(jnp.ones(1) * (step + 1), (step + 1, action), reward, broken, over, {"diverged": broken})


def test_a_class_of_ones_own_is_controlled_replayed_and_exported(tmp_path):
    result = workflows.control(OWN, budget=100, out=tmp_path / "run")
    scores = result.scores
    assert (result.method, result.stored, result.title) == ("gradient", "feedback", "Tracking")
    # The signal is new at each step, so with a delay no feedback can gain.
    assert result.checks["on_rig"].kept < 0 and "With delay and noise" in result.notes[0]
    assert scores["controlled"].gain(scores["uncontrolled"]).interval[0] > 0
    assert "Tracking" in result.page.read_text(encoding="utf-8")
    with pytest.raises(ValueError, match=r"pass it again, as problem=\(env, params\)"):
        workflows.replay(result.folder)
    reversed_gain = workflows.replay(result.folder, problem=(OWN[0], TrackingParams(jnp.array(-0.8))))
    assert reversed_gain.scores["controlled"].mean < reversed_gain.scores["uncontrolled"].mean
    assert reversed_gain.original == {} and np.isnan(reversed_gain.gain_kept)
    workflows.export(result.folder, tmp_path / "rig.py")
    exported = runpy.run_path(tmp_path / "rig.py")
    episode = afcjax.rollout(jax.random.key(0), *OWN, result.controller)
    for _ in range(2):
        actions = [exported["act"](observation) for observation in episode.observations]
        np.testing.assert_allclose(actions, episode.actions, atol=1e-4)
        exported["reset"]()


def test_baselines_that_always_diverge_lose_and_give_no_gain(tmp_path):
    result = workflows.control((Unstable(episode_steps=3), None), budget=20, out=tmp_path)
    scores = result.scores
    assert [scores[role].diverged for role in ("uncontrolled", "constant", "controlled")] == [8, 8, 0]
    assert np.isnan(scores["controlled"].gain(scores["uncontrolled"]).mean)


def test_discrete_actions_are_trained_by_dqn_and_a_constant_one_is_exported(tmp_path):
    problem = envs.Discretize(OWN[0], 5), OWN[1]
    result = workflows.train(problem, tmp_path / "run", episodes=2, seeds=2, settings={"hidden": (8,)})
    assert (result.label, list(result.baselines), result.scores.shape) == ("DQN", ["uncontrolled", "constant"], (2, 8))
    assert result.results["uncontrolled"].mean == pytest.approx(-8 * 0.64 / 3, rel=0.3)
    with pytest.raises(ValueError, match="baseline for these actions 'linear'"):
        workflows.train(problem, tmp_path / "other", compare=["linear"])
    afcjax.save_controller(Constant(jnp.array(3)), tmp_path / "held")
    workflows.export(tmp_path / "held", tmp_path / "rig.py", problem=problem)
    assert runpy.run_path(tmp_path / "rig.py")["act"](np.ones(1)) == 3


def test_viv_gets_its_own_operator(tmp_path, capsys):
    assert main(["control", "viv", "--method", "operator", "--budget", "60", "--out", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["method"], result["stored"], result["notes"]) == ("operator", "feedback", [])
    assert result["controlled"]["intervals"]["suppression"][0] > 0.9 > result["constant"]["suppression"]


def test_a_reward_of_ones_own_and_a_wrapper_are_replayed(tmp_path, caplog):
    def reward(readings):
        return -abs(readings.cl - 1.1) - readings.power

    env, params = envs.build("airfoil", resolution="coarse", episode_steps=6, actuators=[envs.Jet(0.1)], reward=reward)
    problem = envs.ActuatorDelay(env, 1), params
    trained = workflows.train(problem, tmp_path, episodes=1, seeds=1, compare=["uncontrolled"])
    assert trained.results["uncontrolled"].power == 0 < trained.results["controlled"].momentum_coefficient
    with pytest.raises(ValueError, match="pass reward again"):
        workflows.replay(tmp_path)
    again = workflows.replay(tmp_path, reward=reward)
    assert again.gain_kept == 1 and not caplog.records
    assert again.scores["controlled"].mean == pytest.approx(trained.scores.mean(), rel=0.25)
    workflows.problems.as_learnt(tmp_path, {"reward": lambda readings: readings.cl})
    assert "differs from the one" in caplog.text


def test_dqn_has_the_levels_that_the_registry_gives_a_problem():
    for name, levels in ("viv", 9), ("synthetic-jet", 21):
        env, params = envs.build(name)
        assert learner("dqn", envs.RateLimit(env, 0.5), params, 10)[0].levels == levels


def test_an_operator_is_evaluated_on_a_problem_file(tmp_path, capsys):
    (tmp_path / "light.toml").write_text('problem = "viv"\nreduced_velocity = 5.5\n')
    options = "--seeds", "3", "--compare", "--out", str(tmp_path / "out"), "--json"
    assert main(["evaluate", "viv", str(tmp_path / "light.toml"), *options]) == 0
    result = json.loads(capsys.readouterr().out)
    gains = np.subtract(result["returns"]["operator"], result["returns"]["uncontrolled"])
    assert gains.shape == (1, 3) and result["scores"]["operator"]["gain"] == pytest.approx(gains.mean())
    assert envs.build(tmp_path / "out" / "problem.toml")[1].reduced_velocity == 5.5
    assert jax.tree.all(jax.tree.map(np.isfinite, result["scores"]["operator"]["intervals"]))
