"""An accelerator's code gives a CPU's results, and every main program lowers for a GPU and a TPU."""

import dataclasses
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax import distill, dqn, gradient, ppo, sac
from afcjax.agents import Constant, Periodic, baselines, learning, rollout
from afcjax.agents.widths import episodes_at_once, widened
from afcjax.envs import Discretize, build
from afcjax.platforms import as_on, has_hopper
from afcjax.solvers.conformal import Grid, Mesh, resolutions
from afcjax.solvers.conformal.incompressible import kernel, transport

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]


def on_both(function, *arguments):
    for platform in "cpu", "accelerator":
        with as_on(platform):
            result = jax.jit(function)(*arguments)
        yield result


def test_a_batch_of_flows_and_its_gradient_are_the_same_on_both(coarse, key):
    env, params = dataclasses.replace(coarse[0], episode_steps=6), coarse[1].replace(sensor_noise=0.05)

    def episode(mean):
        run = rollout(key, env, params, Periodic(mean, jnp.array([0.3, -0.3, 0.0]), jnp.array(5.0)))
        return run.total, (run.next_observations, run.info["cl"], run.info["cd"])

    def results(means):
        return jax.vmap(episode)(means), jax.grad(lambda mean: episode(mean)[0])(means[0])

    cpu, accelerator = on_both(results, jnp.array([[-0.6, 0.1, 0.5], [0.4, -0.7, 0.2]]))
    assert np.abs(cpu[1]).min() > 0.01
    chex.assert_trees_all_close(cpu, accelerator, rtol=1e-3, atol=2e-4)


def test_learning_is_the_same_on_both(viv, key):
    (env, params), config = viv, ppo.Config(episodes=3, epochs=2)
    train = jax.vmap(lambda key: ppo.train(key, env, params, config).controller(jnp.full(6, 0.3)))
    cpu, accelerator = on_both(train, jax.random.split(key, 3))
    assert np.abs(cpu).max() > 0.01
    np.testing.assert_allclose(cpu, accelerator, atol=1e-3)


def transport_inputs(grid, flows):
    """Viscosities, areas, streamfunctions, sources and vorticities, with strong blowing and suction at the wall."""
    random = np.random.default_rng(0)
    stream, vorticity = random.normal(size=(2, flows, grid.rays * grid.rings)).astype(np.float32)
    viscosity = np.geomspace(1e-3, 1e-2, flows, dtype=np.float32)
    source = random.normal(0, 20, flows).astype(np.float32)
    return viscosity, Mesh.of_cylinder(grid).areas.ravel(), stream, source, vorticity


def stepped(form, grid):
    return lambda viscosity, areas, *fields: form(grid, 0.01, viscosity, areas)(*fields)


def test_the_kernel_equals_the_plain_step_when_interpreted():
    from jax.experimental.pallas import mosaic_gpu

    if jax.__version_info__ < (0, 11) or jax.default_backend() != "cpu":
        pytest.skip("the interpreter needs jax 0.11, and is for a CPU")
    grid = Grid(24, 16, 1.2, 3.0)
    viscosity, areas, stream, source, vorticity = transport_inputs(grid, 1)
    inputs = viscosity[0], areas, stream[0], source[0], vorticity[0]
    with mosaic_gpu.force_gpu_interpret_mode(mosaic_gpu.InterpretGPUParams()):
        found = jax.jit(stepped(kernel.fused, grid))(*inputs)
    chex.assert_trees_all_close(found, jax.jit(stepped(transport.looped, grid))(*inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not has_hopper(), reason="needs an H100 or its like")
@pytest.mark.parametrize("resolution", ["coarse", "standard"])
@pytest.mark.parametrize("table", [resolutions.AIRFOIL, resolutions.CYLINDER], ids=["airfoil", "cylinder"])
def test_the_kernel_equals_the_plain_step_every_time(table, resolution):
    grid = table[resolution][0].solver.grid
    inputs = transport_inputs(grid, 500)
    fused, plain = (
        jax.jit(jax.vmap(stepped(form, grid), (0, None, 0, 0, 0))) for form in (kernel.fused, transport.looped)
    )
    first = fused(*inputs)
    chex.assert_trees_all_close(first, plain(*inputs), rtol=1e-4, atol=1e-4)
    # A missing barrier would show as a result that changes.
    for _ in range(20):
        chex.assert_trees_all_equal(fused(*inputs), first)


def episodes_of(name, **options):
    env, params = build(name, episode_steps=2, **options)

    def episode(key, params):
        return rollout(key, env, params, Constant(env.action_space(params).sample(key))).total

    return episode, jax.eval_shape(env.prepare, params)


def training_of(config, levels=None):
    env, params = build("viv", episode_steps=8)
    acts_in = Discretize(env, levels) if levels else env
    return lambda key, params: learning.train(key, acts_in, params, config).returns, jax.eval_shape(env.prepare, params)


def learning_in_context():
    (env, params), operator = build("viv"), distill.pretrained("viv")
    return lambda key, params: distill.evaluate(key, operator, env, params).returns, jax.eval_shape(env.prepare, params)


PROGRAMS = {
    "airfoil": lambda: episodes_of("airfoil", resolution="coarse"),
    "cylinder": lambda: episodes_of("cylinder", resolution="coarse"),
    "synthetic-jet": lambda: episodes_of("synthetic-jet", resolution="coarse"),
    "ppo": lambda: training_of(ppo.Config(episodes=2)),
    "sac": lambda: training_of(sac.Config(episodes=2)),
    "dqn": lambda: training_of(dqn.Config(episodes=2), levels=3),
    "gradient": lambda: training_of(gradient.Config(episodes=2)),
    "operator": learning_in_context,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_batch_lowers_for_accelerators_whole_and_without_conditionals(name, key):
    function, params = PROGRAMS[name]()
    traced = jax.jit(jax.vmap(function, (0, None))).trace(jax.random.split(key, 74), params)
    for platform in "cuda", "tpu":
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "tensor<74x" in text
        # What `by_platform` leaves is a choice among constants and a case of one branch, which the compiler inlines.
        assert not re.search(r"stablehlo\.if|\}, \{\n(?!.*constant dense<0> : tensor<i32>\n.*return)", text)
        # A CPU would loop over groups of 37 for two devices, of 15 for `viv`, or over single flows.
        assert not re.search(r"tensor<(37|15)x", text)
        assert name not in ("airfoil", "cylinder") or re.search(r"dot_general.*74x\d+x\d+xf32", text)


def test_budgets_are_spent_in_wide_batches_only_on_an_accelerator(viv):
    with as_on("cpu"):
        assert episodes_at_once(*viv) == 1
        assert baselines.trials(*viv) == (20, 2, 2)
    with as_on("accelerator"):
        assert episodes_at_once(*viv) == 32
        assert baselines.trials(*viv) == (32, 32, 32)


@pytest.mark.parametrize(("episodes", "width"), [(3, 1), (199, 1), (1000, 10), (3200, 32), (100_000, 32), (10_007, 1)])
def test_a_widened_learner_keeps_its_episodes_and_enough_updates(episodes, width):
    config = widened(ppo.Config(episodes=episodes), updates=100, most=32)
    assert (config.episodes, config.episodes_per_update) == (episodes, width)
