import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import afcjax
from afcjax.agents import Controller, Mlp, Policy


class Schedule(Controller):
    actions: jax.Array

    def act(self, key, memory, percept):
        return self.actions[percept.step], memory


@pytest.fixture(scope="module")
def short(coarse):
    return dataclasses.replace(coarse[0], episode_steps=5), coarse[1]


def assert_matches_finite_differences(function, point, step):
    gradient = jax.jit(jax.grad(function))(point)
    for direction in np.random.default_rng(0).normal(size=(3, *point.shape)):
        difference = (function(point + step * direction) - function(point - step * direction)) / (2 * step)
        assert np.vdot(gradient, direction) == pytest.approx(float(difference), rel=1e-4)


def in_double(tree):
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, complex if jnp.iscomplexobj(leaf) else float), tree)


def test_gradients_with_respect_to_actions_and_weights_match_finite_differences(short, key):
    with jax.enable_x64(True):
        env, params = short[0], in_double(short[1])
        actions = jnp.asarray(np.random.default_rng(1).uniform(-0.6, 0.6, (5, 3)))
        assert_matches_finite_differences(lambda a: afcjax.rollout(key, env, params, Schedule(a)).total, actions, 1e-7)

        policy = in_double(Policy.untrained(key, 10, Mlp((8,), 3), env.action_space(params)))
        weights, unravel = ravel_pytree(policy.weights)
        assert_matches_finite_differences(
            lambda w: afcjax.rollout(key, env, params, policy.replace(weights=unravel(w))).total,
            weights + 0.1 * jnp.sin(jnp.arange(len(weights))),
            1e-7,
        )


def test_the_gradient_at_zero_action_is_finite_and_batches(short, key):
    env, params = short
    gradient = jax.grad(lambda actions: afcjax.rollout(key, env, params, Schedule(actions)).total)
    at_zero, elsewhere = jax.jit(jax.vmap(gradient))(jnp.zeros((2, 5, 3)).at[1, :, 0].set(0.5))
    assert np.isfinite(at_zero).all()
    assert abs(at_zero).max() > 0.01
    assert abs(at_zero - elsewhere).max() > 0.01
