import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from afcjax.batching import in_groups
from afcjax.envs import stack_tasks
from afcjax.runs import spread

pytestmark = pytest.mark.usefixtures("quick_compilation")


def plain(key, pair, scale):
    return {"y": scale * pair[0] @ pair[1] + jax.random.uniform(key), "same": jnp.arange(2)}


@pytest.mark.parametrize(("outer", "inner", "width"), [(1, 1, 4), (3, 7, 4), (2, 8, 4), (5, 2, 1), (1, 9, 16)])
def test_nested_batches_of_any_size_equal_plain_vmap(outer, inner, width, key):
    random = np.random.default_rng(outer)
    arguments = (
        jax.random.split(key, inner),
        (random.normal(size=(outer, 3)), random.normal(size=(outer, inner, 3))),
        2.0,
    )

    def nested(function):
        return jax.jit(jax.vmap(jax.vmap(function, (0, (None, 0), None)), (None, (0, 0), None)))(*arguments)

    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), nested(in_groups(plain, width)), nested(plain)
    )


def test_a_batch_uses_every_device_unless_they_are_shared_out_already():
    doubled = jax.vmap(in_groups(lambda x: 2 * x, 2))
    count = 4 * jax.local_device_count()
    assert len(jax.jit(doubled)(np.ones(count)).devices()) == jax.local_device_count()
    np.testing.assert_array_equal(spread(Partial(doubled), np.ones((3, count))), 2)


def test_derivatives_pass_through():
    cubed = jax.vmap(in_groups(lambda x: x**3, 2))
    np.testing.assert_allclose(jax.grad(lambda x: cubed(x).sum())(jnp.arange(5.0)), 3 * np.arange(5) ** 2)


def test_tasks_stack_alike_on_the_host_and_under_tracing():
    def stacked(value):
        return stack_tasks([{"gain": value, "rate": 0.5}, {"gain": 2 * value, "rate": 1.0}])

    chex.assert_trees_all_equal(stacked(jnp.ones(3)), jax.jit(stacked)(jnp.ones(3)), strict=True)
