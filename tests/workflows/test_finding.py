"""`find_controller` on small problems whose best controllers are known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy

import afcjax
from afcjax import envs
from afcjax.agents import Constant
from afcjax.envs import Box, Step
from afcjax.platforms import as_on


@dataclass(frozen=True, kw_only=True)
class Drift(Toy):
    """The action must match a slow wave of unknown phase, so only feedback gains. `params` is the readings' unit.

    The best return is zero, and no control loses a quarter a step.
    """

    episode_steps: int = 40
    kind: str = "smooth"

    def action_space(self, params):
        return Box(-1.0, 2.0, (1,))

    def reset(self, key, params):
        phase = jax.random.uniform(key, maxval=2 * np.pi)
        return params * jnp.sin(phase)[None], phase

    def step(self, key, state, action, params):
        if self.kind == "opaque":
            action = jax.pure_callback(np.copy, action, action, vmap_method="broadcast_all")
        if self.kind == "stepped":
            action = jnp.round(20 * action) / 20
        phase = state + 0.1
        reward = -((action[0] - jnp.sin(phase) / np.sqrt(2)) ** 2)
        return Step(params * jnp.sin(phase)[None], phase, reward, jnp.array(False), jnp.array(False), {})


def share_of_the_best(found, role="controlled"):
    off = found.scores["uncontrolled"]
    return (found.scores | found.checks)[role].gain(off).mean / -off.mean


def test_feedback_is_learnt_in_any_units_within_the_budget_and_holds_on_a_rig(key, tmp_path):
    env = Drift()
    for unit in 1e-3, 1e3:
        found = afcjax.find_controller(key, env, unit, budget=200)
        assert (found.method, found.stored, found.notes) == ("gradient", "feedback", [])
        assert 170 < found.episodes <= 200
        assert min(share_of_the_best(found), share_of_the_best(found, "on_rig")) > 0.8
        assert max(share_of_the_best(found, role) for role in ("constant", "periodic", "blind")) < 0.3
        assert found.rig.noise == pytest.approx(0.05 * unit / np.sqrt(2), rel=0.5)
    afcjax.save_controller(found.controller, tmp_path / "stored")
    stored = {"stored": afcjax.load_controller(tmp_path / "stored")}
    again = afcjax.evaluate(key, env, unit, stored, found.starts)["stored"]
    np.testing.assert_allclose(again.returns, found.scores["controlled"].returns, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["opaque", "stepped"])
def test_without_a_gradient_ppo_learns_the_feedback(key, kind):
    found = afcjax.find_controller(key, Drift(kind=kind), 1.0, budget=400)
    assert found.method == "ppo" and share_of_the_best(found) > 0.7


@pytest.mark.slow
def test_an_accelerator_spends_its_budget_on_wide_batches(key):
    with as_on("accelerator"):
        found = afcjax.find_controller(key, Drift(), 1.0, budget=3000)
    assert found.method == "gradient" and share_of_the_best(found) > 0.8 and found.episodes <= 3000


@pytest.mark.slow
def test_discrete_actions_get_dqn(key):
    found = afcjax.find_controller(key, envs.Discretize(Drift(), 7), 1.0, episodes=150)
    assert (found.method, list(found.scores)) == ("dqn", ["uncontrolled", "constant", "feedback", "controlled"])
    assert share_of_the_best(found) > 0.6


@dataclass(frozen=True, kw_only=True)
class Slope(Toy):
    episode_steps: int = 4

    def reset(self, key, params):
        return jnp.zeros(1), ()

    def step(self, key, state, action, params):
        return Step(
            jnp.zeros(1), (), jnp.minimum(params * action[0], action[0] + 1), jnp.array(False), jnp.array(False), {}
        )


@pytest.mark.slow
@pytest.mark.parametrize(("slope", "method", "action"), [(0.5, "constant", 1.0), (0.0, "uncontrolled", 0.0)])
def test_of_equals_the_simplest_wins(key, slope, method, action):
    found = afcjax.find_controller(key, Slope(), slope, budget=60)
    assert found.method == found.stored == method and type(found.controller) is Constant
    assert found.controller.action == action and found.scores["controlled"].mean == 4 * slope


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": 5}, "budget must be a whole number, 20 or more"),
        ({"budget": 1e3}, "budget must be a whole number"),
        ({"episodes": 0}, "episodes"),
        ({"delay": -1}, "delay"),
        ({"delay": 0.5}, "delay"),
        ({"noise": float("nan")}, "noise"),
        ({"method": "guess"}, "method"),
        ({"method": "ppo", "operator": "mine"}, "an operator was given"),
        ({"method": "operator"}, "the operator was trained for"),
    ],
)
def test_bad_settings_are_named(key, settings, cause):
    with pytest.raises(ValueError, match=cause):
        afcjax.find_controller(key, Drift(), 1.0, **settings)
