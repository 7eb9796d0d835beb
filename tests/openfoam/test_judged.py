"""The native solver against OpenFOAM's results for one jet, which `python benchmarks/bridge.py jets` gives."""

import functools

import jax
import numpy as np
import pytest

import afcjax
from afcjax.agents import Constant
from afcjax.envs import Jet

pytestmark = pytest.mark.slow

# The angle of attack of NACA0012 at Re 1000, the jet and its action, and then OpenFOAM's Cl, Cd and Cm.
CASES = {
    "blowing": (6.0, Jet(0.1), 1.0, (0.0113, 0.1440, -0.0216)),
    "angled": (6.0, Jet(0.3, angle=45.0), 1.0, (0.1555, 0.1366, 0.0075)),
    "lower": (6.0, Jet(0.85, "lower"), 1.0, (0.7472, 0.1360, -0.0531)),
    "sucking in stall": (20.0, Jet(0.1), -1.0, (1.3329, 0.2398, 0.0487)),
    "angled in stall": (20.0, Jet(0.1, angle=45.0), 1.0, (0.8463, 0.4148, -0.0900)),
}
MISSES = {"blowing": pytest.mark.xfail(reason="the jet all but cancels the lift, and 5% of what is left is 0.0006")}


@functools.cache
def native(name):
    alpha, jet, action, _ = CASES[name]
    env, params = afcjax.make("airfoil", alpha=alpha, actuators=[jet], episode_steps=600)
    info = afcjax.rollout(jax.random.key(0), env, params, Constant(np.array([action]))).info
    return [np.average(info[force][240:], weights=np.hanning(360)) for force in ("cl", "cd", "cm")]


@pytest.mark.parametrize("name", [pytest.param(name, marks=MISSES.get(name, ())) for name in CASES])
def test_the_lift_is_within_five_percent(name):
    assert native(name)[0] == pytest.approx(CASES[name][3][0], rel=0.05)


def test_the_lift_that_blowing_cancels_is_as_near_zero():
    assert native("blowing")[0] == pytest.approx(CASES["blowing"][3][0], abs=0.01)


@pytest.mark.parametrize("name", CASES)
def test_the_drag_is_within_five_percent_and_the_moment_within_a_hundredth(name):
    _, cd, cm = CASES[name][3]
    assert native(name)[1] == pytest.approx(cd, rel=0.05)
    assert native(name)[2] == pytest.approx(cm, abs=0.01)
