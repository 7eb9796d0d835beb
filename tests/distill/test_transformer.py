import dataclasses
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax.agents import Constant, History, rollout
from afcjax.distill import Architecture, attention
from afcjax.distill.examples import examples, rewired
from afcjax.distill.transformer import Cache, Transformer
from afcjax.envs import Box
from afcjax.envs.families import Rewired, drawn_wiring
from afcjax.platforms import as_on

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(
    "architecture", [Architecture(16, 2, 2, 30), Architecture(8, 1, 4, 70, changes=0, head="plain")], ids=str
)
def test_cached_decoding_equals_the_windowed_full_pass(key, architecture):
    model, tokens = Transformer(architecture, 3), jax.random.normal(key, (3 * architecture.context + 1, 5))
    random = np.random.default_rng(0)
    weights = jax.tree.map(
        lambda leaf: jnp.asarray(random.normal(0, 0.5, leaf.shape)), jax.eval_shape(model.init, key, tokens)
    )
    _, stepwise = jax.lax.scan(
        lambda cache, token: model.apply(weights, token[None], cache)[::-1], Cache.empty(architecture, 5), tokens
    )
    whole = jax.jit(model.apply)(weights, tokens)[0].actions
    assert whole.std(axis=0).min() > 0.01
    np.testing.assert_allclose(stepwise.actions[:, 0], whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("platform", "context"), [("cpu", 70), ("accelerator", 70), ("accelerator", 80)])
def test_attention_in_parts_has_the_values_and_gradients_of_the_plain_form(key, platform, context):
    inputs = jax.random.normal(key, (3, 4, 151, 6))

    def plain(queries, keys, values):
        ages, slopes = np.subtract.outer(*2 * [np.arange(151)])[None], np.geomspace(0.5, 1 / context, 4)[:, None, None]
        bias = np.where((ages >= 0) & (ages < context), -slopes * ages, -np.inf)
        return jax.nn.softmax(queries @ keys.swapaxes(1, 2) + bias) @ values

    with as_on(platform):
        found, expected = (
            jax.jit(jax.value_and_grad(lambda inputs, attend=attend: jnp.sin(attend(*inputs)).sum()))(inputs)
            for attend in (partial(attention.attend, context), plain)
        )
    chex.assert_trees_all_close(found, expected, atol=1e-4, rtol=1e-4)


def test_wirings_are_every_signed_permutation_that_the_bounds_allow(key):
    keys = jax.random.split(key, 2000)
    for low, count in (-1.0, 48), (0.0, 6):
        wirings = np.array(jax.vmap(lambda key, low=low: drawn_wiring(key, Box(low, 1.0, (3,))))(keys)) + 0
        assert len(np.unique(wirings, axis=0)) == count
        np.testing.assert_array_equal(wirings @ wirings.swapaxes(1, 2), np.broadcast_to(np.eye(3), wirings.shape))


def test_a_rewired_history_is_the_history_of_the_rewired_task(key, coarse):
    env, params = dataclasses.replace(coarse[0], episode_steps=5), coarse[1]
    wiring, action = jnp.array([[0.0, 0, 1], [-1, 0, 0], [0, 1, 0]]), jnp.array([0.9, -0.2, 0.4])

    def tokens(wiring, action):
        run = jax.tree.map(lambda leaf: leaf[None], rollout(key, Rewired(env), (params, wiring), Constant(action)))
        return examples(History.of(run, run.valid, env.action_space(params), run.actions), None).tokens

    np.testing.assert_allclose(rewired(tokens(jnp.eye(3), wiring @ action), wiring), tokens(wiring, action), atol=1e-6)
    np.testing.assert_allclose(env.effect(params.replace(wiring=wiring), action), env.effect(params, wiring @ action))
