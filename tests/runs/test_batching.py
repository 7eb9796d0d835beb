import os

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from afcjax.batching import WAIT_FLAG, in_groups, in_turn
from afcjax.envs import stack_tasks
from afcjax.platforms import as_on
from afcjax.runs import memory, spread

pytestmark = pytest.mark.usefixtures("quick_compilation")


def plain(key, pair, scale):
    return {"y": scale * pair[0] @ pair[1] + jax.random.uniform(key), "same": jnp.arange(2)}


@pytest.mark.parametrize(("outer", "inner", "width"), [(1, 1, 4), (3, 7, 4), (2, 8, 4), (5, 2, 1), (1, 9, 16)])
@pytest.mark.parametrize("platform", ["cpu", "accelerator"])
def test_nested_batches_of_any_size_equal_plain_vmap(platform, outer, inner, width, key):
    random = np.random.default_rng(outer)
    arguments = (
        jax.random.split(key, inner),
        (random.normal(size=(outer, 3)), random.normal(size=(outer, inner, 3))),
        2.0,
    )

    def nested(function):
        return jax.jit(jax.vmap(jax.vmap(function, (0, (None, 0), None)), (None, (0, 0), None)))(*arguments)

    with as_on(platform):
        for function in in_groups(plain, width), in_turn(plain):
            chex.assert_trees_all_close(nested(function), nested(plain), atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU shares a batch among its devices")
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


def test_devices_wait_for_each_other_only_where_that_cannot_kill_the_process(monkeypatch):
    def waits():
        uneven = np.ones(2 * jax.local_device_count() + 1)
        program = jax.jit(jax.vmap(in_groups(jnp.sin, 2))).lower(uneven).compile().as_text()
        return "all-" in program or "collective-" in program

    assert WAIT_FLAG in os.environ["XLA_FLAGS"]
    assert waits() == (jax.default_backend() == "cpu" and jax.local_device_count() > 1)
    monkeypatch.setenv("XLA_FLAGS", "")
    assert not waits()


def rounds_of(function, count, **options):
    sizes = []
    with as_on("accelerator"):
        results = spread(Partial(function), np.arange(count, dtype=np.float32), sizes.append, **options)
    return results, sizes


def test_an_accelerator_takes_thousands_of_light_items_at_once():
    results, sizes = rounds_of(jnp.square, 3000, width=16)
    assert sizes == [3000]
    np.testing.assert_array_equal(results, np.arange(3000) ** 2)


def test_work_on_the_host_keeps_to_its_width_on_an_accelerator():
    widths = []

    def host(values):
        widths.append(np.size(values))
        return 2 * np.asarray(values)

    def doubled(value):
        return jax.pure_callback(host, jax.ShapeDtypeStruct((), jnp.float32), value, vmap_method="broadcast_all")

    np.testing.assert_array_equal(rounds_of(doubled, 65, width=4)[0], 2 * np.arange(65))
    with as_on("accelerator"):
        np.testing.assert_array_equal(jax.jit(jax.vmap(in_groups(doubled, 4)))(jnp.arange(65.0)), 2 * np.arange(65))
    assert max(widths) == 4


def median_of_a_megabyte(value):
    return jnp.sort(jnp.sin(jnp.arange(250_000.0)) + value)[125_000]


def test_rounds_fit_the_memory_of_an_accelerator(monkeypatch):
    monkeypatch.setattr(memory, "device_bytes", lambda: 12e6)
    results, sizes = rounds_of(median_of_a_megabyte, 30 * jax.device_count())
    assert 2 <= max(sizes) / jax.device_count() <= 12
    np.testing.assert_allclose(results, np.arange(len(results)), atol=1e-3)
    monkeypatch.setattr(memory, "device_bytes", lambda: 5e5)
    with pytest.raises(ValueError, match="one task needs"):
        rounds_of(median_of_a_megabyte, 4)


def test_a_budget_counts_working_memory_on_a_cpu():
    devices, sizes = jax.device_count(), []
    with as_on("cpu"):
        budget = memory.Budget(1.25 + 0.006 * devices, held=0)
        spread(Partial(median_of_a_megabyte), np.zeros(16 * devices, np.float32), sizes.append, 16, budget=budget)
        assert max(sizes) <= 6 * devices
        with pytest.raises(ValueError, match=r"memory must be at least 1\.3 GB"):
            spread(Partial(median_of_a_megabyte), np.zeros(1, np.float32), budget=memory.Budget(1.2501, held=0))
