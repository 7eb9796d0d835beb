"""Plain functions as controllers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock

import afcjax
from afcjax.agents import LiveController
from afcjax.core import episodes

pytestmark = pytest.mark.usefixtures("quick_compilation")

ENV = Clock(episode_steps=3)


def actions(key, function):
    return afcjax.rollout(key, ENV, 1.0, function).actions[:, 0]


def test_functions_share_a_compilation_and_read_the_present_numbers(key):
    settings = {"gain": 0.0, "offset": np.zeros(1)}

    def law(observation):
        return jax.nn.relu(settings["gain"] * observation) + settings["offset"]

    actions(key, law)
    compiled = episodes._run._cache_size()
    for gain in 0.1, 0.3:
        settings["gain"] = gain
        settings["offset"] += 1
        expected = gain * np.arange(3) + settings["offset"]
        np.testing.assert_allclose(actions(key, law), expected, rtol=1e-6)
        np.testing.assert_allclose(actions(key, lambda observation: law(observation)), expected, rtol=1e-6)
    assert episodes._run._cache_size() == compiled


def test_an_array_inside_a_jitted_function_is_not_taken_for_an_earlier_one(key):
    for gains in np.ones(1), np.full(1, 2.0):
        law = jax.jit(lambda observation, gains=gains: jnp.where(observation > 1, 0.5, gains * observation))
        np.testing.assert_allclose(actions(key, law), [0, gains[0], 0.5])


def test_grad_and_vmap_reach_what_a_function_closes_over(key):
    def total(gain):
        return actions(key, lambda observation: gain**2 * observation).sum()

    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(total)))(jnp.array([1.0, 2.0])), [6, 12])


def test_a_live_controller_takes_a_function_and_what_cannot_be_traced_is_refused(key):
    assert LiveController(lambda observation: [observation.sum(), 9], 2, 2).begin([0.25, 0.5]).tolist() == [0.75, 1]
    for function in np.tanh, lambda observation: observation if observation[0] > 0 else -observation:
        with pytest.raises(ValueError, match=r"jax\.numpy"):
            actions(key, function)
    with pytest.raises(ValueError, match="controller must be"):
        actions(key, 0.5)
