"""From an environment of one's own to its report and its frames."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock, Toy

import afcjax
from afcjax.agents import Constant
from afcjax.envs import Step
from afcjax.gym.rendering import frame
from afcjax.report import write_page
from afcjax.snapshot import Snapshot
from afcjax.workflows import reporting

SQUARE = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 4


@dataclass(frozen=True, kw_only=True)
class Lift(Toy):
    """A square rises by the action, in a field equal to its height. It ends above 1, and diverges below -1."""

    def reset(self, key, params):
        return jnp.zeros(1), jnp.zeros(())

    def step(self, key, state, action, params):
        height = state + action[0]
        info = {"height": height, "diverged": height < -1, "pair": jnp.ones(2)}
        return Step(height[None], height, height, abs(height) > 1, jnp.array(False), info)

    def snapshot(self, state, params):
        fields = {"vorticity": jnp.full(4, state), "unused": jnp.ones(4)}
        return Snapshot(20 * SQUARE, np.arange(4)[None], fields, (SQUARE + 1j * state,))


def test_episodes_are_shown_up_to_their_end(tmp_path):
    env = Lift(episode_steps=6)
    levels = {"uncontrolled": 0.0, "constant": -0.4, "controlled": 0.3}
    controllers = {role: Constant(jnp.array([level])) for role, level in levels.items()}
    record, keep = reporting.filming(env, None)
    scores = afcjax.evaluate(jax.random.key(0), env, None, controllers, 2, record=record, keep=keep)
    report = reporting.control_report("Lift", "ppo", [], 0, env, None, np.ones(2), scores, np.array([-0.4]))
    assert [(len(case.time), len(case.frame_times)) for case in report.cases.values()] == [(6, 6), (3, 2), (4, 4)]
    assert [case.diverged_at for case in report.cases.values()] == [np.inf, 3, np.inf]
    case = report.controlled
    assert (list(case.histories), list(case.film.fields), report.action_limit) == (["height"], ["vorticity"], 1)
    np.testing.assert_allclose(case.film.outlines[0].mean(axis=1), [0.3j, 0.6j, 0.9j, 1.2j], atol=1e-6)
    write_page(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<h3>height</h3>" in page and "2 of 2 diverged" in page and "Cl and Cd" not in page


def test_frames_keep_their_view_as_the_body_moves():
    env = Lift(episode_steps=6)
    low, high = (frame(env, None, jnp.array(height)) for height in (-0.2, 0.2))
    rows = [np.flatnonzero((pixels == [0xD5, 0xD9, 0xE0]).all(axis=-1).any(axis=1)).mean() for pixels in (low, high)]
    assert low.shape == (400, 600, 3) and 100 < rows[0] - rows[1] < 140
    with pytest.raises(ValueError, match="a Clock cannot be drawn"):
        frame(Clock(episode_steps=2), 1.0, jnp.zeros((), int))
