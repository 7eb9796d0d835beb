"""`afcjax.evaluate`: its statistics, its rule for a diverged episode, and what it accepts."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from optional import imported
from toys import Toy, Tracking, TrackingParams

import afcjax
from afcjax.agents import Constant, Periodic, spread_starts
from afcjax.core.evaluation import split_starts
from afcjax.core.scores import best
from afcjax.envs import Discretize, Step

pytestmark = pytest.mark.usefixtures("quick_compilation")


@dataclass(frozen=True, kw_only=True)
class Phases(Toy):
    """It starts in one of 16 stored states and earns the action times that. Blowing hard diverges in the worst."""

    episode_steps: int = 2

    def reset(self, key, params):
        phase_key, noise_key = jax.random.split(key)
        state = jax.random.randint(phase_key, (), -8, 8).astype(float)
        return state + params * jax.random.normal(noise_key, (1,)), state

    def step(self, key, state, action, params):
        info = {"diverged": (action[0] > 0.9) & (state < -4), "effort": action[0] ** 2}
        return Step(state[None], state, (10 + state) * (1 + action[0]), info["diverged"], jnp.array(False), info)

    def summarize(self, params, info):
        return {"power": info["effort"].mean()}


def held(*actions):
    return Constant(jnp.array(actions, float))


def test_scores_are_those_of_rollouts_with_students_intervals(key):
    env = Tracking(episode_steps=4)
    params = TrackingParams(jnp.array(0.8))
    starts = jax.random.split(key, 5)
    controllers = {"off": held(0), "mine": lambda observation: 0.5 * (observation - 5)}
    scores = afcjax.evaluate(key, env, params, controllers, starts, record=lambda state: state[1])
    off, mine = (
        jax.vmap(lambda start, each=each: afcjax.rollout(start, env, params, each).total)(starts)
        for each in controllers.values()
    )
    np.testing.assert_allclose([scores["off"].returns, scores["mine"].returns], [off, mine], rtol=1e-5)
    assert scores["mine"].std == pytest.approx(float(np.std(mine, ddof=1)), rel=1e-4)
    assert scores["mine"].interval == pytest.approx(scipy.stats.ttest_1samp(mine, 0).confidence_interval(), rel=1e-4)
    paired = scipy.stats.ttest_rel(mine, off).confidence_interval()
    assert scores["mine"].gain(scores["off"]).interval == pytest.approx(paired, rel=1e-4)
    np.testing.assert_array_equal(scores["off"].episodes.recorded, 5 * [[1, 2, 3, 4]])


def test_diverging_never_flatters(key):
    scores = afcjax.evaluate(key, Phases(), 0.0, {"reckless": held(1), "off": held(0), "poor": held(-0.5)}, 16)
    reckless, off = scores["reckless"], scores["off"]
    assert reckless.diverged == 4 and np.nanmin(reckless.returns) > off.mean
    assert np.isnan([reckless.mean, reckless.power, *reckless.interval]).all()
    assert np.isnan([reckless.gain(off).mean, off.gain(reckless).mean]).all()
    assert best(scores) == "off" and best({name: scores[name] for name in ("reckless", "poor")}) == "poor"
    assert "4 diverged" in repr(reckless)
    assert (scores["poor"].power, scores["poor"].gain(off, "power").mean) == (0.25, 0.25)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_repeated_starts_do_not_narrow_the_interval(key, noise):
    every_state = scipy.stats.ttest_1samp(2 * (10 + np.arange(-8, 8)), 0).confidence_interval()
    score = afcjax.evaluate(key, Phases(), noise, {"off": held(0)}, 128)["off"]
    assert np.ptp(score.interval) == pytest.approx(np.ptp(every_state))


def test_choosing_and_reporting_share_no_start(key):
    choosing, reported = split_starts(key, Phases(), 0.0)
    states = [Phases().reset(jax.random.split(start)[0], 0.0)[1].item() for start in (*choosing, *reported)]
    assert (len(choosing), len(reported), len(set(states))) == (8, 8, 16)


def test_spread_starts_do_not_favour_extremes(key):
    # With this noise the first observation is normal. The eight farthest apart of 128 have a variance near 3.
    starts = jnp.concatenate([spread_starts(each, Phases(), 1e3, 8) for each in jax.random.split(key, 40)])
    first = jax.vmap(lambda start: Phases().reset(jax.random.split(start)[0], 1e3)[0])(starts)
    assert np.var(first / 1e3) == pytest.approx(1, abs=0.15)


def test_stacked_controllers_are_a_sample_of_their_own(key):
    seeds = held([0.1], [0.2], [0.6])
    scores = afcjax.evaluate(key, Phases(), 0.0, {"off": held(0), "seeds": seeds}, 16, stacked=["seeds"])
    assert scores["seeds"].returns.shape == (3, 16)
    assert scores["seeds"].std == pytest.approx(19 * np.std([0.1, 0.2, 0.6], ddof=1))
    gain = scores["seeds"].gain(scores["off"])
    assert gain.mean == pytest.approx(19 * 0.3)
    assert gain.margin > np.ptp(scipy.stats.ttest_1samp([1.9, 3.8, 11.4], 0).confidence_interval()) / 2
    assert max(map(len, repr(scores["seeds"]).splitlines())) <= 80


def test_a_wrapper_with_discrete_actions(key):
    controllers = {"off": Constant(jnp.array(1)), "down": lambda observation: jnp.array(0)}
    scores = afcjax.evaluate(key, Discretize(Phases(), 3), 0.0, controllers, 16)
    assert [(score.mean, score.power) for score in scores.values()] == [(19, 0), (0, 1)]


@pytest.mark.slow
def test_a_gymnax_environment(key):
    env, params = imported("gymnax", least_major=1).make("CartPole-v1")
    controllers = {"left": Constant(jnp.array(0)), "upright": lambda seen: (seen[2] + 0.5 * seen[3] > 0).astype(int)}
    scores = afcjax.evaluate(key, env, params, controllers)
    assert scores["left"].mean < 12 and scores["upright"].gain(scores["left"]).interval[0] > 100


@pytest.mark.parametrize(
    ("controllers", "options", "cause"),
    [
        (held(0), {}, "controllers must be a dictionary"),
        ({"a": "ppo"}, {}, "controller must be"),
        ({"a": held(0)}, {"starts": 0}, "starts must be"),
        ({"a": held(0)}, {"starts": [1, 2]}, "starts must be"),
        ({"a": held(0)}, {"starts": jax.random.key(0)}, "starts must be"),
        ({"a": held(0)}, {"stacked": ["b"]}, "unknown stacked controller 'b'"),
        ({"a": held(0, 0)}, {}, r"shape \(1,\), not \(2,\)"),
        ({"a": Periodic(jnp.zeros(()), 1.0, 3.0)}, {}, r"shape \(1,\), not \(\)"),
    ],
)
def test_bad_input_is_named(key, controllers, options, cause):
    with pytest.raises(ValueError, match=cause):
        afcjax.evaluate(key, Phases(), 0.0, controllers, **options)


def test_a_gain_needs_the_same_starts(key):
    one, other = (afcjax.evaluate(each, Phases(), 0.0, {"a": held(0)}, 16)["a"] for each in jax.random.split(key))
    with pytest.raises(ValueError, match="same starts"):
        one.gain(other)
