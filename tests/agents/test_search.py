"""The parts of `find_controller`, on problems whose best controllers are known."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy, Tracking, TrackingParams

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Periodic, Residual, forcing, stand_in
from afcjax.agents.arena import Arena, Budget, Entrant
from afcjax.agents.rig import OnRig, Rig
from afcjax.agents.waveform import waveform
from afcjax.core.evaluation import split_starts
from afcjax.core.work import episode_cost
from afcjax.envs import Box, Step, counterparts


@dataclass(frozen=True, kw_only=True)
class Swing(Toy):
    """A damped oscillator with a period of 13 steps, rewarded for its energy. Steady pushing does little."""

    episode_steps: int = 100

    def reset(self, key, params):
        state = params * jax.random.normal(key, (), jnp.complex64)
        return state.real[None], state

    def step(self, key, state, action, params):
        state = 0.9 * np.exp(2j * np.pi / 13) * state + 0.1 * action[0]
        return Step(state.real[None], state, jnp.abs(state) ** 2, jnp.array(False), jnp.array(False), {})


@dataclass(frozen=True, kw_only=True)
class Lottery(Toy):
    """The return is the action, plus luck that changes with the start and the action, as in a chaotic flow."""

    episode_steps: int = 1

    def reset(self, key, params):
        return (luck := jax.random.uniform(key, (1,))), luck

    def step(self, key, state, action, params):
        reward = action[0] + params * jnp.sin(1e3 * state[0] * action[0])
        return Step(state, state, reward, jnp.array(False), jnp.array(True), {})


def arena_of(env, params, key):
    rig = Rig.of(np.zeros(1, np.float32), 1, np.zeros(1))
    return Arena(env, params, split_starts(key, env, params)[0], rig, Budget(1000))


def test_the_forcing_search_finds_a_resonance_within_its_episodes(key):
    arena = arena_of(Swing(), 0.1, key)
    found = forcing.search(key, arena, 90)
    assert found.periodic[0].controller.period == pytest.approx(13, rel=0.04)
    square = Entrant("periodic", Periodic(np.zeros(1), np.full(1, 50.0), np.array(13.0)))
    assert arena.budget.spent <= 100
    arena.rate([square], 1)
    assert arena.gain(found.periodic[0], 1) > 0.85 * arena.gain(square) > 5 * arena.gain(found.constant[0], 1)


@pytest.mark.parametrize(("luck", "least", "most"), [(0.0, 2, 2), (1.0, 6, 8)])
def test_a_playoff_takes_more_starts_where_luck_is_large(key, luck, least, most):
    arena = arena_of(Lottery(), luck, key)
    entrants = [Entrant("constant", Constant(np.array([level]))) for level in np.linspace(0.8, 1, 5)]
    winner = arena.playoff(entrants, 8)[0]
    assert least <= len(winner.ideal) <= most and arena.is_chaotic == bool(luck)
    assert luck or winner is entrants[-1]


def test_a_cheaper_solver_is_trusted_only_where_it_agrees(key):
    cheaper = arena_of(Swing(), 0.1, key)
    found = forcing.search(key, cheaper, 20)
    same, delayed = (arena_of(env, 0.1, key) for env in (Swing(), envs.RateLimit(Swing(), 0.02)))
    assert [stand_in.carried_over(arena, cheaper, found)[1] for arena in (same, delayed)] == [True, False]


def test_a_rig_acts_as_the_wrappers_do(key):
    env, params = Tracking(episode_steps=6), TrackingParams(jnp.array(0.8))
    silent = Residual.silent(key, 1, env.action_space(params))
    weights = jax.tree.map(lambda leaf: leaf + 0.01, silent.feedback.weights)
    controller = silent.replace(feedback=silent.feedback.replace(weights=weights))
    rig = Rig.of(np.zeros(1, np.float32), 2, np.zeros(1))
    wrapped = afcjax.rollout(key, envs.ActuatorDelay(env, 2), params, controller)
    for is_on, expected in (True, wrapped), (False, afcjax.rollout(key, env, params, controller)):
        found = afcjax.rollout(key, env, params, OnRig(controller, rig.scaled(is_on)))
        np.testing.assert_allclose(found.rewards, expected.rewards, atol=1e-6)
    noisy = Rig.of(np.zeros(1), 0, np.linspace(0, 2, 2000))
    assert np.std(noisy.sensed(key, np.zeros(2000))[1:] / noisy.noise[1:]) == pytest.approx(1, abs=0.05)


def test_a_waveform_is_described_as_applied():
    env, params = envs.build("airfoil", resolution="coarse", actuators=[envs.Jet(0.3, speed=0.5)])
    # It is above zero for two thirds of the cycle, and clipped almost throughout.
    found = waveform(env, params, Periodic(np.array([50.0]), np.array([100.0]), np.array(25.0)))
    assert (found.period, found.strouhal) == pytest.approx((2.5, 0.4))
    np.testing.assert_allclose([found.mean, found.amplitude, found.duty_cycle], [[0.5 / 3], [0.5], [2 / 3]], atol=0.01)


def test_a_longer_period_keeps_the_length_of_a_pulse():
    space = Box(-1.0, 1.0, (1,))
    brief = Periodic(np.array([5.0]), np.array([6.0]), np.array(2000.0))
    waves = brief, forcing._retimed(space, brief, 1.2)
    lengths = [np.sum(wave.at(np.arange(int(wave.period))) < 0) for wave in waves]
    assert waves[1].period == pytest.approx(2400) and lengths[1] == pytest.approx(lengths[0], abs=2)


def test_counterparts_keep_the_wrappers_and_every_number():
    env, params = envs.build("airfoil", airfoil="NACA4412", actuators=[envs.Jet(0.1)], reward="track-lift")
    params = params.replace(target_lift=0.7, alpha=12.0)
    for find, resolution in (counterparts.finer, "fine"), (counterparts.cheaper, "coarse"):
        other, task = find(envs.ActuatorDelay(env, 2), params)
        assert (other.steps, other.env.solver.resolution, other.env.reward) == (2, resolution, env.reward)
        np.testing.assert_allclose([task.target_lift, task.alpha, task.camber], [0.7, 12, params.camber])
    # No coarser grid holds deep stall, and a part or a section that make did not give cannot be made again.
    assert counterparts.cheaper(env, params.replace(alpha=30.0)) is None
    assert counterparts.finer(replace(env, reward=envs.rewards.steady_lift), params) is None
    assert counterparts.finer(env, env.task("NACA0012")) is None
    assert counterparts.finer(*envs.build("viv")) is None


def test_an_episodes_cost_follows_its_grid(coarse, viv):
    assert episode_cost(*viv) < 0.002
    assert episode_cost(*coarse) == pytest.approx(64 * 40 * 60 / (96 * 64 * 100), rel=0.2)
