"""The contract that every learner keeps, and what each can solve."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from toys import Clock, Tracking, TrackingParams

import afcjax
from afcjax import baselines, dqn, gradient, ppo, sac
from afcjax.agents import layers, learning
from afcjax.agents.optimizers import Optimizer
from afcjax.envs import Discretize, stack_tasks
from afcjax.runs import take

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

LEARNERS = {"ppo": ppo, "sac": sac, "gradient": gradient, "dqn": dqn}
SHORT = {
    "viv": {},
    "airfoil": {"resolution": "coarse"},
    "cylinder": {"resolution": "coarse"},
}


def suited(learner, env, levels=3):
    return Discretize(env, levels) if learner is dqn else env


@pytest.fixture(scope="module", params=SHORT)
def problem(request):
    return afcjax.make(request.param, episode_steps=8, **SHORT[request.param])


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_every_learner_runs_on_every_environment(learner, problem, key, tmp_path):
    env, params = suited(learner, problem[0]), problem[1]
    result = learner.train(key, env, params, learner.Config(episodes=3, hidden=(8,), all_metrics=True), record=True)
    space, history, controller = env.action_space(params), result.history, result.controller
    chex.assert_shape([result.returns, *result.metrics.values()], (3,))
    chex.assert_shape([history.actions, history.means], (3, 8, *space.shape))
    chex.assert_tree_all_finite((result.returns, result.metrics, controller))
    np.testing.assert_allclose(history.rewards.sum(axis=1), result.returns, rtol=1e-5)
    np.testing.assert_array_equal(space.clip(history.actions), history.actions)
    assert np.ptp(controller.outputs(history.observations), axis=1).max() > 0
    afcjax.save_controller(controller, tmp_path)
    chex.assert_trees_all_equal(afcjax.load_controller(tmp_path), controller)


def tracking(gain=0.8, scale=1.0, breaks_at=-1.0):
    return TrackingParams(jnp.asarray(gain), jnp.asarray(scale), jnp.asarray(breaks_at))


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_a_batch_finds_known_optima_resumes_exactly_and_survives_a_diverged_task(learner, key):
    env, config = suited(learner, Tracking(episode_steps=40), 21), learner.Config(episodes=150, discount=0.0)
    configs = stack_tasks([config, config, config, config.replace(learning_rate=0.0)])
    tasks = stack_tasks([tracking(), tracking(-0.5, scale=1000.0), tracking(breaks_at=7.0), tracking()])
    keys, signals = jax.random.split(key, 4), jnp.linspace(-0.8, 0.8, 9)[:, None]
    start = jax.vmap(learning.start, (0, None, 0, 0))(keys, env, tasks, configs)
    train = jax.jit(jax.vmap(lambda task, config, state: learner.train(key, env, task, config, state)))

    def learn(tasks, state, pace=1.0):
        paced = configs.replace(learning_rate=pace * configs.learning_rate)
        return jax.device_get(train(tasks, paced, jax.device_get(state)))

    first = learn(tasks, start)
    # At its full rate, a learner on such short episodes goes on jittering about the optimum.
    result = learn(tasks, first.state, pace=0.3)
    assert result.state.updates.tolist() == 4 * [300]
    for row in 0, 1:
        actions = take(result.controller, row)(tasks.scale[row] * (signals + 5))
        actions = env.actions(tracking())[actions] if learner is dqn else actions
        np.testing.assert_allclose(actions, tasks.gain[row] * signals, atol=0.15)
    assert np.isnan(result.returns[2]).all()
    chex.assert_trees_all_equal(take(result.controller, 2), take(start.controller, 2))
    chex.assert_trees_all_equal(take(result.controller.weights, 3), take(start.controller.weights, 3))
    others, sound = np.array([0, 1, 3]), learn(tasks.replace(breaks_at=-jnp.ones(4)), start)
    chex.assert_trees_all_equal(take(sound, others), take(first, others))


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_four_updates_equal_two_and_two_more(learner, key):
    env, config = suited(learner, Tracking(episode_steps=8)), learner.Config(episodes=2, hidden=())
    whole = learner.train(key, env, tracking(), config.replace(episodes=4))
    first = learner.train(key, env, tracking(), config)
    second = learner.train(key, env, tracking(), config, first.state)
    np.testing.assert_array_equal(whole.returns, np.concatenate([first.returns, second.returns]))
    chex.assert_trees_all_equal(whole.state, second.state)


@pytest.mark.parametrize(
    ("learner", "setting"),
    [
        (ppo, {"minibatches": 7}),
        (ppo, {"episodes": 0}),
        (ppo, {"discount": 1.5}),
        (ppo, {"learning_rate": np.nan}),
        (ppo, {"episodes_per_update": 3}),
        (ppo, {"hidden": 64}),
        (ppo, {"activation": "sine"}),
        (sac, {"batch": 50_000}),
        (sac, {"temperature": 0.0}),
        (sac, {"lookahead": 0}),
        (dqn, {"targets": "firm"}),
        (dqn, {"dropout": 1.0}),
        (dqn, {"buffer": 0.5}),
        (gradient, {"noise": -1.0}),
    ],
)
def test_impossible_settings_are_refused_by_name(learner, setting, key):
    with pytest.raises(ValueError, match=next(iter(setting))):
        learner.train(key, suited(learner, Clock(episode_steps=40)), 0.0, learner.Config(**setting))


def test_a_learner_is_refused_the_wrong_actions_or_settings(key):
    env = Clock(episode_steps=4)
    with pytest.raises(ValueError, match=r"discrete action_space.*Discretize"):
        dqn.train(key, env, 0.0)
    for run in ppo.train, sac.train, gradient.train:
        with pytest.raises(ValueError, match="action_space"):
            run(key, Discretize(env, 3), 0.0)
    with pytest.raises(ValueError, match="continuous actions"):
        baselines.best_linear(key, Discretize(env, 3), 0.0)
    with pytest.raises(ValueError, match=r"sac\.Config"):
        sac.train(key, env, 0.0, ppo.Config())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rate", [0.1, optax.linear_schedule(0.1, 0, 4)], ids=["number", "schedule"])
@pytest.mark.parametrize("given", [False, True])
def test_a_step_is_clipped_adam(seed, rate, given):
    random = np.random.default_rng(seed)
    weights = expected = {"a": jnp.asarray(random.normal(size=(3, 2))), "b": jnp.zeros(4)}
    adam = optax.chain(optax.clip_by_global_norm(2.0), optax.adam(rate, eps=1e-5))
    optimizer = Optimizer(9.0, 2.0, optax.adam(rate, eps=1e-5)) if given else Optimizer(rate, 2.0)
    state = optimizer.init(weights)
    expected_state = adam.init(weights)
    for size in 10.0, 1e-5, 0.0, 0.3, 4.0:
        slope = {name: jnp.asarray(random.normal(0, size, leaf.shape)) for name, leaf in weights.items()}
        weights, state, _ = optimizer.step(weights, slope, state)
        change, expected_state = adam.update(slope, expected_state)
        expected = optax.apply_updates(expected, change)
    chex.assert_trees_all_close(weights, expected, atol=1e-5)


@pytest.mark.parametrize("name", layers.ACTIVATIONS)
def test_activations_and_their_slopes_are_the_usual_ones(name):
    values = jnp.linspace(-20, 20, 4001)
    found, expected = (
        jax.vmap(jax.value_and_grad(each))(values) for each in (getattr(layers, name), getattr(jax.nn, name))
    )
    np.testing.assert_allclose(found[0], expected[0], atol=1e-4)
    np.testing.assert_allclose(found[1], expected[1], atol=2e-4)


def test_the_networks_derivatives_are_those_of_plain_layers(key):
    network, inputs = afcjax.agents.Mlp((5,), 2), jax.random.normal(key, (7, 3))
    weights = jax.tree.map(lambda leaf: leaf + jax.random.normal(key, leaf.shape), network.new_weights(key, 3))

    def plain(weights, inputs):
        first, last = weights["params"]["InputLayer_0"], weights["params"]["Dense_0"]
        return layers.tanh(inputs @ first["kernel"] + first["bias"][None]) @ last["kernel"] + last["bias"][None]

    for derive, arguments in (jax.jacrev, (0, 1)), (jax.jacrev, 0), (jax.jacfwd, 1):
        found, expected = (jax.jit(derive(function, arguments))(weights, inputs) for function in (network.run, plain))
        chex.assert_trees_all_close(found, expected, atol=1e-5)
